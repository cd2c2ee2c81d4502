"""Frames as the arguments and results of actor calls, which may overtake one another."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
import numpy

from .. import _native
from .._bridge.channel import Frame
from .._errors import TensorspanError
from .._native import Tensor

Item = TypeVar("Item")

_SMALL = 64 << 10
"""Up to this many bytes, copying a tensor costs less than having Ray pickle an array."""
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode


class InOrder(Generic[Item]):
    """Passes on items that are numbered from 0, in that order. One thread at a time may use it."""

    def __init__(self, deliver: Callable[[Item], object]) -> None:
        self._deliver = deliver
        self._early: dict[int, Item] = {}
        self._next = 0

    def add(self, number: int, item: Item) -> None:
        self._early[number] = item
        while self._next in self._early:
            self._next += 1
            self._deliver(self._early.pop(self._next - 1))


def _bytes_of(tensor: Any) -> Any:
    try:
        return numpy.frombuffer(tensor, numpy.uint8)
    except BufferError:
        return _bytes_of(_native.clone_privately(tensor))


def pack(number: int, frames: Iterable[Frame]) -> list[Any]:
    """Returns bytes, which Ray does not pickle, and then an array for each large tensor, which it copies just once.

    The bytes are the length of an index, the index, and the data of the small tensors.
    """
    entries: list[Any] = []
    small: list[Any] = []
    large: list[Any] = []
    for tensors, body in frames:
        if isinstance(tensors, TensorspanError):
            entries.append((body, (), (tensors.code, str(tensors))))
            continue
        entries.append((body, [(tensor.shape, tensor.dtype, tensor.nbytes) for tensor in tensors], None))
        for tensor in tensors:
            (large if tensor.nbytes > _SMALL else small).append(_bytes_of(tensor))
    index = _pack((number, entries))
    return [b"".join((len(index).to_bytes(8), index, *small)), *large]


def _tensor_from(shape: list[int], dtype: str, data: Any, is_private: bool) -> Tensor:
    """What Ray gives is read-only, and keeps a place in its object store."""
    tensor = _native.empty_for_arrival(shape, dtype) if is_private else _native.empty(shape, dtype, False)
    if tensor.nbytes:
        _bytes_of(tensor)[:] = data
        _native.count_copy(tensor.nbytes)
    return tensor


def unpack(head: bytes, arrays: Sequence[Any], *, is_private: bool = False) -> tuple[int, list[Frame]]:
    """An actor's tensors are private. The gateway's go on to Node, and so are in shared memory."""
    view, large = memoryview(head), iter(arrays)
    end = 8 + int.from_bytes(head[:8])
    number, entries = _unpack(view[8:end])
    frames: list[Frame] = []
    for body, kinds, refusal in entries:
        parts = []
        for shape, dtype, size in kinds:
            parts.append((shape, dtype, next(large) if size > _SMALL else view[end : (end := end + size)], is_private))
        try:
            frames.append((TensorspanError(*refusal) if refusal else [_tensor_from(*part) for part in parts], body))
        except TensorspanError as error:
            frames.append((error, body))
    return number, frames
