"""Converts a number or a text to the class that an annotation names."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from .libraries import is_instance
from .paths import BadValue
from .refusals import listed
from .texts import TEXT_TYPES, text_type_of


def constrain(value: Any, metadata: Iterable[object]) -> Any:
    """Applies msgspec's constraints, such as that of `Annotated[int, Meta(gt=0)]`."""
    if constraints := [each for each in metadata if is_instance(each, "msgspec", "Meta")]:
        import msgspec

        try:
            msgspec.convert(value, Annotated[type(value), *constraints])
        except msgspec.ValidationError as error:
            raise BadValue(f"{error}.") from None
        except TypeError:
            # msgspec has no such constraint for the class, as for the None of `Annotated[int | None, Meta(gt=0)]`.
            pass
    return value


def to_enum(value: Any, cls: Any) -> Any:
    # msgspec takes no enum whose values are of mixed or other types, and `cls(True)` would take a boolean for 1.
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        member = cls(tuple(value) if type(value) is list else value)
        if type(value) is not bool or type(member.value) is bool:
            return member
    if type(value) is str and value in cls.__members__:
        return cls[value]
    raise BadValue(f"{value!r:.60} is no {cls.__name__}, whose values are {listed(each.value for each in cls)}.")


def _has_lenient_constructor(cls: Any) -> bool:
    """Whether the class takes a text, and also a value of a related class, as pandas' timestamp takes a `datetime`."""
    name = text_type_of(cls)
    return name is None or "Path" in name or cls.__module__.startswith(("numpy", "pandas"))


def may_become_text_type(value: Any, cls: Any) -> bool:
    if type(value) in (int, float):
        return text_type_of(cls) == "Decimal"
    return type(value) is str or (text_type_of(type(value)) is not None and _has_lenient_constructor(cls))


def to_text_type(value: Any, cls: Any) -> Any:
    name = text_type_of(cls)
    try:
        if name is None or _has_lenient_constructor(cls):
            return cls(value)
        # Pyodide starts without msgspec, which also makes no subclass, and takes no time that lacks its seconds.
        if sys.platform == "emscripten" or name in ("datetime", "time") or cls.__module__ != TEXT_TYPES[name].module:
            return TEXT_TYPES[name].read(cls, str(value))
        import msgspec

        return msgspec.convert(value, cls)
    except (ValueError, ArithmeticError) as error:
        raise BadValue(f"{value!r:.60} is no {cls.__name__}: {error!s:.200}.") from None


def to_date(value: Any, cls: Any) -> Any:
    """A `Date` is a `datetime`, which Python takes for a date that equals no other."""
    if text_type_of(type(value)) != "datetime" or value.tzinfo is None:
        return value
    if value.hour or value.minute or value.second or value.microsecond:
        raise BadValue(
            f'the day of the Date {value.isoformat()} depends on the zone. Pass a text such as "2024-01-31".'
        )
    return cls(value.year, value.month, value.day)
