"""The calls that a pool sends before the worker has room for them, so that the worker need not wait for Node."""

from collections import deque
from typing import TYPE_CHECKING

from ..messages.incoming import Call
from .runner import CallRunner

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts


class SentAhead:
    """Such a call starts once the call that it follows has been answered, unless the host has recalled it by then."""

    def __init__(self, runner: CallRunner, interrupts: "Interrupts") -> None:
        self.calls: deque[Call] = deque()
        self._runner = runner
        self._interrupts = interrupts

    def serve_next(self) -> bool:
        """Returns False if the first call must wait for a coroutine, whose answer then wakes the event loop."""
        events = self._runner.event_loop
        if events and events.is_unanswered(self.calls[0].follows):
            return False
        call = self.calls.popleft()
        if self._interrupts.status.claim(call.id):
            self._runner.run_queued(call)
        else:
            self._runner.skip(call)
        return True
