"""Python's annotations as TypeScript types."""

import ast
from dataclasses import dataclass, field, replace
from typing import Literal

from . import known
from .arrays import array_type, dtype_in
from .classes import Class, Classes
from .contents import Contents
from .enums import enum_in_record, enum_members, enum_names, enum_values
from .project import Project
from .records import Records
from .registrations import registrations
from .sources import Definition, Meaning, Source, constant, keyword, last_name, split, unquote
from .syntax import ANY, TABLE, TAKEN, VALUE, array, literal, union

_EMPTY_DICT = "Record<string, never>"

Variant = Literal["", "Input", "InRecord"]
"""What follows a type's name: nothing for a result, or that it is an argument, or a part of a returned record."""


@dataclass(frozen=True)
class Place:
    """Where an annotation stands. One type is wider on its way to Python than on its way back."""

    source: Source
    subject: str
    line: int
    is_input: bool = False
    owner: Class | None = None
    variables: dict[str, ast.expr | None] = field(default_factory=dict)
    """The type parameters in scope, with their bounds."""
    is_checked: bool = True
    """The worker reads the annotation, as it does a parameter's but not that of a callback's result."""
    is_validated: bool = False
    """It is a field of a pydantic model, and pydantic takes an enum's values but not its names."""
    in_record: bool = False
    """It is inside a record that comes back as an object, where an enum's member is its value."""

    @property
    def converts(self) -> bool:
        """Whether the annotation converts what is passed. The worker sees nothing of a stub."""
        return self.is_input and self.is_checked and not self.source.is_stub

    def of_variant(self, variant: Variant) -> "Place":
        return replace(self, is_input=variant == "Input", in_record=variant == "InRecord")

    def behind_handle(self) -> "Place":
        """What a handle gives later is no part of the record that holds the handle."""
        return replace(self, in_record=False)

    def reversed(self) -> "Place":
        return replace(self, is_input=not self.is_input)


def inside(node: ast.AST | None, place: Place) -> Place:
    """With the type parameters of `def f[T]` or `class C[T]`."""
    declared = {each.name: getattr(each, "bound", None) for each in getattr(node, "type_params", ())}
    return replace(place, variables=place.variables | declared)


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


class Translator:
    def __init__(self, project: Project, module_name: str) -> None:
        self.project = project
        self.classes = Classes(project)
        self.records = Records(project)
        self.contents = Contents(project, self.classes, self.records)
        self.losses = 0
        """How often a type has come out wider than its annotation."""
        self._registered = registrations(project)
        self._aliases: dict[tuple[Definition, Variant], tuple[str, bool]] = {}
        self.plain_records: dict[str, Class] = {}
        """The records that come back as objects, by the names of their types."""
        self._expanding: set[Meaning] = set()
        self.warnings: dict[tuple[str, int, str], None] = {}
        self.wanted: list[tuple[Definition, Variant, str]] = []
        """The types that were given a name, and so need a declaration."""
        self._names: dict[tuple[Definition, Variant], str] = {}
        self._taken = {*TAKEN, module_name}

    def warn(self, place: Place, message: str) -> None:
        self.losses += 1
        self.warnings[str(place.source.path), place.line, f"{place.subject}: {message}"] = None

    def name(self, definition: Definition, variant: Variant = "") -> str:
        if (definition, variant) not in self._names:
            name = definition.name + variant
            if name in self._taken:
                name += "Instance" if (found := self.classes.of(definition)) and found.is_instance else "Type"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[definition, variant] = name
            self.wanted.append((definition, variant, name))
        return self._names[definition, variant]

    def _variant(self, definition: Definition, place: Place) -> Variant:
        if place.is_input:
            return "Input"
        return "InRecord" if place.in_record and self.contents.has_plain_enum_in(definition) else ""

    def brand(self, found: Class) -> str:
        path = found.definition.source.path
        return literal(f"{path.parent.name if path.stem == '__init__' else path.stem}.{found.definition.name}")

    def is_handle(self, found: Class) -> bool:
        record = self.records.of(found)
        return found.is_instance and not (record and record.form != "handle")

    def meaning(self, node: ast.expr, source: Source) -> Meaning:
        meaning = self.project.resolve(node, source)
        name = self.classes.known_name(meaning)
        # Within its own package, a table is declared with its members.
        return meaning if name is None or name in known.CONVERTIBLE else name

    def alias(self, definition: Definition, variant: Variant) -> str:
        """The type that an alias stands for."""
        key = (definition, variant)
        if key not in self._aliases:
            # An alias that refers to itself does so by its name.
            self._aliases[key] = ("", False)
            before, value = self.losses, definition.value
            place = Place(definition.source, definition.name, definition.node.lineno).of_variant(variant)
            place = inside(definition.node, place)
            text = self.type(value.args[1] if isinstance(value, ast.Call) else value, place)
            self._aliases[key] = (text, self.losses > before)
        text, is_wider = self._aliases[key]
        self.losses += is_wider
        return text

    def is_alias(self, definition: Definition) -> bool:
        node, value = definition.node, definition.value
        if isinstance(node, ast.AnnAssign):
            return last_name(node.annotation) == "TypeAlias"
        if isinstance(value, ast.Call):
            return last_name(value) in ("NewType", "TypeAliasType") and len(value.args) == 2
        return value is not None and (not isinstance(node, ast.Assign) or self._is_type(value, definition.source))

    def type(self, node: ast.expr | None, place: Place) -> str:
        if node is None:
            return VALUE if place.is_input else ANY
        node = unquote(node)
        if isinstance(node, ast.Constant) and node.value is None:
            return "null"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return union([self.type(node.left, place), self.type(node.right, place)])
        head, parts = split(node)
        if isinstance(head, ast.Name) and head.id in place.variables:
            return self._variable(head.id, place.variables[head.id], place)
        meaning = self.meaning(head, place.source)
        found = None
        if isinstance(meaning, str) and meaning in self._registered:
            found = self._registered_type(meaning, place)
        elif isinstance(meaning, Definition):
            found = self._defined(meaning, place)
        elif isinstance(meaning, str):
            found = self._outside(meaning, parts, place)
        if found is None:
            found = self.type(None, place)
            self.warn(place, f"{ast.unparse(node)} has no TypeScript type, so it is {found}.")
        return found

    def instance(self, found: Class, place: Place) -> str:
        lineage = (meaning for each in found.lineage for meaning in (each.definition, *each.outside))
        if registered := next((each for each in lineage if each in self._registered), None):
            return self._registered_type(registered, place)
        name = self.classes.known_name(found.definition)
        if name and (place.is_input or name not in known.CONVERTIBLE):
            return self._outside(name, [], place) or ANY
        record = self.records.of(found) if found.is_instance else None
        if not place.is_input:
            if record and record.form == "unknown":
                self.warn(place, f"a base or a decorator may give {found.definition.name} methods, so it is {ANY}.")
                return ANY
            if record and record.form == "object":
                self.plain_records[self.name(found.definition)] = found
            if place.in_record and found.is_enum and found.is_instance:
                return enum_in_record(found, lambda: self.name(found.definition))
            return self.name(found.definition, self._variant(found.definition, place))
        if any(last_name(base) == "Protocol" for base in found.node.bases):
            self.losses += 1
            return VALUE
        if not (found.is_instance or found.is_enum):
            return self.name(found.definition, "Input")
        # A subclass that is declared in another file does not know the names of an installed class's bases.
        handle = "Handle" if self.project.package or (record and record.form == "unknown") else None
        same = handle or f"Py.Instance<{self.brand(found)}>"
        if not self.is_handle(found) and not (record and record.form == "unknown"):
            same = self.name(found.definition)
        if found.is_enum and place.converts:
            values = enum_values(found)
            names = [] if place.is_validated else [enum_names(found)]
            return VALUE if values == ANY else union([same, *([values] if found.is_instance else []), *names])
        if record and place.converts:
            # The input type of a plain record covers its results, unless these lack an InitVar or wrap a root.
            is_covered = record.form == "object" and all(each.is_stored for each in record.fields) and not found.is_root
            # A subclass that adds a method is a handle.
            branded = handle or f"Py.Instance<{self.brand(found)}>"
            return union([self.name(found.definition, "Input"), *([] if is_covered else [same]), branded])
        return same

    def _registered_type(self, meaning: Meaning, place: Place) -> str:
        if meaning in self._expanding:
            return self.type(None, place)
        registration = self._registered[meaning]
        node, source = registration.argument if place.is_input else registration.result
        self._expanding.add(meaning)
        found = self.type(node, replace(place, source=source, is_checked=False))
        self._expanding.remove(meaning)
        return union([found, "Handle"]) if place.is_input else found

    def _is_type(self, node: ast.expr, source: Source, depth: int = 0) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return self._is_type(node.left, source, depth) or self._is_type(node.right, source, depth)
        meaning = self.meaning(node.value if isinstance(node, ast.Subscript) else node, source)
        if isinstance(meaning, Definition):
            if self.classes.of(meaning):
                return True
            return depth < 16 and meaning.value is not None and self._is_type(meaning.value, meaning.source, depth + 1)
        is_listed = any(meaning in each for each in (known.SIMPLE, known.VALUES, known.ARRAYS, known.CONVERTIBLE))
        is_generic = isinstance(node, ast.Subscript) and str(meaning).startswith(("typing.", "jaxtyping."))
        return is_listed or is_generic

    def _defined(self, definition: Definition, place: Place) -> str | None:
        if found := self.classes.of(definition):
            return self.instance(found, place)
        value = definition.value
        if isinstance(value, ast.Call) and last_name(value) == "TypeVar":
            bound = ast.Tuple(value.args[1:]) if value.args[1:] else keyword(value.keywords, "bound")
            return self._variable(definition.name, bound, place, definition.source)
        if not self.is_alias(definition):
            return None
        variant = self._variant(definition, place)
        text = self.alias(definition, variant)
        return text if text in (ANY, VALUE) else self.name(definition, variant)

    def _variable(self, name: str, bound: ast.expr | None, place: Place, source: Source | None = None) -> str:
        inner = replace(place, source=source or place.source, variables={name: None})
        found = union(self.type(each, inner) for each in (bound.elts if isinstance(bound, ast.Tuple) else [bound]))
        self.warn(place, f"the type variable {name} is declared as {found}.")
        return found

    def _outside(self, name: str, parts: list[ast.expr], place: Place) -> str | None:
        if place.converts and name in ("typing.bytes", "typing.bytearray"):
            return "Uint8Array"
        if pair := known.SIMPLE.get(name) or known.VALUES.get(name):
            if place.converts and name in known.VALUES:
                return union(["string", *known.ALSO_MADE_FROM.get(name, ()), pair[0]])
            return pair[0 if place.is_input else 1]
        if value := known.CONVERTIBLE.get(name):
            if not place.is_input:
                return f"Py.Opaque<{value}>"
            return union([TABLE if value == TABLE else known.PIXELS if place.converts else "never", "Handle"])
        if name in known.MANAGERS:
            if place.is_input:
                return "Handle"
            return f"Py.Manager<{self.type(parts[0] if parts else None, place.behind_handle())}>"
        if name in known.ARRAYS:
            shape = parts[0] if len(parts) == 2 else None
            dtype = known.ARRAYS[name] or self._dtype(parts[-1:], place)
            found = array_type(dtype, shape, is_input=place.is_input)
            takes_text = place.converts and not dtype and name.startswith("numpy.")
            return union([found, "Py.ReadonlyNested<string>"]) if takes_text else found
        module, _, short = name.rpartition(".")
        if module == "jaxtyping" and parts:
            return array_type(known.DTYPES.get(short.lower()), None, is_input=place.is_input)
        if name == "dataclasses.InitVar" or (module == "typing" and short in known.WRAPPERS):
            return self.type(parts[0] if parts else None, place)
        return self._typing(short, parts, place) if module == "typing" else None

    def _typing(self, name: str, parts: list[ast.expr], place: Place) -> str | None:
        first = parts[0] if parts else None
        if name == "Annotated" and first:
            is_array = self.meaning(split(first)[0], place.source) in known.ARRAYS
            dtype = self._dtype(parts[1:], place) if is_array else None
            return array_type(dtype, None, is_input=place.is_input) if dtype else self.type(first, place)
        if name in ("Union", "Optional") and parts:
            return union([*(self.type(part, place) for part in parts), *(["null"] if name == "Optional" else [])])
        if name == "Literal":
            return union(self._literal(part, place) for part in parts)
        if name == "Self" and place.owner:
            return self.instance(place.owner, place)
        if name in ("tuple", "Tuple"):
            return self._tuple(parts, place)
        if name == "Callable":
            return self._callable(parts, place.behind_handle())
        if name in known.DICTS:
            return self._dict(parts, place)
        if name in known.LISTS:
            return array(self.type(first, place), readonly=place.is_input)
        if name in known.SETS:
            item = self.type(first, place)
            if not place.is_input:
                return f"Set<{item}>"
            return union([f"ReadonlySet<{item}>", *([array(item, readonly=True)] if place.converts else [])])
        if name in known.ITERATORS and not place.is_input:
            return f"Py.Iterator<{self.type(first, place.behind_handle())}>"
        if name in known.ITERATORS or (name == "Iterable" and place.is_input):
            item = self.type(first, place)
            return f"Py.{'Iterable' if name == 'Iterable' else 'Stream'}<{item}>"
        if name in known.ITERABLES:
            item = self.type(first, place)
            if not place.is_input:
                return union([f"Iterable<{item}>", f"Py.Iterator<{self.type(first, place.behind_handle())}>"])
            return union([array(item, readonly=True), f"ReadonlySet<{item}>", f"Py.Iterator<{item}>"])
        return None

    def _literal(self, node: ast.expr, place: Place) -> str:
        value = constant(node)
        if isinstance(value, bytes):
            return "Buffer"
        if value is None or isinstance(value, str | int):
            return literal(value)
        is_member = isinstance(node, ast.Attribute) and self.classes.of(self.project.resolve(node.value, place.source))
        return self.type(node.value if is_member and isinstance(node, ast.Attribute) else node, place)

    def _tuple(self, parts: list[ast.expr], place: Place) -> str:
        if not parts or _is_ellipsis(parts[-1]):
            return array(self.type(parts[0] if parts else None, place), readonly=place.is_input)
        if any(isinstance(part, ast.Starred) or last_name(part) == "Unpack" for part in parts):
            self.warn(place, "a tuple with an unpacked part is declared as an array of anything.")
            return self._tuple([], place)
        items = [self.type(part, place) for part in parts if not isinstance(part, ast.Tuple)]
        return f"{'readonly ' if place.is_input else ''}[{', '.join(items)}]"

    def _dict(self, parts: list[ast.expr], place: Place) -> str:
        keys, values = (self.type(part, place) for part in (parts if len(parts) == 2 else (None, None)))
        is_text = self._is_text(parts[0], place) if parts else False
        record = f"{{ {'readonly ' if place.is_input else ''}[key: string]: {values} }}"
        # An argument's keys may be an enum's handles too, but only in a Map.
        names = union(each for each in getattr(keys, "members", [keys]) if not each.startswith("Py.Instance<"))
        if is_text and names.startswith('"'):
            record = f"{{ [Key in {names}]?: {values} }}"
        if place.converts and keys == known.SIMPLE["typing.int"][0]:
            return union([f"{{ readonly [key: number]: {values} }}", f"ReadonlyMap<{keys}, {values}>"])
        if place.is_input:
            takes_object = is_text or "string" in keys or keys == VALUE
            return union([record if takes_object else _EMPTY_DICT, f"ReadonlyMap<{keys}, {values}>"])
        if is_text or keys == ANY:
            return record if is_text else ANY
        # A dict is a Map only when it has a key that is not text, which an empty one has not.
        return union([f"Map<{keys}, {values}>", record if "string" in keys else _EMPTY_DICT])

    def _is_text(self, node: ast.expr, place: Place, depth: int = 0) -> bool:
        head, parts = split(node)
        meaning = self.project.resolve(head, place.source)
        if found := self.classes.of(meaning):
            if found.is_enum and found.is_instance and (place.in_record or place.converts):
                return {*map(type, enum_members(found).values())} == {str}
            return bool({"typing.str", "enum.StrEnum"} & found.outside.keys())
        if isinstance(meaning, Definition) and (value := meaning.value) and depth < 16:
            inner = value.args[-1] if isinstance(value, ast.Call) and value.args else value
            return self._is_text(inner, replace(place, source=meaning.source), depth + 1)
        if meaning == "typing.Literal":
            return all(isinstance(constant(part), str) for part in parts)
        return meaning == "typing.str"

    def _callable(self, parts: list[ast.expr], place: Place) -> str:
        listed = parts[0].elts if parts and isinstance(parts[0], ast.List) else None
        parameters = f"...args: {ANY}[]"
        if listed is not None:
            parameters = ", ".join(f"arg{i}: {self.type(each, place.reversed())}" for i, each in enumerate(listed))
        result = self.type(parts[1] if len(parts) == 2 else None, replace(place, is_checked=False))
        if not place.is_input:
            return f"Handle & (({parameters}) => Promise<{result}>)"
        return f"(({parameters}) => {'unknown' if result in ('null', VALUE) else f'{result} | PromiseLike<{result}>'})"

    def _dtype(self, nodes: list[ast.expr], place: Place) -> str | None:
        return dtype_in(nodes, lambda node: self.meaning(node, place.source))
