"""Finds the hints of a function's parameters, and remembers them for as long as the function lives."""

import sys
from functools import lru_cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, cast
from weakref import ref

from .annotations import Annotation, bind
from .hints import NO_HINT, Hint
from .kinds import record_of
from .registry import on_register


class Hints:
    __slots__ = ("named", "other_named", "other_positional", "positional")

    def __init__(self) -> None:
        self.positional: list[Hint] = []
        self.other_positional = NO_HINT
        self.named: dict[str, Hint] = {}
        self.other_named = NO_HINT

    def of(self, name: str) -> Hint:
        return self.named.get(name, self.other_named)


NO_HINTS = Hints()

# These are keyed by id, which is several times quicker than by weak reference. An entry goes when its function does.
_of_functions: dict[int, tuple[Hints, ref[Any]]] = {}
_of_methods: dict[int, tuple[Hints, ref[Any]]] = {}
on_register += (_of_functions.clear, _of_methods.clear)


def _signature(function: Any) -> Any:
    import inspect

    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # An annotation may name what only type checkers import.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _read(function: Any) -> Hints:
    import inspect

    hints = Hints()
    try:
        parameters = _signature(function).parameters.values()
        source = getattr(function, "func", function)
        source = inspect.unwrap(source.__init__ if isinstance(source, type) else source)  # type: ignore[misc]
    except Exception:
        return NO_HINTS
    record = record_of(function) if isinstance(function, type) else None
    module = sys.modules.get(getattr(function, "__module__", ""))
    scope = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    variables = bind(function if isinstance(function, type) else source, (), scope)
    for parameter in parameters:
        hint = NO_HINT
        if parameter.annotation is not parameter.empty:
            sources = [parameter.annotation, None] if parameter.default is None else [parameter.annotation]
            hint = Hint.of([Annotation(each, scope, variables) for each in sources])
        if record and record.validates:
            # A validator may take more than its field's annotation allows.
            hint.converts = False
        if parameter.kind is parameter.VAR_POSITIONAL:
            hints.other_positional = hint
        elif parameter.kind is parameter.VAR_KEYWORD:
            hints.other_named = hint
        else:
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                hints.named[parameter.name] = hint
            if parameter.kind is not parameter.KEYWORD_ONLY:
                hints.positional.append(hint)
    return hints


@lru_cache(maxsize=256)
def class_hint(cls: Any) -> Hint:
    """Gives the hint of a parameter that is annotated with the class."""
    scope = getattr(cls.__init__, "__globals__", {})
    return Hint.of([Annotation(cls, scope)])


@lru_cache(maxsize=256)
def changed_record_hint(cls: Any, unchanged: frozenset[str]) -> Hint:
    return class_hint(cls).except_for(unchanged)


on_register += (class_hint.cache_clear, changed_record_hint.cache_clear)


def _behind(function: Any) -> Any:
    """What calling an object runs: a PyTorch module's `forward`, else the `__call__` of its class."""
    if isinstance(function, getattr(sys.modules.get("torch.nn"), "Module", ())):
        return cast(Any, function).forward
    call = getattr(function, "__call__", None)  # noqa: B004
    return call if type(call) is MethodType and not hasattr(function, "__wrapped__") else function


def hints_for(function: Any) -> Hints:
    kind = type(function)
    cache, key = _of_functions, function
    if kind is not FunctionType:
        if kind is BuiltinFunctionType:
            return NO_HINTS
        if kind is not MethodType and not isinstance(function, type):
            try:
                key = function = _behind(function)
            except Exception:
                # The object's `__getattr__` or `__class__` may raise anything.
                return NO_HINTS
        if type(function) is MethodType:
            cache, key = _of_methods, function.__func__
    known = cache.get(id(key))
    return known[0] if known else _remember(cache, key, function)


def _remember(cache: dict[int, tuple[Hints, ref[Any]]], key: Any, function: Any) -> Hints:
    try:
        watch = ref(key, partial(cache.pop, id(key)))
    except TypeError:
        # The function cannot be weakly referenced, so it is written in C and has no annotations.
        return NO_HINTS
    hints = _read(function)
    cache[id(key)] = (hints, watch)
    return hints
