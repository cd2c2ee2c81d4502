"""Values that cross as their usual text: dates, times, durations, decimals, UUIDs and paths.

The modules of these classes are imported only when a value needs them, since together they would slow a worker's start.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from .. import _protocol as protocol
from .libraries import is_subclass

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= {"D": 24 * _NANOSECONDS["h"], "W": 7 * 24 * _NANOSECONDS["h"]}
_MOST_DAYS = 999_999_999
"""A `timedelta` holds no more."""
_DURATION = r"(?a)([-+]?)P(?:(\d+)W)?(?:(\d+)D)?(?:T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d+))?S)?)?"


def duration_text(nanoseconds: int) -> str:
    """ISO 8601, with no unit above days, since the longer ones vary."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    clock = (f"{hours}H" if hours else "") + (f"{minutes}M" if minutes else "")
    if seconds or fraction or not nanoseconds:
        clock += f"{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S"
    return f"{'-' if nanoseconds < 0 else ''}P{f'{days}D' if days else ''}{f'T{clock}' if clock else ''}"


def _write_duration(value: Any) -> str:
    microseconds = (value.days * 86400 + value.seconds) * 10**6 + value.microseconds
    return duration_text(1000 * microseconds + getattr(value, "nanoseconds", 0))


def _read_duration(cls: Any, text: str) -> Any:
    match = re.fullmatch(_DURATION, text)
    if not match or not any(match.groups()[1:]):
        raise ValueError("Invalid ISO 8601 duration")
    sign, *parts, fraction = match.groups("0")
    weeks, days, hours, minutes, seconds = map(int, parts)
    microseconds = int(fraction[:6].ljust(6, "0"))
    total = microseconds + 10**6 * (seconds + 60 * (minutes + 60 * (hours + 24 * (days + 7 * weeks))))
    return cls(microseconds=-total if sign == "-" else total)


def _write_iso(value: Any) -> str:
    return str(value.isoformat())


def _read_iso(cls: Any, text: str) -> Any:
    return cls.fromisoformat(text)


class TextType(NamedTuple):
    module: str
    class_name: str
    write: Callable[[Any], str] = str
    read: Callable[[Any, str], Any] = lambda cls, text: cls(text)

    def parse(self, text: str) -> Any:
        return self.read(getattr(import_module(self.module), self.class_name), text)


TEXT_TYPES = {
    # A class comes before its bases.
    "datetime": TextType("datetime", "datetime", _write_iso, _read_iso),
    "date": TextType("datetime", "date", _write_iso, _read_iso),
    "time": TextType("datetime", "time", _write_iso, _read_iso),
    "timedelta": TextType("datetime", "timedelta", _write_duration, _read_duration),
    "datetime64": TextType("numpy", "datetime64"),
    "Decimal": TextType("decimal", "Decimal"),
    "UUID": TextType("uuid", "UUID"),
    "Path": TextType("pathlib", "Path"),
    "PurePosixPath": TextType("pathlib", "PurePosixPath"),
    "PureWindowsPath": TextType("pathlib", "PureWindowsPath"),
}


def text_type_of(kind: type) -> str | None:
    return next((name for name, each in TEXT_TYPES.items() if is_subclass(kind, each.module, each.class_name)), None)


def _encode_instant(value: Any) -> list[Any]:
    from datetime import UTC, datetime, timedelta

    clock = datetime(value.year, value.month, value.day, value.hour, value.minute, value.second, value.microsecond)
    # Subtracting the offset last keeps the first and the last day of the calendar in range.
    since_epoch = clock - datetime(1970, 1, 1) - value.utcoffset()
    zone = value.tzinfo.key if is_subclass(type(value.tzinfo), "zoneinfo", "ZoneInfo") else None
    text = clock.replace(tzinfo=type(UTC)(value.utcoffset())).isoformat()
    return [protocol.TAG_DATE, since_epoch // timedelta(milliseconds=1), text, zone, value.fold]


def decode_instant(milliseconds: float, text: str | None = None, zone: str | None = None, fold: int = 0) -> Any:
    from datetime import UTC, datetime, timedelta

    if text is None:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    instant = datetime.fromisoformat(text).replace(fold=fold)
    if zone is None:
        return instant
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        zoned = instant.replace(tzinfo=ZoneInfo(zone))
    except ZoneInfoNotFoundError:
        return instant
    # Another machine's rules for the zone may differ, and the instant matters more than the zone.
    return zoned if zoned.utcoffset() == instant.utcoffset() else instant


def _encode(value: Any, name: str) -> tuple[list[Any], Any]:
    """Gives the value's form on the wire, and what a worker would read from that."""
    if name == "datetime" and value.utcoffset() is not None:
        wire = _encode_instant(value)
        return wire, decode_instant(*wire[1:])
    text = TEXT_TYPES[name].write(value)
    return [protocol.TAG_TEXT, name, text], TEXT_TYPES[name].parse(text)


def _is_same(value: Any, copy: Any) -> bool:
    """Whether a value that was read from the text of `value` lacks nothing, given that it is of the same class."""
    return all(
        repr(getattr(value, name, None)) == repr(getattr(copy, name, None)) for name in ("tzinfo", "fold", "dtype")
    )


def _clock_state(value: Any) -> tuple[int, str | None, str | None]:
    """Gives what the text of a time lacks: its fold, the key of its zone, and the name of a fixed offset."""
    from datetime import timezone

    zone: Any = value.tzinfo
    key = zone.key if is_subclass(type(zone), "zoneinfo", "ZoneInfo") else None
    is_named = type(zone) is timezone and repr(zone) != repr(timezone(zone.utcoffset(None)))
    return value.fold, key, zone.tzname(None) if is_named else None


def _with_clock_state(value: Any, fold: int, key: str | None, name: str | None) -> Any:
    from datetime import time, timezone

    if name is not None:
        return value.replace(fold=fold, tzinfo=timezone(value.utcoffset(), name))
    if key is not None and type(value) is time:
        from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

        with suppress(ZoneInfoNotFoundError):
            return value.replace(fold=fold, tzinfo=ZoneInfo(key))
    return value.replace(fold=fold)


def take_apart(value: Any, name: str | None) -> tuple[list[Any], Any, bool]:
    """Gives the value's form on the wire, any state beyond that, and whether the two are all that there is to it.

    `name` is None for a NumPy duration.
    """
    if name is None:
        import numpy as np

        unit, count = np.datetime_data(value.dtype)
        if np.isnat(value) or unit not in _NANOSECONDS:
            raise ValueError(unit)
        steps = int(value.astype("int64"))
        nanoseconds = steps * count * _NANOSECONDS[unit]
        is_readable = abs(nanoseconds) < _MOST_DAYS * _NANOSECONDS["D"]
        return [protocol.TAG_TEXT, "timedelta", duration_text(nanoseconds)], (steps, unit, count), is_readable
    wire, copy = _encode(value, name)
    kind = type(value)
    if kind is type(copy):
        if _is_same(value, copy):
            return wire, None, True
        state = value.dtype.str if name == "datetime64" else _clock_state(value)
        return wire, state, _is_same(value, put_together(kind, copy, state))
    if kind.__module__.partition(".")[0] == "pandas":
        nanoseconds = value.nanosecond if name == "datetime" else value.nanoseconds
        # A duration's text is read toward zero, while pandas counts its nanoseconds upward.
        if name == "timedelta" and nanoseconds and value.days < 0:
            nanoseconds -= 1000
        return wire, (value.unit, nanoseconds), _is_same(value, copy)
    return wire, None, False


def put_together(cls: Any, value: Any, state: Any) -> Any:
    """Adds the state from `take_apart` to a value that has been read from its text."""
    if state is None:
        return value
    if is_subclass(cls, "numpy", "timedelta64"):
        steps, unit, count = state
        return cls(steps, (unit, count))
    if is_subclass(cls, "numpy", "datetime64"):
        return value.astype(state)
    if cls.__module__.partition(".")[0] != "pandas":
        return _with_clock_state(value, *state)
    unit, nanoseconds = state
    made = cls(value).as_unit(unit)
    return made + import_module("pandas").Timedelta(nanoseconds) if nanoseconds else made
