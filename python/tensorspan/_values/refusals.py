"""Words why a value does not fit its annotation."""

from collections.abc import Iterable
from typing import Any, Literal

from .libraries import is_instance
from .paths import BadValue, key_step
from .shapes import Allowed

_MOST_LISTED = 12


def describe_failure(cls: Any, error: Exception) -> BadValue:
    """Words what a class's own code has raised over a value."""
    if not is_instance(error, "pydantic_core", "ValidationError"):
        return BadValue(f"{cls.__name__} raised {type(error).__name__}: {error}")
    problems = [
        ("".join(f".{step}" if str(step).isidentifier() else key_step(step) for step in each["loc"]), each["msg"])
        for each in error.errors()  # type: ignore[attr-defined]
    ]
    (path, reason), others = problems[0], problems[1:_MOST_LISTED]
    also = "".join(f" Also, {path.removeprefix('.')}: {reason}." for path, reason in others)
    return BadValue(f"{reason}.{also}").inside(error, path)


def listed(names: Iterable[object]) -> str:
    every = [f"{name!r:.60}" for name in names]
    return ", ".join(every[:_MOST_LISTED]) + (", ..." if len(every) > _MOST_LISTED else "")


def _name_of(allowed: Allowed) -> str:
    origin, args = allowed.option[:2]
    if origin is Literal:
        return f"one of {listed(arg.source for arg in args)}"
    return "None" if origin is type(None) else getattr(origin, "__name__", "an array")


def describe_mismatch(value: object, allowed: Iterable[Allowed]) -> BadValue:
    wanted = " or ".join(dict.fromkeys(map(_name_of, allowed)))
    is_short = value is None or type(value) in (bool, int, float, str)
    return BadValue(f"expected {wanted}, but got {f'{value!r:.60}' if is_short else f'a {type(value).__name__}'}.")
