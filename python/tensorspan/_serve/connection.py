"""One client of a server."""

import select
import socket
import sys
import time
from threading import Thread, get_ident

from .. import _protocol as protocol
from .._bridge.calls.targets import Targets
from .._bridge.cancel.interrupts import RETRY_INTERVAL
from .._errors import TensorspanError
from .bell import Bell
from .channel import ClientChannel, ControlSocket, ServedChannel
from .executor import Executor
from .forks import in_child, no_fork
from .interrupts import ClientInterrupts
from .worker import ServedWorker

CLOSING_GRACE = 1.0
"""How long a call that is running may take to answer once its server is closing. Often it is what caused that."""
_SLICE = 0.002
"""A job goes on to the calls that follow at once, for this long, which saves each two handovers between threads."""
_SPIN = 0.0001
_FLUSH = 0.05
_LONGEST_POLL = 86400


class Connection:
    """The connection's thread runs none of the user's code. It reads cancels, and submits jobs when there is work."""

    def __init__(self, client: socket.socket, pid: int, executor: Executor, targets: Targets) -> None:
        self.thread = Thread(target=self._run, name="tensorspan-client", daemon=True)
        self._control = ControlSocket(client)
        self._pid = pid
        self._executor = executor
        self._targets = targets
        self._bell: Bell | None = Bell()
        self._interrupts = ClientInterrupts()
        self._worker: ServedWorker | None = None
        self._has_job = False
        self._retry_interval: float | None = None
        self._deadline: float | None = None
        self._last_report: dict[str, object] = {}

    def start(self) -> None:
        """The caller must hold `no_fork`."""
        self.thread.start()
        in_child.add(self._leave_parent)

    def close(self, *, is_exiting: bool) -> None:
        """Has the connection end once a running call has had a moment to answer. Returns at once."""
        self._last_report = {} if is_exiting else {"closed": True}
        self._deadline = self._deadline or time.monotonic() + CLOSING_GRACE
        self._wake()

    def is_calling_here(self) -> bool:
        return self._interrupts.thread == get_ident()

    def awaiting(self) -> list[int]:
        """The `async def` calls that have started and not ended. Call this on the executor's thread."""
        worker = self._worker
        return worker.event_loop.calls() if worker and worker.event_loop else []

    def interrupt(self) -> bool:
        """Cancels the calls that have started. A signal's handler calls this on the executor's thread.

        True means that an earlier interrupt has yet to stop the user's code, so the handler should do so by raising.
        """
        interrupts, worker = self._interrupts, self._worker
        interruptible = interrupts.interruptible if self.is_calling_here() else 0
        for call in {int(interrupts.status.running), *self.awaiting()} - {0, interruptible}:
            if worker:
                worker.cancel(call)
        is_repeated = interruptible != 0 and interrupts.stopped_by_keyboard == interruptible
        interrupts.stopped_by_keyboard = 0 if is_repeated else interruptible
        self._wake()
        return is_repeated

    def _wake(self) -> None:
        if bell := self._bell:
            bell.ring()

    def _leave_parent(self) -> None:
        self._control.socket.close()
        self._bell = None

    def _run(self) -> None:
        channel = None
        try:
            self._control.report(protocol=protocol.VERSION, python=sys.executable)
            if channel := self._shake_hands():
                self._worker = self._new_worker(channel)
                self._submit_jobs(channel, self._worker)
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

    def _new_worker(self, channel: ServedChannel) -> ServedWorker:
        return ServedWorker(channel, self._interrupts, self._targets, variables=vars(sys.modules["__main__"]))

    def _submit_jobs(self, channel: ServedChannel, worker: ServedWorker) -> None:
        is_greeted = False
        while not self._deadline:
            if self._has_job:
                self._wait(channel, worker, [], None)
            elif self._has_work(channel, worker):
                if is_greeted:
                    self._has_job = True
                    self._executor.submit(self._work)
                    self._wait(channel, worker, [], None)
                else:
                    is_greeted = worker.session.serve_hello()
        while (self._interrupts.thread or channel.has_backlog) and time.monotonic() < self._deadline:
            self._wait(channel, worker, [], RETRY_INTERVAL)

    def _has_work(self, channel: ServedChannel, worker: ServedWorker) -> bool:
        """Waits until there may be work for a job."""
        is_due = True

        def sleep(ring: int | None) -> None:
            nonlocal is_due
            events = worker.event_loop
            sources = [fd for fd in (ring, events.fileno() if events else None) if fd is not None]
            ready = self._wait(channel, worker, sources, events.time_to_turn() if events else None)
            is_due = events is not None and (events.fileno() in ready or events.time_to_turn() == 0)

        worker.session.wait_for_request(sleep, self._wake)
        return is_due

    def _wait(
        self, channel: ServedChannel, worker: ServedWorker, sources: list[int], timeout: float | None
    ) -> list[int]:
        """Sees to cancels and to what has yet to be sent. Returns the descriptors that are readable."""
        if channel.has_backlog:
            channel.flush(_FLUSH)
            timeout = 0
        elif self._has_job and (self._retry_interval or self._interrupts.cancelled):
            timeout = self._retry_interval or RETRY_INTERVAL
        ready = self._poll(sources, timeout)
        if self._control.socket.fileno() in ready:
            for body in self._control.read():
                worker.obey(body)
                if self._interrupts.is_disconnected:
                    raise EOFError
        self._retry_interval = self._interrupts.try_to_interrupt()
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
            if worker := self._worker:
                with worker.in_job():
                    end = time.monotonic() + _SLICE
                    while not self._deadline and not self._interrupts.is_disconnected:
                        if not worker.session.step(_SPIN) or time.monotonic() > end:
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
        if self._worker:
            self._executor.submit(self._close_worker)
        while self._interrupts.thread and self._has_job:
            time.sleep(self._interrupts.try_to_interrupt() or RETRY_INTERVAL)
        with no_fork:
            in_child.discard(self._leave_parent)

    def _close_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()
