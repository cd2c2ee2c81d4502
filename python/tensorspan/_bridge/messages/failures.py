"""Describes an exception for the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._errors import JavaScriptError, TensorspanError
from ..._text import printable
from ..._values.function import Invoke, is_function_of
from ..._values.message_encoder import MessageEncoder
from .. import PACKAGE_FOLDER
from .attribute_copies import AttributeCopier

_HIDDEN = (PACKAGE_FOLDER, "<frozen importlib")
_MAX_CHAIN = 32
_MAX_EXCEPTIONS = 256


class ErrorFields(NamedTuple):
    """The first fields of an ERROR message from the worker, in the protocol's order."""

    code: str
    text: str
    type: str | None = None
    traceback: str | None = None
    missing: str | None = None


def _traceback(error: BaseException, *, has_chain: bool) -> str:
    import traceback

    try:
        if not has_chain:
            frames = [
                each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_HIDDEN)
            ]
            heading = ["Traceback (most recent call last):\n"] if frames else []
            return "".join((*heading, *traceback.format_list(frames), f"{type(error).__name__}: {_text(error)}\n"))
        report = traceback.TracebackException.from_exception(error)
        reports = [report]
        for each in reports:
            each.stack[:] = [frame for frame in each.stack if not frame.filename.startswith(_HIDDEN)]
            reports.extend(filter(None, (each.__cause__, each.__context__, *(each.exceptions or ()))))
        return "".join(report.format())
    except Exception:
        # Formatting reads attributes of the exception, which its class may have made into anything.
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def format_traceback(error: BaseException) -> str:
    return printable(_traceback(error, has_chain=True))


def _is_refusal(error: BaseException) -> bool:
    """Whether the worker itself raised `error`, with none of the user's code in between."""
    step = error.__traceback__
    while step is not None and step.tb_frame.f_code.co_filename.startswith(_HIDDEN):
        step = step.tb_next
    return step is None


def _text(error: BaseException) -> str:
    try:
        return printable(str(error))
    except Exception:
        return "<its __str__ failed>"


def describe(error: BaseException) -> ErrorFields:
    if isinstance(error, TensorspanError) and _is_refusal(error):
        return ErrorFields(error.code, _text(error))
    missing = printable(error.name) if isinstance(error, ModuleNotFoundError) and type(error.name) is str else None
    return ErrorFields("ERR_PYTHON", _text(error), type(error).__name__, format_traceback(error), missing)


def _cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__cause__ is not None or error.__suppress_context__ else error.__context__


class DetailsEncoder:
    """Makes the `details` field of one ERROR message: the bases, attributes, cause and members of its exception."""

    def __init__(self, encoder: MessageEncoder, new_encoder: Callable[[], MessageEncoder], invoke: Invoke) -> None:
        """`encoder` is the message's. `invoke` is how the functions of the message's receiver are called."""
        self._encoder = encoder
        self._invoke = invoke
        self._copier = AttributeCopier(new_encoder)
        self._exceptions_left = _MAX_EXCEPTIONS

    def encode(self, error: BaseException, outer: tuple[int, ...] = ()) -> list[Any]:
        """`outer` has the ids of the exceptions that have led to this one."""
        path = (*outer, id(error))
        bases = [base.__name__ for base in type(error).__mro__[1:-1]]
        attributes = self._attributes(error)
        cause = self._thrown(error)
        if cause is None:
            cause = self._link(_cause_of(error), path)
        members = None
        if isinstance(error, BaseExceptionGroup):
            members = [link for member in error.exceptions if (link := self._link(member, path)) is not None]
        return [bases, attributes, cause, members]

    def _attributes(self, error: BaseException) -> list[Any]:
        try:
            copies = self._copier.copy_all(error).items()
            return [each for name, value in copies for each in (name, self._encoder.encode(value, name))]
        except Exception:
            # Nothing that the exception's class does may hide the exception.
            return []

    def _thrown(self, error: BaseException) -> int | None:
        """The index of the reference to what a callback threw, if `error` stands for that."""
        if not isinstance(error, JavaScriptError) or not is_function_of(error._original, self._invoke):
            return None
        self._encoder.objects.append(error._original)
        return len(self._encoder.objects) - 1

    def _link(self, error: BaseException | None, path: tuple[int, ...]) -> Any:
        if error is None or id(error) in path or len(path) > _MAX_CHAIN or self._exceptions_left == 0:
            return None
        self._exceptions_left -= 1
        if (thrown := self._thrown(error)) is not None:
            return thrown
        traceback = printable(_traceback(error, has_chain=False))
        return [type(error).__name__, _text(error), traceback, self.encode(error, path)]


def drop_tracebacks(error: BaseException) -> None:
    """Lets go of the frames of an exception that is to be kept, and so of the tensors in their variables."""
    seen, waiting = set(), [error]
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            BaseException.with_traceback(each, None)
            waiting += (link for link in (each.__cause__, each.__context__) if link is not None)
            waiting += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
