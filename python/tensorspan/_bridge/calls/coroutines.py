"""Runs `async def` calls on the session's thread, between the ordinary ones."""

import asyncio
from collections.abc import Callable, Coroutine, Generator, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from inspect import CORO_CLOSED, getcoroutinestate
from types import CoroutineType
from typing import Any

from ..._errors import Cancelled
from ..cancel.interrupts import Interrupts
from ..cancel.owners import context_owner
from ..channel import Channel
from ..messages.incoming import Unanswered
from ..modes.swapping import OwnModes, Stepped
from .answers import Answers
from .iterators import close_async_generators
from .task_gate import TaskGate

Job = Coroutine[Any, Any, Any]


class _SteppedCall:
    """Runs each step of a coroutine as its call, so that cancelling also stops code that never awaits."""

    def __init__(self, call: int, job: Job, interrupts: Interrupts, forget_task: Callable[[], object]) -> None:
        """`forget_task` keeps the task from being cancelled later, which would interrupt the coroutine's clean-up."""
        self._forget_task = forget_task
        self._call = call
        self._job = job
        self._interrupts = interrupts

    def __await__(self) -> Generator[Any, Any, Any]:
        job, interrupts, modes = self._job, self._interrupts, OwnModes()
        resume: Callable[[Any], Any] = job.send
        value: Any = None
        has_seen_cancel = False
        while True:
            try:
                if has_seen_cancel:
                    # The coroutine may await in its clean-up.
                    awaited = interrupts.run_shielded(self._call, modes.run, (resume, value))
                else:
                    awaited = interrupts.run(self._call, modes.run, (resume, value))
                    if interrupts.interrupted == self._call:
                        has_seen_cancel = True
                        self._forget_task()
            except StopIteration as stop:
                return stop.value
            except Cancelled:
                if getcoroutinestate(job) == CORO_CLOSED:
                    raise
                # The cancel came between two steps, so the coroutine has yet to hear of it.
                has_seen_cancel = True
                self._forget_task()
                resume, value = job.throw, asyncio.CancelledError()
                continue
            finally:
                if getcoroutinestate(job) == CORO_CLOSED:
                    # An exception that stayed here would keep the call's arguments in a cycle with its traceback.
                    value = None
                    if not has_seen_cancel and interrupts.interrupted != self._call:
                        modes.keep()
            try:
                resume, value = job.send, (yield awaited)
            except BaseException as error:
                resume, value = job.throw, error


def _task_with_own_modes(
    gate: TaskGate, loop: asyncio.AbstractEventLoop, job: Any, **options: Any
) -> asyncio.Task[Any]:
    """Makes the tasks that calls start, which also pause while other calls run."""
    if not asyncio.iscoroutine(job):
        raise TypeError(f"a coroutine was expected, got {job!r}")
    modes = OwnModes()

    def step(resume: Callable[..., Any], *args: Any) -> Any:
        try:
            return modes.run(resume, *args)
        except StopIteration:
            # Any other job is closing a dropped generator, which leaves modes that this task never entered.
            if type(job) is CoroutineType:
                modes.keep()
            raise
        finally:
            del args

    return asyncio.Task(gate.guard_task(Stepped(job, step)), loop=loop, **options)


@contextmanager
def running_loop_set_aside() -> Iterator[None]:
    """Lets another loop run on a thread whose own loop is waiting for a callback."""
    outer = asyncio._get_running_loop()
    task = asyncio.current_task() if outer else None
    if outer and task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer and task:
            asyncio._enter_task(outer, task)


class EventLoop:
    """The loop runs only while no ordinary call does, so those may use `asyncio.run` as they would in a script."""

    def __init__(self, interrupts: Interrupts, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop or asyncio.new_event_loop()
        self.gate = TaskGate(self._loop)
        self._loop.set_task_factory(partial(_task_with_own_modes, self.gate))
        self._tasks: dict[int, asyncio.Task[Any] | None] = {}
        self._interrupts = interrupts
        self._is_sleeping = False
        self._unanswered: dict[int, bool] = {}
        """For each call whose coroutine has started, whether its answer must end the loop's sleep."""
        self.ready: Sized | None = getattr(self._loop, "_ready", None)
        """The callbacks that the next turn will run. A loop that is not asyncio's own may not tell."""

    def start(self, call: Unanswered, answers: Answers, block: int = 0) -> "asyncio.Task[None]":
        """Runs the coroutine that is the call's result, and answers the call when that ends."""
        job, call.result = call.result, None
        self._unanswered[call.id] = False

        async def run() -> None:
            try:
                call.result = await self._supervise(call.id, job)
            except BaseException as error:
                if self._interrupts.is_stopping:
                    raise
                answers.send_exception(call, error)
            else:
                answers.send_result(call)
            finally:
                if self._unanswered.pop(call.id, False):
                    self.end_sleep()

        return asyncio.Task(self.gate.guard_call(run(), block), loop=self._loop)

    def is_unanswered(self, call: int) -> bool:
        """Whether the call's coroutine has yet to end. If so, its end will end a `sleep`."""
        if call in self._unanswered:
            self._unanswered[call] = True
        return call in self._unanswered

    @property
    def asyncio_loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    @property
    def can_run_here(self) -> bool:
        return self._interrupts.on_this_thread() is self._interrupts and asyncio._get_running_loop() is None

    def stand_in(self) -> "EventLoop":
        """A new loop for where this one cannot run. Cancels reach its calls through this one."""
        other = EventLoop(self._interrupts)
        other._tasks = self._tasks
        return other

    def finish_now(self, call: int, job: Job) -> Any:
        """Runs to its end the coroutine of a call that a callback made, whose caller is waiting on this very thread."""
        if self.can_run_here:
            return self._loop.run_until_complete(self._supervise(call, job))
        with ThreadPoolExecutor(1) as elsewhere:
            return elsewhere.submit(asyncio.run, self._supervise(call, job)).result()

    async def _supervise(self, call: int, job: Job) -> Any:
        # The task is listed before the check, so that a cancel from another thread meets one or the other.
        self._tasks[call] = asyncio.current_task()
        outcome = self._interrupts.outcomes.of(call, is_awaiting=True)
        context_owner.set(outcome)
        try:
            if call in self._interrupts.cancelled:
                job.close()
                raise asyncio.CancelledError
            if self._interrupts.on_this_thread() is not self._interrupts:
                return await job
            return await _SteppedCall(call, job, self._interrupts, lambda: self._tasks.pop(call, None))
        finally:
            outcome.is_awaiting = False
            self._tasks.pop(call, None)

    def calls(self) -> list[int]:
        return list(self._tasks)

    def cancel(self, call: int) -> None:
        """Any thread may call this."""
        if task := self._tasks.get(call):
            # The loop of a nested call closes when that call ends.
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(lambda: call in self._tasks and task.cancel())

    def wake(self) -> None:
        """Any thread may call this."""
        self._loop.call_soon_threadsafe(self.end_sleep)

    def turn(self) -> None:
        """Runs what is ready, without waiting."""
        self._loop.stop()
        self._loop.run_forever()

    def sleep(self, channel: Channel | None) -> None:
        """Runs until `channel` has input or `wake` is called."""
        if channel is not None:
            self._loop.add_reader(channel, self.end_sleep)
        self._is_sleeping = True
        try:
            self._loop.run_forever()
        finally:
            self._is_sleeping = False
            if channel is not None:
                self._loop.remove_reader(channel)

    def end_sleep(self) -> None:
        """Only the loop itself may call this."""
        if self._is_sleeping:
            self._loop.stop()

    def close(self) -> None:
        """Lets the tasks that are left run their `finally` blocks."""
        tasks = asyncio.all_tasks(self._loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        self._loop.run_until_complete(close_async_generators(self._loop))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
