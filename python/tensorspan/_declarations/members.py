"""The members of a module, of a class and of its instances."""

import ast
from dataclasses import replace

from . import known
from .annotations import Place, Translator, inside
from .classes import Class, Field
from .enums import enum_members, enum_names, enum_values
from .records import BASES, Record
from .signatures import Parameters, Signatures, is_property
from .sources import Definition, Function, constant, decorators, last_name, own_nodes, split
from .syntax import ANY, block, comment, key, literal, shorten, union

KEPT_BY_HANDLES = ("then", "toJSON", "toString", "valueOf")
_SCALARS = {bool: "boolean", int: "number", float: "number", str: "string", bytes: "Buffer"}


def _type_of(value: object) -> str:
    """Of a constant. None and an empty container say nothing about what comes later."""
    if isinstance(value, list | tuple) and value:
        items = [_type_of(item) for item in value]
        return f"[{', '.join(items)}]" if isinstance(value, tuple) else f"{items[0] if len({*items}) == 1 else ANY}[]"
    return _SCALARS.get(type(value), ANY)


def _returns_self(node: Function) -> bool:
    values = [each.value for each in own_nodes(node) if isinstance(each, ast.Return)]
    return bool(values) and all(isinstance(value, ast.Name) and value.id == "self" for value in values)


class Members:
    def __init__(self, types: Translator) -> None:
        self._types = types
        self._signatures = Signatures(types)
        self._named: dict[Class, dict[str, list[str]]] = {}

    def member(self, name: str, definition: Definition, place: Place) -> list[str]:
        node = definition.node
        subject = f"{place.subject}.{name}" if place.subject else name
        place = replace(place, source=definition.source, subject=subject, line=getattr(node, "lineno", place.line))
        place = inside(definition.outer, place)
        if name in KEPT_BY_HANDLES:
            self._types.warn(place, "a handle reserves this name, so it is left out. Use py.getattr().")
            return []
        if found := self._types.classes.of(definition):
            return self._class(name, found, place)
        if not isinstance(node, Function):
            return [f"readonly {key(name)}: {self._attribute(self._variable(definition, place))};"]
        if is_property(node):
            result = self._signatures.result(node, place)
            return [*comment(ast.get_docstring(node)), f"readonly {key(name)}: {self._attribute(result)};"]
        return self._signatures.function(key(name), definition, place)

    def interface(self, found: Class, name: str, place: Place) -> list[str]:
        """Declares the handle of an instance."""
        bases = [f"Py.Instance<{union(self._types.brand(each) for each in found.lineage)}>"]
        if value := self._value(found, place):
            bases.append(f"Py.Convertible<{value}>")
        if entered := self._entered(found, place):
            bases.append(f"Py.Manager<{entered}>")
        members = self._instance_members(found, place)
        # A library has many classes with one large base, whose members are written once.
        for parent in found.lineage[1:] if self._types.project.package else ():
            above = self._instance_members(parent, self.place_of(parent)) if self._types.is_handle(parent) else {}
            if same := [each for each, lines in members.items() if lines and above.get(each) == lines]:
                bases.append(f"Pick<{self._types.name(parent.definition)}, {union(map(literal, same))}>")
                members = {each: lines for each, lines in members.items() if each not in same}
        if self._types.project.package:
            members = {each: lines if each in found.own else shorten(lines) for each, lines in members.items()}
        lines = [*self._protocols(found, place), *(line for lines in members.values() for line in lines)]
        return block(f"export interface {name} extends {', '.join(bases)}", lines)

    def summary(self, found: Class) -> list[str]:
        """A library's long docstring is given in full only once, on the constructor."""
        lines = comment(ast.get_docstring(found.node))
        return shorten(lines) if self._types.project.package else lines

    def place_of(self, found: Class) -> Place:
        definition = found.definition
        return inside(found.node, Place(definition.source, definition.name, definition.node.lineno, owner=found))

    def entries(self, fields: list[Field], place: Place) -> list[str]:
        return [f"{self._signatures.entry(key(each.name), each, place)};" for each in fields]

    def _attribute(self, text: str, around: tuple[Class, ...] = ()) -> str:
        """The type of an attribute that holds a `text`. A field that is read alone has its enums as handles."""
        found = self._types.plain_records.get(text)
        record = self._types.records.of(found) if found and found not in around else None
        if not (found and record):
            return f"Py.Attribute<{text}>"
        alone, place = [], self.place_of(found)
        for each in record.stored():
            if self._types.contents.has_plain_enum(each.annotation, each.source):
                alone.append(f"{key(each.name)}: Py.Attribute<{self._signatures.type(each, place)}>")
            elif (name := self._signatures.type(each, place)) in self._types.plain_records:
                inner = self._attribute(name, (*around, found))
                alone += [f"{key(each.name)}: {inner}"] if inner != f"Py.RecordAttribute<{name}>" else []
        return f"Py.RecordAttribute<{text}, {{ {'; '.join(alone)} }}>" if alone else f"Py.RecordAttribute<{text}>"

    def _protocols(self, found: Class, place: Place) -> list[str]:
        members = found.members
        lines = []
        for name in found.outside.keys() - known.EMPTY_BASES - BASES.keys() - known.MANAGERS - {"torch.nn.Module"}:
            if self._types.project.package and not name.startswith("enum."):
                lines = [f"readonly [inherited: string]: {ANY};"]
            elif not name.startswith(("enum.", "typing.")):
                self._types.warn(place, f"what it inherits from {name} is left out.")
        call = members.get("__call__")
        if any(name.startswith("torch.nn.") for name in found.outside) and not (
            call and isinstance(call.node, Function)
        ):
            call = members.get("forward")
        if call and isinstance(call.node, Function):
            lines += self._signatures.function("", call, place)
        elif call:
            anything = Field("", None, place.source)
            lines += self._signatures.signature("", Parameters(rest=anything, extra=anything), ANY, None, place)
        if item := self._item(found, place):
            lines.append(f"[Symbol.asyncIterator](): AsyncIterator<{item}>;")
        return lines

    def _instance_members(self, found: Class, place: Place) -> dict[str, list[str]]:
        if found in self._named:
            return self._named[found]
        members = self._types.records.members(found)
        named = self._named[found] = {}
        if found.is_enum:
            members = {name: each for name, each in members.items() if name not in enum_members(found)}
            named["name"] = [f"readonly name: Py.Attribute<{enum_names(found)}>;"]
            named["value"] = [f"readonly value: Py.Attribute<{enum_values(found)}>;"]
        else:
            members |= {name: each for name, each in found.assigned().items() if name not in members}
        for name, each in members.items():
            is_argument = isinstance(each.node, ast.AnnAssign) and last_name(each.node.annotation) == "InitVar"
            is_public = not name.startswith("_") or name in ("__len__", "__getitem__", "__contains__")
            if is_public and not is_argument and name not in named:
                named[name] = self.member(name, each, place)
        return named

    def _value(self, found: Class, place: Place) -> str | None:
        """What `py.value` gives."""
        if found.is_enum:
            return enum_values(found)
        if record := self._types.records.of(found):
            return " ".join(["{", *self.entries(record.stored(), place), "}"]).replace("; }", " }")
        for name in (*(self._types.classes.known_name(each.definition) for each in found.lineage), *found.outside):
            if name in known.CONVERTIBLE:
                return known.CONVERTIBLE[name]
            if name in ("typing.Mapping", "typing.MutableMapping"):
                base, source = found.outside[name]
                return self._types.type(base, replace(place, source=source))
        return None

    def _entered(self, found: Class, place: Place) -> str | None:
        """What the block of `py.with` is given."""
        method = found.members.get("__enter__") or found.members.get("__aenter__")
        if not (method and isinstance(method.node, Function)):
            return self._types.instance(found, place) if known.MANAGERS & found.outside.keys() else None
        if _returns_self(method.node):
            return self._types.instance(found, place)
        here = inside(method.outer, replace(place, source=method.source, line=method.node.lineno))
        return self._signatures.result(method.node, inside(method.node, here))

    def _item(self, found: Class, place: Place) -> str | None:
        """What `for await` gives."""
        for name in ("__anext__", "__next__", "__aiter__", "__iter__", "__getitem__"):
            method = found.members.get(name)
            if method and isinstance(method.node, Function):
                annotation = method.node.returns
                if name.endswith("iter__"):
                    annotation = next(iter(split(annotation)[1]), None) if annotation else None
                return self._types.type(annotation, inside(method.outer, replace(place, source=method.source)))
        return None

    def _class(self, name: str, found: Class, place: Place) -> list[str]:
        place = inside(found.node, replace(place, owner=found))
        result, doc = self._types.instance(found, place), ast.get_docstring(found.node)
        lines = self._constructor(found, result, doc, place)
        values = enum_members(found) if found.is_enum else {}
        record = self._types.records.of(found)
        fields = {each.field.name for each in record.fields} if record else set()
        for inner, each in self._types.records.members(found).items():
            node = each.node
            # A nested class may inherit itself, and its neighbours, from the class around it.
            if inner in fields or (
                isinstance(node, ast.ClassDef) and found.definition.outer and inner not in found.own
            ):
                continue
            if inner in values:
                lines.append(f"readonly {key(inner)}: Py.Attribute<{result}>;")
            elif not inner.startswith("_") and (
                isinstance(node, ast.Assign | ast.ClassDef)
                or {"staticmethod", "classmethod"} & {*decorators(node)}
                or (isinstance(node, ast.AnnAssign) and last_name(node.annotation) in ("ClassVar", "Final"))
            ):
                lines += self.member(inner, each, place)
        return self.summary(found) + block(f"readonly {key(name)}:", lines, "};")

    def _constructor(self, found: Class, result: str, doc: str | None, place: Place) -> list[str]:
        parameters = Parameters()
        anything = Field("", None, place.source)
        if found.is_enum:
            parameters.fields = [replace(anything, name="value")]
        elif "typing.TypedDict" in found.outside:
            parameters.fields = [replace(each, is_keyword_only=True) for each in found.fields()]
        elif "typing.NamedTuple" in found.outside:
            parameters.fields = found.fields()
        else:
            for each in found.lineage:
                method = each.own.get("__init__") or each.own.get("__new__")
                if method and isinstance(method.node, Function):
                    return self._signatures.function("", method, place, result=result, doc=doc)
                if self._types.records.makes_constructor(each) and (record := self._types.records.of(each)):
                    return self._record_constructor(record, result, doc, place)
            else:
                if (record := self._types.records.of(found)) and record.library in BASES.values():
                    return self._record_constructor(record, result, doc, place)
                if found.outside.keys() - {*known.EMPTY_BASES, "torch.nn.Module"}:
                    parameters.rest = parameters.extra = anything
        return self._signatures.signature("", parameters, result, doc, place)

    def _record_constructor(self, record: Record, result: str, doc: str | None, place: Place) -> list[str]:
        place = replace(place, is_validated=record.library == "pydantic")
        extra = Field("", None, place.source) if record.takes_extra else None
        choices = (Parameters(fields, extra=extra) for fields in record.parameters())
        return [line for each in choices for line in self._signatures.signature("", each, result, doc, place)]

    def _variable(self, definition: Definition, place: Place) -> str:
        node, value = definition.node, definition.value
        if isinstance(node, ast.AnnAssign) and (last_name(node.annotation) != "Final" or split(node.annotation)[1]):
            return self._types.type(node.annotation, place)
        if isinstance(node, ast.Assign) and any(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            return ANY
        if isinstance(value, ast.Call):
            found = self._types.classes.of(self._types.project.resolve(value.func, place.source))
            return self._types.instance(found, place) if found else ANY
        return _type_of(constant(value))
