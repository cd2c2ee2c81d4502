"""Values to and from the core, in the bridge's encoding."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from .. import _protocol as protocol
from .._arrays import library_of
from .._errors import FormatError, TensorspanError
from .._items import RawTensor
from .._values.decode import Decoder
from .._values.encode import Encoder, item_of, plain_number
from .._values.hints import Hint
from .._values.libraries import is_instance
from .._values.origins import remember_array
from .._values.paths import BadValue
from .._values.python_object import PythonObject
from .._values.subclasses import CONTAINERS, base_of, contents_of
from . import text_arrays
from .attributes import loaded, remember

_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.decode
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def is_well_formed(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def cannot_hold(kind: type) -> str:
    name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    return f"a file cannot hold a {name}.{' Save its state_dict().' if hasattr(kind, 'state_dict') else ''}"


class FileEncoder(Encoder):
    """Encodes plain data, in which a subclass counts as its base. Its `tensors` are the core's items."""

    __slots__ = ()
    _ACTION = "save"

    def _container(self, value: Any, depth: int) -> Any:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        self._spend_items(2 * len(value) if isinstance(value, dict) else len(value))
        if isinstance(value, dict):
            return self._dict(value, depth + 1)
        tag = (
            protocol.TAG_LIST
            if isinstance(value, list)
            else protocol.TAG_TUPLE
            if isinstance(value, tuple)
            else protocol.TAG_SET
        )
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
        raise BadValue(cannot_hold(type(value)))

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


def refuse_tensor(_: object) -> NoReturn:
    raise TensorspanError("ERR_VALUE", "it cannot be a tensor.")


def encode_options(**options: object) -> bytes:
    encoder = FileEncoder(refuse_tensor)
    wire: list[Any] = [protocol.TAG_DICT]
    for name, value in options.items():
        if value is not None:
            wire += (name, encoder.encode(value, name))
    return _pack(wire)


class _FileDecoder(Decoder):
    """Its tensors are arrays already. What loads as a plain value stays one, and remembers what it was."""

    __slots__ = ("_first_origins", "_views")
    _BUILDS_ORIGINS = False

    def __init__(self, arrays: Sequence[Any]) -> None:
        super().__init__(arrays, "", lambda array, _: array)
        self._first_origins: dict[int, bytes] = {}
        self._views: dict[tuple[int, bytes], Any] = {}

    def _array(self, wire: list[Any], hint: Hint, origin: bytes = b"") -> Any:
        """A file may have one tensor both as a `Parameter` and as its data. Each further origin gets a view."""
        array = self._entry(wire, self._tensors)
        if self._first_origins.setdefault(wire[1], origin) == origin:
            return array
        if (wire[1], origin) not in self._views:
            library = library_of(array)
            view = array.view() if library == "numpy" else array.detach() if library == "torch" else array
            if view is not array:
                remember(view, loaded.get(id(array), {}))
            self._views[wire[1], origin] = view
        return self._views[wire[1], origin]

    def _array_with_origin(self, wire: list[Any], hint: Hint, origin: PythonObject, packed: bytes) -> Any:
        array = self._array(wire, hint, packed)
        remember_array(array, packed)
        return array


def decode(encoded: bytes, path: str, name: str, items: Sequence[Any] = ()) -> Any:
    """`items` take the place of the value's tensors as they are."""
    try:
        return _FileDecoder(items).decode(_unpack(encoded), name)
    except TensorspanError as error:
        # Such as the keys 1 and 1.0, which a file can tell apart and a dict cannot.
        cause = str(error).removeprefix("Cannot receive ")
        raise FormatError("ERR_FORMAT", f"Cannot read {path}: in {cause}") from None
    except RecursionError:
        raise FormatError("ERR_FORMAT", f"Cannot read {path}: its {name} is nested too deeply.") from None
