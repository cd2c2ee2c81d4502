"""Stops a client's call on any thread. Only on the main thread can a signal also end a wait."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from types import FrameType
from typing import Any, NoReturn

from .._bridge.cancel.instruction_watch import this_thread
from .._bridge.cancel.interrupts import Interrupts
from .._bridge.cancel.owners import calling_thread
from .._errors import Cancelled, TensorspanError

_by_thread: dict[int, Interrupts] = {}


def on_signal(number: int, frame: FrameType | None) -> None:
    """The handler of `SIGNAL` that an executor needs while it runs jobs on the main thread."""
    if interrupts := _by_thread.get(get_ident()):
        interrupts.interrupt(frame)


class ClientInterrupts(Interrupts):
    # A client that disconnects cancels whatever it has running.
    may_cancel_any_call = True

    def __init__(self) -> None:
        super().__init__()
        self.thread = 0
        """The thread that is running this client's job, if any."""
        self.is_disconnected = False
        self.stopped_by_keyboard = 0
        """A call in which `KeyboardInterrupt` has yet to be raised."""
        self._watched = this_thread()

    @contextmanager
    def running_calls_here(self) -> Iterator[None]:
        """Marks this thread as the one that runs the client's calls, for the length of the block."""
        self._watched = this_thread()
        self.thread = thread = get_ident()
        _by_thread[thread] = self
        calling_thread.running_call = self.running_call
        try:
            yield
        finally:
            calling_thread.running_call = None
            _by_thread.pop(thread, None)
            self.thread = 0

    def on_this_thread(self) -> Interrupts | None:
        return _by_thread.get(get_ident())

    def check_host(self) -> None:
        if not self.is_disconnected:
            return
        if self.thread == get_ident():
            raise Cancelled
        raise TensorspanError("ERR_WORKER_CLOSED", "The JavaScript function's process has disconnected.")

    def disconnect(self) -> None:
        self.cancel_unfinished()
        self.is_disconnected = True
        self.stop_waiting_for_cancels()

    def run(self, call: int, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        if self.is_disconnected:
            raise Cancelled
        return super().run(call, function, args)

    def is_due(self) -> bool:
        call = self.interruptible
        return call != 0 and (self.is_disconnected or call in self.cancelled or call == self.stopped_by_keyboard)

    def _must_shut_down(self) -> bool:
        return False

    def _raise_cancel(self) -> NoReturn:
        if self.interruptible != self.stopped_by_keyboard:
            super()._raise_cancel()
        # The call stays interruptible, since it may catch this and go on.
        self.stopped_by_keyboard = 0
        self._end_attempt()
        raise KeyboardInterrupt

    def _reach_call(self) -> None:
        if self._watched.ident == self._main:
            super()._reach_call()
            return
        # The thread runs on meanwhile. It judges its own frames again before it raises anything.
        attempt = self._attempt_on(self._watched)
        attempt.watch.add(attempt.inspect(sys._current_frames().get(self._watched.ident)).open_frames)
        if not self.is_due():
            attempt.watch.stop()
