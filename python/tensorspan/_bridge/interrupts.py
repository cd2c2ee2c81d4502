"""Stops the user's code on the main thread when its call is cancelled or the worker must end."""

import signal
import sys
import time
from collections.abc import Callable, MutableSequence, Sequence
from threading import get_ident, main_thread
from types import FrameType
from typing import Any, NoReturn

from .._errors import Cancelled
from .call_stack import CallStack, inspect_call, is_stop
from .instruction_watch import InstructionWatch, WatchedThread, this_thread

if sys.platform != "emscripten":
    from .._native import take_eintr
else:

    def take_eintr() -> bool:
        return False


SIGNAL = signal.SIGURG
"""Ignored by default, and unlike SIGUSR1 not taken by job schedulers and training frameworks."""
PROD_INTERVAL = 0.02
"""The longest time between two attempts to stop a call."""
_FIRST_PROD_INTERVAL = 0.001


class Shutdown(SystemExit):
    """A SystemExit, because asyncio lets only that and KeyboardInterrupt out of a task."""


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
    """Otherwise the host marks the calls that it may cancel."""

    def __init__(self, is_host_gone: Callable[[], bool]) -> None:
        self.cancelled: set[int] = set()
        self.is_stopping = False
        self.armed = 0
        """The call that a signal may interrupt now. It is 0 in the worker's own code, and after one interruption."""
        self.interrupted = 0
        """The last call that was interrupted while it ran."""
        self.status: MutableSequence[float] | memoryview[float] = [0.0]
        """Its one element tells the host which call has the main thread, even when that call holds the GIL."""
        self.cancels_sent: Sequence[float] = (0.0,)
        """Its one element is the host's count of the cancels that it has sent."""
        self.cancels_read = 0
        self.attempt: _Attempt | None = None
        self._is_inspecting = False
        self._prod_interval = _FIRST_PROD_INTERVAL
        self._has_raised_shutdown = False
        self._is_host_gone = is_host_gone
        self._main = main_thread().ident or 0

    def install(self) -> None:
        signal.signal(SIGNAL, self._on_signal)
        report = sys.unraisablehook

        def on_unraisable(failure: "sys.UnraisableHookArgs") -> None:
            if failure.exc_type is Cancelled:
                # It landed in a finalizer, where Python drops exceptions, so the call has yet to be interrupted.
                self.armed = int(self.status[0])
            else:
                report(failure)

        sys.unraisablehook = on_unraisable

    def share_status(self, tensor: Any) -> None:
        status = memoryview(tensor).cast("d")
        self.status = status
        if len(status) > 1:
            self.cancels_sent = status[1:]

    def note_turn(self, call: int) -> None:
        """Tells the host that a queued call is starting, so that it is not sent elsewhere after a crash."""
        status = self.status
        if len(status) > 2 and call > status[2]:
            status[2] = call

    def leave_host(self) -> None:
        """For a forked child, whose writes to the status would pass for its parent's."""
        self.status = [0.0]
        self.cancels_sent = (0.0,)
        self.armed = 0

    def on_this_thread(self) -> "Interrupts | None":
        """Those of the session whose calls this thread runs, if it runs any."""
        return self if get_ident() == self._main else None

    def check_host(self) -> None:
        """Ends a wait for a host that will not answer."""
        if self.is_stopping:
            # A thread ends quietly on this very class alone, not on a subclass.
            raise Shutdown if get_ident() == self._main else SystemExit

    def run(self, call: int, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Calls `function` on the main thread, where cancelling `call` raises `Cancelled` in it."""
        # The control thread may have been kept from the GIL until now, and a cancelled call must not start.
        while self.cancels_sent[0] > self.cancels_read and not self.is_stopping:
            time.sleep(0.0002)
        status = self.status
        outer = status[0]
        try:
            status[0] = self.armed = call
            if call in self.cancelled:
                raise Cancelled
            return function(*args, **kwargs)
        finally:
            self.armed = 0
            self.status[0] = outer
            if self.attempt:
                self.end_attempt()

    def is_due(self) -> bool:
        """Whether the call that is running should be stopped."""
        return self.armed in self.cancelled

    def prod(self) -> float | None:
        """From another thread: has the call stop if it should. Returns the seconds until this is to be repeated."""
        if not self.is_due() and not self._must_shut_down():
            self._prod_interval = _FIRST_PROD_INTERVAL
            return None
        self._reach_call()
        interval, self._prod_interval = self._prod_interval, min(2 * self._prod_interval, PROD_INTERVAL)
        return interval

    def interrupt(self, frame: FrameType | None, *, is_waiting: bool = False) -> None:
        """For a signal's handler, on the call's thread. Raises the cancel out of a wait, or has it raised later."""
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

    def end_attempt(self) -> None:
        attempt, self.attempt = self.attempt, None
        if attempt:
            attempt.place = None
            attempt.watch.stop()

    def finish(self) -> None:
        """From here on nothing is raised, so that exit handlers run whole."""
        self._has_raised_shutdown = self.is_stopping = True

    def _must_shut_down(self) -> bool:
        return self.is_stopping and not self._has_raised_shutdown

    def _reach_call(self) -> None:
        signal.pthread_kill(self._main, SIGNAL)

    def _attempt_on(self, thread: WatchedThread) -> _Attempt:
        attempt = self.attempt = self.attempt or _Attempt(thread, self._before_instruction)
        return attempt

    def _inspect(self, attempt: _Attempt, frame: FrameType) -> CallStack:
        # Reading a long function's bytecode can outlast the interval between signals, each of which would start again.
        try:
            self._is_inspecting = True
            return attempt.inspect(frame)
        finally:
            self._is_inspecting = False

    def _before_instruction(self, attempt: _Attempt, frame: FrameType, offset: int) -> None:
        if attempt is not self.attempt or not self.is_due():
            attempt.watch.stop()
        elif offset >= 0 and not self._is_inspecting:
            attempt.place = None
            if is_stop(frame.f_code, offset) and frame in self._inspect(attempt, frame).open_frames:
                self._raise_cancel()

    def _raise_cancel(self) -> NoReturn:
        self.interrupted, self.armed = self.armed, 0
        self.end_attempt()
        raise Cancelled

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._check_shutdown()
        self.interrupt(frame)

    def _check_shutdown(self) -> None:
        if (self.is_stopping or self._is_host_gone()) and not self._has_raised_shutdown:
            self.finish()
            raise Shutdown
