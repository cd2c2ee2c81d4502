"""The channel of one client of a server."""

from typing import Any, Protocol

from .. import _native
from .._bridge.channel import Channel, Frame


class ServedChannel(Channel, Protocol):
    """What a client's thread needs of its channel, beyond what a session does."""

    has_backlog: bool

    def flush(self, seconds: float) -> None: ...

    def close(self) -> None: ...


class ClientChannel:
    """A ring that never waits for its client, which would hold up the others, and that any thread may outlive."""

    def __init__(self, connection: _native.Connection, on_backlog: _native.WakeSignal) -> None:
        """Takes over `connection`. Sends `on_backlog` when there is something to `flush`."""
        self.has_backlog = False
        self._connection: _native.Connection | None = connection
        self._on_backlog: _native.WakeSignal | None = on_backlog

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        connection, on_backlog = self._connection, self._on_backlog
        if not connection or not on_backlog:
            tensors.clear()
        elif not connection.post(tensors, body):
            self.has_backlog = True
            on_backlog.send()

    def flush(self, seconds: float) -> None:
        self.has_backlog = False
        if (connection := self._connection) and not connection.flush(seconds):
            self.has_backlog = True

    def receive(self, timeout: float | None, /) -> Frame | None:
        return connection.receive(timeout) if (connection := self._connection) else None

    def arm(self) -> bool:
        return connection.arm() if (connection := self._connection) else True

    def fileno(self) -> int:
        """Only the thread that closes the channel may wait on it."""
        return connection.fileno() if (connection := self._connection) else -1

    def close(self) -> None:
        """The connection closes once no thread is using it."""
        self._connection = self._on_backlog = None
