import os
from functools import cache
from typing import Any, cast


class TensorspanError(Exception):
    """An error raised by tensorspan itself. `code` is stable, and is the same as in TypeScript."""

    __module__ = "tensorspan"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class FormatError(TensorspanError):
    """A file is damaged, or is no checkpoint. `code` is ERR_FORMAT or ERR_CHECKSUM."""

    __module__ = "tensorspan"


class MissingName(TensorspanError, KeyError):
    """A checkpoint has no tensor of the name that was asked for."""


@cache
def _file_error_class(cause: Any) -> Any:
    def reduce(error: Any) -> Any:
        return from_core, (error.code, str(error), error.errno)

    return type(cause.__name__, (TensorspanError, cause), {"__module__": "tensorspan", "__reduce__": reduce})


def from_core(code: str, message: str, errno: int) -> TensorspanError:
    """The exception for an error of the native core. One with an `errno` is also the `OSError` that goes with that."""
    if code in ("ERR_FORMAT", "ERR_CHECKSUM"):
        return FormatError(code, message)
    if not errno:
        return TensorspanError(code, message)
    cause = OSError(errno, os.strerror(errno))
    error = _file_error_class(cast(Any, type(cause)))(code, message)
    error.errno, error.strerror = cause.errno, cause.strerror
    return cast(TensorspanError, error)


def bad_argument(name: str, wanted: str, value: object) -> TensorspanError:
    return TensorspanError("ERR_INVALID_ARGUMENT", f"Expected {name} to be {wanted}, but got {value!r:.60}.")


class JavaScriptError(Exception):
    """What a JavaScript callback threw. If it reaches Node again, the original is the rejection's `cause`."""

    __module__ = "tensorspan"

    def __init__(self, message: str, stack: str = "") -> None:
        super().__init__(message)
        self.stack = stack
        self._original: object = None


class Cancelled(BaseException):
    """Raised in a call that Node aborted. Like `KeyboardInterrupt`, it passes through `except Exception`."""

    __module__ = "tensorspan"
