"""Prints the public interface of the Python package: its declarations without bodies, then its command's flags."""

import ast
import re
from argparse import SUPPRESS, ArgumentParser, _SubParsersAction
from collections.abc import Iterator
from pathlib import Path

import tensorspan
from tensorspan._remote.command import _parser

ROOT = Path(tensorspan.__file__).parent
# A member whose docstring starts so is no part of the interface.
INTERNAL = "For tensorspan's own use."
Function = ast.FunctionDef | ast.AsyncFunctionDef


def declarations(module: Path, name: str) -> tuple[Path, list[ast.stmt]]:
    """The module that declares `name` for `module`, and its statements. A function has one for each overload."""
    candidates = (module.with_suffix(".pyi"), module.with_suffix(".py"), module / "__init__.py")
    path = next(path for path in candidates if path.exists())
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level and name in (alias.name for alias in node.names):
            return declarations(path.parents[node.level - 1].joinpath(*(node.module or "").split(".")), name)
    return module, [node for node in tree.body if declared_name(node) == name]


def declared_name(node: ast.stmt) -> str | None:
    if isinstance(node, Function | ast.ClassDef):
        return node.name
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else None


def is_public(member: ast.stmt) -> bool:
    name = declared_name(member)
    if name is None or name in ("__module__", "__slots__", "__post_init__"):
        return False
    is_internal = isinstance(member, Function) and (ast.get_docstring(member) or "").startswith(INTERNAL)
    return not is_internal and (not name.startswith("_") or name.endswith("__"))


def outline(node: ast.stmt) -> ast.stmt:
    """Cuts a declaration down to the part that a caller can depend on."""
    nothing: list[ast.stmt] = [ast.Expr(ast.Constant(...))]
    if isinstance(node, Function):
        node.body = nothing
    elif isinstance(node, ast.ClassDef):
        node.body = [outline(member) for member in [*attributes(node), *node.body] if is_public(member)] or nothing
    return node


def attributes(owner: ast.ClassDef) -> list[ast.stmt]:
    """The attributes that methods assign, and that the class does not declare."""
    assigned = {
        node.attr
        for node in ast.walk(owner)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }
    declared = {declared_name(member) for member in owner.body}
    return [ast.parse(f"{name} = ...").body[0] for name in sorted(assigned) if name not in declared]


def collect(module: Path, name: str, found: dict[tuple[str, Path], str]) -> None:
    """Adds the declaration of `name`, and those of the package's own types that it mentions."""
    home, nodes = declarations(module, name)
    if not nodes or (name, home) in found:
        return
    code = ast.Module([outline(node) for node in nodes], [])
    found[name, home] = re.sub(r":\n +\.\.\.$", ": ...", ast.unparse(code).replace("\n\n", "\n"), flags=re.MULTILINE)
    for node in ast.walk(code):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            collect(home, node.id, found)


def flags(parser: ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
        elif action.default != SUPPRESS:
            words = [parser.prog, *action.option_strings, str(action.metavar)]
            yield " ".join(words) + ("" if action.default is None else f" (default: {action.default})")


def main() -> None:
    found: dict[tuple[str, Path], str] = {}
    for name in tensorspan.__all__:
        collect(ROOT, name, found)
    if missing := set(tensorspan.__all__) - {name for name, _ in found}:
        raise SystemExit(f"Cannot find the declarations of {', '.join(sorted(missing))}.")
    for (name, _), code in sorted(found.items()):
        if name in tensorspan.__all__:
            print(code)
    print("\n# Not exported, but part of the declarations above.")
    print(*sorted({code for (name, _), code in found.items() if name not in tensorspan.__all__}), sep="\n")
    print("", *flags(_parser()), sep="\n")


main()
