"""The thread that attends to one client of a server, whether the client is local or remote."""

import time
from abc import ABC, abstractmethod
from threading import Thread, get_ident
from typing import TYPE_CHECKING, Protocol

from .. import _native
from .._bridge.cancel.interrupts import RETRY_INTERVAL
from .._bridge.channel import Channel
from .._errors import TensorspanError
from .channel import ServedChannel
from .executor import Executor
from .interrupts import ClientInterrupts
from .worker import ServedWorker

if TYPE_CHECKING:
    from .coroutines import SteppedLoop

CLOSING_GRACE = 1.0
"""How long a call that is running may take to answer once its server is closing. Often it is what caused that."""
_SLICE = 0.002
"""A job goes on to the calls that follow at once, for this long, which saves each two handovers between threads."""
_SPIN = 0.0001
_FLUSH = 0.05


class ControlSource(Protocol):
    def read(self) -> list[bytes]:
        """The control messages that have arrived. Raises `EOFError` when the client has gone."""

    def fileno(self) -> int: ...


class ClientThread(ABC):
    """The thread runs none of the user's code. It reads cancels, and submits jobs when there is work."""

    def __init__(self, control: ControlSource, executor: Executor) -> None:
        self.thread = Thread(target=self._run, name="tensorspan-client", daemon=True)
        self._control = control
        self._executor = executor
        self._wake_signal: _native.WakeSignal | None = _native.new_wake_signal()
        self._interrupts = ClientInterrupts()
        self._worker: ServedWorker | None = None
        self._has_job = False
        self._retry_interval: float | None = None
        self._deadline: float | None = None
        self._last_report: dict[str, object] = {}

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
        for call in {interrupts.status.running, *self.awaiting()} - {0, interruptible}:
            if worker:
                worker.cancel(call)
        is_repeated = interruptible != 0 and interrupts.stopped_by_keyboard == interruptible
        interrupts.stopped_by_keyboard = 0 if is_repeated else interruptible
        self._wake()
        return is_repeated

    @abstractmethod
    def _open_channel(self) -> ServedChannel | None:
        """Returns None when the server closes first."""

    @abstractmethod
    def _new_worker(self, channel: ServedChannel) -> ServedWorker: ...

    @abstractmethod
    def _hang_up(self, last_report: dict[str, object]) -> None:
        """`last_report` tells the client why, and is empty when the client has gone or this process is exiting."""

    def _wake(self) -> None:
        if wake_signal := self._wake_signal:
            wake_signal.send()

    def _run(self) -> None:
        channel = None
        try:
            if channel := self._open_channel():
                self._worker = self._new_worker(channel)
                self._submit_jobs(channel, self._worker)
        except EOFError:
            pass
        except (TensorspanError, OSError) as error:
            self._last_report = {"error": str(error), "code": getattr(error, "code", "ERR_SYSTEM")}
        finally:
            self._end(channel)

    def _submit_jobs(self, channel: ServedChannel, worker: ServedWorker) -> None:
        is_greeted = False
        while not self._deadline:
            if self._has_job:
                self._wait(channel, worker, None)
            elif self._has_work(channel, worker):
                if is_greeted:
                    self._has_job = True
                    self._executor.submit(self._work)
                    self._wait(channel, worker, None)
                else:
                    is_greeted = worker.session.serve_hello()
        while (self._interrupts.thread or channel.has_backlog) and time.monotonic() < self._deadline:
            self._wait(channel, worker, RETRY_INTERVAL)

    def _has_work(self, channel: ServedChannel, worker: ServedWorker) -> bool:
        """Waits until there may be work for a job."""
        is_due = True

        def sleep(armed: Channel | None) -> None:
            nonlocal is_due
            events = worker.event_loop
            ready = self._wait(channel, worker, events.time_to_turn() if events else None, armed, events)
            is_due = events is not None and (events in ready or events.time_to_turn() == 0)

        worker.session.wait_for_request(sleep, self._wake)
        return is_due

    def _wait(
        self,
        channel: ServedChannel,
        worker: ServedWorker,
        timeout: float | None,
        *sources: "Channel | SteppedLoop | None",
    ) -> list[object]:
        """Sees to cancels and to what has yet to be sent. Returns the sources that have input."""
        if channel.has_backlog:
            channel.flush(_FLUSH)
            timeout = 0
        elif self._has_job and (self._retry_interval or self._interrupts.cancelled):
            timeout = self._retry_interval or RETRY_INTERVAL
        ready = self._poll(timeout, *sources)
        if self._control in ready:
            for body in self._control.read():
                worker.obey(body)
                if self._interrupts.is_disconnected:
                    raise EOFError
        self._retry_interval = self._interrupts.try_to_interrupt()
        return ready

    def _poll(self, timeout: float | None, *sources: "Channel | SteppedLoop | None") -> list[object]:
        wake_signal = self._wake_signal
        ready = _native.wait_for_input((self._control, wake_signal, *sources), timeout)
        if wake_signal and wake_signal in ready:
            wake_signal.clear()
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
        self._hang_up(self._last_report)
        self._wake_signal = None
        if channel:
            channel.close()
        if self._worker:
            self._executor.submit(self._close_worker)
        while self._interrupts.thread and self._has_job:
            time.sleep(self._interrupts.try_to_interrupt() or RETRY_INTERVAL)

    def _close_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()
