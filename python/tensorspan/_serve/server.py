"""Holds a name, and accepts the clients that ask for it."""

import atexit
import os
import select
import socket
import time
from threading import Event, Thread
from typing import Self

from .. import _protocol as protocol
from .._bridge.calls.targets import Targets
from .address import listen, peer_of
from .channel import ControlSocket
from .connection import CLOSING_GRACE, Connection
from .executor import BackgroundThread, Executor
from .forks import in_child, no_fork

_RETRY = 0.05


class Server:
    """What `serve` returns. It serves until it is closed or the process ends, whether or not it is kept."""

    __module__ = "tensorspan"

    def __init__(self, name: str, executor: Executor | None = None) -> None:
        """For tensorspan's own use. Unless this raises, the server closes `executor` when it has no more jobs."""
        self._name = name
        self._targets = Targets(os.getcwd())
        self._connections: list[Connection] = []
        self._is_open = True
        self._uid = os.geteuid()
        self._released = Event()
        with no_fork:
            self._listener = listen(name)
            try:
                self._executor = executor or BackgroundThread()
                Thread(target=self._accept_all, name="tensorspan-server", daemon=True).start()
            except BaseException:
                self._listener.close()
                raise
            in_child.add(self._leave_parent)
        atexit.register(self._close_for_exit)

    @property
    def name(self) -> str:
        return self._name

    def close(self) -> None:
        """Frees the name and disconnects every client. Safe to repeat, and from a client's call.

        A call that is running gets a second to answer, and is then cancelled. Arrays stay valid on both sides.
        """
        self._close(is_exiting=False)
        atexit.unregister(self._close_for_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tensorspan.Server {self._name!r}{'' if self._is_open else ', closed'}>"

    def _is_awaiting(self) -> bool:
        return any(connection.awaiting() for connection in self._connections)

    def _interrupt(self) -> bool:
        """`Connection.interrupt`, for every client."""
        return sum(connection.interrupt() for connection in self._connections) > 0

    def _close_for_exit(self) -> None:
        self._close(is_exiting=True)

    def _close(self, *, is_exiting: bool) -> None:
        with no_fork:
            if not self._is_open:
                return
            self._is_open = False
            self._listener.shutdown(socket.SHUT_RDWR)
            for connection in self._connections:
                connection.close(is_exiting=is_exiting)
        # The kernel keeps the name for as long as a thread polls the socket.
        self._released.wait(CLOSING_GRACE)
        deadline = time.monotonic() + 1.5 * CLOSING_GRACE
        for connection in self._connections:
            if not connection.is_calling_here():
                connection.thread.join(max(0, deadline - time.monotonic()))

    def _leave_parent(self) -> None:
        self._is_open = False
        self._listener.close()

    def _accept_all(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        while self._is_open:
            poller.poll()
            try:
                with no_fork:
                    if self._is_open:
                        self._accept()
            except (OSError, RuntimeError):
                # There is no descriptor or thread to be had for now.
                time.sleep(_RETRY)
        with no_fork:
            self._listener.close()
            in_child.discard(self._leave_parent)
        self._released.set()
        for connection in self._connections:
            connection.thread.join()
        self._executor.close()

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        try:
            pid, uid = peer_of(client)
            if uid != self._uid:
                raise PermissionError("Only its own user may connect.")
            connection = Connection(client, pid, self._executor, self._targets)
            connection.start()
        except (OSError, RuntimeError) as error:
            refused = ControlSocket(client)
            refused.report(protocol=protocol.VERSION, error=str(error), code="ERR_CONNECT")
            refused.hang_up()
        else:
            self._connections = [*(each for each in self._connections if each.thread.is_alive()), connection]


def serve(name: str) -> Server:
    """Lets Node processes of the same user `connect(name)` to this one. Returns at once.

    Their calls run on one background thread, one at a time, beside whatever this process goes on to do.

    >>> server = tensorspan.serve("trainer")
    """
    return Server(name)
