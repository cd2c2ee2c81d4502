"""An event loop that blocks. Pyodide's own loop runs on JavaScript's, to which the worker never returns."""

import asyncio
import warnings
from collections.abc import Callable
from math import inf
from typing import Any

from .._bridge.calls.coroutines import EventLoop, Job, running_loop_set_aside
from .channel import ThreadChannel
from .interrupts import PolledInterrupts


class _BlockingLoop(asyncio.BaseEventLoop):
    """This loop has timers, and no I/O but the channel. It is its own selector."""

    def __init__(self, interrupts: PolledInterrupts, has_frame: Callable[[], bool]) -> None:
        super().__init__()
        self._selector = self
        self._interrupts = interrupts
        self._has_frame = has_frame
        self._on_frame: Callable[[], object] | None = None

    def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        if not isinstance(fd, ThreadChannel):
            raise NotImplementedError("Pyodide's event loop cannot watch a descriptor")
        self._on_frame = callback

    def remove_reader(self, fd: Any) -> bool:
        self._on_frame = None
        return True

    def select(self, timeout: float | None) -> None:
        self._interrupts.wait(inf if timeout is None else timeout, for_frames=self._on_frame is not None)

    def _process_events(self, events: None) -> None:
        if self._on_frame and self._has_frame():
            self._on_frame()

    def _write_to_self(self) -> None:
        """Only a control message calls from outside the loop, and that ends a wait by itself."""


def replace_event_loop(interrupts: PolledInterrupts, has_frame: Callable[[], bool]) -> None:
    """Makes `asyncio.run` work as it does in a script."""
    asyncio._set_running_loop(None)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):

        class Policy(asyncio.DefaultEventLoopPolicy):
            def new_event_loop(self) -> asyncio.AbstractEventLoop:
                return _BlockingLoop(interrupts, has_frame)

        asyncio.set_event_loop_policy(Policy())


class ThreadlessLoop(EventLoop):
    def finish_now(self, call: int, job: Job) -> Any:
        if asyncio._get_running_loop() is None:
            return super().finish_now(call, job)
        # There is no other thread to run a second loop on.
        with running_loop_set_aside():
            return asyncio.run(self._supervise(call, job), loop_factory=asyncio.new_event_loop)  # type: ignore[call-arg, unused-ignore]
