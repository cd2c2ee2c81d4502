"""One host that is connected over the network."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from .. import _native
from .. import _protocol as protocol
from .._arrays import from_dlpack
from .._bridge.allocators import Allocators
from .._bridge.calls.targets import Targets
from .._serve.channel import ServedChannel
from .._serve.client_thread import ClientThread
from .._serve.executor import Executor
from .._serve.worker import ServedWorker
from . import wire
from .channel import RemoteChannel
from .frame_assembler import FrameAssembler

_MAX_CONTROL_BYTES = 1024


class RemoteWorker(ServedWorker):
    shares_memory = False
    # The channel copies each tensor, so it needs nothing but a view.
    to_tensor = staticmethod(from_dlpack)


class _ControlQueue:
    """Takes control messages from the listener's thread to the client's."""

    def __init__(self) -> None:
        self._bodies: deque[bytes | None] = deque()
        self._wake_signal = _native.new_wake_signal()

    def put(self, body: bytes | None) -> None:
        """None says that the client has gone."""
        self._bodies.append(body)
        self._wake_signal.send()

    def read(self) -> list[bytes]:
        self._wake_signal.clear()
        bodies = [self._bodies.popleft() for _ in range(len(self._bodies))]
        if None in bodies:
            raise EOFError
        return [body for body in bodies if body is not None]

    def fileno(self) -> int:
        return self._wake_signal.fileno()


class Client(ClientThread):
    """The listener's thread calls the public methods, and the client's own thread the rest."""

    def __init__(
        self,
        send: Callable[[bytes, Any], None],
        limits: tuple[int, int],
        listener: _native.WakeSignal,
        executor: Executor,
        targets: Targets,
        allocators: Allocators,
    ) -> None:
        """`limits` are for the messages from the client and to it. `listener` is woken to `flush`, or to hang up."""
        self._controls = _ControlQueue()
        super().__init__(self._controls, executor)
        self.token = os.urandom(wire.TOKEN_BYTES)
        self.final_report: dict[str, object] | None = None
        """Set once the client's thread has hung up, to what the client is to be told."""
        self._send = send
        self._listener = listener
        self._targets = targets
        self._allocators = allocators
        self._channel = RemoteChannel(limits[1], listener)
        self._assembler = FrameAssembler(
            limits[0], self._channel.deliver, lambda total: send(wire.CREDIT, wire.COUNT.pack(total))
        )
        self.thread.start()

    def take(self, kind: bytes, payload: memoryview) -> None:
        """Raises `ValueError` for what breaks the protocol."""
        if kind in (wire.FRAME, wire.DATA, wire.ABANDON):
            self._assembler.take(kind, payload)
        elif kind == wire.CREDIT and len(payload) == wire.COUNT.size:
            self._channel.sender.credit(*wire.COUNT.unpack(payload))
        else:
            raise ValueError(f"the kind {kind!r:.20} with {len(payload)} bytes is unknown")

    def control(self, body: bytes) -> None:
        if len(body) > _MAX_CONTROL_BYTES:
            return
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            match msgspec.msgpack.decode(body):
                case [protocol.CONTROL_CANCEL, call, *_]:
                    self._channel.sender.abandon(call)
        self._controls.put(body)

    def flush(self) -> None:
        for part in self._channel.sender.due():
            self._send(*part)

    def close_soon(self) -> None:
        """Gives a running call a moment to answer. `final_report` then tells of the end."""
        if not self._deadline:
            self.close(is_exiting=False)

    def drop(self) -> None:
        """Stops the client's calls and frees its handles."""
        self._assembler.close()
        self._channel.close()
        self._channel.sender.frames.clear()
        self._controls.put(None)

    def _open_channel(self) -> RemoteChannel:
        return self._channel

    def _new_worker(self, channel: ServedChannel) -> RemoteWorker:
        return RemoteWorker(channel, self._interrupts, self._targets, allocators=self._allocators)

    def _hang_up(self, last_report: dict[str, object]) -> None:
        self.final_report = last_report
        self._listener.send()
