"""Source files, and what the names in them stand for."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.util import decode_source
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef

# Annotations are looked up by one spelling.
_TYPING_MODULES = ("typing_extensions.", "collections.abc.", "collections.", "builtins.")


@dataclass(eq=False)
class Definition:
    """A class, a variable, or a function with its overloads."""

    name: str
    source: "Source"
    nodes: list[ast.stmt]
    outer: ast.ClassDef | None = None
    """The class in whose body it is written, and whose type parameters it may use."""

    @property
    def node(self) -> ast.stmt:
        return self.nodes[-1]

    @property
    def value(self) -> ast.expr | None:
        value: ast.expr | None = getattr(self.node, "value", None)
        return value


@dataclass
class Import:
    module: str
    level: int = 0
    name: str | None = None


@dataclass(eq=False)
class Source:
    path: Path
    lines: list[str]
    tree: ast.Module
    names: dict[str, Definition | Import] = field(default_factory=dict)
    stars: list[Import] = field(default_factory=list)
    only_for_checkers: set[str] = field(default_factory=set)

    def written(self, node: ast.expr) -> str | None:
        """Its text, if that is on one line. `ast.get_source_segment` would split the file anew each time."""
        if node.end_lineno != node.lineno:
            return None
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()


# Text is the dotted name of something outside the project.
Meaning = Definition | Source | str | None


def last_name(node: ast.AST) -> str:
    """`c` of `c`, `a.b.c`, `a.c(...)` and `a.c[...]`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def decorators(node: ast.stmt) -> list[str]:
    return [last_name(each) for each in getattr(node, "decorator_list", ())]


def keyword(keywords: list[ast.keyword], name: str) -> ast.expr | None:
    return next((each.value for each in keywords if each.arg == name), None)


def flag(keywords: list[ast.keyword], name: str, default: bool) -> bool:
    value = keyword(keywords, name)
    return bool(value.value) if isinstance(value, ast.Constant) else default


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """What a function's body holds, in order, without the functions and classes inside it."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield child
            yield from own_nodes(child)


def _statements(body: list[ast.stmt], runs: bool = True) -> Iterator[tuple[ast.stmt, bool]]:
    """With whether each runs at import. The likelier branch comes last, so that its definitions win."""
    for node in body:
        if isinstance(node, ast.If):
            yield from _statements(node.orelse, runs)
            if not (isinstance(node.test, ast.Compare) and last_name(node.test.left) == "__name__"):
                yield from _statements(node.body, runs and last_name(node.test) != "TYPE_CHECKING")
        elif isinstance(node, ast.Try):
            for block in (*(handler.body for handler in node.handlers), node.body, node.orelse, node.finalbody):
                yield from _statements(block, runs)
        elif isinstance(node, ast.With):
            yield from _statements(node.body, runs)
        else:
            yield node, runs


def _bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    if type(node).__name__ == "TypeAlias":
        return [last_name(vars(node)["name"])]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    parts = (part for target in targets for part in ast.walk(target))
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _bindings(
    node: ast.stmt, source: Source, earlier: dict[str, Definition | Import]
) -> dict[str, Definition | Import]:
    if isinstance(node, ast.Import):
        modules = ((each.asname, each.name if each.asname else each.name.partition(".")[0]) for each in node.names)
        return {name or module: Import(module) for name, module in modules}
    if isinstance(node, ast.ImportFrom):
        return {each.asname or each.name: Import(node.module or "", node.level, each.name) for each in node.names}
    found: dict[str, Definition | Import] = {}
    for name in _bound_names(node):
        before = earlier.get(name)
        if isinstance(before, Definition) and (
            {"setter", "deleter"} & {*decorators(node)}
            or (isinstance(before.node, ast.AnnAssign) and isinstance(node, ast.Assign))
        ):
            continue
        overloads = before.nodes if isinstance(before, Definition) and "overload" in decorators(before.node) else []
        found[name] = Definition(name, source, [*overloads, node])
    return found


def definitions(outer: ast.ClassDef, source: Source) -> dict[str, Definition]:
    """Those of a class's body."""
    names: dict[str, Definition | Import] = {}
    for node, _ in _statements(outer.body):
        names |= _bindings(node, source, names)
    return {name: replace(each, outer=outer) for name, each in names.items() if isinstance(each, Definition)}


def parse(path: Path, text: str) -> Source:
    source = Source(path, text.split("\n"), ast.parse(text, str(path)))
    at_import: set[str] = set()
    for node, runs in _statements(source.tree.body):
        bound = _bindings(node, source, source.names)
        if isinstance(star := bound.pop("*", None), Import):
            source.stars.append(star)
        source.names |= bound
        if runs:
            at_import |= bound.keys()
    source.only_for_checkers = source.names.keys() - at_import
    return source


class Project:
    """A module and the files that it imports from beside it. Installed packages differ by machine, so none is read."""

    def __init__(self, path: Path) -> None:
        root = path.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        self._folders = (root, path.parent)
        self._sources: dict[Path, Source] = {}
        self._seeking: set[tuple[Source, str]] = set()
        self.main = self._read(path)

    def resolve(self, node: ast.AST, source: Source) -> Meaning:
        if isinstance(node, ast.Name):
            return self.find(source, node.id) or f"typing.{node.id}"
        return self._member(self.resolve(node.value, source), node.attr) if isinstance(node, ast.Attribute) else None

    def find(self, source: Source, name: str) -> Meaning:
        if (source, name) in self._seeking:
            return None
        self._seeking.add((source, name))
        try:
            bound = source.names.get(name)
            if isinstance(bound, Import):
                module = self.module(bound, source)
                return self._member(module, bound.name) if bound.name else module
            starred = (self.module(star, source) for star in source.stars)
            found = (self.find(each, name) for each in starred if isinstance(each, Source))
            return bound or next(filter(None, found), None)
        finally:
            self._seeking.remove((source, name))

    def module(self, imported: Import, source: Source) -> Meaning:
        folders = source.path.parents[imported.level - 1 : imported.level] if imported.level else self._folders
        for folder in folders:
            if found := self._locate(folder.joinpath(*imported.module.split("."))):
                return found
        if imported.level and folders and not imported.module:
            return parse(folders[0] / "__init__.py", "")
        return imported.module

    def _member(self, owner: Meaning, name: str) -> Meaning:
        if isinstance(owner, str):
            dotted = f"{owner}.{name}"
            if dotted != "collections.abc" and dotted.startswith(_TYPING_MODULES):
                return f"typing.{name}"
            return dotted
        if isinstance(owner, Source):
            is_package = owner.path.name == "__init__.py"
            return self.find(owner, name) or (self._locate(owner.path.parent / name) if is_package else None)
        return None

    def _locate(self, stem: Path) -> Source | None:
        path = next((each for each in (stem / "__init__.py", Path(f"{stem}.py")) if each.is_file()), None)
        return self._read(path) if path else None

    def _read(self, path: Path) -> Source:
        if path not in self._sources:
            self._sources[path] = parse(path, decode_source(path.read_bytes()))
        return self._sources[path]
