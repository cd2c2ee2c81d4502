"""The ways in and out of one connection."""

import json
import os
import socket
from contextlib import suppress
from typing import Any, Protocol

from .. import _native
from .._bridge.channel import Channel, Frame
from .._bridge.control import ControlStream
from .._bridge.messages.incoming import malformed
from .._errors import TensorspanError
from .bell import Bell

_DESCRIPTORS = 5


class ControlSocket(ControlStream):
    """The socket that the client dialled. It takes reports there, and brings descriptors and then control messages."""

    def __init__(self, client: socket.socket) -> None:
        client.setblocking(False)
        super().__init__(client)

    def report(self, **fields: object) -> None:
        with suppress(OSError):
            self.socket.send(json.dumps(fields).encode() + b"\n", socket.MSG_NOSIGNAL)

    def take_descriptors(self) -> list[int]:
        """Raises `EOFError` when the client has gone."""
        # `socket.recv_fds` drops its flags before Python 3.14.
        room = socket.CMSG_SPACE(4 * _DESCRIPTORS)
        data, ancillary, flags, _ = self.socket.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)
        rights = b"".join(part for _, kind, part in ancillary if kind == socket.SCM_RIGHTS)
        descriptors = list(memoryview(rights).cast("i"))
        if len(descriptors) == _DESCRIPTORS:
            return descriptors
        for fd in descriptors:
            os.close(fd)
        if not data:
            raise EOFError
        if flags & socket.MSG_CTRUNC:
            raise TensorspanError("ERR_SYSTEM", "It has no descriptors to spare. Raise its `ulimit -n`.")
        raise malformed(f"it came with {len(descriptors)} descriptors, not {_DESCRIPTORS}")

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


class ServedChannel(Channel, Protocol):
    """What a connection needs of its channel, beyond what a session does."""

    has_backlog: bool

    def flush(self, seconds: float) -> None: ...

    def close(self) -> None: ...


class ClientChannel:
    """A ring that never waits for its client, which would hold up the others, and that any thread may outlive."""

    def __init__(self, descriptors: list[int], pid: int, bell: Bell) -> None:
        """Takes over the descriptors. Rings `bell` when there is something to `flush`."""
        link, memory, own_bell, host_bell, read_end = descriptors
        self.has_backlog = False
        self._bell: Bell | None = bell
        # With a reader of its own, ringing a dead client's bell cannot raise SIGPIPE.
        self._read_end = open(read_end, "rb", buffering=0)  # noqa: SIM115
        self._ring: _native.Ring | None = _native.open_ring(_native.accept_link(link, pid), memory, own_bell, host_bell)
        self._fd = self._ring.fileno()

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        ring, bell = self._ring, self._bell
        if not ring or not bell:
            tensors.clear()
        elif not ring.post(tensors, body):
            self.has_backlog = True
            bell.ring()

    def flush(self, seconds: float) -> None:
        self.has_backlog = False
        if (ring := self._ring) and not ring.flush(seconds):
            self.has_backlog = True

    def receive(self, timeout: float | None, /) -> Frame | None:
        return ring.receive(timeout) if (ring := self._ring) else None

    def arm(self) -> bool:
        return ring.arm() if (ring := self._ring) else True

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        """The link parts from the client once no thread is in the ring."""
        self._ring = self._bell = None
        self._read_end.close()
