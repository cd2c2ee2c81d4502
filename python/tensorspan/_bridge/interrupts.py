"""Stops the user's code on the main thread when its call is cancelled or the worker must end."""

import signal
import sys
import time
from collections.abc import Callable, MutableSequence, Sequence
from threading import get_ident, main_thread
from types import FrameType
from typing import Any

from .._errors import Cancelled

SIGNAL = signal.SIGURG
"""Ignored by default, and unlike SIGUSR1 not taken by job schedulers and training frameworks."""


class Shutdown(SystemExit):
    """A SystemExit, because asyncio lets only that and KeyboardInterrupt out of a task."""


def is_importing(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


class Interrupts:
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

    def prod(self) -> bool:
        """From another thread: signals the main one if it should stop. True means to do so again shortly."""
        if self.armed in self.cancelled or (self.is_stopping and not self._has_raised_shutdown):
            signal.pthread_kill(self._main, SIGNAL)
            return True
        return False

    def finish(self) -> None:
        """From here on nothing is raised, so that exit handlers run whole."""
        self._has_raised_shutdown = self.is_stopping = True

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if (self.is_stopping or self._is_host_gone()) and not self._has_raised_shutdown:
            self.finish()
            raise Shutdown
        # An extension module that is interrupted halfway through its import may never import again.
        if self.armed in self.cancelled and not is_importing(frame):
            self.interrupted, self.armed = self.armed, 0
            raise Cancelled
