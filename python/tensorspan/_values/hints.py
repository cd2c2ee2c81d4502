"""What a function's annotations say about how its arguments should arrive."""

import re
import sys
import typing
from collections.abc import Iterator, Mapping
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, cast
from weakref import ref


class Hint:
    """A hint applies to an argument at every depth."""

    __slots__ = ("is_float", "libraries")

    def __init__(self, libraries: tuple[str, ...] = (), *, is_float: bool = False) -> None:
        self.libraries = libraries
        self.is_float = is_float


NO_HINT = Hint()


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

_ARRAY_CLASSES = {"numpy": "ndarray", "torch": "Tensor", "jax": "Array", "tensorspan": "Tensor"}
# These patterns read an annotation that cannot be evaluated, because its module is imported only for type checkers.
_SPELLINGS: dict[object, str] = {
    float: r"(?<![\w.])float\b",
    int: r"(?<![\w.])(int|Any|object)\b",
    "tensorspan": r"\btensorspan\.Tensor\b",
    "torch": r"\btorch\.\w*Tensor\b|(?<![\w.])Tensor\b",
    "jax": r"\bjax\.Array\b|\bjnp\.ndarray\b",
    "numpy": r"(?<!jnp\.)\bndarray\b|\bNDArray\b|\b(csr_|coo_|sp)(array|matrix)\b",
}
# The attribute that holds the type which each of these stands for.
_MEANINGS = {"TypeAliasType": "__value__", "NewType": "__supertype__", "TypeVar": "__bound__"}

# These are keyed by id, which is several times quicker than by weak reference. An entry goes when its function does.
_of_functions: dict[int, tuple[Hints, ref[Any]]] = {}
_of_methods: dict[int, tuple[Hints, ref[Any]]] = {}


def _leaves(annotation: Any, scope: dict[str, Any], depth: int = 0) -> Iterator[object]:
    """The types that an annotation allows at any depth, with a library's name for its array class."""
    if depth > 16:
        return
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        try:
            # This evaluates the user's own source, as does typing.get_type_hints.
            annotation = eval(annotation, scope)
        except Exception:
            yield from (leaf for leaf, pattern in _SPELLINGS.items() if re.search(pattern, annotation))
            return
        yield from _leaves(annotation, scope, depth + 1)
        return
    origin = typing.get_origin(annotation) or annotation
    if (meaning := _MEANINGS.get(type(origin).__name__)) and getattr(origin, meaning, None) is not None:
        yield from _leaves(getattr(origin, meaning), scope, depth + 1)
        return
    if isinstance(origin, type):
        for library, name in _ARRAY_CLASSES.items():
            if getattr(sys.modules.get(library), name, None) in origin.__mro__:
                yield library
                return
        if origin.__module__ == "torch" and origin.__name__.endswith("Tensor"):
            yield "torch"
            return
        if origin.__module__.startswith("scipy.sparse."):
            yield "numpy"
            return
    parts = typing.get_args(annotation)
    if origin is typing.Literal:
        yield from map(type, parts)
    elif typing.is_typeddict(origin) or parts:
        if origin is typing.Annotated:
            parts = parts[:1]
        elif typing.is_typeddict(origin):
            parts = tuple(origin.__annotations__.values())
        elif isinstance(origin, type) and issubclass(origin, Mapping):
            parts = parts[1:]
        for part in parts:
            yield from _leaves(part, scope, depth + 1)
    else:
        yield origin


def _hint(annotation: Any, scope: dict[str, Any]) -> Hint:
    try:
        leaves = list(_leaves(annotation, scope))
    except Exception:
        # Python calls a function whatever its annotations are.
        return NO_HINT
    libraries = tuple(leaf for leaf in leaves if isinstance(leaf, str))
    takes_int = any(leaf is kind for leaf in leaves for kind in (int, Any, object, list, tuple, dict))
    return Hint(libraries, is_float=not takes_int and any(leaf is float for leaf in leaves))


def _read(function: Any) -> Hints:
    import inspect

    hints = Hints()
    try:
        parameters = inspect.signature(function).parameters.values()
        source = getattr(function, "func", function)
        source = inspect.unwrap(source.__init__ if isinstance(source, type) else source)  # type: ignore[misc]
    except Exception:
        return NO_HINTS
    scope = getattr(source, "__globals__", {})
    for parameter in parameters:
        hint = _hint(parameter.annotation, scope)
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
            key = function = _behind(function)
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
