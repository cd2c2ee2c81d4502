"""The calls that the worker itself provides, whose targets start with "@"."""

from collections.abc import Callable
from typing import Any


class Exhausted(Exception):
    """An iterator has no more items."""


def _read(value: Any) -> Any:
    return value


def _iterate(value: Any) -> Any:
    return aiter(value) if hasattr(type(value), "__aiter__") else iter(value)


async def _next_async(iterator: Any) -> Any:
    try:
        return await anext(iterator)
    except StopAsyncIteration:
        raise Exhausted from None


def _next(iterator: Any) -> Any:
    if hasattr(type(iterator), "__anext__"):
        return _next_async(iterator)
    try:
        return next(iterator)
    except StopIteration:
        raise Exhausted from None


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
    "@iterate": _iterate,
    "@next": _next,
    "@close": _close,
    "@mime": _mime,
}
