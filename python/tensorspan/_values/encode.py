"""Encodes the data that both messages and files can hold. A subclass decides what becomes of everything else."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .._items import RawTensor, take_apart
from .paths import BadValue, key_step
from .python_object import FIELDS, PythonObject

AS_IS = frozenset((type(None), bool, float))
"""A result of one of these types stands for itself on the wire."""
_NOT_FOR_UTF8 = re.compile(r"^\ufeff|[\ud800-\udfff]")
INT64 = range(-(2**63), 2**63)
"""The integers that stand for themselves on the wire."""
SEQUENCE_TAGS: dict[type, int] = {list: protocol.TAG_LIST, tuple: protocol.TAG_TUPLE, set: protocol.TAG_SET}

_MAX_TEXT = 2**29 - 24


def too_large(limit: str) -> BadValue:
    return BadValue(f"a message holds at most {limit}. Pass bulk data as a tensor.", "ERR_TOO_LARGE")


def item_of(value: object) -> RawTensor | None:
    """Gives the parts of a sparse, quantized or raw tensor, and None for anything else."""
    try:
        return take_apart(value)
    except TensorspanError as error:
        raise BadValue(str(error), error.code) from None


class Encoder(ABC):
    """Encodes values, and gathers the tensors that they refer to."""

    __slots__ = ("_bytes_left", "_items_left", "_seen", "_to_tensor", "tensors")

    _ACTION = "send"

    def __init__(self, to_tensor: Callable[[Any], Any]) -> None:
        self.tensors: list[Any] = []
        self._to_tensor = to_tensor
        self._items_left = protocol.MAX_VALUES
        self._bytes_left = protocol.MAX_FRAME_BYTES
        self._seen: dict[int, tuple[Any, object]] = {}
        """The encoding of each object that must be one object on the other side too, however often it appears.

        The key is its id. The object is kept, or a temporary's id could pass to another.
        """

    def encode(self, value: object, name: str) -> Any:
        try:
            return self._whole(value)
        except BadValue as bad:
            raise bad.error(self._ACTION, name) from None
        finally:
            self._seen.clear()

    def _whole(self, value: object) -> Any:
        return self._value(value, 0)

    @abstractmethod
    def _container(self, value: Any, depth: int) -> Any:
        """Encodes a list, dict, tuple or set that is of no subclass."""

    @abstractmethod
    def _other(self, value: Any, depth: int) -> Any: ...

    def _value(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if kind is int:
            return value if value in INT64 else [protocol.TAG_BIG_INT, format(value, "x")]
        if kind is float:
            # JavaScript's reader of MessagePack could not tell a whole float from an integer.
            return [protocol.TAG_FLOAT, value] if value.is_integer() else value
        if value is None or kind is bool:
            return value
        # A class cannot always be hashed, since its metaclass may define equality.
        if kind is list or kind is dict or kind is tuple or kind is set:
            return self._container(value, depth)
        return self._bytes(value) if kind is bytes else self._other(value, depth)

    def _spend_items(self, count: int) -> None:
        self._items_left -= protocol.CONTAINER_VALUES + count
        if self._items_left < 0:
            raise too_large(f"{protocol.MAX_VALUES} values")

    def _items(self, out: list[Any], items: Iterable[Any], depth: int) -> list[Any]:
        start = len(out)
        try:
            for item in items:
                out.append(self._value(item, depth))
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
        self._spend_items(len(FIELDS))
        out = [protocol.TAG_OBJECT, self._text(value.name), bool(value.uses_new)]
        for field, kind in FIELDS.items():
            inner = getattr(value, field)
            try:
                if inner is not None and kind is not object:
                    if not isinstance(inner, kind):
                        raise BadValue(f"it must be None or a {kind.__name__}.")
                    # A subclass, such as a named tuple, may have another tag.
                    out.append(self._field(inner if type(inner) is kind else kind(inner), depth + 1))
                else:
                    out.append(self._value(inner, depth + 1))
            except BadValue as bad:
                raise bad.inside(value, f".{field}") from None
        return out

    def _field(self, value: Any, depth: int) -> Any:
        """Encodes a tuple, list or dict that is part of a record."""
        return self._container(value, depth)

    def _bytes(self, value: bytes) -> Any:
        self._bytes_left -= len(value)
        if self._bytes_left < 0:
            raise too_large(f"{protocol.MAX_FRAME_BYTES} bytes")
        return value

    def _text(self, value: str) -> Any:
        self._bytes_left -= len(value)
        if self._bytes_left < 0:
            raise too_large(f"{protocol.MAX_FRAME_BYTES} bytes")
        # V8 limits a string's UTF-8 bytes when it decodes one, and a character takes up to four.
        if len(value) > _MAX_TEXT // 4 and len(value.encode(errors="surrogatepass")) > _MAX_TEXT:
            raise too_large(f"{_MAX_TEXT} bytes in one string")
        # UTF-8 has no lone surrogates, and JavaScript's decoder drops a byte-order mark at the start.
        if not value.isascii() and _NOT_FOR_UTF8.search(value):
            return [protocol.TAG_UTF16, value.encode("utf-16-le", "surrogatepass")]
        return value

    def _tensor(self, value: Any, depth: int) -> list[Any]:
        try:
            self.tensors.append(self._to_tensor(value))
        except TensorspanError as error:
            # PyTorch has one class for all layouts. Asking only after a refusal costs dense tensors nothing.
            if item := item_of(value):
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


def plain_number(value: Any) -> bool | int | float | None:
    """Gives the value of a NumPy scalar, or None where no number of Python's holds it exactly."""
    if value.dtype.kind in "mM":
        return None
    if isinstance(plain := value.item(), (int, float)):
        return plain
    return float(value) if value.dtype.kind == "f" and (float(value) == value or value != value) else None
