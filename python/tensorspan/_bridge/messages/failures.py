"""Describes an exception for the host."""

from typing import NamedTuple

from ..._errors import JavaScriptError, TensorspanError
from ..._text import printable
from .. import PACKAGE_FOLDER

_HIDDEN = (PACKAGE_FOLDER, "<frozen importlib")


class ErrorFields(NamedTuple):
    """The fields of an ERROR message from the worker, in the protocol's order."""

    code: str
    text: str
    type: str | None = None
    traceback: str | None = None
    missing: str | None = None


def _traceback(error: BaseException) -> str:
    import traceback

    try:
        report = traceback.TracebackException.from_exception(error)
        reports = [report]
        for each in reports:
            each.stack[:] = [frame for frame in each.stack if not frame.filename.startswith(_HIDDEN)]
            reports.extend(filter(None, (each.__cause__, each.__context__, *(each.exceptions or ()))))
        return "".join(report.format())
    except Exception:
        # Formatting reads attributes of the exception, which its class may have made into anything.
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def _is_refusal(error: BaseException) -> bool:
    """Whether the worker itself raised `error`, with none of the user's code in between."""
    step = error.__traceback__
    while step is not None and step.tb_frame.f_code.co_filename.startswith(_HIDDEN):
        step = step.tb_next
    return step is None


def describe(error: BaseException) -> ErrorFields:
    try:
        text = str(error)
    except Exception:
        text = "<its __str__ failed>"
    if isinstance(error, TensorspanError) and _is_refusal(error):
        return ErrorFields(error.code, printable(text))
    missing = printable(error.name) if isinstance(error, ModuleNotFoundError) and type(error.name) is str else None
    return ErrorFields("ERR_PYTHON", printable(text), type(error).__name__, printable(_traceback(error)), missing)


def javascript_cause(error: BaseException | None) -> object:
    """The reference to what a callback threw, if `error` is that or was raised because of it."""
    for _ in range(32):
        if error is None or isinstance(error, JavaScriptError):
            break
        error = error.__cause__
    return error._original if isinstance(error, JavaScriptError) else None
