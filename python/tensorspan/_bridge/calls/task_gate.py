"""Keeps other calls' coroutines still while a `py.with` block runs the event loop for its own."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..._values.iterables import call_queues
from ..modes.swapping import Stepped

Job = Coroutine[Any, Any, Any]


@dataclass
class _CallTasks:
    """What the task of a call shares with the tasks that it starts."""

    serial: int
    block: int
    """The callback of the `py.with` block that made the call, or 0."""
    is_answered: bool = False


class TaskGate:
    """A task that has outlived its call is never held: it may serve a connection that the block uses."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._last_serial = 0
        self._held_up_to = 0
        self._stepping: _CallTasks | None = None
        self._waiters: list[asyncio.Future[None]] = []

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Holds the calls that have started so far."""
        outer, self._held_up_to = self._held_up_to, self._last_serial
        try:
            yield
        finally:
            self._held_up_to = outer
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def guard_call(self, job: Job, block: int) -> Job:
        self._last_serial += 1
        return self._guard(job, _CallTasks(self._last_serial, block), answers_call=True)

    def guard_task(self, job: Job) -> Job:
        """`job` belongs to the call whose task is running now, if there is one."""
        return self._guard(job, self._stepping, answers_call=False) if self._stepping else job

    def _guard(self, job: Job, call: _CallTasks, *, answers_call: bool) -> Job:
        thrown: list[tuple[Any, ...]] = []
        """What was thrown into the task while it was held. An ordinary step sends only None."""

        def step(resume: Callable[..., Any], *args: Any) -> Any:
            # Only `close` has no argument, and it cannot wait.
            if args and call.serial <= self._held_up_to and not call.is_answered:
                if args[0] is not None:
                    thrown[:] = [args]
                return self._new_waiter()
            if thrown and args == (None,):
                resume, args = job.throw, thrown.pop()
            outer = self._stepping, call_queues.of_task
            self._stepping, call_queues.of_task = call, call.block
            try:
                return resume(*args)
            except BaseException:
                call.is_answered |= answers_call
                raise
            finally:
                self._stepping, call_queues.of_task = outer
                # An exception that is thrown into a coroutine would form a cycle with its traceback.
                del args

        return Stepped(job, step)

    def _new_waiter(self) -> "asyncio.Future[None]":
        """Returns what a coroutine yields to its task in order to wait for the gate."""
        self._waiters.append(self._loop.create_future())
        waiter: asyncio.Future[None] = next(self._waiters[-1].__await__())
        return waiter
