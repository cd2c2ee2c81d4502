"""Encodes what is saved: plain data with the classes that it had, Python objects, and values that occur twice."""

import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from types import FunctionType
from typing import Any, cast

from .. import _protocol as protocol
from .._arrays import from_dlpack, from_each
from .._errors import TensorspanError
from .._items import RawTensor
from .._values import origins
from .._values.encode import INT64, item_of, plain_number
from .._values.libraries import is_instance
from .._values.packing import pack
from .._values.paths import BadValue, key_step
from .._values.python_object import PythonObject
from .._values.subclasses import CONTAINERS, base_of, contents_of
from . import text_arrays
from .attributes import loaded, with_attributes
from .reduction import is_standard, record_of
from .values import FileEncoder, cannot_hold, is_well_formed, refuse_tensor

_PLAIN_KEYS = frozenset((str, int))
_MOST_COPIED_VALUES = 64
"""A tuple that counts for more values than this is shared."""


@lru_cache(maxsize=256, typed=True)
def _origin(
    name: str, argument: str | bool | None = None, state: str | bool | None = None, is_for_pickles: bool = False
) -> bytes:
    """Packs one of the origins of native/core/value/origin.h. A `state` that is text names a class."""
    args = [protocol.TAG_TUPLE] if argument is None else [protocol.TAG_TUPLE, argument]
    named = [protocol.TAG_OBJECT, state, False, *[None] * 5] if isinstance(state, str) else state
    return pack([protocol.TAG_OBJECT, name, is_for_pickles, args, None, named, None, None])


def _name_of(value: Any) -> str:
    return f"{getattr(value, '__module__', None)}.{getattr(value, '__qualname__', type(value).__qualname__)}"


def _numpy_origin(name: str, is_for_pickles: bool = False) -> bytes:
    return _origin(name, None, sys.modules["numpy"].__version__.startswith("1.") or None, is_for_pickles)


def _origin_of_array(array: Any) -> bytes | None:
    torch = sys.modules.get("torch")
    remembered = origins.of_arrays.get(id(array))
    if torch is None or not isinstance(array, torch.Tensor):
        return remembered
    if isinstance(array, torch.nn.Parameter):
        return _origin("torch.nn.parameter.Parameter", array.requires_grad)
    if type(array) is not torch.Tensor:
        return _origin("torch.Tensor", array.requires_grad, _name_of(type(array)), True)
    return remembered or (_origin("torch.Tensor", True) if array.requires_grad else None)


def _with_origin(wire: Any, origin: bytes | None) -> Any:
    return wire if origin is None else [protocol.TAG_ORIGIN, origin, wire]


def _origin_of_state_dict(attributes: dict[str, Any]) -> bytes | None:
    """A shortcut for PyTorch's `_metadata`, which has a dict for each module. Gives None for any other attributes."""
    modules = attributes.get("_metadata")
    if len(attributes) != 1 or type(modules) is not OrderedDict or vars(modules):
        return None
    wire: list[Any] = [protocol.TAG_DICT]
    for name, entry in modules.items():
        version = entry.get("version") if type(entry) is dict and len(entry) == 1 else None
        if type(name) is not str or not name.isascii() or type(version) is not int or version not in INT64:
            return None
        wire += (name, [protocol.TAG_DICT, "version", version])
    name = "collections.OrderedDict"
    state = [protocol.TAG_DICT, "_metadata", _with_origin(wire, _origin(name))]
    return pack([protocol.TAG_OBJECT, name, False, [protocol.TAG_TUPLE], None, state, None, None])


def _has_identity(key: Any) -> bool:
    """Whether Python tells the key from others by its identity."""
    is_named = isinstance(key, type | FunctionType) or key is None or is_standard(key)
    return hasattr(type(key), "__dlpack__") or (cast(Any, type(key)).__hash__ is object.__hash__ and not is_named)


@dataclass(slots=True)
class _Met:
    value: object
    """It is kept, or a temporary's id could pass to another."""
    open_records: int
    wire: list[Any] | None = None
    """This is None while the value is being encoded."""
    identity: int = 0


class _SaveEncoder(FileEncoder):
    __slots__ = ("_identities", "_living", "_met", "_objects", "_open_records", "_shares")

    def __init__(self, to_tensor: Callable[[Any], Any], objects: str | None, shares: bool = True) -> None:
        super().__init__(to_tensor)
        self._objects = objects
        self._shares = shares
        """This is false within a key and within attributes, where each mention is a copy."""
        self._met: dict[int, _Met] = {}
        self._identities = 0
        self._open_records = 0
        self._living = 0
        """How many of the open records are those of living objects."""

    def _whole(self, value: object) -> Any:
        try:
            return self._value(value, 0)
        except RecursionError:
            raise BadValue("it is nested too deeply, or contains itself.") from None

    def _enter(self, value: object) -> list[Any] | None:
        """Gives a reference if the value has been met. Otherwise `_leave` must follow."""
        if not self._shares:
            return None
        met = self._met.get(id(value))
        if met is None:
            if type(value) is not tuple:
                self._met[id(value)] = _Met(value, self._open_records)
            return None
        # A cycle of plain data alone is taken for a mistake, and ends at the limit on depth.
        if met.wire is None and met.open_records == self._open_records and self._objects is None:
            return None
        if not met.identity:
            met.identity = self._identities = self._identities + 1
            if met.wire is not None:
                met.wire[:] = (protocol.TAG_SHARED, met.identity, met.wire[:])
        return [protocol.TAG_SHARED, met.identity]

    def _leave(self, value: object, wire: list[Any]) -> list[Any]:
        met = self._met.get(id(value)) if self._shares else None
        if met is None or met.wire is not None:
            return wire
        met.wire = [protocol.TAG_SHARED, met.identity, wire] if met.identity else wire
        return met.wire

    def _container(self, value: Any, depth: int) -> Any:
        if reference := self._enter(value):
            return reference
        room = self._items_left
        is_keyed = type(value) is dict or type(value) is set
        if is_keyed and not _PLAIN_KEYS.issuperset(map(type, value)):
            wire = self._with_other_keys(value, depth)
        else:
            wire = FileEncoder._container(self, value, depth)
        # A tuple exists only once its items do, so one that they mention is encoded again.
        if type(value) is tuple and self._shares and room - self._items_left > _MOST_COPIED_VALUES:
            self._met.setdefault(id(value), _Met(value, self._open_records))
        return self._leave(value, wire)

    def _field(self, value: Any, depth: int) -> Any:
        return super()._container(value, depth)

    def _encoder_of(self, container: Any) -> Callable[[Any, int], Any]:
        """Gives the method to call, since one more frame for each level would pass Python's limit on recursion."""
        has_keys = isinstance(container, dict | set | frozenset) and not _PLAIN_KEYS.issuperset(map(type, container))
        return self._with_other_keys if has_keys else super()._container

    def _with_other_keys(self, value: Any, depth: int) -> Any:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        is_dict = isinstance(value, dict)
        if self._objects is not None and any(map(_has_identity, value)):
            # This is how such a container loads.
            members = list(value.items() if is_dict else value)
            return self._object(PythonObject("builtins.dict" if is_dict else "builtins.set", args=(members,)), depth)
        self._spend_items(2 * len(value))
        wire: list[Any] = [protocol.TAG_DICT if is_dict else protocol.TAG_SET]
        shares = self._shares
        for key in value:
            try:
                self._shares = False
                wire.append(self._value(key, depth + 1))
                self._shares = shares
                if is_dict:
                    wire.append(self._value(value[key], depth + 1))
            except BadValue as bad:
                raise bad.inside(value, key_step(key)) from None
        return wire

    def _item(self, item: RawTensor, depth: int) -> list[Any]:
        shares, self._shares = self._shares, False
        try:
            return super()._item(item, depth)
        finally:
            self._shares = shares

    def _other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is PythonObject:
            return self._record(value, depth)
        is_scalar = is_instance(value, "numpy", "generic")
        if is_scalar and (number := plain_number(value)) is not None:
            return _with_origin(
                self._value(number, depth), _numpy_origin(f"numpy.{value.dtype.name}", not self._living)
            )
        if hasattr(kind, "__dlpack__") and not is_scalar:
            return self._array(value, depth)
        if id(value) in self._seen or id(value) in loaded or item_of(value):
            return self._array(value, depth)
        if (base := base_of(kind)) is None or (is_scalar and base not in (str, bytes)):
            return self._record(value, depth)
        origin = _numpy_origin(f"numpy.{base.__name__}_", not self._living) if is_scalar else self.origin_of(value)
        if origin is None and self._objects == "keep":
            return self._record(value, depth)
        if base not in CONTAINERS:
            return _with_origin(self._value(contents_of(value, base), depth), origin)
        if base is tuple:
            return _with_origin(self._encoder_of(value)(value, depth), origin)
        return self._enter(value) or self._leave(value, _with_origin(self._encoder_of(value)(value, depth), origin))

    def _array(self, value: Any, depth: int) -> Any:
        is_numpy = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
        # No tensor can stand for these. Outside an object, an array of text has a form of its own.
        kinds = "mMUSTVO" if self._living else "mM" if self._objects else ""
        if is_numpy and value.dtype.kind in kinds and value.dtype.type.__module__ in ("numpy", "builtins"):
            return self._record(value, depth)
        if id(value) in loaded and id(value) not in self._seen:
            self._seen[id(value)] = (self._item(with_attributes(value), depth), value)
        # A living object's code expects its NumPy arrays back. Any other is a tensor, unless it was loaded as an array.
        origin = _origin_of_array(value) or (_numpy_origin(origins.NUMPY_ARRAY) if is_numpy and self._living else None)
        return _with_origin(super()._other(value, depth), origin)

    def _record(self, value: Any, depth: int) -> Any:
        is_living = type(value) is not PythonObject
        if is_living and self._objects is None and not is_standard(value):
            choices = 'To save it, choose with the option objects: "keep" pickles it, and "data" writes plain data.'
            raise BadValue(f"{cannot_hold(type(value))} {choices}")
        if reference := self._enter(value):
            return reference
        record, module = record_of(value) if is_living else (value, None)
        if record.args is None:
            # A class, a function or a constant is known by its name.
            self._met.pop(id(value), None)
        self._open_records += 1
        self._living += is_living
        wire = self._object(record, depth)
        self._living -= is_living
        self._open_records -= 1
        return self._leave(value, _with_origin(wire, _origin("builtins.getattr", module) if module else record._origin))

    def origin_of(self, value: Any) -> bytes | None:
        """For an instance of a subclass of plain data. Gives None where the option objects has chosen for its class."""
        kind = type(value)
        if isinstance(value, origins.Remembering):
            return value._origin
        name = _name_of(kind)
        if kind is defaultdict and value.default_factory is not None:
            factory = value.default_factory
            if isinstance(factory, type) and is_standard(factory):
                return self._pack(PythonObject(name, args=(factory,)))
            name = _name_of(factory)
        elif kind is OrderedDict and vars(value):
            if packed := _origin_of_state_dict(vars(value)):
                return packed
            try:
                return self._pack(PythonObject(name, args=(), state=vars(value)))
            except BadValue:
                # Its attributes hold tensors or objects, which only a record can.
                pass
        elif kind in (OrderedDict, Counter, defaultdict, frozenset, bytearray) or name == "torch.Size":
            return _origin(name)
        return _origin("tensorspan.subclass", name, None, True) if self._objects is None else None

    def _pack(self, origin: PythonObject) -> bytes:
        return pack(_SaveEncoder(refuse_tensor, self._objects, shares=False)._whole(origin))


def _encode_flat(value: dict[str, Any], objects: str | None) -> tuple[bytes | list[str], list[Any]] | None:
    keys, arrays = list(value), list(value.values())
    has_attributes = loaded and any(id(array) in loaded for array in arrays)
    if has_attributes or not is_well_formed("".join(keys)) or not (tensors := from_each(arrays)):
        return None
    origin = None if type(value) is dict else _SaveEncoder(refuse_tensor, objects).origin_of(value)
    if origin is None and type(value) is not dict and objects == "keep":
        return None
    torch = sys.modules.get("torch")
    kinds = set(map(type, arrays)) - {getattr(sys.modules.get("numpy"), "ndarray", None)}
    are_plain = (
        not kinds
        or torch is None
        or (kinds == {torch.Tensor} and not any(map(getattr, arrays, repeat("requires_grad"), repeat(False))))
    )
    are_plain = are_plain and origins.of_arrays.keys().isdisjoint(map(id, arrays) if origins.of_arrays else ())
    if are_plain and origin is None:
        return keys, tensors
    wire: list[Any] = [protocol.TAG_DICT] * (2 * len(keys) + 1)
    mentions = [[protocol.TAG_TENSOR, position] for position in range(len(keys))]
    wire[1::2], wire[2::2] = (
        keys,
        mentions if are_plain else list(map(_with_origin, mentions, map(_origin_of_array, arrays))),
    )
    return pack(_with_origin(wire, origin)), tensors


def encode_root(value: object, name: str, objects: str | None = None) -> tuple[bytes | list[str], list[Any]]:
    """The structure and its items. A flat dict of dense arrays, the commonest and largest, skips the codec."""
    if isinstance(value, dict) and set(map(type, value)) == {str} and (flat := _encode_flat(value, objects)):
        return flat
    encoder = _SaveEncoder(from_dlpack, objects)
    return pack(encoder.encode(value, name)), encoder.tensors


def encode_item(value: object, name: str, objects: str | None = None) -> Any:
    encoder = _SaveEncoder(from_dlpack, objects)
    wire = encoder.encode(text_arrays.from_lists(value) or value, name)
    if [protocol.TAG_TENSOR, 0] not in (
        wire,
        wire[2] if type(wire) is list and wire[0] == protocol.TAG_ORIGIN else None,
    ):
        raise TensorspanError("ERR_VALUE", f"Cannot save {name}: it is a {type(value).__name__}, not an array.")
    return encoder.tensors[0]
