"""What the host is told about an object that stays in Python."""

import sys
from typing import Any

from .. import _protocol as protocol
from .._text import printable


def _iterability(kind: type) -> int:
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        return protocol.ITERABILITY_ITERATOR
    # A PyTorch Dataset has only the older protocol.
    if any(hasattr(kind, method) for method in ("__iter__", "__aiter__", "__getitem__")):
        return protocol.ITERABILITY_ITERABLE
    return protocol.ITERABILITY_NONE


def _is_for_entering(kind: type) -> bool:
    """Whether it is a context manager, other than a file, a session or the like, which is of use without `with`."""
    is_manager = hasattr(kind, "__enter__") or hasattr(kind, "__aenter__")
    return is_manager and not any(hasattr(kind, method) for method in ("close", "aclose", "shutdown"))


def encode_handle(value: object, index: int) -> list[Any]:
    """`index` is the object's place among the message's references."""
    kind = type(value)
    label = printable(f"module {getattr(value, '__name__', '')}") if kind is type(sys) else kind.__name__
    wire = [protocol.TAG_HANDLE, index, label, _iterability(kind)]
    return [*wire, True] if _is_for_entering(kind) else wire
