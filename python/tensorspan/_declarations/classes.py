"""What a class has, with all that it inherits."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import known
from .project import Project
from .sources import Definition, Function, Source, definitions, flag, last_name, own_nodes
from .sources import parse as parse_source


@dataclass
class Field:
    """Of a record, a TypedDict or a named tuple, or a parameter."""

    name: str
    annotation: ast.expr | None
    source: Source
    is_optional: bool = False
    is_keyword_only: bool = False
    default: ast.expr | None = None
    outer: ast.ClassDef | None = None


@dataclass(eq=False)
class Class:
    definition: Definition
    node: ast.ClassDef
    own: dict[str, Definition]
    lineage: list["Class"] = field(default_factory=list)
    """Itself and its bases in the project, in Python's order of look-up."""
    outside: dict[str, tuple[ast.expr, Source]] = field(default_factory=dict)
    """Its other bases, by their dotted names."""

    @property
    def members(self) -> dict[str, Definition]:
        found: dict[str, Definition] = {}
        for each in self.lineage:
            found |= {name: member for name, member in each.own.items() if name not in found}
        return found

    @property
    def is_enum(self) -> bool:
        return any(name.startswith("enum.") for name in self.outside)

    @property
    def is_root(self) -> bool:
        """It is a pydantic model that is made from the value of its one field, `root`."""
        return "pydantic.RootModel" in self.outside

    @property
    def value_base(self) -> tuple[ast.expr, Source] | None:
        return next((base for name, base in self.outside.items() if name in known.VALUE_BASES), None)

    @property
    def is_instance(self) -> bool:
        """It is no container, number or text."""
        as_values = {"typing.TypedDict", "typing.NamedTuple", "enum.IntEnum", "enum.StrEnum", "enum.IntFlag"}
        return not (self.value_base or as_values & self.outside.keys())

    def fields(self) -> list[Field]:
        """Those of a TypedDict or a named tuple."""
        return list({item.name: item for each in reversed(self.lineage) for item in each._own_fields()}.values())

    def _own_fields(self) -> Iterator[Field]:
        for name, member in self.own.items():
            if not isinstance(member.node, ast.AnnAssign):
                continue
            annotation, value = member.node.annotation, member.node.value
            is_optional = value is not None
            if "typing.TypedDict" in self.outside:
                around = marks(annotation)
                is_total = flag(self.node.keywords, "total", True)
                is_optional = "NotRequired" in around or not (is_total or "Required" in around)
            yield Field(name, annotation, member.source, is_optional, False, value, self.node)

    def assigned(self) -> dict[str, Definition]:
        """What methods assign to `self`. One that is given an annotated parameter has that annotation."""
        found: dict[str, Definition] = {}
        methods = [member for each in self.lineage for member in each.own.values()]
        for method in sorted(methods, key=lambda member: member.name != "__init__"):
            if not isinstance(method.node, Function):
                continue
            parameters = {each.arg: each.annotation for each in ast.walk(method.node.args) if isinstance(each, ast.arg)}
            for node in own_nodes(method.node):
                if not isinstance(node, ast.Assign | ast.AnnAssign):
                    continue
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for target in (part for each in targets for part in getattr(each, "elts", [each])):
                    if not (isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self"):
                        continue
                    typed: ast.stmt = node
                    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name) and target in targets:
                        annotation = parameters.get(node.value.id) or ast.Name("object")
                        typed = ast.copy_location(ast.AnnAssign(target, annotation, None, 0), node)
                    found.setdefault(target.attr, Definition(target.attr, method.source, [typed], method.outer))
        return found


def marks(annotation: ast.expr) -> set[str]:
    """The names around an annotation's type, such as `NotRequired`."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return {part.strip().rpartition(".")[2] for part in annotation.value.split("[")}
    if isinstance(annotation, ast.Subscript) and last_name(annotation) in {*known.WRAPPERS, "Annotated"}:
        inner = annotation.slice
        return {last_name(annotation), *marks(inner.elts[0] if isinstance(inner, ast.Tuple) else inner)}
    return {last_name(annotation)}


def _functional_fields(call: ast.Call) -> list[tuple[ast.expr | None, ast.expr]]:
    fields = call.args[1]
    if isinstance(fields, ast.Dict):
        return list(zip(fields.keys, fields.values, strict=True))
    if isinstance(fields, ast.Constant):
        return [(ast.Constant(name), ast.Name("object")) for name in str(fields.value).replace(",", " ").split()]
    return [
        (each.elts[0], each.elts[-1]) if isinstance(each, ast.Tuple) else (each, ast.Name("object"))
        for each in getattr(fields, "elts", ())
    ]


class Classes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Definition, Class] = {}
        self._torch_module = parse_source(Path("/torch.py"), known.TORCH_MODULE).names["Module"]

    def of(self, definition: object) -> Class | None:
        if not isinstance(definition, Definition):
            return None
        if definition not in self._known:
            if isinstance(definition.node, ast.ClassDef):
                self._read(definition, definition.node)
            elif isinstance(definition.value, ast.Call):
                self._read_call(definition, definition.value)
        return self._known.get(definition)

    def known_name(self, definition: object) -> str | None:
        """Such as `torch.Tensor`, for that class's own definition in an installed PyTorch."""
        package = self._project.package
        if not (package and isinstance(definition, Definition)):
            return None
        names = (each for each in known.BY_LAST_NAME.get(definition.name, ()) if each.startswith(f"{package}."))
        return next((each for each in names if self._project.lookup(each) is definition), None)

    def _read(self, definition: Definition, node: ast.ClassDef) -> None:
        source = definition.source
        found = self._known[definition] = Class(definition, node, definitions(node, source))
        lineage = [found]
        for base in node.bases:
            meaning = self._project.resolve(base.value if isinstance(base, ast.Subscript) else base, source)
            parent = self.of(self._torch_module if meaning == "torch.nn.Module" else meaning)
            if parent and parent.lineage:
                # A base that two parents share comes after both.
                lineage = [each for each in lineage if each is found or each not in parent.lineage] + parent.lineage
                found.outside |= parent.outside
            if not (parent and parent.lineage) or meaning == "torch.nn.Module":
                found.outside[meaning if isinstance(meaning, str) else last_name(base)] = (base, source)
        found.lineage = lineage
        if self.known_name(definition) == "torch.nn.Module":
            found.outside["torch.nn.Module"] = (ast.Name("Module"), source)

    def _read_call(self, definition: Definition, call: ast.Call) -> None:
        """`Point = NamedTuple("Point", ...)` and the like."""
        maker = self._project.resolve(call.func, definition.source)
        if maker not in ("typing.TypedDict", "typing.NamedTuple", "typing.namedtuple") or len(call.args) < 2:
            return
        body: list[ast.stmt] = [
            ast.AnnAssign(ast.Name(str(name.value), ast.Store()), annotation, None, 1)
            for name, annotation in _functional_fields(call)
            if isinstance(name, ast.Constant)
        ]
        node = ast.parse("class _: pass").body[0]
        assert isinstance(node, ast.ClassDef)
        node.body, node.keywords = body or node.body, call.keywords
        found = self._known[definition] = Class(definition, node, definitions(node, definition.source))
        found.lineage = [found]
        found.outside["typing.TypedDict" if maker == "typing.TypedDict" else "typing.NamedTuple"] = (
            call,
            definition.source,
        )
