"""The members of an enum."""

import ast
from collections.abc import Callable

from .classes import Class
from .sources import constant, last_name
from .syntax import ANY, literal, union


def enum_members(found: Class) -> dict[str, object]:
    """Each name with its value, which is Ellipsis where only running the code would tell."""
    members: dict[str, object] = {}
    is_counted = not any("_generate_next_value_" in each.own for each in found.lineage)
    for name, each in found.own.items():
        if name.startswith("_") or not isinstance(each.node, ast.Assign):
            continue
        value = constant(each.value)
        if each.value and last_name(each.value) == "auto" and is_counted:
            numbers = [number for number in members.values() if isinstance(number, int)]
            if "enum.StrEnum" in found.outside:
                value = name.lower()
            elif len(numbers) == len(members):
                value = max(numbers, default=0) + 1
        members[name] = value
    return members


def enum_names(found: Class) -> str:
    return union(map(literal, names)) if (names := enum_members(found)) else "string"


def enum_in_record(found: Class, handle: Callable[[], str]) -> str:
    """A member of a plain enum is its value there if that is text, a number or a boolean, and otherwise a handle."""
    values = enum_members(found).values()
    if any("Flag" in name for name in found.outside):
        return "number"
    if not values or ... in values or "__new__" in found.members:
        return ANY
    return union(
        literal(value) if isinstance(value, str | int) else "number" if isinstance(value, float) else handle()
        for value in values
    )


def enum_values(found: Class) -> str:
    values = enum_members(found).values()
    if any("Flag" in name for name in found.outside):
        return "number"
    if values and all(isinstance(value, str | int) for value in values):
        return union(literal(value) for value in values)
    if found.is_instance:
        return ANY
    return "string" if {"enum.StrEnum", "typing.str"} & found.outside.keys() else "number"
