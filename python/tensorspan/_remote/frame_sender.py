"""Cuts frames into chunks, no faster than the peer takes them."""

import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._errors import TensorspanError
from . import wire

Part = tuple[bytes, bytes | memoryview]


@dataclass(slots=True)
class Packed:
    pieces: deque[memoryview]
    """What is left to send: the header and the head together, and then each block."""
    call: float | None = None
    """The call that this answers, if that is worth abandoning."""
    kind: bytes = field(default=wire.FRAME, init=False)


def pack(tensors: list[Any], body: bytes, limit: int) -> Packed:
    """Empties `tensors`."""
    try:
        blocks, records = _native.pack_copied_tensors(tensors, max(limit - len(body), 0))
        sizes = [block.nbytes for block in blocks]
        head = 8 * len(sizes) + len(records) + len(body)
        if head > wire.MAX_HEAD or head + sum(sizes) > limit:
            raise TensorspanError("ERR_TOO_LARGE", f"It has {head + sum(sizes)} bytes.")
    except TensorspanError as error:
        if error.code != "ERR_TOO_LARGE":
            raise
        problem = f"A message from the server is past this connection's maxMessageBytes of {limit}."
        raise TensorspanError("ERR_TOO_LARGE", f"{problem} {error}") from None
    header = wire.HEADER.pack(len(sizes), len(records), len(body), sum(sizes))
    first = b"".join((header, struct.pack(f"<{len(sizes)}Q", *sizes), records, body))
    return Packed(deque([memoryview(first), *(memoryview(block) for block in blocks)]))


class FrameSender:
    """Any thread may append to `frames`. Only the listener's thread may use the rest."""

    def __init__(self) -> None:
        self.frames: deque[Packed] = deque()
        self._sent = 0
        self._credited = 0

    def credit(self, total: int) -> None:
        if not self._credited <= total <= self._sent:
            raise ValueError(f"it acknowledges {total} bytes, of {self._sent} that were sent")
        self._credited = total

    def abandon(self, call: object) -> None:
        """Leaves out the rest of the blocks of this call's result."""
        for frame in self.frames.copy():
            if frame.call is not None and frame.call == call:
                frame.call = None
                head_pieces = 0 if isinstance(frame.pieces[0].obj, _native.Tensor) else 1
                while len(frame.pieces) > head_pieces:
                    frame.pieces.pop()
                frame.pieces.append(memoryview(b""))

    def due(self) -> Iterator[Part]:
        while self.frames and self._sent - self._credited < wire.WINDOW:
            frame = self.frames[0]
            piece = frame.pieces.popleft()
            if len(piece) > wire.CHUNK:
                frame.pieces.appendleft(piece[wire.CHUNK :])
                piece = piece[: wire.CHUNK]
            if not frame.pieces:
                self.frames.popleft()
            self._sent += len(piece)
            kind, frame.kind = frame.kind, wire.DATA
            yield kind if piece else wire.ABANDON, piece
