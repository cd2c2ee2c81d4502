"""Functions as call signatures."""

import ast
import re
from dataclasses import dataclass, field, replace

from . import known
from .annotations import Place, Translator, inside
from .classes import Field
from .sources import Definition, Function, Source, decorators, last_name, own_nodes, split
from .syntax import ANY, WIDTH, comment, key, label, literal


@dataclass
class Parameters:
    fields: list[Field] = field(default_factory=list)
    positional_only: int = 0
    rest: Field | None = None
    extra: Field | None = None


def parameters_of(node: Function, source: Source, *, is_bound: bool) -> Parameters:
    args = node.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults, *args.kw_defaults]
    fields = [
        Field(each.arg, each.annotation, source, default is not None, each in args.kwonlyargs, default)
        for each, default in zip([*positional, *args.kwonlyargs], defaults, strict=True)
    ]
    skipped = int(is_bound and bool(positional))
    rest, extra = (Field(each.arg, each.annotation, source) if each else None for each in (args.vararg, args.kwarg))
    return Parameters(fields[skipped:], max(len(args.posonlyargs) - skipped, 0), rest, extra)


def is_property(node: ast.stmt) -> bool:
    return any(name.endswith(("property", "_readonly")) for name in decorators(node))


def _either(results: list[str]) -> str:
    """The result of a call that may match any of several overloads."""
    if len({*results}) == 1:
        return results[0]
    return "Tensor" if all(re.fullmatch(r'Tensor(<"\w+">)?', each) for each in results) else ANY


def _defaults(parameters: Parameters) -> str:
    # As written, because `ast.unparse` differs between versions of Python.
    written = ((each, each.source.written(each.default)) for each in parameters.fields if each.default)
    listed = [f"`{each.name}={text}`" for each, text in written if text and text != "..."]
    return f"Defaults: {', '.join(listed)}." if listed else ""


def _signature(name: str, arguments: list[str], result: str) -> list[str]:
    opening, closing = f"{name}<R = undefined>(", f"): Py.Result<R, {result}>;"
    call = f"...args: Py.Call<{', '.join(['R', *arguments])}>"
    if len(opening + call + closing) <= WIDTH - 4:
        return [opening + call + closing]
    if len(call) <= WIDTH - 6:
        return [opening, f"  {call}", closing]
    listed = [f"    {each}," for each in ("R", *arguments)]
    return [opening, "  ...args: Py.Call<", *listed[:-1], listed[-1][:-1], "  >", closing]


class Signatures:
    def __init__(self, types: Translator) -> None:
        self._types = types

    def function(
        self, name: str, definition: Definition, place: Place, *, result: str | None = None, doc: str | None = None
    ) -> list[str]:
        """A method `name`, or a call signature if that is empty. It has one signature for each overload."""
        nodes = [node for node in definition.nodes if isinstance(node, Function)]
        place = inside(definition.outer, place)
        overloads = []
        for node in [each for each in nodes if "overload" in decorators(each)] or nodes:
            here = inside(node, replace(place, source=definition.source, line=node.lineno))
            is_bound = place.owner is not None and "staticmethod" not in decorators(node)
            parameters = parameters_of(node, definition.source, is_bound=is_bound)
            returned = result or self.result(node, here)
            before = self._types.losses
            arguments = self._arguments(parameters, here)
            # An annotation on `self` chooses among overloads too.
            is_wider = self._types.losses > before or (is_bound and any(arg.annotation for arg in node.args.args[:1]))
            text = ast.get_docstring(node) or ast.get_docstring(nodes[-1]) or doc
            overloads.append((arguments, returned, is_wider, f"{text or ''}\n\n{_defaults(parameters)}"))
        signatures: dict[tuple[str, ...], list[str]] = {}
        for index, (arguments, _, is_wider, text) in enumerate(overloads):
            # An overload that takes more here than in Python also gets calls that Python gives to a later one.
            results = [each[1] for each in overloads[index:] if is_wider or each[0] == arguments]
            signatures.setdefault(tuple(arguments), comment(text) + _signature(name, arguments, _either(results)))
        return [line for lines in signatures.values() for line in lines]

    def signature(self, name: str, parameters: Parameters, result: str, doc: str | None, place: Place) -> list[str]:
        lines = _signature(name, self._arguments(parameters, place), result)
        return comment(f"{doc or ''}\n\n{_defaults(parameters)}") + lines

    def _arguments(self, parameters: Parameters, place: Place) -> list[str]:
        """Those of `Py.Call`."""
        place = replace(place, is_input=True)
        positional = [each for each in parameters.fields if not each.is_keyword_only]
        keywords = [each for each in parameters.fields if each.is_keyword_only]
        extra = parameters.extra
        if extra and extra.annotation:
            head, parts = split(extra.annotation)
            if last_name(head) == "Unpack" and parts:
                found = self._types.classes.of(self._types.project.resolve(split(parts[0])[0], extra.source))
                keywords, extra = ([*keywords, *found.fields()], None) if found else (keywords, extra)

        names = (literal(each.name if i >= parameters.positional_only else None) for i, each in enumerate(positional))
        named = "; ".join(self.entry(key(each.name), each, place) for each in keywords)
        arguments = [
            f"[{', '.join(self.entry(label(each.name), each, place) for each in positional)}]",
            f"[{', '.join(names)}]",
            f"{{ {named} }}" if named else "{}",
            *(self.type(each, place) if each else "never" for each in (parameters.rest, extra)),
        ]
        while arguments and arguments[-1] in ("never", "{}", "[]"):
            arguments.pop()
        return arguments

    def entry(self, name: str, item: Field, place: Place) -> str:
        return f"{name}{'?' if item.is_optional else ''}: {self.type(item, place)}"

    def result(self, node: Function, place: Place) -> str:
        for name in decorators(node):
            if name not in known.PLAIN_DECORATORS and not is_property(node):
                self._types.warn(place, f"@{name} is taken to leave the signature as it is.")
        head, parts = split(node.returns) if node.returns else (None, [])
        outer = last_name(head) if head else ""
        if {"contextmanager", "asynccontextmanager"} & {*decorators(node)}:
            return f"Py.Manager<{self._types.type(parts[0] if parts else None, place)}>"
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(node)):
            if outer in known.ITERABLES or not node.returns:
                return f"Py.Iterator<{self._types.type(parts[0] if parts else None, place)}>"
        elif outer == "Coroutine" and parts:
            return self._types.type(parts[-1], place)
        return self._types.type(node.returns, place)

    def type(self, item: Field, place: Place) -> str:
        annotation = item.annotation
        # `x: int = None` allows None, as it once did for type checkers.
        if annotation and isinstance(item.default, ast.Constant) and item.default.value is None:
            annotation = ast.BinOp(annotation, ast.BitOr(), item.default)
        return self._types.type(annotation, inside(item.outer, replace(place, source=item.source)))
