"""One host that is connected over the network."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from .. import _protocol as protocol
from .._arrays import from_dlpack
from .._bridge.allocators import Allocators
from .._bridge.calls.targets import Targets
from .._serve.bell import Bell
from .._serve.channel import ServedChannel
from .._serve.connection import Connection
from .._serve.executor import Executor
from .._serve.forks import no_fork
from .._serve.worker import ServedWorker
from . import wire
from .channel import RemoteChannel
from .inbox import Inbox

_MAX_CONTROL_BYTES = 1024


class RemoteWorker(ServedWorker):
    # The channel copies each tensor, so it needs nothing but a view.
    to_tensor = staticmethod(from_dlpack)


class _RemoteConnection(Connection):
    def __init__(
        self,
        control: socket.socket,
        channel: RemoteChannel,
        executor: Executor,
        targets: Targets,
        allocators: Allocators,
    ) -> None:
        super().__init__(control, 0, executor, targets)
        self._channel = channel
        self._allocators = allocators

    def _shake_hands(self) -> RemoteChannel:
        return self._channel

    def _new_worker(self, channel: ServedChannel) -> RemoteWorker:
        return RemoteWorker(channel, self._interrupts, self._targets, allocators=self._allocators)


class Client:
    """A remote client is served like a local one, and a socket pair stands in for the socket that a local one dials."""

    def __init__(
        self,
        send: Callable[[bytes, Any], None],
        limits: tuple[int, int],
        bell: Bell,
        executor: Executor,
        targets: Targets,
        allocators: Allocators,
    ) -> None:
        """`limits` are for the messages from the client and to it. `bell` rings when there is something to `flush`."""
        self.token = os.urandom(wire.TOKEN_BYTES)
        self._is_closing = False
        self._send = send
        self._channel = RemoteChannel(limits[1], bell)
        self._inbox = Inbox(limits[0], self._channel.deliver, lambda total: send(wire.CREDIT, wire.COUNT.pack(total)))
        self.socket, theirs = socket.socketpair()
        self._reports = b""
        self._connection = _RemoteConnection(theirs, self._channel, executor, targets, allocators)
        with no_fork:
            self._connection.start()

    def take(self, kind: bytes, payload: memoryview) -> None:
        """Raises `ValueError` for what breaks the protocol."""
        if kind in (wire.FRAME, wire.DATA, wire.ABANDON):
            self._inbox.take(kind, payload)
        elif kind == wire.CREDIT and len(payload) == wire.COUNT.size:
            self._channel.outbox.credit(*wire.COUNT.unpack(payload))
        else:
            raise ValueError(f"the kind {kind!r:.20} with {len(payload)} bytes is unknown")

    def control(self, body: bytes) -> None:
        if len(body) > _MAX_CONTROL_BYTES:
            return
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            match msgspec.msgpack.decode(body):
                case [protocol.CONTROL_CANCEL, call, *_]:
                    self._channel.outbox.abandon(call)
        with suppress(OSError):
            self.socket.sendall(len(body).to_bytes(4, "little") + body, socket.MSG_NOSIGNAL)

    def flush(self) -> None:
        for part in self._channel.outbox.due():
            self._send(*part)

    def last_report(self) -> dict[str, Any] | None:
        """Call this when `socket` is readable. It returns None until the connection has ended."""
        with suppress(OSError):
            if data := self.socket.recv(4096):
                self._reports += data
                return None
        # The first line is the greeting for a local host.
        return dict(json.loads([b"{}", *self._reports.splitlines()[1:]][-1]))

    def close_soon(self) -> None:
        """Gives a running call a moment to answer. `last_report` then tells of the end."""
        if not self._is_closing:
            self._is_closing = True
            self._connection.close(is_exiting=False)

    def close(self) -> None:
        """Stops the client's calls and frees its handles."""
        self._inbox.close()
        self._channel.close()
        self._channel.outbox.frames.clear()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
