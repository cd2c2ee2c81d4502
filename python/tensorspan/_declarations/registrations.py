"""The classes that a project gives to `tensorspan.register`."""

import ast
from contextlib import suppress
from dataclasses import dataclass

from .project import Project
from .sources import Definition, Function, Import, Meaning, Source, decorators, keyword


@dataclass
class Registration:
    result: tuple[ast.expr | None, Source]
    """The annotation of what `to_value` returns."""
    argument: tuple[ast.expr | None, Source]
    """The annotation of what `from_value` takes."""


def registrations(project: Project) -> dict[Meaning, Registration]:
    """Those in the module and, unless it is installed, in the files that it imports."""
    found: dict[Meaning, Registration] = {}
    sources = [project.main]
    for source in sources:
        for node in source.calls:
            if project.resolve(node.func, source) != "tensorspan.register":
                continue
            named = (keyword(node.keywords, name) for name in ("cls", "to_value", "from_value")[len(node.args) :])
            subject, to_value, from_value = [*node.args, *named][:3]
            if subject and (meaning := project.resolve(subject, source)):
                found[meaning] = Registration(
                    _annotation(to_value, source, project, is_result=True),
                    _annotation(from_value, source, project, is_result=False),
                )
        for imported in () if project.package else source.imports:
            # A file that only this search reads must not fail the module.
            with suppress(SyntaxError, OSError, ValueError):
                for each in (imported, Import(f"{imported.module}.{imported.name or ''}".strip("."), imported.level)):
                    if isinstance(other := project.module(each, source), Source) and other not in sources:
                        sources.append(other)
    return found


def _annotation(
    function: ast.expr | None, source: Source, project: Project, *, is_result: bool
) -> tuple[ast.expr | None, Source]:
    meaning = project.resolve(function, source) if function else None
    if is_result and meaning in ("typing.str", "typing.int", "typing.float", "typing.bytes"):
        return function, source
    node, skipped = None, 0
    if isinstance(meaning, Definition):
        node, source = meaning.node, meaning.source
    elif isinstance(function, ast.Attribute) and isinstance(
        owner := project.resolve(function.value, source), Definition
    ):
        methods = (each for each in getattr(owner.node, "body", ()) if isinstance(each, Function))
        node, source = next((each for each in methods if each.name == function.attr), None), owner.source
        skipped = int(node is not None and "classmethod" in decorators(node))
    if not isinstance(node, Function):
        return None, source
    parameters = [*node.args.posonlyargs, *node.args.args][skipped:]
    return node.returns if is_result else next((each.annotation for each in parameters), None), source
