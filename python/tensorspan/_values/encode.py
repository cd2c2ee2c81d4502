"""Encodes Python values in their form on the wire."""

import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .._items import RawTensor, take_apart
from .._text import printable
from .function import Invoke, is_function_of
from .paths import BadValue, key_step
from .python_object import FIELDS, PythonObject

AS_IS = frozenset((type(None), bool, float))
"""Every value of these types stands for itself on the wire."""
_NOT_FOR_UTF8 = re.compile(r"^\ufeff|[\ud800-\udfff]")
_ARRAY_TYPES: set[type] = set()
"""The libraries' own classes that have been met, which spares each later array the tests of `_is_array`."""
INT64 = range(-(2**63), 2**63)
"""The integers that stand for themselves on the wire."""

_MAX_TEXT = 2**29 - 24


def _too_large(limit: str) -> BadValue:
    return BadValue(f"a message holds at most {limit}. Pass bulk data as a tensor.", "ERR_TOO_LARGE")


def _iterability(kind: type) -> int:
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        return protocol.ITERABILITY_ITERATOR
    # A PyTorch Dataset has only the older protocol.
    if any(hasattr(kind, method) for method in ("__iter__", "__aiter__", "__getitem__")):
        return protocol.ITERABILITY_ITERABLE
    return protocol.ITERABILITY_NONE


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class whose module may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _field_names(value: tuple[Any, ...]) -> list[str] | None:
    # `__match_args__` is how tuples defined in C, such as the result of torch.max, name their fields.
    names = getattr(value, "_fields", None) or getattr(type(value), "__match_args__", None)
    if isinstance(names, tuple) and len(names) == len(value) and all(type(name) is str for name in names):
        return list(names)
    return None


def _take_apart(value: object) -> RawTensor | None:
    try:
        return take_apart(value)
    except TensorspanError as error:
        raise BadValue(str(error), error.code) from None


class Encoder:
    """Encodes the values of one message, and gathers the tensors and objects that they refer to."""

    __slots__ = (
        "_bytes_left",
        "_invoke",
        "_items_left",
        "_keeps_parameters",
        "_seen",
        "_to_tensor",
        "objects",
        "tensors",
    )

    _ACTION = "send"

    def __init__(
        self, to_tensor: Callable[[Any], Any], keeps_parameters: bool = True, invoke: Invoke | None = None
    ) -> None:
        """`invoke` is how the receiver's own functions are called. Another host's are objects like any other."""
        self._invoke = invoke
        self.tensors: list[Any] = []
        self.objects: list[object] = []
        self._to_tensor = to_tensor
        self._keeps_parameters = keeps_parameters
        self._items_left = protocol.MAX_VALUES
        self._bytes_left = protocol.MAX_FRAME_BYTES
        # By id. Each object is kept, or a temporary's id could pass to another.
        self._seen: dict[int, tuple[list[Any], object]] = {}

    def encode(self, value: object, name: str) -> Any:
        try:
            return self._value(value, 0)
        except BadValue as bad:
            raise bad.error(self._ACTION, name) from None
        finally:
            self._seen.clear()

    def handle(self, value: object) -> list[Any]:
        kind = type(value)
        self.objects.append(value)
        if is_function_of(value, self._invoke):
            return [protocol.TAG_FUNCTION, len(self.objects) - 1]
        label = printable(f"module {getattr(value, '__name__', '')}") if kind is type(sys) else kind.__name__
        return [protocol.TAG_HANDLE, len(self.objects) - 1, label, _iterability(kind)]

    def _value(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in AS_IS:
            return value
        if kind is int:
            return value if value in INT64 else [protocol.TAG_BIG_INT, format(value, "x")]
        if kind is str:
            return self._text(value)
        if kind is bytes:
            return self._bytes(value)
        is_array = kind in _ARRAY_TYPES
        if not is_array and isinstance(value, (list, dict, tuple, set, frozenset)):
            if depth >= protocol.MAX_DEPTH:
                raise BadValue(None)
            return self._container(value, depth + 1)
        if kind is PythonObject:
            return self._object(value, depth)
        # An object that appears twice is sent once, and is one object on the other side too.
        if seen := self._seen.get(id(value)):
            return seen[0]
        encoded = self._tensor(value, depth) if is_array or self._is_array(value) else self._other(value, depth)
        self._seen[id(value)] = (encoded, value)
        return encoded

    def _is_array(self, value: object) -> bool:
        if not hasattr(type(value), "__dlpack__") or is_instance(value, "numpy", "generic"):
            return False
        if is_instance(value, "torch.nn", "Parameter"):
            return not self._keeps_parameters
        if type(value).__module__ in ("numpy", "torch"):
            _ARRAY_TYPES.add(type(value))
        return True

    def _container(self, value: Any, depth: int) -> list[Any]:
        self._items_left -= protocol.CONTAINER_VALUES + (2 * len(value) if isinstance(value, dict) else len(value))
        if self._items_left < 0:
            raise _too_large(f"{protocol.MAX_VALUES} values")
        if isinstance(value, dict):
            # SciPy's DOK matrices are dicts.
            item = type(value) is not dict and _take_apart(value)
            return self._item(item, depth) if item else self._dict(value, depth)
        if isinstance(value, list):
            return self._items([protocol.TAG_LIST], value, depth)
        if not isinstance(value, tuple):
            return self._items([protocol.TAG_SET], value, depth)
        names = None if type(value) is tuple else _field_names(value)
        return self._items([protocol.TAG_NAMED_TUPLE, names] if names else [protocol.TAG_TUPLE], value, depth)

    def _items(self, out: list[Any], items: Iterable[Any], depth: int) -> list[Any]:
        start = len(out)
        try:
            for item in items:
                out.append(item if type(item) in AS_IS else self._value(item, depth))
        except BadValue as bad:
            raise bad.inside(items, f"[{len(out) - start}]") from None
        return out

    def _dict(self, value: dict[Any, Any], depth: int) -> list[Any]:
        out: list[Any] = [protocol.TAG_DICT]
        for key, item in value.items():
            try:
                out += (self._value(key, depth), self._value(item, depth))
            except BadValue as bad:
                raise bad.inside(value, key_step(key)) from None
        return out

    def _object(self, value: PythonObject, depth: int) -> list[Any]:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        self._items_left -= protocol.CONTAINER_VALUES + len(FIELDS)
        if self._items_left < 0:
            raise _too_large(f"{protocol.MAX_VALUES} values")
        out = [protocol.TAG_OBJECT, self._text(value.name), bool(value.uses_new)]
        for field, kind in FIELDS.items():
            inner = getattr(value, field)
            try:
                if inner is not None and kind is not object:
                    if not isinstance(inner, kind):
                        raise BadValue(f"it must be None or a {kind.__name__}.")
                    # A subclass, such as a named tuple, may have another tag.
                    inner = inner if type(inner) is kind else kind(inner)
                out.append(self._value(inner, depth + 1))
            except BadValue as bad:
                raise bad.inside(value, f".{field}") from None
        return out

    def _bytes(self, value: bytes) -> bytes:
        self._bytes_left -= len(value)
        if self._bytes_left < 0:
            raise _too_large(f"{protocol.MAX_FRAME_BYTES} bytes")
        return value

    def _text(self, value: str) -> Any:
        self._bytes_left -= len(value)
        if self._bytes_left < 0:
            raise _too_large(f"{protocol.MAX_FRAME_BYTES} bytes")
        # V8 limits a string's UTF-8 bytes when it decodes one, and a character takes up to four.
        if len(value) > _MAX_TEXT // 4 and len(value.encode(errors="surrogatepass")) > _MAX_TEXT:
            raise _too_large(f"{_MAX_TEXT} bytes in one string")
        # UTF-8 has no lone surrogates, and JavaScript's decoder drops a byte-order mark at the start.
        if not value.isascii() and _NOT_FOR_UTF8.search(value):
            return [protocol.TAG_UTF16, value.encode("utf-16-le", "surrogatepass")]
        return value

    def _tensor(self, value: Any, depth: int) -> list[Any]:
        try:
            self.tensors.append(self._to_tensor(value))
        except TensorspanError as error:
            # PyTorch has one class for all layouts. Asking only after a refusal costs dense tensors nothing.
            if item := _take_apart(value):
                return self._item(item, depth)
            raise BadValue(str(error), error.code) from None
        except Exception as error:
            raise BadValue(f"its __dlpack__ failed with {type(error).__name__}: {error}", "ERR_DLPACK") from None
        return [protocol.TAG_TENSOR, len(self.tensors) - 1]

    def _item(self, item: RawTensor, depth: int) -> list[Any]:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        try:
            attributes = self._dict(item.attributes, depth + 1) if item.attributes else None
        except BadValue as bad:
            raise bad.inside(item, ".attributes") from None
        out = [protocol.TAG_COMPOSITE, item.layout, item.dtype or "", list(item.shape), attributes]
        for role, part in item.parts.items():
            try:
                if (
                    not hasattr(type(part), "__dlpack__")
                    or (tensor := self._tensor(part, depth + 1))[0] != protocol.TAG_TENSOR
                ):
                    raise BadValue("a part must be a dense array.")
            except BadValue as bad:
                raise bad.inside(item, f".parts{key_step(role)}") from None
            out += (role, item.part_types.get(role, ""), tensor)
        return out

    def _other(self, value: Any, depth: int) -> Any:
        if is_instance(value, "numpy", "generic") and value.dtype.kind not in "mM":
            plain = value.item()
            if isinstance(plain, (int, float)):
                return self._value(plain, 0)
            # A long double stays a handle unless a double holds it exactly.
            if value.dtype.kind == "f" and (float(value) == value or value != value):
                return float(value)
        # A subclass, such as an IntEnum, is read by its base's methods, since its own may say something else.
        if isinstance(value, int):
            return self._value(int.__add__(value, 0), 0)
        if isinstance(value, float):
            return float.__float__(value)
        if isinstance(value, str):
            return self._text(str.__str__(value))
        if isinstance(value, (bytes, bytearray)):
            return self._bytes(bytes(value))
        item = _take_apart(value)
        return self._item(item, depth) if item else self.handle(value)
