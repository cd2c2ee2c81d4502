"""One client of a server."""

import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread, get_ident
from typing import TYPE_CHECKING, Any

from .. import _native
from .. import _protocol as protocol
from .._arrays import for_message, to_array
from .._bridge.control import obey
from .._bridge.interrupts import PROD_INTERVAL
from .._bridge.session import Session
from .._bridge.targets import Targets
from .._errors import TensorspanError
from .bell import Bell
from .channel import ClientChannel, ControlSocket, ServedChannel
from .executor import Executor
from .forks import in_child, no_fork
from .interrupts import ClientInterrupts

if TYPE_CHECKING:
    from .coroutines import SteppedLoop

CLOSING_GRACE = 1.0
"""How long a call that is running may take to answer once its server is closing. Often it is what caused that."""
_SLICE = 0.002
"""A job goes on to the calls that follow at once, for this long, which saves each two handovers between threads."""
_SPIN = 0.0001
_FLUSH = 0.05
_LONGEST_POLL = 86400


def _stats() -> dict[str, Any]:
    reason = "a process that serves keeps its own allocators"
    return {**_native.stats(), "shared_allocator": {"numpy": reason, "torch": reason}}


@contextmanager
def _no_running_loop() -> Iterator[None]:
    """A kernel runs jobs inside its event loop, where neither a client's loop nor `asyncio.run` could start."""
    events = sys.modules.get("asyncio.events")
    outer = events._get_running_loop() if hasattr(events, "_set_running_loop") and events else None
    if not events or outer is None:
        yield
        return
    events._set_running_loop(None)
    try:
        yield
    finally:
        events._set_running_loop(outer)


class Connection:
    """Its thread runs none of the user's code. It reads cancels, and submits a job whenever there is work."""

    def __init__(self, client: socket.socket, pid: int, executor: Executor, targets: Targets) -> None:
        self.thread = Thread(target=self._run, name="tensorspan-client", daemon=True)
        self._control = ControlSocket(client)
        self._pid = pid
        self._executor = executor
        self._targets = targets
        self._bell: Bell | None = Bell()
        self._interrupts = ClientInterrupts()
        self._session: Session | None = None
        self._events: SteppedLoop | None = None
        self._has_job = False
        self._prod_interval: float | None = None
        self._deadline: float | None = None
        self._last_report: dict[str, object] = {}

    def start(self) -> None:
        """With `no_fork` held."""
        self.thread.start()
        in_child.add(self._leave_parent)

    def close(self, *, is_exiting: bool) -> None:
        """Returns at once."""
        self._last_report = {} if is_exiting else {"closed": True}
        self._deadline = self._deadline or time.monotonic() + CLOSING_GRACE
        self._wake()

    def is_calling_here(self) -> bool:
        return self._interrupts.thread == get_ident()

    def awaiting(self) -> list[int]:
        """The `async def` calls that have started and not ended. On the executor's thread."""
        return self._events.calls() if self._events else []

    def interrupt(self) -> bool:
        """For a signal handler on the executor's thread: cancels the calls that have started.

        True means that an earlier interrupt has yet to stop the user's code, so the handler should do so by raising.
        """
        interrupts, session = self._interrupts, self._session
        armed = interrupts.armed if self.is_calling_here() else 0
        for call in {int(interrupts.status[0]), *self.awaiting()} - {0, armed}:
            if session:
                session.cancel(call)
        is_repeated = armed != 0 and interrupts.stopped_by_keyboard == armed
        interrupts.stopped_by_keyboard = 0 if is_repeated else armed
        self._wake()
        return is_repeated

    def _wake(self) -> None:
        if bell := self._bell:
            bell.ring()

    def _leave_parent(self) -> None:
        self._control.socket.close()
        self._bell = None
        self._interrupts.leave_host()
        if self._session:
            self._session.courier.is_forked = True

    def _run(self) -> None:
        channel = None
        try:
            self._control.report(protocol=protocol.VERSION, python=sys.executable)
            if channel := self._shake_hands():
                self._session = self._open_session(channel)
                self._attend(channel, self._session)
        except (EOFError, ConnectionError):
            pass
        except (TensorspanError, OSError) as error:
            self._last_report = {"error": str(error), "code": getattr(error, "code", "ERR_SYSTEM")}
        finally:
            self._end(channel)

    def _shake_hands(self) -> ServedChannel | None:
        while not self._deadline and (bell := self._bell):
            if self._control.socket.fileno() in self._poll([], None):
                with no_fork:
                    return ClientChannel(self._control.take_descriptors(), self._pid, bell)
        return None

    def _open_session(self, channel: ServedChannel) -> Session:
        return Session(
            channel,
            self._interrupts,
            to_tensor=for_message,
            to_array=to_array,
            stats=_stats,
            targets=self._targets,
            namespace=vars(sys.modules["__main__"]),
            new_loop=self._new_loop,
        )

    def _new_loop(self) -> "SteppedLoop":
        from .coroutines import SteppedLoop

        self._events = SteppedLoop(self._interrupts)
        return self._events

    def _attend(self, channel: ServedChannel, session: Session) -> None:
        is_greeted = False
        while not self._deadline:
            if self._has_job:
                self._wait(channel, session, [], None)
            elif self._has_work(channel, session):
                if is_greeted:
                    self._has_job = True
                    self._executor.submit(self._work)
                    self._wait(channel, session, [], None)
                else:
                    is_greeted = session.serve_hello()
        while (self._interrupts.thread or channel.has_backlog) and time.monotonic() < self._deadline:
            self._wait(channel, session, [], PROD_INTERVAL)

    def _has_work(self, channel: ServedChannel, session: Session) -> bool:
        """Waits until there may be some."""
        is_due = True

        def sleep(ring: int | None) -> None:
            nonlocal is_due
            events = self._events
            sources = [fd for fd in (ring, events.fileno() if events else None) if fd is not None]
            ready = self._wait(channel, session, sources, events.time_to_turn() if events else None)
            is_due = events is not None and (events.fileno() in ready or events.time_to_turn() == 0)

        session.courier.mailbox.wait_elsewhere(session.courier.calls, sleep, self._wake)
        return is_due

    def _wait(self, channel: ServedChannel, session: Session, sources: list[int], timeout: float | None) -> list[int]:
        """Sees to cancels and to what has yet to be sent. Returns the descriptors that are readable."""
        if channel.has_backlog:
            channel.flush(_FLUSH)
            timeout = 0
        elif self._has_job and (self._prod_interval or self._interrupts.cancelled):
            timeout = self._prod_interval or PROD_INTERVAL
        ready = self._poll(sources, timeout)
        if self._control.socket.fileno() in ready:
            for body in self._control.read():
                if not obey(body, session):
                    raise EOFError
        self._prod_interval = self._interrupts.prod()
        return ready

    def _poll(self, sources: list[int], timeout: float | None) -> list[int]:
        bell, poller = self._bell, select.poll()
        for source in (self._control.socket.fileno(), *sources, *((bell.fileno(),) if bell else ())):
            poller.register(source, select.POLLIN)
        ready = [fd for fd, _ in poller.poll(None if timeout is None else min(timeout, _LONGEST_POLL) * 1000)]
        if bell and bell.fileno() in ready:
            bell.silence()
        return ready

    def _work(self) -> None:
        try:
            # What gets here was meant for a call that has just ended: a cancel, or a kernel's interrupt.
            with suppress(BaseException), self._interrupts.hosting(), _no_running_loop():
                end = time.monotonic() + _SLICE
                while not self._deadline and not self._interrupts.is_gone and (session := self._session):
                    if not session.step(_SPIN) or time.monotonic() > end:
                        break
        finally:
            self._has_job = False
            self._wake()

    def _end(self, channel: ServedChannel | None) -> None:
        self._interrupts.disconnect()
        if self._last_report:
            self._control.report(**self._last_report)
        with no_fork:
            self._control.hang_up()
        self._bell = None
        if channel:
            channel.close()
        if self._session:
            self._executor.submit(self._clean_up)
        while self._interrupts.thread and self._has_job:
            time.sleep(self._interrupts.prod() or PROD_INTERVAL)
        with no_fork:
            in_child.discard(self._leave_parent)

    def _clean_up(self) -> None:
        session, self._session, self._events = self._session, None, None
        with suppress(BaseException), self._interrupts.hosting(), _no_running_loop():
            if session:
                session.close()
        self._interrupts.leave_host()
