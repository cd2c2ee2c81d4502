"""Copies the attributes of exceptions and log records as plain data, which keeps nothing alive in Python."""

import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from math import prod
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from ..._text import printable
from ..._values.message_encoder import MessageEncoder

_MAX_VALUES = 100_000
_MAX_BYTES = 16 << 20
_MAX_DEPTH = 32
_MAX_ELEMENTS = 1000
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType, property)
_SCALAR_MODULES = ("datetime", "decimal", "uuid", "pathlib")


class _TooLarge(Exception):
    pass


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _names(error: BaseException) -> list[str]:
    declared = (name for kind in type(error).__mro__ for name, it in vars(kind).items() if type(it) in _DESCRIPTORS)
    names = dict.fromkeys(("args", *vars(error), *declared))
    if isinstance(error, BaseExceptionGroup):
        # The members travel as errors of their own.
        del names["exceptions"]
    return [name for name in names if type(name) is str and not name.startswith("_")]


def _read(error: BaseException) -> list[tuple[str, Any]]:
    found = []
    for name in _names(error):
        with suppress(Exception):
            found.append((printable(name), getattr(error, name)))
    if notes := vars(error).get("__notes__"):
        found.append(("notes", notes))
    if _is_instance(error, "pydantic_core", "ValidationError"):
        with suppress(Exception):
            found.append(("errors", error.errors()))  # type: ignore[attr-defined]
    return found


def _label(value: Any) -> str:
    """The text that stands for a value that is not copied. A `repr` could take any time and have any length."""
    name = type(value).__name__
    with suppress(Exception):
        if isinstance(value, BaseException):
            return printable(f"<{name}: {value}>")
        if hasattr(type(value), "__dlpack__"):
            return f"<{name} of shape {list(value.shape)}>"
        if isinstance(value, str | bytes | bytearray | list | tuple | dict | set | frozenset):
            return f"<{name} of length {len(value)}>"
    return f"<{name}>"


class AttributeCopier:
    """Copies the attributes of all the exceptions in one message, or of one log record, which share its limits."""

    def __init__(self, new_encoder: Callable[[], MessageEncoder], max_binary: int = _MAX_BYTES) -> None:
        self._new_encoder = new_encoder
        self._max_binary = max_binary
        self._values_left = _MAX_VALUES
        self._bytes_left = _MAX_BYTES

    def copy_all(self, error: BaseException) -> dict[str, Any]:
        return {name: self.copy(value) for name, value in _read(error)}

    def copy(self, value: Any) -> Any:
        return self._copy_or_label(value, ())

    def _is_data(self, scalar: object) -> bool:
        """Whether it crosses with no handle and no tensor."""
        trial = self._new_encoder()
        trial.encode(scalar, "an attribute")
        return not trial.objects and not trial.tensors

    def _copy_or_label(self, value: Any, outer: tuple[int, ...]) -> Any:
        try:
            if id(value) not in outer and len(outer) < _MAX_DEPTH:
                return self._copy(value, (*outer, id(value)))
        except Exception:
            # The value is too large, or its class has made reading it fail.
            pass
        return _label(value)

    def _copy(self, value: Any, path: tuple[int, ...]) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float):
            return value
        if isinstance(value, Enum):
            return self._copy(value.value if isinstance(value, int | str) else value.name, path)
        if isinstance(value, str | bytes | bytearray):
            if len(value) > self._bytes_left or (len(value) > self._max_binary and not isinstance(value, str)):
                raise _TooLarge
            self._bytes_left -= len(value)
            return str.__str__(value) if isinstance(value, str) else bytes(value)
        if isinstance(value, dict):
            self._spend(2 * len(value))
            return {self._copy_key(key, path): self._copy_or_label(item, path) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            self._spend(len(value))
            items = [self._copy_or_label(item, path) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        if hasattr(kind, "__dlpack__") or _is_instance(value, "numpy", "generic"):
            if prod(max(dim, 1) for dim in value.shape) > _MAX_ELEMENTS:
                raise _TooLarge
            return self._copy_or_label(value.tolist(), path)
        if isinstance(value, int | float) or kind.__module__.startswith(_SCALAR_MODULES):
            return value if self._is_data(value) else _label(value)
        fields = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__pydantic_fields__", None)
        if fields and not isinstance(value, BaseException):
            return self._copy({name: getattr(value, name) for name in fields}, path)
        return _label(value)

    def _copy_key(self, key: Any, path: tuple[int, ...]) -> Any:
        copy = self._copy_or_label(key, path)
        return copy if type(copy) in (str, int) else str(copy)

    def _spend(self, count: int) -> None:
        if count > self._values_left:
            raise _TooLarge
        self._values_left -= count
