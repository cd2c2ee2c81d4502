"""What an annotation holds, at any depth of its containers and aliases."""

import ast
from collections.abc import Iterator

from . import known
from .classes import Class, Classes, Field
from .project import Project
from .records import Records
from .sources import Definition, Meaning, Source, last_name, split

_CONVERTED = {*known.VALUES, *(f"typing.{name}" for name in (*known.SETS, "bytes", "bytearray"))}
_DICTS = {f"typing.{name}" for name in known.DICTS}


class Contents:
    def __init__(self, project: Project, classes: Classes, records: Records) -> None:
        self._project = project
        self._classes = classes
        self._records = records

    def has_plain_enum(self, node: ast.expr | None, source: Source) -> bool:
        """Whether it holds an enum whose members are handles, other than inside a record or another instance."""
        classes = (self._classes.of(meaning) for meaning, _, _ in self._walk(node, source, set(), False))
        return any(found and found.is_enum and found.is_instance for found in classes)

    def has_plain_enum_in(self, definition: Definition) -> bool:
        """The same for an alias, a TypedDict, a named tuple or a subclass of a container."""
        return any(self.has_plain_enum(*each) for each in self._inside(definition, False))

    def is_converted(self, item: Field) -> bool:
        """Whether its annotation takes a value of another form than the one that comes back, as `Path` takes text."""
        for meaning, parts, source in self._walk(item.annotation, item.source, set(), True):
            if found := self._classes.of(meaning):
                if self._has_other_forms(found):
                    return True
            elif meaning in _CONVERTED or (
                meaning in _DICTS and parts and self._project.resolve(parts[0], source) == "typing.int"
            ):
                return True
        return False

    def _has_other_forms(self, found: Class) -> bool:
        if record := self._records.of(found):
            differs = (
                each.field.is_optional or each.is_converted or each.encoded_name or each.keywords != [each.field.name]
                for each in record.fields
            )
            return record.form == "handle" or found.is_root or any(differs)
        return found.is_enum or "typing.NamedTuple" in found.outside

    def _walk(
        self, node: ast.expr | None, source: Source, seen: set[Definition], enters_records: bool
    ) -> Iterator[tuple[Meaning, list[ast.expr], Source]]:
        """Each type that it names, with the arguments that follow the name."""
        if node is None:
            return
        head, parts = split(node)
        meaning = self._project.resolve(head, source)
        yield meaning, parts, source
        inner: list[tuple[ast.expr | None, Source]] = [(each, source) for each in parts]
        if isinstance(head, ast.BinOp):
            inner = [(head.left, source), (head.right, source)]
        elif meaning == "typing.Literal":
            inner = [(each.value, source) for each in parts if isinstance(each, ast.Attribute)]
        elif meaning == "typing.Annotated":
            inner = inner[:1]
        elif isinstance(meaning, Definition) and meaning not in seen:
            seen.add(meaning)
            inner = self._inside(meaning, enters_records)
        for each, where in inner:
            yield from self._walk(each, where, seen, enters_records)

    def _inside(self, definition: Definition, enters_records: bool) -> list[tuple[ast.expr | None, Source]]:
        found, value = self._classes.of(definition), definition.value
        if not found:
            is_named = isinstance(value, ast.Call) and last_name(value) in ("NewType", "TypeAliasType")
            return [(each, definition.source) for each in (getattr(value, "args", [])[1:] if is_named else [value])]
        if found.value_base:
            return [found.value_base]
        record = self._records.of(found) if enters_records else None
        fields = record.stored() if record else [] if found.is_instance else found.fields()
        return [(each.annotation, each.source) for each in fields]
