"""A session's end of a remote connection. The listener's thread is at the other end."""

from collections import deque
from typing import Any

import msgspec

from .. import _native
from .. import _protocol as protocol
from .._bridge.channel import Frame
from .._bridge.messages.failures import ErrorFields
from .._errors import TensorspanError
from . import wire
from .frame_sender import FrameSender, pack


class RemoteChannel:
    has_backlog = False

    def __init__(self, limit: int, listener: _native.WakeSignal) -> None:
        self.sender = FrameSender()
        self._limit = limit
        self._listener = listener
        self._frames: deque[Frame] = deque()
        self._wake_signal = _native.new_wake_signal()
        self._is_closed = False

    def deliver(self, frame: Frame) -> None:
        self._frames.append(frame)
        self._wake_signal.send()
        if self._is_closed:
            self._frames.clear()

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        if self._is_closed:
            return tensors.clear()
        # An array's header comes first, and then the kind.
        kind = body[1]
        try:
            frame = pack(tensors, body, self._limit)
        except TensorspanError as error:
            if kind != protocol.KIND_ERROR:
                raise
            # Nothing else would answer the call.
            start = msgspec.msgpack.decode(body)[: protocol.WORKER_ERROR_FIELD_CODE]
            fields = [*start, *ErrorFields(error.code, str(error))]
            frame = pack([], msgspec.msgpack.encode(fields), self._limit)
        if kind == protocol.KIND_RESULT and sum(map(len, frame.pieces)) > wire.WINDOW and len(frame.pieces) > 1:
            packed_fields = msgspec.msgpack.decode(body, type=list[msgspec.Raw])
            frame.call = msgspec.msgpack.decode(packed_fields[protocol.MESSAGE_FIELD_ID])
        self.sender.frames.append(frame)
        return self._listener.send()

    def flush(self, seconds: float) -> None:
        """The listener's thread does the sending."""

    def receive(self, timeout: float | None, /) -> Frame | None:
        # The wait is in whole milliseconds, so a shorter one is none.
        if (timeout is None or timeout >= 0.001) and self.arm():
            _native.wait_for_input((self,), timeout)
        try:
            return self._frames.popleft()
        except IndexError:
            return None

    def arm(self) -> bool:
        self._wake_signal.clear()
        return not self._frames

    def fileno(self) -> int:
        return self._wake_signal.fileno()

    def close(self) -> None:
        self._is_closed = True
        self._frames.clear()
