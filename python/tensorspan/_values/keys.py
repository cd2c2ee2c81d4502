"""Finds keys that differ in Python and would be one key of a `Map`, or one member of a `Set`."""

from collections.abc import Collection
from typing import Any

from .. import _protocol as protocol
from . import subclasses
from .encode import plain_number
from .kinds import Kind, crossing_of
from .registry import registration_of

_DISTINCT = frozenset(map(id, (str, int, bool, bytes, tuple, type(None))))
"""Keys of these classes are distinct in JavaScript whenever they are in Python. Not every class has a hash."""
_PRIMITIVES = frozenset(map(id, (str, int, float, bool, type(None))))


def _seen_as(key: Any, converts_enums: bool) -> object:
    """Gives what JavaScript compares. That is the identity of any key that is an object there."""
    value = key
    for _ in range(protocol.MAX_DEPTH):
        if id(type(value)) in _PRIMITIVES:
            return "NaN" if value != value else (type(value) is bool, value)
        kind, base = crossing_of(type(value))
        if registration := kind is Kind.REGISTERED and registration_of(type(value)):
            value = registration.value_of(value)
        elif kind is Kind.ENUM and converts_enums:
            value = value.value
        elif kind is Kind.SCALAR:
            value = subclasses.contents_of(value, base)
        elif kind is Kind.NUMPY_SCALAR and (number := plain_number(value)) is not None:
            value = number
        else:
            break
    return id(key)


def has_equal_keys(keys: Collection[Any], converts_enums: bool) -> bool:
    """Two NaNs are such keys, and so are an enum's member and its value."""
    if len(keys) < 2 or _DISTINCT.issuperset(map(id, map(type, keys))):
        return False
    return len({_seen_as(key, converts_enums) for key in keys}) < len(keys)
