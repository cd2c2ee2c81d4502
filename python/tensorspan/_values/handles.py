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


def encode_handle(value: object, index: int) -> list[Any]:
    """`index` is the object's place among the message's references."""
    kind = type(value)
    label = printable(f"module {getattr(value, '__name__', '')}") if kind is type(sys) else kind.__name__
    return [protocol.TAG_HANDLE, index, label, _iterability(kind)]
