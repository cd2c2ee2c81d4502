"""Runs the event loop during a `py.with` block, for the block's `async def` calls and for an asynchronous manager."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from contextvars import copy_context
from typing import Any

from ..._errors import Cancelled
from ..cancel.interrupts import Interrupts
from ..messages.incoming import Call
from ..messages.router import CallbackQueue, MessageRouter
from .answers import Answers
from .coroutines import EventLoop, running_loop_set_aside

_TURN_SECONDS = 0.002
"""The loop and the channel take turns. Only the session may wait for both at once, and a block can be on any thread."""


class BlockLoop:
    def __init__(self, events: EventLoop, router: MessageRouter, answers: Answers, interrupts: Interrupts) -> None:
        """`events` is the worker's loop, to which the connections and locks of earlier calls belong."""
        self._is_stand_in = not events.can_run_here
        self._events = events.stand_in() if self._is_stand_in else events
        self._router = router
        self._answers = answers
        self._interrupts = interrupts
        self._calls: dict[asyncio.Task[None], int] = {}
        self._manager: asyncio.Task[None] | None = None

    def start(self, call: Call, block: int) -> None:
        """Starts the coroutine that is the call's result. `block` is the id of the block's callback."""
        task = self._events.start(call, self._answers, block)
        self._calls[task] = call.id
        task.add_done_callback(self._forget)

    def turn(self, seconds: float = 0) -> None:
        self._run_for(seconds)
        # A manager such as `asyncio.timeout` can leave its `async with` by itself.
        if self._manager and self._manager.done():
            raise Cancelled

    def wait(self, queue: CallbackQueue) -> None:
        seconds = _TURN_SECONDS if self._calls else 0
        self.turn(seconds)
        self._router.wait(queue, _TURN_SECONDS - seconds)

    def end_calls(self) -> None:
        """The host waits for a block's calls before it ends the block, so those that are left are not wanted."""
        for task, call in self._calls.items():
            # A second cancel would interrupt the clean-up of the first.
            if call not in self._interrupts.cancelled:
                task.cancel()
        self._run_until(lambda: not self._calls or self._interrupts.is_stopping)

    def close(self) -> None:
        if self._is_stand_in:
            with running_loop_set_aside():
                self._events.close()
            self._events.asyncio_loop.close()

    def async_with(
        self, manager: Any, body: Callable[[Any], None], others_held: Callable[[], AbstractContextManager[object]]
    ) -> None:
        """Runs `async with manager as value: body(value)`, with the loop free for `body` to run.

        One task both enters and leaves the manager, as task groups and timeouts require, and waits in between.
        """
        entered: list[Any] = []
        from_body: list[BaseException] = []
        from_manager: list[BaseException] = []
        body_ended = asyncio.Event()

        async def hold() -> None:
            try:
                with ExitStack() as until_left:
                    async with manager as value:
                        # Other calls have gone on until now, since one of them may have had the manager's lock.
                        until_left.enter_context(others_held())
                        entered.extend((copy_context(), value))
                        self._events.wake()
                        await body_ended.wait()
                        if from_body:
                            raise from_body.pop()
            except BaseException as error:
                from_manager.append(error)

        task = self._manager = asyncio.Task(hold(), loop=self._events.asyncio_loop)
        task.add_done_callback(lambda _: self._events.wake())
        try:
            self._run_until(lambda: bool(entered) or task.done(), may_cancel=True)
            if entered:
                entered[0].run(body, entered[1])
        except BaseException as error:
            from_body.append(error)
            if not entered:
                task.cancel()
        body_ended.set()
        self._run_until(task.done)
        from_body.clear()
        if from_manager:
            raise from_manager.pop()

    def _forget(self, task: "asyncio.Task[None]") -> None:
        del self._calls[task]
        self._events.wake()

    def _run_for(self, seconds: float) -> None:
        timer = self._events.asyncio_loop.call_later(seconds, self._events.end_sleep)
        try:
            with running_loop_set_aside():
                self._events.sleep(None)
        finally:
            timer.cancel()

    def _run_until(self, is_done: Callable[[], bool], *, may_cancel: bool = False) -> None:
        # A cancel that a signal raised could land in any task, so this wait looks for one by itself.
        running = self._interrupts.on_this_thread() or self._interrupts
        call = running.shield() if self._interrupts.on_this_thread() else 0
        try:
            while not is_done():
                self._run_for(10 * _TURN_SECONDS)
                if may_cancel:
                    self._interrupts.check_host()
                    if call in running.cancelled:
                        raise Cancelled
        finally:
            running.unshield(call)
