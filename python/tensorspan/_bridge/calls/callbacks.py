"""Calls from Python into JavaScript."""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from threading import local
from typing import TYPE_CHECKING, Any, Protocol, cast

from ... import _protocol as protocol
from ..._errors import Cancelled, JavaScriptError, TensorspanError
from ..._values.function import Function
from ..._values.hints import NO_HINT
from ..._values.iterables import ENDED, call_queues
from ..cancel.call_stack import inspect_call
from ..forks import ForkDetector
from ..messages.codec import ValueCodec
from ..messages.incoming import BadCallbackAnswer, Call, CallbackAnswer, CallbackDone, CallbackError, malformed
from ..messages.router import CallbackQueue, MessageRouter
from ..messages.sender import MessageSender

if TYPE_CHECKING:
    from ..._native import PlainCallbacks
    from ..cancel.interrupts import Interrupts

CANCEL_CHECK_SECONDS = 0.05


class BlockCalls(Protocol):
    """Serves the calls of a callback that is a `py.with` block."""

    def run(self, call: Call) -> None: ...

    def wait(self, queue: CallbackQueue) -> None:
        """Returns when `queue` may have an item, and within `CANCEL_CHECK_SECONDS`."""


class _ThreadState(local):
    block = 0
    """The callback of the innermost `py.with` block that the thread is in."""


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
        self.plain: PlainCallbacks | None = None
        """Where the worker has the fast path, this sends and reads what has only plain values."""
        self._router = router
        self._sender = sender
        self._codec = codec
        self._interrupts = interrupts
        self._forks = forks
        self._run_nested = run_nested
        self._ids = count(1)
        self._thread = _ThreadState()

    @property
    def innermost_block(self) -> int:
        return self._thread.block

    def invoke(
        self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], block: BlockCalls | None = None
    ) -> Any:
        """Calls `function` and waits for its result. Any thread may do so."""
        if self._forks.is_in_child:
            raise TensorspanError("ERR_UNSUPPORTED", "A JavaScript function cannot be called from a forked process.")
        if function.item_hint is not None and function.on_drop is None:
            function.on_drop = self._sender.prompt_release()
        # In a server, the call that this thread is running may be another client's.
        running = self._interrupts.on_this_thread()
        interrupts = running or self._interrupts
        # An exception from a signal would tear a half-written frame, so the wait looks for a cancel by itself.
        call = running.shield() if running else 0
        try:
            return self._exchange(function, (*args, kwargs) if kwargs else args, call, interrupts.cancelled, block)
        except Cancelled:
            if call:
                interrupts.interrupted, call = call, 0
            raise
        finally:
            if call:
                interrupts.unshield(call)

    def _exchange(
        self, function: Function, args: tuple[Any, ...], call: int, cancelled: set[int], block: BlockCalls | None
    ) -> Any:
        callback = next(self._ids)
        outer_block = self._thread.block
        self._thread.block = callback if block else outer_block
        is_unanswered = False
        queue = self._router.open_callback_queue(callback)
        try:
            plain = self.plain
            if not (plain and plain.send(callback, function.reference, args)):
                self._send(callback, function, args)
            sent, is_unanswered = time.monotonic(), True
            read = partial(plain.read, callback, function.item_hint or NO_HINT, queue) if plain else None
            while True:
                if call in cancelled and inspect_call(sys._getframe(), time.monotonic() - sent).may_end_wait:
                    raise Cancelled
                self._interrupts.check_host()
                if not queue:
                    # A call that runs for long may drop many functions and iterators.
                    self._sender.send_releases()
                    if block:
                        block.wait(queue)
                    else:
                        self._router.wait(queue, CANCEL_CHECK_SECONDS, read)
                elif type(message := queue.popleft()) is tuple:
                    is_unanswered = False
                    return message[0]
                elif isinstance(message, Call):
                    if block:
                        block.run(message)
                    elif call_queues.of_step is None:
                        self._run_nested(message)
                    else:
                        self._router.requeue(message, call_queues.of_step)
                else:
                    is_unanswered = False
                    return self._result_of(cast(CallbackAnswer, message), function)
        finally:
            self._router.close_callback_queue(callback, self._thread.block if is_unanswered else 0)
            self._thread.block = outer_block

    def _send(self, callback: int, function: Function, args: tuple[Any, ...]) -> None:
        encoder = self._codec.encoder()
        encoded = [encoder.encode(arg, f"the callback's args[{index}]") for index, arg in enumerate(args)]
        self._sender.send(protocol.KIND_CALLBACK, callback, encoder, function.reference, encoded)

    def _result_of(self, answer: CallbackAnswer, function: Function) -> Any:
        if isinstance(answer, BadCallbackAnswer):
            raise answer.error
        if isinstance(answer, CallbackError):
            # In a local variable, the error would form a cycle with its traceback and keep every frame's tensors alive.
            raise _javascript_error(answer)
        if isinstance(answer, CallbackDone):
            if function.item_hint is None:
                raise malformed("it ends a callback that is no iteration")
            return ENDED
        decoder = self._codec.decoder(answer.tensors, answer.objects, function.library)
        if function.item_hint is not None:
            return decoder.decode(answer.value, f"an item of the {function.__name__}", function.item_hint)
        return decoder.decode(answer.value, "the callback's result")
