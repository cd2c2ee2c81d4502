"""The classes for which users have given their own conversions."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._errors import bad_argument

_T = TypeVar("_T")

_DATA = (object, type(None), bool, int, float, str, bytes, list, tuple, dict, set)


class ToValueFailed(Exception):
    """Carries what a user's `to_value` has raised. That fails the result, where other code's error gives a handle."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Registration(NamedTuple):
    cls: type
    to_value: Callable[[Any], Any]
    from_value: Callable[[Any], Any]

    def value_of(self, instance: object) -> Any:
        try:
            return self.to_value(instance)
        except Exception as error:
            raise ToValueFailed(error) from None


_registered: dict[type, Registration] = {}
on_register: list[Callable[[], None]] = []
"""Each function here empties a cache of what has been learnt about classes."""


def register(cls: type[_T], to_value: Callable[[_T], Any], from_value: Callable[[Any], _T]) -> None:
    """Lets instances of `cls` and of its subclasses cross to Node as values.

    A result is what `to_value` gives. `from_value` makes the object again when Node passes that value back, and from
    any argument whose annotation names `cls`. Registering a class again replaces its functions.

    >>> tensorspan.register(complex, lambda z: {"re": z.real, "im": z.imag}, lambda v: complex(v["re"], v["im"]))
    """
    if not isinstance(cls, type) or cls in _DATA:
        raise bad_argument("cls", "a class other than those of plain data", cls)
    for name, function in (("to_value", to_value), ("from_value", from_value)):
        if not callable(function):
            raise bad_argument(name, "a function", function)
    _registered[cls] = Registration(cls, to_value, from_value)
    for forget in on_register:
        forget()


def registration_of(kind: type) -> Registration | None:
    return next((_registered[base] for base in kind.__mro__ if base in _registered), None) if _registered else None
