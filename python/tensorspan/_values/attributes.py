"""Reads and writes an object's attributes where they are stored, so that none of its class's code runs."""

from collections.abc import Mapping
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any
from weakref import WeakKeyDictionary

_slots: WeakKeyDictionary[type, dict[str, int]] = WeakKeyDictionary()


def slots_of(kind: type) -> dict[str, int]:
    """Gives the position in `__mro__` of the class that has each slot. A slot itself would keep the class alive."""
    slots = _slots.get(kind)
    if slots is None:
        slots = {}
        for position, base in enumerate(kind.__mro__):
            for name, member in vars(base).items():
                if type(member) is MemberDescriptorType and name != "__dict__":
                    slots.setdefault(name, position)
        _slots[kind] = slots
    return slots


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
            vars(kind.__mro__[slots[name]])[name].__set__(value, attribute)
        elif own is not None:
            own[name] = attribute
