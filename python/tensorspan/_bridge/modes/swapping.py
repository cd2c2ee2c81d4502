"""Keeps the modes of a paused or cancelled call from reaching the calls that share its thread."""

from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from types import TracebackType
from typing import Any

from ..cancel.owners import context_owner
from . import library_modes
from .library_modes import process_wide, with_defaults

_NUMPY_ALLOCATOR = "current_allocator"
"""A context variable that the worker sets for good, at times during a call."""


class OwnModes:
    """The library modes of a generator or coroutine. Like a thread's they are its own, and start as its starter's."""

    def __init__(self) -> None:
        self._first = self._own = library_modes.read()

    @property
    def has_changes(self) -> bool:
        return self._own != self._first

    def run(self, function: Callable[..., Any], /, *args: Any) -> Any:
        try:
            return self.run_within(library_modes.read(), function, args)
        finally:
            del args

    def run_within(self, outer: library_modes.Values, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """`outer` are the modes that the thread has now."""
        try:
            if outer != self._own:
                self._catch_up(outer)
                library_modes.write(self._own, outer)
            return function(*args)
        finally:
            self._own = own = library_modes.read()
            if own != outer:
                self._first = with_defaults(self._first, len(own))
                library_modes.write(with_defaults(outer, len(own)), own)
            # An exception that is thrown into a coroutine would form a cycle with its traceback.
            del args

    def keep(self) -> None:
        """Call this when the work has finished. What the work left changed was set on purpose, and stays."""
        if self.has_changes:
            outer = library_modes.read()
            self._catch_up(outer)
            triples = zip(self._own, self._first, outer, strict=True)
            library_modes.write([now if own == first else own for own, first, now in triples], outer)

    def restart(self) -> None:
        """Gives the thread's present value to each mode that the work has not changed."""
        outer = library_modes.read()
        self._catch_up(outer)
        triples = zip(self._own, self._first, outer, strict=True)
        self._own = [now if own == first else own for own, first, now in triples]
        self._first = outer

    def _catch_up(self, outer: library_modes.Values) -> None:
        if added := outer[len(self._own) :]:
            self._first, self._own = self._first + added, self._own + added
        # Other threads would see an outdated value of a process-wide mode.
        for index in process_wide:
            if index < len(outer) and self._own[index] is self._first[index]:
                self._own[index] = self._first[index] = outer[index]


class Stepped(Coroutine[Any, Any, Any], Generator[Any, Any, Any]):
    """A coroutine, each of whose steps goes through `run`."""

    def __init__(self, job: Any, run: Callable[..., Any]) -> None:
        self._job = job
        self._run = run

    def send(self, value: Any, /) -> Any:
        return self._run(self._job.send, value)

    def throw(self, *error: Any) -> Any:
        try:
            return self._run(self._job.throw, *error)
        finally:
            # The error would form a cycle with its traceback.
            del error

    def close(self) -> None:
        self._run(self._job.close)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __getattr__(self, name: str) -> Any:
        # asyncio and anyio look at a task's `cr_frame` and the like.
        return getattr(self._job, name)


def changed_variables(before: Context, after: Context) -> list[ContextVar[Any]]:
    return [
        variable
        for variable, value in after.items()
        if (variable not in before or before[variable] is not value)
        and variable is not context_owner
        and variable.name != _NUMPY_ALLOCATOR
    ]


def restore_modes(values: library_modes.Values, context: Context, traceback: TracebackType | None) -> None:
    """Gives this thread the library modes and context variables that it had before a call that was cut short."""
    # A generator that the call had paused leaves its `with` when it is dropped, which must come first.
    while traceback:
        with suppress(RuntimeError):
            traceback.tb_frame.clear()
        traceback = traceback.tb_next
    current = library_modes.read()
    library_modes.write(with_defaults(values, len(current)), current)
    for variable in changed_variables(context, copy_context()):
        # A variable that had neither a value nor a default cannot be given that state again.
        with suppress(LookupError):
            variable.set(context.run(variable.get))
