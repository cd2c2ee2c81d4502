"""Describes a log record or a warning with the fields of LOG."""

import logging
import threading
import time
from typing import Any, NamedTuple

from ..._text import printable
from ..messages.failures import format_traceback

_NOT_EXTRA = {*vars(logging.LogRecord("", 0, "", 0, "", (), None)), "message", "asctime", "_ray_timestamp_ns"}
"""The attributes that Python, its formatters and Ray give every record."""


class Description(NamedTuple):
    fields: dict[str, Any]
    extra: dict[str, Any]
    """The program's own values, which may be anything."""


def _text(value: object) -> str:
    try:
        return printable(str(value))
    except Exception:
        return f"<{type(value).__name__} whose __str__ failed>"


def _message(record: logging.LogRecord) -> str:
    try:
        return _text(record.getMessage())
    except Exception as error:
        return f"{_text(record.msg)} (not formatted with {_text(record.args)}: {_text(error)})"


def describe_record(record: logging.LogRecord) -> Description:
    fields = {
        "level": _text(record.levelname),
        "levelNumber": int(record.levelno),
        "logger": _text(record.name),
        "message": _message(record),
        "time": record.created * 1000,
        "thread": _text(record.threadName or ""),
        "file": _text(record.pathname),
        "line": int(record.lineno),
    }
    if record.exc_info and isinstance(error := record.exc_info[1], BaseException):
        fields["traceback"] = format_traceback(error)
    elif text := record.exc_text or record.stack_info:
        fields["traceback"] = _text(text)
    extra = {_text(name): value for name, value in vars(record).items() if name not in _NOT_EXTRA}
    return Description(fields, extra)


def describe_warning(message: Warning | str, category: type[Warning], file: str, line: int) -> Description:
    fields = {
        "level": "WARNING",
        "levelNumber": logging.WARNING,
        "logger": "py.warnings",
        "message": _text(message),
        "time": time.time() * 1000,
        "thread": _text(threading.current_thread().name),
        "file": _text(file),
        "line": int(line),
        "category": category.__name__,
    }
    return Description(fields, {})
