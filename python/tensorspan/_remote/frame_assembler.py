"""Puts frames together from their chunks, with each block written straight to its place."""

from collections.abc import Callable, Generator

from .. import _native
from .._bridge.channel import Frame
from .._errors import TensorspanError
from . import wire

Chunk = memoryview | None
"""None means that the sender has abandoned the frame."""


class FrameAssembler:
    """Raises `ValueError` for what breaks the protocol."""

    def __init__(self, limit: int, deliver: Callable[[Frame], None], credit: Callable[[int], None]) -> None:
        self._limit = limit
        self._deliver = deliver
        self._credit = credit
        self._reader: Generator[None, Chunk, Frame] | None = None
        self._received = 0
        self._credited = 0

    def take(self, kind: bytes, payload: memoryview) -> None:
        if (kind == wire.FRAME) != (self._reader is None):
            raise ValueError("a chunk is out of order")
        self._received += len(payload)
        try:
            if self._reader:
                self._reader.send(None if kind == wire.ABANDON else payload)
            else:
                self._reader = self._read(payload)
                next(self._reader)
        except StopIteration as end:
            self._reader = None
            # The sender keeps its snapshot until it hears of this.
            if kind != wire.FRAME:
                self._acknowledge()
            self._deliver(end.value)
        if self._received - self._credited >= wire.WINDOW // 4:
            self._acknowledge()

    def close(self) -> None:
        self._reader = None

    def _acknowledge(self) -> None:
        self._credited = self._received
        self._credit(self._received)

    def _read(self, first: memoryview) -> Generator[None, Chunk, Frame]:
        if len(first) < wire.HEADER.size:
            raise ValueError("a frame's header is cut short")
        count, record_bytes, body_bytes, block_bytes = wire.HEADER.unpack_from(first)
        size = 8 * count + record_bytes + body_bytes
        if size > wire.MAX_HEAD or size + block_bytes > self._limit:
            limits = f"{self._limit} bytes, or {wire.MAX_HEAD} outside tensors"
            raise TensorspanError(
                "ERR_TOO_LARGE", f"A message of {size + block_bytes} bytes is past the limit of {limits}."
            )
        head = bytearray(first[wire.HEADER.size :])
        while len(head) < size:
            if (chunk := (yield)) is None:
                raise ValueError("a frame was abandoned before its blocks")
            head += chunk
        sizes = [size for (size,) in wire.COUNT.iter_unpack(head[: 8 * count])]
        if len(head) != size or sum(sizes) != block_bytes or 0 in sizes:
            raise ValueError("a frame's sizes do not add up")
        body = bytes(memoryview(head)[size - body_bytes :])
        blocks: list[_native.Tensor] = []
        refusal = None
        for block_size in sizes:
            target = None
            try:
                if not refusal:
                    blocks.append(_native.empty_for_arrival([block_size], "uint8"))
                    target = memoryview(blocks[-1])
            except TensorspanError as error:
                refusal = error.with_traceback(None)
                blocks.clear()
            filled = 0
            while filled < block_size:
                if (chunk := (yield)) is None:
                    return TensorspanError("ERR_ABORTED", "The call was cancelled while it was being sent."), body
                if filled + len(chunk) > block_size:
                    raise ValueError("a chunk reaches outside its block")
                if target is not None:
                    target[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
        try:
            return refusal or _native.unpack_copied_tensors(blocks, bytes(head[8 * count : size - body_bytes])), body
        except TensorspanError as error:
            return error.with_traceback(None), body
