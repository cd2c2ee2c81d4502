"""Gives each iterator that Node steps its own modes and context variables, from its first step until it is freed.

A generator that pauses inside `with torch.no_grad()` would otherwise lend that to every other call, and undo their
modes when it leaves the block.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from functools import partial
from threading import local
from types import AsyncGeneratorType, BuiltinMethodType, CoroutineType, GeneratorType, MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any

from ..._errors import Cancelled
from ..cancel.owners import context_owner
from ..cancel.streams import find_stream
from ..modes import library_modes
from ..modes.swapping import OwnModes, Stepped, changed_variables
from .operations import OPERATIONS, Exhausted, next_item

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_NEXT, _CLOSE = OPERATIONS["@next"], OPERATIONS["@close"]
METHOD_TYPES = frozenset((BuiltinMethodType, MethodWrapperType, MethodType))
_ENDS = (Exhausted, StopIteration)
_STEPPING_METHODS = ("__next__", "send", "throw", "close")


class PausedIterator:
    def __init__(self, iterator: Any) -> None:
        self.held = [iterator]
        """The reference that keeps Python from freeing the iterator, and so from closing it, in other modes."""
        self.loop: AbstractEventLoop | None = None
        self._id = id(iterator)
        self.is_async = hasattr(type(iterator), "__anext__")
        self._modes = OwnModes()
        self._first_context = copy_context()
        self._context = Context()
        self._tokens = {
            variable: self._context.run(variable.set, value) for variable, value in self._first_context.items()
        }
        """Only a token can take a variable's value away again."""
        self._stream = find_stream(iterator)
        self._context.run(context_owner.set, self._stream)
        self._is_running = False
        self._has_left_block = False
        if _thread.started_in_block is not None:
            _thread.started_in_block.add(self)

    def leave_block(self) -> None:
        """Takes back what the iterator has inherited from the manager of the `py.with` block that started it."""
        if self._is_running:
            return
        self._has_left_block = True
        self._modes.restart()
        first, own, now = self._first_context, self._context, copy_context()
        for variable in {*first, *now} - {context_owner, *changed_variables(first, own)}:
            if variable in now:
                self._tokens.setdefault(variable, own.run(variable.set, now[variable]))
            elif token := self._tokens.pop(variable, None):
                own.run(variable.reset, token)
        self._first_context = now

    def has_changes(self) -> bool:
        for iterator in self.held:
            if type(iterator) is GeneratorType and iterator.gi_frame is None:
                return False
            if type(iterator) is AsyncGeneratorType and iterator.ag_frame is None:
                return False
        return self._modes.has_changes or bool(changed_variables(self._first_context, self._context))

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls a function that may advance the iterator."""
        if self._stream and _closes_generator(function, args):
            self._stream.cancel()
        if function is _NEXT or function is _CLOSE:
            is_async = hasattr(type(args[0]), "__anext__")
        else:
            is_async = _is_async_def(function)
        start = partial(function, *args, **kwargs)
        return self._call_async(start) if is_async else self._run(start)

    async def _call_async(self, start: Callable[[], Any]) -> Any:
        self.loop = sys.modules["asyncio"].get_running_loop()
        job = start()
        return await Stepped(job, partial(self._run, ends=Exhausted)) if type(job) is CoroutineType else job

    def _run(self, function: Callable[..., Any], *args: Any, ends: Any = _ENDS) -> Any:
        try:
            return self.run_within(library_modes.read(), function, args, ends)
        finally:
            del function, args

    def run_within(
        self, outer: library_modes.Values, function: Callable[..., Any], args: tuple[Any, ...], ends: Any = _ENDS
    ) -> Any:
        """`outer` are the modes that the thread has now. An exception in `ends` means the iterator has ended."""
        # The step has called back, and Node has passed the iterator again.
        if self._is_running:
            return function(*args)
        try:
            self._is_running = True
            return self._context.run(self._modes.run_within, outer, function, args)
        except ends:
            self._finish()
            raise
        except Cancelled:
            if self._stream:
                self._stream.cancel()
            raise
        finally:
            self._is_running = False
            del function, args

    def _finish(self) -> None:
        self.forget()
        if self._stream:
            self._stream.end()
        # A `with` of the iterator's own has put back the block's modes, which is what it had found.
        if self._has_left_block:
            return
        self._modes.keep()
        for variable in changed_variables(self._first_context, self._context):
            variable.set(self._context[variable])

    def forget(self) -> None:
        if _paused.get(self._id) is self:
            _paused.pop(self._id, None)
            _released.pop(self._id, None)

    def free_if_unused(self) -> None:
        """Call this once Node has released a handle of the iterator. Python or another handle may still refer to it."""
        # One reference is in `held`, and the other is the argument of `getrefcount`.
        if self.held and sys.getrefcount(self.held[0]) <= 2:
            self._free()
        elif not self.has_changes():
            self.forget()

    def _free(self) -> None:
        if self._stream:
            self._stream.cancel()
        if self.loop and self.has_changes() and type(self.held[0]) is AsyncGeneratorType:
            # The generator stays in `_paused` until it has closed, in case the loop is about to close first.
            _released.pop(self._id, None)
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._start_closing, self.loop)
                return
        self.forget()
        self._run(self.held.clear)

    def _start_closing(self, loop: "AbstractEventLoop") -> None:
        self._closing = loop.create_task(self.close_async())

    async def close_async(self) -> None:
        try:
            await self.call(_CLOSE, self.held, {})
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            self.forget()


_paused: dict[int, PausedIterator] = {}
"""The key is the iterator's id. A server's clients can share an iterator, so there is one table for the process."""
_released: dict[int, PausedIterator] = {}
"""The paused iterators that may have no handle left."""


class _ThreadState(local):
    started_in_block: "weakref.WeakSet[PausedIterator] | None" = None


_thread = _ThreadState()


@contextmanager
def iterators_leaving_block() -> Iterator[None]:
    """Goes around a `py.with` block and its manager, whose modes must not live on in the iterators that it starts."""
    outer = _thread.started_in_block
    started = _thread.started_in_block = weakref.WeakSet()
    try:
        yield
    finally:
        _thread.started_in_block = outer
        for paused in list(started):
            paused.leave_block()
            if outer is not None:
                outer.add(paused)


def _closes_generator(function: Any, args: Sequence[Any]) -> bool:
    if function is _CLOSE:
        return type(args[0]) in (GeneratorType, AsyncGeneratorType)
    return type(function) is BuiltinMethodType and function.__qualname__ == "generator.close"


def _is_async_def(function: Any) -> bool:
    inspect = sys.modules.get("inspect")
    return inspect is not None and bool(inspect.iscoroutinefunction(function))


def iterator_for(function: Any, args: Sequence[Any], handles: Sequence[Any]) -> PausedIterator | None:
    """The iterator in whose modes a call must run: one that the call steps, or one that it is given while in a mode."""
    iterator = None
    if function is _NEXT or function is _CLOSE or function is next:
        iterator = args[0] if args else None
    elif (
        type(function) in METHOD_TYPES
        and getattr(function, "__name__", None) in _STEPPING_METHODS
        and hasattr(type(function.__self__), "__next__")
    ):
        iterator = function.__self__
    if iterator is not None:
        if (paused := _paused.get(id(iterator))) is None:
            paused = _paused[id(iterator)] = PausedIterator(iterator)
            if not any(handle is iterator for handle in handles):
                _note_release(id(iterator))
        return paused
    if _paused:
        for handle in handles:
            if (paused := _paused.get(id(handle))) and paused.has_changes():
                return paused
    return None


def step_iterator(outer: library_modes.Values, iterator: Any) -> Any:
    """Does what a call of `@next` does with a handle. `outer` are the thread's modes."""
    if (paused := _paused.get(id(iterator))) is None:
        paused = _paused[id(iterator)] = PausedIterator(iterator)
    return paused.call(_NEXT, (iterator,), {}) if paused.is_async else paused.run_within(outer, next_item, (iterator,))


def _note_release(key: int) -> None:
    if paused := _paused.get(key):
        _released[key] = paused


def drop_handles(objects: list[object]) -> None:
    """Empties the list, and frees the iterators that nothing else refers to, each in its own modes."""
    if _paused:
        for key in map(id, objects):
            _note_release(key)
    objects.clear()
    if _released:
        for paused in list(_released.values()):
            paused.free_if_unused()
        if _released and _around_collection not in gc.callbacks:
            gc.callbacks.append(_around_collection)


async def close_async_generators(loop: "AbstractEventLoop") -> None:
    for paused in list(_paused.values()):
        if paused.loop is loop and paused.held and type(paused.held[0]) is AsyncGeneratorType:
            await paused.close_async()


_collecting: list[tuple[library_modes.Values, list[tuple[PausedIterator, weakref.ref[Any]]]]] = []


def _around_collection(phase: str, info: dict[str, int]) -> None:
    """Lets the collector free a generator that only a cycle refers to, and takes back what that does to the modes."""
    if phase == "start" and info["generation"] > 0 and _released:
        generators = [each for each in list(_released.values()) if type(each.held[0]) is GeneratorType]
        _collecting.append((library_modes.read(), [(each, weakref.ref(each.held[0])) for each in generators]))
        for paused in generators:
            if sys.getrefcount(paused.held[0]) <= 2:
                paused.free_if_unused()
            paused.held.clear()
    elif phase == "stop" and _collecting:
        before, watched = _collecting.pop()
        for paused, reference in watched:
            if (survivor := reference()) is None:
                paused.forget()
            else:
                paused.held.append(survivor)
        current = library_modes.read()
        library_modes.write(library_modes.with_defaults(before, len(current)), current)
