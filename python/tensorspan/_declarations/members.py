"""The members of a module, of a class and of its instances."""

import ast
from dataclasses import replace

from . import known
from .annotations import Place, Translator, constant, split
from .classes import Class, Field
from .signatures import Parameters, Signatures, inside
from .sources import Definition, Function, decorators, last_name
from .syntax import ANY, block, comment, key, literal, union

_KEPT_BY_HANDLES = ("then", "toJSON", "toString", "valueOf")
_SCALARS = {bool: "boolean", int: "number", float: "number", str: "string", bytes: "Buffer"}


def _type_of(value: object) -> str:
    """Of a constant. None and an empty container say nothing about what comes later."""
    if isinstance(value, list | tuple) and value:
        items = [_type_of(item) for item in value]
        return f"[{', '.join(items)}]" if isinstance(value, tuple) else f"{items[0] if len({*items}) == 1 else ANY}[]"
    return _SCALARS.get(type(value), ANY)


def enum_members(found: Class) -> dict[str, ast.expr | None]:
    assigned = ((name, each) for name, each in found.own.items() if isinstance(each.node, ast.Assign))
    return {name: each.value for name, each in assigned if not name.startswith("_")}


def enum_values(found: Class) -> str:
    members = enum_members(found)
    is_text = "enum.StrEnum" in found.outside
    values = [
        name.lower() if is_text and node and last_name(node) == "auto" else constant(node)
        for name, node in members.items()
    ]
    if values and all(isinstance(value, str | int) for value in values) and not any("Flag" in n for n in found.outside):
        return union(literal(value) for value in values)
    if found.is_handle:
        return ANY
    return "string" if is_text or "typing.str" in found.outside else "number"


class Members:
    def __init__(self, types: Translator) -> None:
        self._types = types
        self._signatures = Signatures(types)

    def member(self, name: str, definition: Definition, place: Place) -> list[str]:
        node = definition.node
        subject = f"{place.subject}.{name}" if place.subject else name
        place = replace(place, source=definition.source, subject=subject, line=getattr(node, "lineno", place.line))
        place = inside(definition.outer, place)
        if name in _KEPT_BY_HANDLES:
            self._types.warn(place, "a handle reserves this name, so it is left out. Use py.getattr().")
            return []
        if found := self._types.classes.of(definition):
            return self._class(name, found, place)
        if not isinstance(node, Function):
            return [f"readonly {key(name)}: Py.Attribute<{self._variable(definition, place)}>;"]
        if any(each.endswith("property") for each in decorators(node)):
            result = self._signatures.result(node, place)
            return [*comment(ast.get_docstring(node)), f"readonly {key(name)}: Py.Attribute<{result}>;"]
        return self._signatures.function(key(name), definition, place)

    def instance(self, found: Class, place: Place) -> list[str]:
        members = found.members
        lines = []
        for name in found.outside:
            if not (name in known.EMPTY_BASES or name.startswith(("enum.", "typing.")) or name == "torch.nn.Module"):
                self._types.warn(place, f"what it inherits from {name} is left out.")
        is_module = any(name.startswith("torch.nn.") for name in found.outside)
        if call := members.get("__call__") or (members.get("forward") if is_module else None):
            lines += self._signatures.function("", call, place)
        if item := self._item(found, place):
            lines.append(f"[Symbol.asyncIterator](): AsyncIterator<{item}>;")
        if found.is_enum:
            names = enum_members(found)
            members = {name: each for name, each in members.items() if name not in (*names, "name", "value")}
            lines.append(f"readonly name: Py.Attribute<{union(map(literal, names)) if names else 'string'}>;")
            lines.append(f"readonly value: Py.Attribute<{enum_values(found)}>;")
        else:
            members |= {name: each for name, each in found.assigned().items() if name not in members}
        for name, each in members.items():
            is_argument = isinstance(each.node, ast.AnnAssign) and last_name(each.node.annotation) == "InitVar"
            if not is_argument and (not name.startswith("_") or name in ("__len__", "__getitem__", "__contains__")):
                lines += self.member(name, each, place)
        return lines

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
        result, doc = self._types.name(found.definition), ast.get_docstring(found.node)
        lines = self._constructor(found, result, doc, place)
        values = enum_members(found) if found.is_enum else {}
        for inner, each in found.members.items():
            node = each.node
            if inner in values:
                lines.append(f"readonly {key(inner)}: Py.Attribute<{result}>;")
            elif not inner.startswith("_") and (
                isinstance(node, ast.Assign | ast.ClassDef)
                or {"staticmethod", "classmethod"} & {*decorators(node)}
                or (isinstance(node, ast.AnnAssign) and last_name(node.annotation) in ("ClassVar", "Final"))
            ):
                lines += self.member(inner, each, place)
        return comment(doc) + block(f"readonly {key(name)}:", lines, "};")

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
                if method := each.own.get("__init__") or each.own.get("__new__"):
                    return self._signatures.function("", method, place, result=result, doc=doc)
                if "dataclass" in decorators(each.node):
                    parameters.fields = each.fields()
                    break
            else:
                if found.outside.keys() - {*known.EMPTY_BASES, "torch.nn.Module"}:
                    parameters.rest = parameters.extra = anything
        return self._signatures.signature("", parameters, result, doc, place)

    def _variable(self, definition: Definition, place: Place) -> str:
        node, value = definition.node, definition.value
        if isinstance(node, ast.AnnAssign) and (last_name(node.annotation) != "Final" or split(node.annotation)[1]):
            return self._types.type(node.annotation, place)
        if isinstance(node, ast.Assign) and any(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            return ANY
        if isinstance(value, ast.Call):
            found = self._types.classes.of(self._types.project.resolve(value.func, place.source))
            return self._types.name(found.definition) if found else ANY
        return _type_of(constant(value))
