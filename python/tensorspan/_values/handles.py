"""What the host is told about an object that stays in Python."""

import sys
from typing import Any

from .. import _protocol as protocol
from .._text import printable


def _defines(kind: type, *methods: str) -> bool:
    """Unlike `hasattr`, this does not ask the metaclass, whose methods are not those of the instances."""
    return not all(base.__dict__.keys().isdisjoint(methods) for base in kind.__mro__[:-1])


def _iterability(kind: type) -> int:
    if _defines(kind, "__next__", "__anext__"):
        return protocol.ITERABILITY_ITERATOR
    # A PyTorch Dataset has only the older protocol.
    if _defines(kind, "__iter__", "__aiter__", "__getitem__"):
        return protocol.ITERABILITY_ITERABLE
    return protocol.ITERABILITY_NONE


def encode_handle(value: object, index: int) -> list[Any]:
    """`index` is the object's place among the message's references."""
    kind = type(value)
    label = printable(f"module {getattr(value, '__name__', '')}") if kind is type(sys) else kind.__name__
    wire = [protocol.TAG_HANDLE, index, label, _iterability(kind)]
    if _defines(kind, "__enter__", "__aenter__"):
        # A file, a session or the like is of use without `with`.
        wire.append(not _defines(kind, "close", "aclose", "shutdown"))
    return wire
