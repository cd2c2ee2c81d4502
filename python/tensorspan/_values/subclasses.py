"""Takes an instance of a subclass of `dict`, `list`, `str` or the like apart, and puts it together again.

Its contents are the plain value that JavaScript sees. Its state is whatever else it takes to make an equal object.
"""

from collections import OrderedDict
from contextlib import suppress
from enum import Enum
from types import FunctionType
from typing import Any

from .attributes import own_dict, read_attributes, write_attributes
from .libraries import is_subclass

CONTAINERS = (dict, list, tuple, set, frozenset)
SCALARS = (int, float, str, bytes, bytearray)
# A subclass is read by its base's methods, since its own may say something else.
_READERS: dict[type, Any] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    bytearray: lambda value: bytes(memoryview(value)),
}
_CONTENTS: dict[type, type] = {frozenset: set, bytearray: bytes}


def base_of(kind: type) -> type | None:
    return next((base for base in (*CONTAINERS, *SCALARS) if base in kind.__mro__), None)


def field_names(value: tuple[Any, ...]) -> tuple[str, ...] | None:
    # `__match_args__` is how tuples defined in C, such as the result of torch.max, name their fields.
    names = getattr(type(value), "_fields", None) or getattr(type(value), "__match_args__", None)
    if isinstance(names, tuple) and len(names) == len(value) and all(type(name) is str for name in names):
        return names
    return None


def _overrides(kind: type, *names: str) -> bool:
    return any(type(getattr(kind, name, None)) is FunctionType for name in names)


def _is_made_from_contents(kind: type) -> bool:
    """Whether the class keeps its contents in a way of its own, as a sorted dict does, so that only it can fill one."""
    if issubclass(kind, Enum) or is_subclass(kind, "numpy", "generic"):
        return True
    has_own_copy = _overrides(kind, "__reduce__", "__reduce_ex__", "__getstate__", "__copy__")
    return has_own_copy and _overrides(kind, "__iter__", "items")


def contents_of(value: Any, base: type) -> Any:
    if base in _READERS:
        return _READERS[base](value)
    return dict(value.items()) if base is dict else _CONTENTS.get(base, base)(value)


def can_restore(value: Any, base: Any, contents: Any) -> bool:
    """Whether an instance can be made from `contents`. It cannot if its class shows other items than it stores."""
    kind = type(value)
    if base not in (dict, list, tuple) or not _overrides(kind, "__iter__", "items") or _is_made_from_contents(kind):
        return True
    if base is dict:
        return all(dict.get(value, key, contents) is item for key, item in contents.items())
    return list(map(id, base.__iter__(value))) == list(map(id, contents))


def state_of(value: Any, base: type) -> Any:
    """Gives None where there is no state."""
    kind = type(value)
    if _is_made_from_contents(kind):
        return None
    if base is tuple and hasattr(kind, "n_sequence_fields"):
        # A tuple that is defined in C may have more fields than items, as the result of os.stat has.
        return value.__reduce__()[1][1] or None
    if base is not dict:
        return read_attributes(value) or None
    if own_dict(value) is value:
        return True
    attributes = read_attributes(value)
    # A dict may have its items as attributes too. Those follow any change that Node makes to the items.
    mirrored = [name for name, attribute in attributes.items() if dict.get(value, name, attributes) is attribute]
    for name in mirrored:
        del attributes[name]
    return (attributes, mirrored) if attributes or mirrored else None


def member_of(kind: type[Enum], contents: Any) -> Enum:
    """Gives the member that crossed as `contents`. One that is an integer or the like may have another `value`."""
    base = base_of(kind)
    with suppress(ValueError):
        member = kind(contents)
        if base is None or contents_of(member, base) == contents:
            return member
    members = [each for each in kind if base and contents_of(each, base) == contents]
    return members[0] if members else kind(contents)


def _fill(kind: type, base: Any, contents: Any) -> Any:
    if base not in (dict, list, set, bytearray):
        return base.__new__(kind, contents)
    made = base.__new__(kind)
    if issubclass(kind, OrderedDict):
        for key, item in contents.items():
            OrderedDict.__setitem__(made, key, item)
    else:
        base.__init__(made, contents)
    return made


def _construct(kind: type, contents: Any, state: Any) -> Any:
    try:
        return kind(contents, state) if state else kind(contents)
    except TypeError:
        return contents


def put_together(kind: type, contents: Any, state: Any) -> Any:
    """Gives `contents` as they are where `kind` is not the class that they came from, or cannot hold them any more."""
    base = base_of(kind)
    wanted: Any = base and _CONTENTS.get(base, base)
    if base is None or type(contents) is not wanted:
        return contents
    if base is tuple and len(getattr(kind, "_fields", contents)) != len(contents):
        return contents
    if _is_made_from_contents(kind):
        return _construct(kind, contents, None)
    try:
        made = _fill(kind, base, contents)
    except TypeError:
        # The class is defined in C, and has a constructor of its own or none.
        return _construct(kind, contents, state)
    if state is True:
        object.__setattr__(made, "__dict__", made)
    elif state and base is dict:
        attributes, mirrored = state
        write_attributes(made, {**attributes, **{name: contents[name] for name in mirrored if name in contents}})
    elif state:
        write_attributes(made, state)
    return made
