"""Takes this process's log records and warnings, which then stay off stderr.

No handler does that. With one on the root logger `basicConfig` would do nothing, `dictConfig` would remove it, and it
would not hear a logger that does not propagate. So this wraps `Logger.callHandlers`, which every record passes once.
"""

import logging
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable
from functools import cache, wraps
from threading import local
from typing import Any, TextIO

from .records import Description, describe_record, describe_warning

_MAX_HELD = 10_000
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


class _ThreadState(local):
    taken: logging.LogRecord | None = None
    """The record that has been taken, while the handlers get it."""


class _UnsetLevel(int):
    """The root logger's level until the program sets one."""


_thread = _ThreadState()
_held: deque[Description] = deque()
_destination: Callable[[Description], None] | None = None


def hold() -> None:
    """Keeps the records for `forward_to`, which each process that is forked from this one may call."""
    global _destination
    _install()
    _destination = _keep


def forward_to(send: Callable[[Description], None]) -> None:
    global _destination
    _install()
    _destination = send
    while _held:
        _take(_held.popleft)


def _keep(description: Description) -> None:
    if len(_held) >= _MAX_HELD:
        raise OverflowError
    _held.append(description)


def _stop() -> None:
    global _destination
    _destination = None


def _take(describe: Callable[..., Description], *args: Any) -> bool:
    """After False, the record must go where it would in plain Python."""
    if (destination := _destination) is None:
        return False
    try:
        destination(describe(*args))
    except Exception:
        return False
    return True


def _is_not_taken(record: logging.LogRecord) -> bool:
    return record is not _thread.taken


def _is_installed(logger: logging.Logger) -> bool:
    package = sys.modules.get(logger.name.partition(".")[0])
    return not _INSTALL_FOLDERS.isdisjoint(str(getattr(package, "__file__", "")).split(os.sep))


def _is_default_output(handler: logging.Handler, logger: logging.Logger) -> bool:
    """Whether the handler writes to stderr without the program's having asked: it is `basicConfig`'s or a library's."""
    stream = getattr(handler, "stream", None)
    if stream is None or (stream is not sys.stderr and stream is not sys.__stderr__):
        return False
    return getattr(handler.formatter, "_fmt", None) == logging.BASIC_FORMAT or _is_installed(logger)


def _mute_default_output(logger: logging.Logger | None) -> None:
    while logger is not None:
        for handler in logger.handlers:
            if _is_default_output(handler, logger):
                handler.addFilter(_is_not_taken)
        logger = logger.parent if logger.propagate else None


@cache
def _install() -> None:
    call_handlers, show_warning = logging.Logger.callHandlers, warnings.showwarning
    level_of = logging.Logger.getEffectiveLevel

    @wraps(call_handlers)
    def take_record(logger: logging.Logger, record: logging.LogRecord) -> None:
        outer = _thread.taken
        try:
            if _take(describe_record, record):
                _thread.taken = record
                _mute_default_output(logger)
            call_handlers(logger, record)
        finally:
            _thread.taken = outer

    @wraps(level_of)
    def level_or_info(logger: logging.Logger) -> int:
        # A library may do more at INFO than log, as sentence-transformers does by drawing progress bars.
        level = level_of(logger)
        return logging.INFO if type(level) is _UnsetLevel and not _is_installed(logger) else int(level)

    def take_warning(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if file is not None or not _take(describe_warning, message, category, filename, lineno):
            show_warning(message, category, filename, lineno, file, line)

    setattr(logging.Logger, "callHandlers", take_record)  # noqa: B010
    setattr(logging.Logger, "getEffectiveLevel", level_or_info)  # noqa: B010
    warnings.showwarning = take_warning
    if logging.lastResort:
        logging.lastResort.addFilter(_is_not_taken)
    if logging.root.level == logging.WARNING:
        logging.root.setLevel(_UnsetLevel(logging.WARNING))
    # A forked child must not write to its parent's channel.
    if sys.platform != "emscripten":
        os.register_at_fork(after_in_child=_stop)
