"""What a checkpoint's values were in Python, where they load as something plainer.

An origin is a packed record, which native/core/value/origin.h describes. Nothing that a file names is imported or
called for it: the classes that are made here are the few of the tables below.
"""

import sys
import weakref
from collections import Counter, OrderedDict, defaultdict
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from .python_object import PythonObject

NUMPY_ARRAY = "numpy.ndarray"
_FACTORIES = (bool, bytes, dict, float, int, list, set, str, tuple, Counter, OrderedDict)
_FACTORY_BY_NAME = {f"{kind.__module__}.{kind.__name__}": kind for kind in _FACTORIES}
_BASES: dict[str, type] = {
    "builtins.frozenset": set,
    "builtins.bytearray": bytes,
    # Text with a lone surrogate loads as its bytes.
    "builtins.str": bytes,
    "torch.Size": tuple,
    "numpy.bool": bool,
    "numpy.str_": str,
    "numpy.bytes_": bytes,
    **{f"numpy.{sign}int{bits}": int for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"numpy.float{bits}": float for bits in (16, 32, 64)},
}
"""The plain class that stands for each of these."""

of_arrays: dict[int, bytes] = {}
"""The origins of arrays, by the id of a living one, since arrays are neither hashable nor all open to new fields."""


class Remembering:
    """A base of the classes whose instances act as plain values, and have an origin."""

    __slots__ = ()
    _origin: bytes


class _RememberingDict(Remembering, dict[Any, Any]):
    """Stands for a dict whose class cannot be made without importing something."""


def remembered_by(value: Any) -> bytes | None:
    kind = type(value)
    return value._origin if kind is PythonObject or issubclass(kind, Remembering) else of_arrays.get(id(value))


def remember_array(array: object, packed: bytes) -> None:
    if id(array) not in of_arrays:
        # Text and bytes, which an annotation may have asked for, cannot be followed.
        with suppress(TypeError):
            weakref.finalize(array, of_arrays.pop, id(array))
            of_arrays[id(array)] = packed


def _build(name: str, value: Any) -> Any:
    """Gives None where the class is not at hand, or cannot hold the value. PyTorch is too slow to import for this."""
    module, _, attribute = name.replace("numpy.bool", "numpy.bool_").partition(".")
    try:
        if name == "builtins.str":
            return value.decode(errors="surrogatepass")
        return getattr(sys.modules[module] if module == "torch" else import_module(module), attribute)(value)
    except (KeyError, ImportError, TypeError, OverflowError, UnicodeDecodeError):
        return None


@lru_cache(maxsize=256)
def _remembering_class(name: str, packed: bytes) -> type:
    base = _BASES[name]

    def reduce(self: Any, _: int) -> Any:
        """A copy or a pickle is of the class that the value was, and so needs no tensorspan."""
        built = _build(name, base(self))
        return base if built is None else type(built), (built if type(built) is str else base(self),)

    members = {"__slots__": (), "_origin": packed, "__reduce_ex__": reduce, "__repr__": lambda self: repr(base(self))}
    return type(base.__name__, (Remembering, base), members)


def _restore_dict(value: dict[Any, Any], origin: PythonObject, packed: bytes) -> Any:
    if origin.name == "collections.OrderedDict" and origin.state is None:
        return OrderedDict(value)
    if origin.name == "collections.OrderedDict" and type(origin.state) is dict and set(origin.state) == {"_metadata"}:
        ordered = OrderedDict(value)
        vars(ordered).update(origin.state)
        return ordered
    if origin.name == "collections.Counter":
        return Counter(value)
    if origin.name == "collections.defaultdict":
        match origin.args:
            case () | (None,):
                return defaultdict(None, value)
            case (PythonObject(name=name, args=None),) if name in _FACTORY_BY_NAME:
                return defaultdict(_FACTORY_BY_NAME[name], value)
    remembering = _RememberingDict(value)
    remembering._origin = packed
    return remembering


def restore(value: Any, origin: PythonObject, packed: bytes, builds: bool) -> Any:
    """Gives a plain value its origin. With `builds`, a number, set, bytes or tuple becomes the class that it was."""
    kind = type(value)
    if kind is PythonObject:
        value._origin = packed
    if kind is dict:
        return _restore_dict(value, origin, packed)
    if _BASES.get(origin.name) is not kind:
        return value
    # No class can derive from `bool`.
    if (builds or kind is bool) and (built := _build(origin.name, value)) is not None:
        return built
    return value if kind is bool else _remembering_class(origin.name, packed)(value)
