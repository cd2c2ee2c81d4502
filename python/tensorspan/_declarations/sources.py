"""Source files, and the names that they bind."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef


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
    is_passed_on: bool = False
    """It is written `import name as name`, which marks a name as public."""


@dataclass(eq=False)
class Source:
    path: Path
    lines: list[str]
    tree: ast.Module
    names: dict[str, Definition | Import] = field(default_factory=dict)
    stars: list[Import] = field(default_factory=list)
    only_for_checkers: set[str] = field(default_factory=set)
    imports: list[Import] = field(default_factory=list)
    """What it imports when it runs."""
    calls: list[ast.Call] = field(default_factory=list)
    """The calls that are statements of their own."""
    listed: list[str] = field(default_factory=list)
    """The names that are written in `__all__`."""
    is_list_whole: bool = False
    """There is an `__all__`, and no code computes a part of it."""

    @property
    def is_stub(self) -> bool:
        return self.path.suffix == ".pyi"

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


def constant(node: ast.expr | None) -> object:
    """Ellipsis for what is none."""
    try:
        return ast.literal_eval(node) if node else ...
    except (ValueError, TypeError):
        return ...


def unquote(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return ast.parse(f"({node.value}\n)", mode="eval").body
        except (SyntaxError, ValueError):
            return node
    return node


def split(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """`a[b, c]` gives `a` and `[b, c]`."""
    node = unquote(node)
    if not isinstance(node, ast.Subscript):
        return node, []
    return node.value, node.slice.elts if isinstance(node.slice, ast.Tuple) and node.slice.elts else [node.slice]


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
        return {
            each.asname or each.name: Import(node.module or "", node.level, each.name, each.asname == each.name)
            for each in node.names
        }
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


def _note_listed(node: ast.stmt, source: Source) -> None:
    """Follows a statement that assigns `__all__` or adds to it."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and "__all__" in _bound_names(node):
        source.listed, source.is_list_whole, added = [], True, node.value
    elif isinstance(node, ast.AugAssign) and last_name(node.target) == "__all__":
        added = node.value
    elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and call.args:
        if not (isinstance(call.func, ast.Attribute) and last_name(call.func.value) == "__all__"):
            return
        if call.func.attr == "remove":
            source.listed = [name for name in source.listed if name != constant(call.args[0])]
            return
        added = ast.List(call.args) if call.func.attr == "append" else call.args[0]
    else:
        return
    if isinstance(names := constant(added), list | tuple):
        source.listed += map(str, names)
    else:
        source.is_list_whole = False


def parse(path: Path, text: str) -> Source:
    source = Source(path, text.split("\n"), ast.parse(text, str(path)))
    at_import: set[str] = set()
    for node, runs in _statements(source.tree.body):
        _note_listed(node, source)
        bound = _bindings(node, source, source.names)
        if isinstance(star := bound.pop("*", None), Import):
            source.stars.append(star)
        source.names |= bound
        if runs:
            at_import |= bound.keys()
            if isinstance(node, ast.Import):
                source.imports += (Import(each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                source.imports += (Import(node.module or "", node.level, each.name) for each in node.names)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                source.calls.append(node.value)
    source.only_for_checkers = source.names.keys() - at_import
    return source
