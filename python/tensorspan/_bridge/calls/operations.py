"""The calls that the worker itself provides, whose targets start with "@"."""

from collections.abc import Callable
from typing import Any


class Exhausted(Exception):
    """An iterator has no more items."""


def _read(value: Any) -> Any:
    return value


def to_key(key: Any) -> Any:
    """No library takes a list of slices, so such a list stands for the tuple that Python's `x[a:b, ...]` makes."""
    is_tuple = type(key) is list and any(type(item) is slice or item is ... for item in key)
    return tuple(key) if is_tuple else key


def _getitem(subject: Any, key: Any) -> Any:
    return subject[to_key(key)]


def _len(subject: Any) -> Any:
    try:
        return len(subject)
    except OverflowError:
        # `len` stops at the size of a pointer, which in Pyodide is 32 bits.
        if type(subject) is range:
            return (subject[-1] - subject[0]) // subject.step + 1
        return type(subject).__len__(subject)


def is_instance_of_any(find: Callable[[str], Any], subject: Any, classes: Any) -> bool:
    """`find` gives the class that a target names."""
    return isinstance(subject, tuple(find(each) if type(each) is str else each for each in classes))


def _iterate(value: Any) -> Any:
    return aiter(value) if hasattr(type(value), "__aiter__") else iter(value)


def _start(iterator: Any) -> Any:
    if not hasattr(type(iterator), "__iter__") and not hasattr(type(iterator), "__aiter__"):
        return None
    started = _iterate(iterator)
    return None if started is iterator else started


async def _next_async(iterator: Any) -> Any:
    try:
        return await anext(iterator)
    except StopAsyncIteration:
        raise Exhausted from None


def next_item(iterator: Any) -> Any:
    try:
        return next(iterator)
    except StopIteration:
        raise Exhausted from None


def _next(iterator: Any) -> Any:
    return _next_async(iterator) if hasattr(type(iterator), "__anext__") else next_item(iterator)


async def _close_async(generator: Any) -> None:
    # A cancelled step may still be running its `finally`, and then ends the generator by itself.
    if not generator.ag_running:
        await generator.aclose()


def _close(iterator: Any) -> Any:
    # Only generators are closed, since leaving a loop over an open file does not close it in Python either.
    if hasattr(type(iterator), "ag_running"):
        return _close_async(iterator)
    if hasattr(type(iterator), "gi_running"):
        iterator.close()
    return None


def _mime(value: Any) -> Any:
    from .mime import mime_bundle

    return mime_bundle(value)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "@read": _read,
    "@getitem": _getitem,
    "@len": _len,
    "@iterate": _iterate,
    "@start": _start,
    "@next": _next,
    "@close": _close,
    "@mime": _mime,
}
