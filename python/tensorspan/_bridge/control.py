"""The thread that serves the control channel, so that a cancel never queues behind work."""

import socket
from collections.abc import Callable, Iterator
from threading import Event

from .. import _protocol as protocol
from .._errors import TensorspanError
from .cancel.interrupts import RETRY_INTERVAL
from .lifecycle import Worker
from .messages.incoming import malformed
from .messages.packing import pack

_MAX_BYTES = 1 << 16


class ControlStream:
    """Control messages on a stream socket, each after its length."""

    def __init__(self, stream: socket.socket) -> None:
        self.socket = stream
        self._unread = bytearray()
        self._has_ended = False

    def read(self) -> Iterator[bytes]:
        """The whole messages that have arrived. Raises `EOFError` when the host has gone."""
        if not (data := self.socket.recv(_MAX_BYTES)):
            raise EOFError
        self._unread += data
        while len(self._unread) >= 4:
            end = 4 + int.from_bytes(self._unread[:4], "little")
            if end > _MAX_BYTES:
                raise malformed(f"a control message has {end} bytes")
            if end > len(self._unread):
                return
            body = bytes(self._unread[4:end])
            del self._unread[:end]
            yield body

    def wait(self, timeout: float | None) -> list[bytes]:
        """Gives SHUTDOWN in place of the stream's end or of a fault in it, and then nothing more."""
        if self._has_ended:
            Event().wait(timeout)
            return []
        try:
            self.socket.settimeout(timeout)
            return list(self.read())
        except TimeoutError:
            return []
        except (EOFError, OSError, TensorspanError):
            self._has_ended = True
            return [pack([protocol.CONTROL_SHUTDOWN])]


def serve_control(wait: Callable[[float | None], list[bytes]], worker: Worker) -> None:
    interrupts = worker.interrupts
    while True:
        # A signal that lands just before a system call does not interrupt it, so the attempt repeats until it works.
        interval = interrupts.try_to_interrupt() or (RETRY_INTERVAL if interrupts.cancelled else None)
        for body in wait(interval):
            worker.obey(body)
