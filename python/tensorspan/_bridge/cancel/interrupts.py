"""Stops the user's code on the main thread when its call is cancelled or the worker must end."""

import signal
import sys
import time
from collections.abc import Callable
from threading import get_ident, main_thread
from types import FrameType
from typing import Any, NoReturn

from ..._errors import Cancelled
from ..status import PrivateStatus, Status
from .call_stack import CallStack, inspect_call, is_stop
from .instruction_watch import InstructionWatch, WatchedThread, this_thread
from .outcomes import CallOutcome, Outcomes
from .owners import calling_thread, follow_threads
from .shutdown import Shutdown

if sys.platform != "emscripten":
    from ..._native import take_eintr
else:

    def take_eintr() -> bool:
        return False


SIGNAL = signal.SIGURG
"""SIGURG is ignored by default. Unlike SIGUSR1, it is not taken by job schedulers and training frameworks."""
RETRY_INTERVAL = 0.02
"""The longest time between two attempts to stop a call."""
_NO_CALL = -1
_FIRST_RETRY_INTERVAL = 0.001


class _Attempt:
    """A cancel that has yet to be raised in its running call."""

    def __init__(self, thread: WatchedThread, report: Callable[["_Attempt", FrameType, int], None]) -> None:
        self.watch = InstructionWatch(thread, lambda frame, offset: report(self, frame, offset))
        self._started = time.monotonic()
        self.place: tuple[FrameType, int] | None = None
        """Where the last signal found the call, unless it has been seen to move on."""
        self.had_eintr = False

    def is_waiting(self, frame: FrameType, has_eintr: bool) -> bool:
        """Whether the handler was called from within a native function, which an exception would make fail.

        Otherwise the function may have just returned, with a lock that nothing would release. A wait for a lock ends
        with EINTR for each signal. A sleep or a native loop does not, and is known by staying in one place.
        """
        place = (frame, frame.f_lasti)
        has_stayed = place == self.place and not self.had_eintr
        self.place, self.had_eintr = place, has_eintr
        return has_eintr or has_stayed

    def inspect(self, frame: FrameType | None) -> CallStack:
        return inspect_call(frame, time.monotonic() - self._started)


def _cut_handler_short(join: FrameType) -> None:
    """Before Python 3.13, a `join` that is interrupted goes on to mark its thread as ended, although it runs."""

    def report(frame: FrameType, offset: int) -> None:
        if frame.f_code is code and is_stop(code, offset):
            watch.stop()
            raise

    code, watch = join.f_code, InstructionWatch(this_thread(), report)
    watch.add([join])


class Interrupts:
    """A cancel is raised out of a wait, or else at a stop that bytecode.py finds, where call_stack.py allows."""

    may_cancel_any_call = False
    """When this is False, the host marks the calls that it may cancel."""

    def __init__(self, is_host_gone: Callable[[], bool] = lambda: False, status: Status | None = None) -> None:
        self.status = status or PrivateStatus()
        self.cancelled: set[int] = set()
        """The calls that the host has cancelled, until it has their answers."""
        self.outcomes = Outcomes(self.cancelled)
        self.cancels_read = 0
        """How many cancels the worker has read. No call starts while the status says that more have been sent."""
        self.is_stopping = False
        self.interrupted = 0
        """The last call that was interrupted while it ran."""
        self._shielded: set[int] = set()
        """The running calls that a signal must leave alone: they are in a callback, or have been interrupted once."""
        self._attempt: _Attempt | None = None
        self._is_inspecting = False
        self._retry_interval = _FIRST_RETRY_INTERVAL
        self._has_raised_shutdown = False
        self._is_host_gone = is_host_gone
        self._main = main_thread().ident or 0
        follow_threads()

    def install(self) -> None:
        signal.signal(SIGNAL, self._on_signal)
        calling_thread.running_call = self.running_call
        report = sys.unraisablehook

        def on_unraisable(failure: "sys.UnraisableHookArgs") -> None:
            # Python drops an exception that lands in a finalizer, so ours must be raised again.
            if failure.exc_type is Cancelled:
                self.unshield(self.status.running)
            elif failure.exc_type is Shutdown:
                self._has_raised_shutdown = False
            else:
                report(failure)

        sys.unraisablehook = on_unraisable

    @property
    def interruptible(self) -> int:
        """The call that a signal may interrupt now, or 0."""
        call = self.status.running
        return 0 if call in self._shielded else call

    def running_call(self) -> CallOutcome | None:
        call = self.status.running
        return self.outcomes.of(call) if call else None

    def cancel_unfinished(self) -> None:
        """Makes `cancelled()` true for all that the host will not wait for, now that it has left."""
        self.outcomes.cancel_unfinished(lambda: {self.status.running, *self._shielded})

    def shield(self) -> int:
        """Keeps signals from interrupting the running call until `unshield`. Returns 0 if they could not anyway."""
        if call := self.interruptible:
            self._shielded.add(call)
        return call

    def unshield(self, call: int) -> None:
        self._shielded.discard(call)

    def detach_status(self) -> None:
        """Lets go of the host's status. A forked child must, since its writes would pass for its parent's."""
        self.status = PrivateStatus()

    def stop_waiting_for_cancels(self) -> None:
        """Lets calls start even though the host has sent cancels that have not been read."""
        self.cancels_read = sys.maxsize

    def on_this_thread(self) -> "Interrupts | None":
        """The `Interrupts` of the session whose calls this thread is running, if there is one."""
        return self if get_ident() == self._main else None

    def check_host(self) -> None:
        """Ends a wait for a host that will not answer."""
        if self.is_stopping:
            # A thread ends quietly on this very class alone, not on a subclass.
            raise Shutdown if get_ident() == self._main else SystemExit

    def run(self, call: int, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Calls `function` on the session's thread, where cancelling `call` raises `Cancelled` in it."""
        # The control thread may have been kept from the GIL until now, and a cancelled call must not start.
        while self.status.cancels_sent > self.cancels_read and not self.is_stopping:
            time.sleep(0.0002)
        outer = self.status.running
        try:
            self.status.running = call
            if call in self.cancelled:
                raise Cancelled
            return function(*args)
        finally:
            self.status.running = outer
            if self._shielded or self._attempt:
                self.end_call(call)
            # An exception that is thrown into a coroutine would form a cycle with its traceback.
            del args

    def run_shielded(self, call: int, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Calls `function` as part of a call that has been interrupted already, and is now left to clean up."""
        outer = self.status.running
        try:
            self._shielded.add(call)
            self.status.running = call
            return function(*args)
        finally:
            self.status.running = outer
            self._shielded.discard(call)
            del args

    def end_call(self, call: int) -> None:
        """Forgets any attempt to interrupt a call that is no longer running."""
        self._shielded.discard(call)
        self._end_attempt()

    def is_due(self) -> bool:
        """Whether the call that is running should be stopped."""
        return bool(self.cancelled) and self.interruptible in self.cancelled

    def try_to_interrupt(self) -> float | None:
        """Has the running call stop if it should. Another thread calls this, and again after the seconds returned."""
        if not self.is_due() and not self._must_shut_down():
            self._retry_interval = _FIRST_RETRY_INTERVAL
            return None
        self._reach_call()
        interval, self._retry_interval = self._retry_interval, min(2 * self._retry_interval, RETRY_INTERVAL)
        return interval

    def interrupt(self, frame: FrameType | None, *, is_waiting: bool = False) -> None:
        """Raises the cancel out of a wait, or has it raised later. A signal's handler calls this."""
        has_eintr = take_eintr() or is_waiting
        if frame is None or self._is_inspecting or not self.is_due():
            return
        attempt = self._attempt_on(this_thread())
        stack = self._inspect(attempt, frame)
        if attempt.is_waiting(frame, has_eintr) and stack.may_end_wait:
            try:
                self._raise_cancel()
            finally:
                if frame.f_code.co_qualname == "Thread._wait_for_tstate_lock":
                    _cut_handler_short(frame)
        attempt.watch.add(stack.open_frames)

    def _end_attempt(self) -> None:
        attempt, self._attempt = self._attempt, None
        if attempt:
            attempt.place = None
            attempt.watch.stop()

    def finish(self) -> None:
        """Keeps signals from raising anything more, so that exit handlers run whole."""
        self._has_raised_shutdown = self.is_stopping = True
        # A call may catch `Shutdown`. The fast path, which watches only this set, then learns that it must not go on.
        self.cancelled.add(_NO_CALL)
        self.cancel_unfinished()

    def _must_shut_down(self) -> bool:
        return self.is_stopping and not self._has_raised_shutdown

    def _reach_call(self) -> None:
        signal.pthread_kill(self._main, SIGNAL)

    def _attempt_on(self, thread: WatchedThread) -> _Attempt:
        attempt = self._attempt = self._attempt or _Attempt(thread, self._before_instruction)
        return attempt

    def _inspect(self, attempt: _Attempt, frame: FrameType) -> CallStack:
        # Reading a long function's bytecode can outlast the interval between signals, each of which would start again.
        try:
            self._is_inspecting = True
            return attempt.inspect(frame)
        finally:
            self._is_inspecting = False

    def _before_instruction(self, attempt: _Attempt, frame: FrameType, offset: int) -> None:
        if attempt is not self._attempt or not self.is_due():
            attempt.watch.stop()
        elif offset >= 0 and not self._is_inspecting:
            attempt.place = None
            if is_stop(frame.f_code, offset) and frame in self._inspect(attempt, frame).open_frames:
                self._raise_cancel()

    def _raise_cancel(self) -> NoReturn:
        self.interrupted = self.shield()
        self._end_attempt()
        raise Cancelled

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._check_shutdown()
        self.interrupt(frame)

    def _check_shutdown(self) -> None:
        if (self.is_stopping or self._is_host_gone()) and not self._has_raised_shutdown:
            self.finish()
            raise Shutdown
