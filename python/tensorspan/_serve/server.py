"""Holds a name, and accepts the clients that ask for it."""

import atexit
import os
import time
from threading import Event, RLock, Thread
from typing import Self

from .. import _native
from .. import _protocol as protocol
from .._bridge.calls.targets import Targets
from .._bridge.control import send_report
from .._bridge.forks import ForkDetector
from .._errors import TensorspanError, bad_argument
from .client_thread import CLOSING_GRACE, ClientThread
from .executor import BackgroundThread, Executor
from .local_client import LocalClientThread

_RETRY = 0.05


def _listen(name: str) -> _native.Listener:
    if not _native.is_server_name(name):
        raise bad_argument("the name", "text that is not empty and has no control characters", name)
    if "://" in name:
        raise TensorspanError("ERR_UNSUPPORTED", f'Cannot serve {name!r:.60}: "://" is kept for remote addresses.')
    if listener := _native.listen(name):
        return listener
    problem = f"The name {name!r:.100} is being served already. Close that server, or choose another name."
    raise TensorspanError("ERR_NAME_IN_USE", problem)


class Server:
    """What `serve` returns. It serves until it is closed or the process ends, whether or not it is kept."""

    __module__ = "tensorspan"

    def __init__(self, name: str, executor: Executor | None = None) -> None:
        """For tensorspan's own use. Unless this raises, the server closes `executor` when it has no more jobs."""
        self._name = name
        self._targets = Targets(os.getcwd())
        self._clients: list[ClientThread] = []
        self._is_closed = False
        self._forks = ForkDetector(lambda: None)
        self._accepting = RLock()
        """Keeps a client from being accepted while the server closes."""
        self._on_close: _native.WakeSignal | None = _native.new_wake_signal()
        self._released = Event()
        self._listener = _listen(name)
        try:
            self._executor = executor or BackgroundThread()
            Thread(target=self._accept_all, name="tensorspan-server", daemon=True).start()
        except BaseException:
            self._listener.close()
            raise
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

    @property
    def _is_open(self) -> bool:
        return not (self._is_closed or self._forks.is_in_child)

    def _is_awaiting(self) -> bool:
        return any(client.awaiting() for client in self._clients)

    def _interrupt(self) -> bool:
        """`ClientThread.interrupt`, for every client."""
        return sum(client.interrupt() for client in self._clients) > 0

    def _close_for_exit(self) -> None:
        self._close(is_exiting=True)

    def _close(self, *, is_exiting: bool) -> None:
        if not self._is_open:
            return
        with self._accepting:
            self._is_closed = True
            if on_close := self._on_close:
                on_close.send()
            for client in self._clients:
                client.close(is_exiting=is_exiting)
        # The name stays in use for as long as a thread waits on the listener.
        self._released.wait(CLOSING_GRACE)
        deadline = time.monotonic() + 1.5 * CLOSING_GRACE
        for client in self._clients:
            if not client.is_calling_here():
                client.thread.join(max(0, deadline - time.monotonic()))

    def _accept_all(self) -> None:
        while self._is_open:
            _native.wait_for_input((self._listener, self._on_close), None)
            try:
                with self._accepting:
                    if self._is_open and (control := self._listener.accept()):
                        self._start_client(control)
            except TensorspanError:
                # There is no descriptor to be had for now.
                time.sleep(_RETRY)
        self._listener.close()
        self._on_close = None
        self._released.set()
        for client in self._clients:
            client.thread.join()
        self._executor.close()

    def _start_client(self, control: _native.ControlSocket) -> None:
        try:
            client = LocalClientThread(control, self._executor, self._targets)
            client.thread.start()
        except (TensorspanError, RuntimeError) as error:
            send_report(control, protocol=protocol.VERSION, error=str(error), code="ERR_CONNECT")
            control.close()
        else:
            self._clients = [*(each for each in self._clients if each.thread.is_alive()), client]


def serve(name: str) -> Server:
    """Lets Node processes of the same user `connect(name)` to this one. Returns at once.

    Their calls run on one background thread, one at a time, beside whatever this process goes on to do.

    >>> server = tensorspan.serve("trainer")
    """
    return Server(name)
