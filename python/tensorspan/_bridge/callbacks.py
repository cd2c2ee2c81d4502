"""Calls from Python into JavaScript."""

import sys
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any

from .. import _protocol as protocol
from .._errors import Cancelled, JavaScriptError, TensorspanError
from .._values.function import Function
from .call_stack import inspect_call
from .courier import Courier, Letter
from .protocol import malformed

if TYPE_CHECKING:
    from .interrupts import Interrupts

_CANCEL_CHECK = 0.05


def _thrown(text: str, stack: str, original: object) -> JavaScriptError:
    error = JavaScriptError(text, stack)
    error._original = original
    return error


class Callbacks:
    def __init__(self, courier: Courier, interrupts: "Interrupts", serve_nested: Callable[[Letter], None]) -> None:
        self._courier = courier
        self._interrupts = interrupts
        self._serve_nested = serve_nested
        self._ids = count(1)

    def invoke(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._courier.is_forked:
            raise TensorspanError("ERR_UNSUPPORTED", "A JavaScript function cannot be called from a forked process.")
        running = self._interrupts.on_this_thread()
        interrupts = running or self._interrupts
        # An exception from a signal would tear a half-written frame, so the wait looks for a cancel by itself.
        call = 0
        if running:
            call, interrupts.armed = interrupts.armed, 0
        try:
            return self._exchange(function, [*args, kwargs] if kwargs else list(args), call, interrupts.cancelled)
        except Cancelled:
            if call:
                interrupts.interrupted, call = call, 0
            raise
        finally:
            if call:
                interrupts.armed = call

    def _exchange(self, function: Function, args: list[Any], call: int, cancelled: set[int]) -> Any:
        courier = self._courier
        callback = next(self._ids)
        inbox: deque[Letter] = deque()
        courier.inboxes[callback] = inbox
        try:
            encoder = courier.encoder()
            encoded = [encoder.encode(arg, f"the callback's args[{index}]") for index, arg in enumerate(args)]
            courier.send(protocol.KIND_CALLBACK, callback, encoder, [function.reference, encoded])
            sent = time.monotonic()
            while True:
                if call in cancelled and inspect_call(sys._getframe(), time.monotonic() - sent).may_end_wait:
                    raise Cancelled
                self._interrupts.check_host()
                if not inbox:
                    courier.mailbox.wait(inbox, _CANCEL_CHECK)
                elif inbox[0][0][0] == protocol.KIND_CALL:
                    self._serve_nested(inbox.popleft())
                else:
                    return self._outcome(inbox.popleft(), function.library)
        finally:
            courier.close_inbox(callback)

    def _outcome(self, letter: Letter, library: str | None) -> Any:
        message, tensors, objects = letter
        if isinstance(tensors, TensorspanError):
            raise tensors
        match message:
            case [protocol.KIND_RESULT, _, _, value, *_]:
                return self._courier.decoder(tensors, objects, library).decode(value, "the callback's result")
            case [protocol.KIND_ERROR, _, _, str(text), str(stack), *_]:
                # In a local variable it would form a cycle with its traceback, and keep every frame's tensors alive.
                raise _thrown(text, stack, objects[0] if objects else None)
        raise malformed("a callback's outcome lacks its fields")
