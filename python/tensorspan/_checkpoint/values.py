"""Values to and from the core, in the bridge's encoding."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from .. import _protocol as protocol
from .._arrays import from_dlpack, from_each, library_of
from .._errors import FormatError, TensorspanError
from .._items import RawTensor
from .._values.decode import Decoder
from .._values.encode import SEQUENCE_TAGS, Encoder, item_of, plain_number
from .._values.libraries import is_instance
from .._values.paths import BadValue
from .._values.python_object import PythonObject
from .._values.subclasses import CONTAINERS, base_of, contents_of
from . import text_arrays
from .attributes import loaded, with_attributes

_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.decode
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def is_well_formed(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


class _FileEncoder(Encoder):
    """Its `tensors` are the core's items."""

    __slots__ = ()
    _ACTION = "save"

    def _container(self, value: Any, depth: int) -> Any:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        self._spend_items(2 * len(value) if isinstance(value, dict) else len(value))
        if isinstance(value, dict):
            return self._dict(value, depth + 1)
        tag = next((tag for base, tag in SEQUENCE_TAGS.items() if isinstance(value, base)), protocol.TAG_SET)
        return self._items([tag], value, depth + 1)

    def _other(self, value: Any, depth: int) -> Any:
        if type(value) is PythonObject:
            return self._object(value, depth)
        if seen := self._seen.get(id(value)):
            return seen[0]
        is_scalar = is_instance(value, "numpy", "generic")
        if is_scalar and (number := plain_number(value)) is not None:
            return self._value(number, depth)
        if hasattr(type(value), "__dlpack__") and not is_scalar:
            encoded = self._tensor(value, depth)
        elif item := item_of(value):
            encoded = self._item(item, depth)
        elif (base := base_of(type(value))) is None:
            self._refuse(value)
        else:
            return self._container(value, depth) if base in CONTAINERS else self._value(contents_of(value, base), depth)
        self._seen[id(value)] = (encoded, value)
        return encoded

    def _refuse(self, value: object) -> NoReturn:
        kind = type(value)
        name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
        advice = " Save its state_dict()." if hasattr(kind, "state_dict") else ""
        raise BadValue(f"a file cannot hold a {name}.{advice}")

    def _text(self, value: str) -> Any:
        if not is_well_formed(value):
            raise BadValue("a file cannot hold text with a lone surrogate.")
        return super()._text(value)

    def _tensor(self, value: Any, depth: int) -> list[Any]:
        if text := text_arrays.to_item(value):
            return self._item(text, depth)
        is_on_gpu = library_of(value) == "torch" and value.is_cuda
        # Sparse and packed tensors are taken apart on the CPU.
        if is_on_gpu and (str(value.layout) != "torch.strided" or str(value.dtype) == "torch.float4_e2m1fn_x2"):
            value = value.cpu()
        return super()._tensor(value, depth)

    def _item(self, item: RawTensor, depth: int) -> list[Any]:
        count = len(self.tensors)
        _, layout, dtype, shape, attributes, *rest = super()._item(item, depth)
        if len(self.tensors) - count != len(item.parts):
            raise BadValue("its attributes cannot hold a tensor.")
        if not is_well_formed("".join((layout, dtype, *rest[::3], *rest[1::3]))):
            raise BadValue("a file cannot hold text with a lone surrogate.")
        parts = list(zip(rest[::3], rest[1::3], self.tensors[count:], strict=True))
        self.tensors[count:] = [(layout, dtype, shape, _pack(attributes), parts)]
        return [protocol.TAG_TENSOR, count]


class _AttributeEncoder(_FileEncoder):
    """Costs more for each value, so it serves only while some loaded array has attributes."""

    __slots__ = ()

    def _value(self, value: Any, depth: int) -> Any:
        if id(value) not in loaded:
            return super()._value(value, depth)
        if id(value) not in self._seen:
            self._seen[id(value)] = (self._item(with_attributes(value), depth), value)
        return self._seen[id(value)][0]


def _item_encoder() -> _FileEncoder:
    return (_AttributeEncoder if loaded else _FileEncoder)(from_dlpack)


def encode_root(value: object, name: str) -> tuple[bytes | list[str], list[Any]]:
    """The structure and its items. A flat dict of dense arrays, the commonest and largest, skips the codec."""
    if isinstance(value, dict) and set(map(type, value)) == {str}:
        keys, arrays = list(value), list(value.values())
        has_attributes = loaded and any(id(array) in loaded for array in arrays)
        if not has_attributes and is_well_formed("".join(keys)) and (tensors := from_each(arrays)):
            return keys, tensors
    encoder = _item_encoder()
    return _pack(encoder.encode(value, name)), encoder.tensors


def encode_item(value: object, name: str) -> Any:
    encoder = _item_encoder()
    if encoder.encode(text_arrays.from_lists(value) or value, name) != [protocol.TAG_TENSOR, 0]:
        raise TensorspanError("ERR_VALUE", f"Cannot save {name}: it is a {type(value).__name__}, not an array.")
    return encoder.tensors[0]


def _refuse_tensor(_: object) -> NoReturn:
    raise TensorspanError("ERR_VALUE", "it cannot be a tensor.")


def encode_options(**options: object) -> bytes:
    encoder = _FileEncoder(_refuse_tensor)
    wire: list[Any] = [protocol.TAG_DICT]
    for name, value in options.items():
        if value is not None:
            wire += (name, encoder.encode(value, name))
    return _pack(wire)


def decode(encoded: bytes, path: str, name: str, items: Sequence[Any] = ()) -> Any:
    """`items` take the place of the value's tensors as they are."""
    try:
        return Decoder(items, "", lambda item, _: item).decode(_unpack(encoded), name)
    except TensorspanError as error:
        # Such as the keys 1 and 1.0, which a file can tell apart and a dict cannot.
        cause = str(error).removeprefix("Cannot receive ")
        raise FormatError("ERR_FORMAT", f"Cannot read {path}: in {cause}") from None
