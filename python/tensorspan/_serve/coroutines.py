"""An event loop that runs one turn in each job, and that another thread waits on in between."""

import asyncio
from selectors import EpollSelector, SelectorKey
from time import monotonic

from .._bridge.calls.coroutines import EventLoop
from .._bridge.cancel.interrupts import Interrupts


class _Selector(EpollSelector):
    """While `loop` is set, it notes how long that loop would have slept, and stops it instead."""

    loop: asyncio.AbstractEventLoop | None = None
    due: float | None = None

    def select(self, timeout: float | None = None) -> list[tuple[SelectorKey, int]]:
        if self.loop is None:
            return super().select(timeout)
        self.loop.stop()
        events = super().select(0)
        # What runs now may schedule more, which only the next turn can tell.
        self.due = 0 if events else None if timeout is None else monotonic() + timeout
        return events


class SteppedLoop(EventLoop):
    def __init__(self, interrupts: Interrupts) -> None:
        self._selector = _Selector()
        super().__init__(interrupts, asyncio.SelectorEventLoop(self._selector))

    def fileno(self) -> int:
        """The descriptor is readable when a turn is needed for I/O or for another thread."""
        return self._selector.fileno()

    def time_to_turn(self) -> float | None:
        """The seconds until a turn is needed for anything else."""
        due = self._selector.due
        return None if due is None else max(0, due - monotonic())

    def turn(self) -> None:
        self._selector.loop = self._loop
        try:
            self._loop.run_forever()
        except (KeyboardInterrupt, SystemExit):
            # asyncio lets these out of a task that a call has started. The task has them, and the others go on.
            self._selector.due = 0
        finally:
            self._selector.loop = None

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._loop.close()
