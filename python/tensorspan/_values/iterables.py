"""JavaScript's iterables. Each item is the answer to one callback, so Node never runs ahead."""

import sys
from _thread import start_new_thread
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from threading import RLock, Thread, local
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .function import Function

if TYPE_CHECKING:
    from concurrent.futures import Future

ENDED = object()
"""What the function of an iterator returns when there are no more items."""
HAS_THREADS = sys.platform != "emscripten"


class _CallQueues(local):
    """An `async for` waits on a thread that the user never asked for, so the calls of its step do not run there.

    They join the queue that the task's own call came from: that of a `py.with` block's callback, or 0 for the worker's.
    """

    of_task: int | None = None
    """The queue of the task that this thread is running. It is None where no queue is served meanwhile."""
    of_step: int | None = None
    """The queue for the calls of the step that this thread is waiting for."""


call_queues = _CallQueues()


class _Walk:
    """One pass over the items. Threads take turns, since a source may reuse an item's memory for the next."""

    def __init__(self, function: Function, *, is_open: bool) -> None:
        """Unless `is_open`, the function is that of a repeatable iterable, and gives that of a new iterator."""
        self.has_ended = False
        self._function = function
        self._is_open = is_open
        self._turn = RLock()

    @property
    def is_under_way(self) -> bool:
        return self._is_open and not self.has_ended

    def step(self) -> Any:
        with self._turn:
            if self.has_ended:
                return ENDED
            if not self._is_open:
                opened = self._function("open").function
                opened.item_hint = self._function.item_hint
                self._function, self._is_open = opened, True
            item = self._function("next")
            self.has_ended |= item is ENDED
            return item

    def step_into(self, future: "Future[Any]", queue: int | None) -> None:
        call_queues.of_step = queue
        try:
            future.set_result(self.step())
        except BaseException as error:
            future.set_exception(error)
            # The error's traceback leads to this frame.
            del future

    def close(self) -> None:
        had_ended, self.has_ended = self.has_ended, True
        if self._is_open and not had_ended:
            self._function("close")

    def close_quietly(self) -> None:
        with suppress(Exception):
            self.close()


async def _wait_for(future: "Future[Any]") -> None:
    import asyncio

    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        # The loop may have closed since the wait was cancelled.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    await done.wait()


class JavaScriptIterator:
    """An iterator and an asynchronous one. Dropping it or closing it calls `return()` in JavaScript."""

    def __init__(self, function: Function, *, is_open: bool = True) -> None:
        self.function = function
        self._walk = _Walk(function, is_open=is_open)
        self._unclaimed: deque[Future[Any]] = deque()
        """The steps whose `await` was cancelled, as by a timeout. Their items go to whoever asks next."""

    def __iter__(self) -> "JavaScriptIterator":
        return self

    def __aiter__(self) -> "JavaScriptIterator":
        return self.__iter__()

    def __next__(self) -> Any:
        item = self._unclaimed.popleft().result() if self._unclaimed else self._walk.step()
        if item is ENDED:
            raise StopIteration
        return item

    async def __anext__(self) -> Any:
        item = await self._step_on_thread() if HAS_THREADS else self._walk.step()
        if item is ENDED:
            raise StopAsyncIteration
        return item

    def close(self) -> None:
        self._unclaimed.clear()
        self._walk.close()

    async def aclose(self) -> None:
        import asyncio

        if HAS_THREADS:
            await asyncio.to_thread(self.close)
        else:
            self.close()

    async def _step_on_thread(self) -> Any:
        from concurrent.futures import Future

        if self._unclaimed:
            future = self._unclaimed.popleft()
        else:
            # A source can keep a step waiting for any time, so a pool of threads could run out.
            future = Future()
            arguments = (self._walk.step_into, future, call_queues.of_task)
            Thread(target=copy_context().run, args=arguments, name="tensorspan-iterator", daemon=True).start()
            del arguments
        try:
            try:
                await _wait_for(future)
            except BaseException:
                self._unclaimed.appendleft(future)
                raise
            return future.result()
        finally:
            # An error of the future's would form a cycle with its traceback.
            del future

    def __del__(self) -> None:
        # The thread of a waiting step keeps the function from being dropped. A finalizer can take no lock.
        if any(not future.done() for future in self._unclaimed):
            with suppress(RuntimeError):
                start_new_thread(self._walk.close_quietly, ())

    def __repr__(self) -> str:
        return f"<JavaScript {self.function.__name__}>"

    # scikit-learn and PyTorch copy the objects that hold their inputs.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be pickled: only its own worker can iterate it.")


class JavaScriptIterable(JavaScriptIterator):
    """Each loop over it starts afresh, except that one goes on from where `next` has left off."""

    def __init__(self, function: Function) -> None:
        super().__init__(function, is_open=False)

    def __iter__(self) -> JavaScriptIterator:
        return self if self._walk.is_under_way else _LaterWalk(self.function, is_open=False)


class _LaterWalk(JavaScriptIterator):
    """This iterator has no object of the program's behind it, so it goes to Node as a handle."""


def function_behind(value: object) -> object:
    """Gives the function that stands for an iterable from JavaScript, and any other value as it is."""
    return value.function if type(value) is JavaScriptIterator or type(value) is JavaScriptIterable else value
