"""Encodes the values of a message. Each crosses as data with what it was, or else stays in Python behind a handle."""

import math
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

from .. import _protocol as protocol
from .._errors import TensorspanError
from . import images, origins, subclasses, tables, text_arrays, texts
from .attributes import read_attributes
from .encode import item_of, plain_number
from .keys import has_equal_keys
from .kinds import Crossing, Kind, crossing_of, plain_arrays
from .libraries import is_instance, library_of_class
from .packing import pack
from .paths import BadValue
from .records import Dataclass, PydanticModel
from .registry import ToValueFailed, registration_of
from .repeats import Repeats
from .tensor_bytes import tensor_of
from .walk import EQUAL_KEYS, Layout, Walk

_CANNOT_CROSS = ("ERR_VALUE", "ERR_DTYPE", "ERR_SHAPE", "ERR_UNSUPPORTED", "ERR_DLPACK")
"""These errors are about the value itself. Others, such as a lack of memory, fail the message."""
_ARRAYS = (Kind.ARRAY, Kind.ARRAY_SUBCLASS, Kind.COMPOSITE)
_STATE_VALUES = 1 << 20
"""How many values of hidden state one message carries. Any more state stays in the worker."""
_STATE_BYTES = 16 << 20
_SMALL_STATE = 256
"""A state of so many bytes is not counted again when the next instance has it too."""


class MessageEncoder(Walk):
    """Encodes each kind of object that `kinds.py` tells apart."""

    _KEEPS_OBJECTS = True
    _states: "_StateEncoder | None" = None

    def encode(self, value: object, name: str) -> Any:
        # The commonest results have no parts, and setting up a walk over them would double their cost.
        kind = type(value)
        try:
            if kind is str or kind is int:
                return self._value(value, 0)
            if (library := plain_arrays.get(id(kind))) and self._form is None and (wire := self._lone(value, library)):
                return wire
            return self._whole(value)
        except BadValue as bad:
            raise bad.error(self._ACTION, name) from None

    def _lone(self, array: Any, library: str) -> list[Any] | None:
        """Gives None for an array that takes more than its tensor."""
        if library != "numpy" and (library != self._default_library or array.requires_grad):
            return None
        if id(array) in origins.of_arrays:
            return None
        try:
            self.tensors.append(self._to_tensor(array))
        except Exception:
            return None
        return [protocol.TAG_TENSOR, len(self.tensors) - 1]

    def _bytes(self, value: bytes) -> Any:
        """A large binary is copied once into shared memory, where a frame's body would be copied at each step."""
        super()._bytes(value)
        if len(value) < protocol.LARGE_BINARY_BYTES or not self._KEEPS_OBJECTS:
            return value
        self.tensors.append(self._to_tensor(tensor_of(value, (len(value),), "uint8")))
        return [protocol.TAG_BYTES, len(self.tensors) - 1]

    def _other(self, value: Any, depth: int) -> Any:
        crossing = crossing_of(type(value))
        if (origin := origins.remembered_by(value)) is None:
            return self._by_kind(value, crossing, depth)
        if isinstance(value, origins.Remembering):
            wire = self._value(subclasses.contents_of(value, crossing.detail), depth + 1)
        else:
            wire = self._by_kind(value, crossing, depth)
        match wire:
            case [protocol.TAG_HANDLE, *_] | [protocol.TAG_SHARED, _]:
                return wire
            case [protocol.TAG_SHARED, identity, record]:
                return [protocol.TAG_SHARED, identity, [protocol.TAG_ORIGIN, origin, record]]
        return [protocol.TAG_ORIGIN, origin, wire]

    def _by_kind(self, value: Any, crossing: Crossing, depth: int) -> Any:
        kind, wants_values = crossing.kind, self._form == "value"
        is_enum_value = kind is Kind.ENUM and self._enums_are_values and (wants_values or _has_scalar_value(value))
        if not is_enum_value and (seen := self._seen.get(id(value))):
            return self._with_library(value, seen[0])
        containers, instances, enums_are_values = len(self._open), self._open_instances, self._enums_are_values
        try:
            if self._crosses_as_record(kind):
                return self._record(value, crossing.detail, depth)
            if kind in _ARRAYS or (kind is Kind.PARAMETER and wants_values):
                return self._array(value, kind, depth)
            if kind is Kind.TEXT or kind is Kind.NUMPY_SCALAR:
                return self._scalar(value, crossing, depth)
            if kind in (Kind.CONTAINER, Kind.SCALAR, Kind.REGISTERED) or is_enum_value:
                return self._subclass(value, crossing, depth)
            if kind is Kind.PYTHON_OBJECT or (kind is Kind.MAPPING and wants_values):
                return self._other_container(value, kind, depth)
            if kind is Kind.NAMESPACE and wants_values:
                return self._subclass(value, crossing, depth)
            if kind is Kind.COLLECTION and wants_values:
                return self._collection(value, depth)
            if kind in (Kind.TABLE, Kind.IMAGE) and wants_values:
                return self._table_or_image(value, crossing, depth)
        except (BadValue, ToValueFailed, TensorspanError, MemoryError, _NotData):
            raise
        except Exception as error:
            # Reading an object can run the code of its class.
            while len(self._open) > containers:
                self._open.popitem()
            self._open_instances, self._enums_are_values = instances, enums_are_values
            return self._stay(value, depth, f"reading it raised {type(error).__name__}: {error}")
        return self._stay(value, depth, _MISLEADS if kind is Kind.MISLEADING_ARRAY else None)

    def _other_container(self, value: Any, kind: Kind, depth: int) -> Any:
        contents = dict(value) if kind is Kind.MAPPING else {}
        if has_equal_keys(contents, True):
            return self._stay(value, depth, EQUAL_KEYS)
        if obstacle := self._obstacle(value, depth, 2):
            return self._stay(value, depth, obstacle)
        self._spend_items(2 * len(contents))
        if kind is Kind.MAPPING:
            wire = self._dict(contents, depth + 1)
        elif value._is_shared:
            self._seen[id(value)] = ([protocol.TAG_SHARED, id(value)], value)
            wire = [protocol.TAG_SHARED, id(value), self._object(value, depth)]
        else:
            wire = self._object(value, depth)
        self._leave(value)
        return wire

    def _collection(self, value: Any, depth: int) -> Any:
        if obstacle := self._obstacle(value, depth):
            return self._stay(value, depth, obstacle)
        self._spend_items(len(value))
        # pandas' own marker of a missing item would be a handle.
        missing = getattr(sys.modules.get("pandas"), "NA", None)
        wire = self._items([protocol.TAG_LIST], (None if item is missing else item for item in value), depth + 1)
        self._leave(value)
        return wire

    def _state(self, state: object, depth: int) -> bytes | int | None:
        """Packs what JavaScript does not see of an instance, or keeps it here if it is more than data."""
        if state is None:
            return None
        if self._states is None:
            self._states = _StateEncoder(self._variables)
        packed = self._states.pack(state, depth + 1)
        return self._keep(state) if packed is None else packed

    def _instance(
        self, cls: type, state: object, wire: Any, depth: int, fields: tuple[str, ...] | None = None
    ) -> list[Any]:
        self._spend_items(0)
        return [protocol.TAG_INSTANCE, self._class(cls, fields), self._state(state, depth), wire]

    def _crosses_as_record(self, kind: Kind) -> bool:
        return (
            not self._records_stay
            if kind is Kind.RECORD
            else kind is Kind.RECORD_WITH_METHODS and self._form == "value"
        )

    def _count_repeats(self) -> None:
        if self._repeats is None and self._form != "value" and self._KEEPS_OBJECTS:
            self._repeats = Repeats()

    def _layout(self, cls: type) -> Layout | None:
        kind, record = crossing_of(cls)
        if not self._crosses_as_record(kind) or not (record.is_plain or type(record) is PydanticModel):
            return None
        self._count_repeats()
        pack_state = None if record.is_plain else partial(self._pack_model_state, record)
        return record.names, not cls.__dictoffset__, self._class(cls, record.names), pack_state

    def _pack_model_state(self, record: PydanticModel, value: Any, depth: int) -> bytes | None:
        """Gives None for a model that has extra fields, or that lacks some of pydantic's own attributes."""
        try:
            if value.__pydantic_extra__:
                return None
            state = record.state_of(value, record.names)
        except Exception:
            return None
        return pack(self._state(state, depth))

    def _record(self, value: Any, record: Dataclass, depth: int) -> Any:
        if record.is_plain and not self._open_instances and (wire := self._natively(value, depth)):
            return wire
        fields, state = record.take_apart(value)
        names = tuple(fields)
        if names != record.names and not all(type(name) is str and self._text(name) is name for name in names):
            return self._stay(value, depth, "the name of a field is not valid text.")
        self._count_repeats()
        self._open_instances += 1
        # A record that Node changes comes back one level deeper.
        if obstacle := self._obstacle(value, depth, 2):
            self._open_instances -= 1
            return self._stay(value, depth, obstacle)
        self._spend_items(2 * len(names))
        head = [protocol.TAG_RECORD, self._class(type(value), names), self._state(state, depth)]
        outside, self._enums_are_values = self._enums_are_values, True
        wire = self._items(head, fields.values(), depth + 2)
        self._enums_are_values = outside
        self._leave(value)
        self._open_instances -= 1
        return wire

    def _subclass(self, value: Any, crossing: Crossing, depth: int) -> Any:
        """Encodes an object that JavaScript sees as a plainer one."""
        if depth == 0 and crossing.detail in (int, float, str):
            # At the top of a value there is no container to remember the class.
            return self._value(subclasses.contents_of(value, crossing.detail), 0)
        if obstacle := self._obstacle(value, depth, 2):
            return self._stay(value, depth, obstacle)
        cls, state, fields = type(value), None, None
        if crossing.kind is Kind.ENUM:
            contents = value.value
        elif crossing.kind is Kind.NAMESPACE:
            contents = vars(value)
        elif registration := crossing.kind is Kind.REGISTERED and registration_of(cls):
            if id(value) not in self._values_of:
                self._values_of[id(value)] = (registration.value_of(value), value)
            cls, contents = registration.cls, self._values_of[id(value)][0]
        else:
            contents = subclasses.contents_of(value, crossing.detail)
            state = subclasses.state_of(value, crossing.detail)
            fields = subclasses.field_names(value) if crossing.detail is tuple else None
        # An array that stands for the object must be a tensor of its own, in case it also appears as itself.
        seen = self._seen.pop(id(contents), None)
        self._open_instances += 1
        wire = self._value(contents, depth + 1)
        self._open_instances -= 1
        self._seen.pop(id(contents), None)
        if seen:
            self._seen[id(contents)] = seen
        self._leave(value)
        if type(wire) is list and wire[0] == protocol.TAG_HANDLE:
            return self._stay(value, depth)
        if not subclasses.can_restore(value, crossing.detail, contents):
            return wire
        return self._instance(cls, state, wire, depth, fields)

    def _scalar(self, value: Any, crossing: Crossing, depth: int) -> Any:
        if depth + 2 > protocol.MAX_DEPTH:
            return self._stay(value, depth)
        if crossing.kind is Kind.NUMPY_SCALAR and value.dtype.kind != "m":
            number = plain_number(value)
            if number is None:
                return self._stay(value, depth)
            wire = self._value(number, depth)
            return self._instance(type(value), None, wire, depth) if depth else wire
        wire, state, is_whole = texts.take_apart(value, crossing.detail)
        self._spend_items(0)
        if wire[0] == protocol.TAG_TEXT:
            wire[2] = self._text(wire[2])
        if not is_whole:
            return [protocol.TAG_KEPT, self._keep(value), wire]
        return self._instance(type(value), state, wire, depth) if state else wire

    def _array(self, value: Any, kind: Kind, depth: int) -> Any:
        """Encodes a tensor of any layout, and leaves anything else in Python."""
        if self._form == "arrays" or depth >= protocol.MAX_DEPTH:
            return self._stay(value, depth)
        if kind is Kind.ARRAY_SUBCLASS and read_attributes(value):
            return self._stay(value, depth, _MISLEADS)
        try:
            # A sparse tensor comes back with a level for its attributes, and another for its autograd graph.
            item = item_of(value) if kind is Kind.COMPOSITE else None
            wire = self._tensor(value, depth + 2) if item is None else self._item(item, depth + 2)
        except BadValue as bad:
            if bad.code not in _CANNOT_CROSS:
                raise
            return self._text_array(value, depth) or self._stay(value, depth, bad.reason, bad.code)
        self._with_library(value, wire)
        if is_instance(value, "torch", "Tensor") and value.requires_grad and kind is not Kind.PARAMETER:
            from .graph_tensors import GraphTensor

            wire = [protocol.TAG_KEPT, self._keep(GraphTensor(value)), wire]
        self._seen[id(value)] = (wire, value)
        return wire

    def _with_library(self, value: object, wire: list[Any]) -> list[Any]:
        """A tensor names its library inside an instance, whose class depends on that, or if it is not the default."""
        if wire[0] == protocol.TAG_TENSOR and len(wire) == 2:
            library = library_of_class(cast(Any, type(value)))
            if library and (self._open_instances or library not in (self._default_library, "numpy")):
                wire.append(library)
        return wire

    def _table_or_image(self, value: Any, crossing: Crossing, depth: int) -> Any:
        try:
            if crossing.kind is Kind.TABLE:
                stream, origin = tables.from_table(value, crossing.detail)
                wire = [protocol.TAG_TABLE, self._tensor(stream, depth)[1], self._text(origin)]
            else:
                wire = self._tensor(images.from_image(value), depth)
                wire += [images.LIBRARY] if self._open_instances else []
        except BadValue as bad:
            if bad.code not in _CANNOT_CROSS:
                raise
            return self._stay(value, depth, bad.reason, bad.code)
        self._seen[id(value)] = (wire, value)
        return wire

    def _text_array(self, value: Any, depth: int) -> list[Any] | None:
        if not is_instance(value, "numpy", "ndarray") or depth + value.ndim >= protocol.MAX_DEPTH:
            return None
        # An array with no items can still have many rows.
        rows = sum(math.prod(value.shape[:dims]) for dims in range(value.ndim))
        if value.size + (protocol.CONTAINER_VALUES + 1) * (rows + 1) > self._items_left:
            return None
        if parts := text_arrays.take_apart(value):
            return self._instance(sys.modules["numpy"].ndarray, parts[1], self._value(parts[0], depth + 1), depth)
        return None


def _has_scalar_value(member: Any) -> bool:
    return type(member._value_) in (str, int, float, bool)


_MISLEADS = "its numbers alone would mislead. Take them in Python, as with numpy.asarray() or filled()."


class _NotData(Exception):
    pass


def _refuse_tensor(_: object) -> Any:
    raise TensorspanError("ERR_TOO_LARGE", "State holds no tensors.")


class _StateEncoder(MessageEncoder):
    """Encodes the hidden state of a message's instances, which may refer to nothing but classes that have names."""

    _KEEPS_OBJECTS = False

    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(_refuse_tensor, variables)
        self._items_left, self._bytes_left = _STATE_VALUES, _STATE_BYTES
        self._latest: tuple[object, int, bytes] = (None, 0, b"")
        """The latest state, its depth and its bytes."""

    def pack(self, state: object, depth: int) -> bytes | None:
        latest, latest_depth, packed = self._latest
        if state is latest and depth == latest_depth and len(packed) <= _SMALL_STATE:
            return packed
        if self._items_left < 0:
            return None
        try:
            packed = pack(self._whole(state, depth))
        except Exception:
            return None
        self._latest = (state, depth, packed)
        return packed

    def handle(self, value: object) -> list[Any]:
        # The factory of a defaultdict is often a class. A function is never named, since its receiver would call it.
        if not issubclass(type(value), type):
            raise _NotData
        return [protocol.TAG_INSTANCE, self._class(type), None, self._class(cast(type, value))]

    def _keep(self, value: object) -> int:
        raise _NotData

    def _state(self, state: object, depth: int) -> None:
        if state is not None:
            raise _NotData
