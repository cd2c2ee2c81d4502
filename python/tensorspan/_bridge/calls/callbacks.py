"""Calls from Python into JavaScript."""

import sys
import time
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any

from ... import _protocol as protocol
from ..._errors import Cancelled, JavaScriptError, TensorspanError
from ..._values.function import Function
from ..cancel.call_stack import inspect_call
from ..forks import ForkDetector
from ..messages.codec import ValueCodec
from ..messages.incoming import BadCallbackAnswer, Call, CallbackAnswer, CallbackError
from ..messages.router import MessageRouter
from ..messages.sender import MessageSender

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts

_CANCEL_CHECK_SECONDS = 0.05


def _javascript_error(answer: CallbackError) -> JavaScriptError:
    error = JavaScriptError(answer.text, answer.stack)
    error._original = answer.thrown
    return error


class Callbacks:
    def __init__(
        self,
        router: MessageRouter,
        sender: MessageSender,
        codec: ValueCodec,
        interrupts: "Interrupts",
        forks: ForkDetector,
        run_nested: Callable[[Call], None],
    ) -> None:
        self._router = router
        self._sender = sender
        self._codec = codec
        self._interrupts = interrupts
        self._forks = forks
        self._run_nested = run_nested
        self._ids = count(1)

    def invoke(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls `function` and waits for its result. Any thread may do so."""
        if self._forks.is_in_child:
            raise TensorspanError("ERR_UNSUPPORTED", "A JavaScript function cannot be called from a forked process.")
        # In a server, the call that this thread is running may be another client's.
        running = self._interrupts.on_this_thread()
        interrupts = running or self._interrupts
        # An exception from a signal would tear a half-written frame, so the wait looks for a cancel by itself.
        call = running.shield() if running else 0
        try:
            return self._exchange(function, [*args, kwargs] if kwargs else list(args), call, interrupts.cancelled)
        except Cancelled:
            if call:
                interrupts.interrupted, call = call, 0
            raise
        finally:
            if call:
                interrupts.unshield(call)

    def _exchange(self, function: Function, args: list[Any], call: int, cancelled: set[int]) -> Any:
        callback = next(self._ids)
        queue = self._router.open_callback_queue(callback)
        try:
            encoder = self._codec.encoder()
            encoded = [encoder.encode(arg, f"the callback's args[{index}]") for index, arg in enumerate(args)]
            self._sender.send(protocol.KIND_CALLBACK, callback, encoder, function.reference, encoded)
            sent = time.monotonic()
            while True:
                if call in cancelled and inspect_call(sys._getframe(), time.monotonic() - sent).may_end_wait:
                    raise Cancelled
                self._interrupts.check_host()
                if not queue:
                    self._router.wait(queue, _CANCEL_CHECK_SECONDS)
                elif isinstance(message := queue.popleft(), Call):
                    self._run_nested(message)
                else:
                    return self._result_of(message, function.library)
        finally:
            self._router.close_callback_queue(callback)

    def _result_of(self, answer: CallbackAnswer, arrays: str | None) -> Any:
        if isinstance(answer, BadCallbackAnswer):
            raise answer.error
        if isinstance(answer, CallbackError):
            # In a local variable, the error would form a cycle with its traceback and keep every frame's tensors alive.
            raise _javascript_error(answer)
        decoder = self._codec.decoder(answer.tensors, answer.objects, arrays)
        return decoder.decode(answer.value, "the callback's result")
