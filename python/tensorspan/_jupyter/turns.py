"""Runs clients' jobs on a kernel's main thread, in turn with its cells."""

import asyncio
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from .._bridge.cancel.interrupts import SIGNAL
from .._serve import Server
from .._serve.executor import Job
from .._serve.interrupts import on_signal


def is_supported(kernel: object) -> bool:
    return hasattr(kernel, "_main_asyncio_lock") or hasattr(kernel, "schedule_dispatch")


class BetweenCells:
    """An executor that waits in turn with the kernel's own requests: on a lock in ipykernel 7, and in a queue in 6.

    IPython's events would not do. They do not pair up for empty and nested cells, and cannot make a cell wait.
    """

    def __init__(self, kernel: Any, servers: Iterable[Server]) -> None:
        """`servers` is read anew each time."""
        self._kernel = kernel
        self._loop: asyncio.AbstractEventLoop = kernel.io_loop.asyncio_loop
        self._servers = servers
        self._jobs: deque[Job] = deque()
        self._is_queued = False
        self._task: asyncio.Task[None] | None = None
        self._turn: asyncio.Future[None] | None = None

    def submit(self, job: Job, /) -> None:
        # A kernel that is exiting has closed its loop.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._add, job)

    def close(self) -> None:
        """The executor holds nothing between turns, and may serve other servers yet."""

    def _add(self, job: Job) -> None:
        self._jobs.append(job)
        self._advance()

    def _advance(self) -> None:
        """This must run as a plain callback: from Python 3.14, a client's tasks cannot run inside a kernel's task."""
        if self._turn is None:
            if self._jobs and not self._is_queued:
                self._queue_for_turn()
        elif self._jobs and not self._turn.done():
            try:
                self._jobs.popleft()()
            finally:
                # An `async def` call takes many jobs, and no cell may come between them.
                if any(server._is_awaiting() for server in self._servers):
                    self._loop.call_soon(self._advance)
                else:
                    self._turn.set_result(None)

    def _queue_for_turn(self) -> None:
        self._is_queued = True
        if hasattr(self._kernel, "_main_asyncio_lock"):
            # The loop does not keep its tasks alive.
            self._task = self._loop.create_task(self._wait_for_lock())
        else:
            self._kernel.schedule_dispatch(self._take_turn)

    async def _wait_for_lock(self) -> None:
        async with self._kernel._main_asyncio_lock:
            await self._take_turn()

    async def _take_turn(self) -> None:
        self._turn = self._loop.create_future()
        self._loop.call_soon(self._advance)
        try:
            with _handling(signal.SIGINT, self._on_interrupt), _handling(SIGNAL, on_signal), _closing_figures():
                await self._turn
        finally:
            self._turn, self._is_queued = None, False
            self._loop.call_soon(self._advance)

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        """Python's default handler could also raise in the middle of a reply, or stop the kernel's loop."""
        if sum(server._interrupt() for server in list(self._servers)):
            raise KeyboardInterrupt


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL if previous is None else previous)


def _open_figures() -> set[int]:
    return set(getattr(sys.modules.get("matplotlib.pyplot"), "get_fignums", tuple)())


@contextmanager
def _closing_figures() -> Iterator[None]:
    """The inline backend closes figures when a cell ends, so those that a call left would show under the next cell."""
    before = _open_figures()
    try:
        yield
    finally:
        for number in _open_figures() - before:
            pyplot = sys.modules["matplotlib.pyplot"]
            if "inline" in pyplot.get_backend():
                pyplot.close(number)
