"""Stops a client's call with no signal, since the handlers are the user's and the thread may be any."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from .._bridge.interrupts import SIGNAL, Interrupts, is_importing
from .._errors import Cancelled, TensorspanError
from .._native import interrupt_thread

_by_thread: dict[int, Interrupts] = {}


class ClientInterrupts(Interrupts):
    def __init__(self) -> None:
        super().__init__(lambda: False)
        self.thread = 0
        """The thread that is running this client's job, if any."""
        self.is_gone = False

    @contextmanager
    def hosting(self) -> Iterator[None]:
        self.thread = thread = get_ident()
        _by_thread[thread] = self
        try:
            yield
        finally:
            _by_thread.pop(thread, None)
            self.thread = 0

    def on_this_thread(self) -> Interrupts | None:
        return _by_thread.get(get_ident())

    def check_host(self) -> None:
        if not self.is_gone:
            return
        if self.thread == get_ident():
            raise Cancelled
        raise TensorspanError("ERR_WORKER_CLOSED", "The JavaScript function's process has disconnected.")

    def disconnect(self) -> None:
        self.is_gone = True
        self.cancels_sent = (0.0,)

    def run(self, call: int, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self.is_gone:
            raise Cancelled
        try:
            return super().run(call, function, args, kwargs)
        finally:
            # The call may have ended before Python looked for the exception, which must not land in other code.
            if self.interrupted == call:
                interrupt_thread(self.thread, None)

    def prod(self) -> bool:
        # Only a signal ends a sleep. It is ignored unless the executor, as a kernel's does, has set a handler.
        if self.thread == self._main and self.interrupted and self.interrupted == self.status[0]:
            signal.pthread_kill(self._main, SIGNAL)
        call = self.armed
        if not call or not (self.is_gone or call in self.cancelled):
            return False
        # Threads switch only at calls and loops, so the call cannot end between the last check and the exception.
        if not is_importing(sys._current_frames().get(self.thread)) and self.armed == call:
            self.interrupted, self.armed = call, 0
            interrupt_thread(self.thread, Cancelled)
        return True
