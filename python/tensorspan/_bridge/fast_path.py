"""Serves calls from a loop in the extension, native/python/fast_path.cpp, while there is nothing else to attend to.

On the ordinary path a call goes through some fifteen Python functions, which cost more than the rest of a round trip.
The loop does the work of most of them: it reads a frame, picks out the fields of a call, writes the status, and sends
a plain result. It has no rules of its own: `Invoker` runs each call that needs any, and the loop leaves a call to the
ordinary path whenever a cancel is under way.
"""

from typing import TYPE_CHECKING

from msgspec.msgpack import Decoder, Encoder

from .._errors import TensorspanError
from .._values.encode import AS_IS
from .calls.invoker import Invoker
from .calls.runner import CallRunner
from .cancel.interrupts import Interrupts
from .messages.incoming import Unanswered
from .messages.references import References
from .messages.router import MessageRouter

if TYPE_CHECKING:
    from .._native import Connection

_PLAIN_TYPES = tuple(AS_IS)
_pack = Encoder().encode
_unpack = Decoder().decode


class FastPath:
    def __init__(
        self,
        ring: "Connection",
        router: MessageRouter,
        references: References,
        invoker: Invoker,
        runner: CallRunner,
        interrupts: Interrupts,
    ) -> None:
        self._ring = ring
        self._router = router
        self._references = references
        self._invoker = invoker
        self._runner = runner
        self._interrupts = interrupts

    def serve(self) -> bool:
        """Serves calls until the session has something to attend to. Returns False at once if it cannot be used now."""
        interrupts, router, runner = self._interrupts, self._router, self._runner
        # A cancel is listed before it is counted, so the count is read first.
        cancels_read = interrupts.cancels_read
        # While Python holds a JavaScript function, another thread may be reading the ring for a callback's answer.
        if self._references.function_count or interrupts.cancelled or interrupts.status.cancels_sent > cancels_read:
            return False
        serve_calls, handles, cancelled = self._ring.serve_calls, self._references.objects, interrupts.cancelled
        invoke, route = self._invoker.invoke, router.route
        while not (runner.event_loop or interrupts.is_stopping):
            try:
                unanswered = serve_calls(cancels_read, handles, cancelled, _PLAIN_TYPES, _unpack, _pack, invoke, route)
            except TensorspanError as refusal:
                router.refuse_frame(refusal)
                break
            if unanswered is None:
                break
            call = Unanswered()
            call.id, call.form, call.result, error = unanswered
            del unanswered
            if cancelled:
                interrupts.end_call(call.id)
            try:
                if error is None:
                    runner.finish(call)
                else:
                    runner.fail(call, error)
            finally:
                # The error's traceback would keep the call's arguments alive while the worker waits.
                del call, error
        router.drop_released()
        return True
