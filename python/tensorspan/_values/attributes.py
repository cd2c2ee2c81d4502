"""Reads and writes an object's attributes where they are stored, so that none of its class's code runs."""

from collections.abc import Mapping
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any
from weakref import WeakKeyDictionary

_slot_names: WeakKeyDictionary[type, tuple[str, ...]] = WeakKeyDictionary()


def slots_of(kind: type) -> tuple[str, ...]:
    names = _slot_names.get(kind)
    if names is None:
        members = (item for base in kind.__mro__ for item in vars(base).items())
        names = tuple(name for name, member in members if type(member) is MemberDescriptorType and name != "__dict__")
        _slot_names[kind] = names
    return names


def own_dict(value: object) -> dict[str, Any] | None:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else None


def read_attributes(value: object) -> dict[str, Any]:
    found = dict(own_dict(value) or ())
    for name in slots_of(type(value)):
        with suppress(AttributeError):
            found[name] = object.__getattribute__(value, name)
    return found


def write_attributes(value: object, attributes: Mapping[str, Any]) -> None:
    kind = type(value)
    slots, own = slots_of(kind), own_dict(value)
    if own is not None and not slots:
        own.update(attributes)
        return
    for name, attribute in attributes.items():
        if name in slots:
            slot = next(vars(base)[name] for base in kind.__mro__ if type(vars(base).get(name)) is MemberDescriptorType)
            slot.__set__(value, attribute)
        elif own is not None:
            own[name] = attribute
