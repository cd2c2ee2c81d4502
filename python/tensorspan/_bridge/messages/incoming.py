"""The messages that a host sends, with named fields.

`tensors` are those of a message's frame, and `objects` are what its references stand for. Values index both.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ... import _protocol as protocol
from ..._errors import TensorspanError
from ..._values.packing import DecodeError, unpack
from ..channel import Frame

Fields = list[Any]
"""A message as MessagePack gives it. Only this file reads one."""

_LEAST_FIELDS = protocol.MESSAGE_FIELD_REFERENCES + 2
_NUMBERS = (int, float)


def malformed(what: str) -> TensorspanError:
    return TensorspanError("ERR_PROTOCOL", f"The worker received a malformed message: {what}.")


class Unanswered:
    """What it takes to answer a call that has run."""

    __slots__ = ("form", "id", "result")
    id: int
    form: Any
    result: Any


class Call(Unanswered):
    """A CALL, from its arrival until it is answered.

    Only the call may refer to its tensors, objects and result, and it lets go of them before the answer is packed. That
    is when the worker gives the arguments back, and when it sees whether anything else still uses the result's memory.
    """

    __slots__ = ("args", "arrays", "follows", "kwargs", "may_cancel", "objects", "target", "tensors", "within")

    def __init__(self, fields: Fields, tensors: Sequence[Any] | TensorspanError, objects: Sequence[Any]) -> None:
        """When `tensors` is an error, the call fails with it in its turn."""
        if len(fields) <= protocol.CALL_FIELD_FORM:
            tensors = malformed("a call lacks some of its fields")
            fields = fields + [None] * (protocol.CALL_FIELD_MAY_CANCEL - len(fields))
        self.id = fields[protocol.MESSAGE_FIELD_ID]
        self.within: Any = fields[protocol.CALL_FIELD_WITHIN]
        self.target: Any = fields[protocol.CALL_FIELD_TARGET]
        self.args: Any = fields[protocol.CALL_FIELD_ARGS]
        self.kwargs: Any = fields[protocol.CALL_FIELD_KWARGS]
        self.arrays: Any = fields[protocol.CALL_FIELD_ARRAYS]
        self.form = fields[protocol.CALL_FIELD_FORM]
        self.may_cancel = _optional(fields, protocol.CALL_FIELD_MAY_CANCEL) is True
        follows = _optional(fields, protocol.CALL_FIELD_FOLLOWS)
        self.follows: int = follows if type(follows) in _NUMBERS else 0
        self.tensors = tensors
        self.objects = objects
        self.result = None


class Hello(NamedTuple):
    id: int
    arrays: str
    allows_shared_allocator: bool
    wants_logs: bool


class Release(NamedTuple):
    references: list[int]


class CallbackResult(NamedTuple):
    id: int
    value: Any
    tensors: Sequence[Any]
    objects: Sequence[Any]


class CallbackDone(NamedTuple):
    """The iterator that the callback steps has no more items."""

    id: int


class CallbackError(NamedTuple):
    id: int
    text: str
    stack: str
    thrown: object
    """The reference to the JavaScript value that was thrown, or None."""


class BadCallbackAnswer(NamedTuple):
    """An answer to a callback that cannot be used. The callback raises `error`."""

    id: int
    error: TensorspanError


class BadMessage(NamedTuple):
    """Any other message that cannot be used. The worker answers it with `error`."""

    id: int
    error: TensorspanError


CallbackAnswer = CallbackResult | CallbackDone | CallbackError | BadCallbackAnswer
Message = Call | Hello | Release | CallbackAnswer | BadMessage


class ResolvesReferences(Protocol):
    def resolve(self, references: Any, /) -> list[Any]: ...


def read_message(frame: Frame, references: ResolvesReferences) -> Message:
    """Raises a `TensorspanError` when not even the message's id can be read."""
    tensors, body = frame
    try:
        fields = unpack(body)
    except (DecodeError, ValueError, RecursionError) as error:
        raise malformed(str(error)) from None
    if (
        type(fields) is not list
        or len(fields) < _LEAST_FIELDS
        or type(fields[protocol.MESSAGE_FIELD_ID]) not in _NUMBERS
    ):
        raise malformed("it lacks a kind, an id, references or fields")

    # References are resolved on arrival, so a release that follows cannot overtake a call that is still queued.
    objects: Sequence[Any] = ()
    if (numbers := fields[protocol.MESSAGE_FIELD_REFERENCES]) is not None:
        try:
            objects = references.resolve(numbers)
        except TensorspanError as error:
            tensors = error
    if fields[protocol.MESSAGE_FIELD_KIND] == protocol.KIND_CALL:
        return Call(fields, tensors, objects)
    return _read_other(fields, tensors, objects)


def _read_other(fields: Fields, tensors: Sequence[Any] | TensorspanError, objects: Sequence[Any]) -> Message:
    kind, identifier = fields[protocol.MESSAGE_FIELD_KIND], fields[protocol.MESSAGE_FIELD_ID]
    if kind == protocol.KIND_RELEASE:
        released = fields[protocol.RELEASE_FIELD_RELEASED]
        if type(released) is list and all(type(reference) in _NUMBERS for reference in released):
            return Release(released)
    if kind == protocol.KIND_DONE:
        return CallbackDone(identifier)
    if kind in (protocol.KIND_RESULT, protocol.KIND_ERROR):
        if isinstance(tensors, TensorspanError):
            return BadCallbackAnswer(identifier, tensors)
        if kind == protocol.KIND_RESULT:
            return CallbackResult(identifier, fields[protocol.RESULT_FIELD_VALUE], tensors, objects)
        text, stack = fields[protocol.HOST_ERROR_FIELD_TEXT], _optional(fields, protocol.HOST_ERROR_FIELD_STACK)
        if type(text) is str and type(stack) is str:
            return CallbackError(identifier, text, stack, objects[0] if objects else None)
        return BadCallbackAnswer(identifier, malformed("a callback's outcome lacks its fields"))
    if isinstance(tensors, TensorspanError):
        return BadMessage(identifier, tensors)
    if kind == protocol.KIND_HELLO:
        if (version := fields[protocol.HELLO_FIELD_VERSION]) != protocol.VERSION:
            problem = f"The host speaks protocol {version!r}, but this worker speaks {protocol.VERSION}."
            return BadMessage(identifier, TensorspanError("ERR_PROTOCOL", problem))
        if type(arrays := _optional(fields, protocol.HELLO_FIELD_ARRAYS)) is str:
            is_allowed = _optional(fields, protocol.HELLO_FIELD_SHARED_ALLOCATOR) is not False
            return Hello(identifier, arrays, is_allowed, _optional(fields, protocol.HELLO_FIELD_LOGS) is True)
    return BadMessage(identifier, malformed(f"kind {kind!r:.20} with these fields is unknown"))


def _optional(fields: Fields, position: int) -> Any:
    return fields[position] if position < len(fields) else None
