"""Serves calls from a loop in the extension, native/python/fast_path/, while there is nothing else to attend to.

On the ordinary path a call goes through some fifteen Python functions, which cost more than the rest of a round trip.
The loop does the work of most of them: it reads a frame, writes the status, calls the function with plain arguments,
and sends a plain result. `Invoker` runs each call that needs more, and the loop leaves a call to the ordinary path
whenever a cancel is under way.
"""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from msgspec.msgpack import Decoder

from .._errors import TensorspanError
from .._native import Connection, new_call_loop, new_plain_callbacks
from .._values.signatures import Hints, hints_for
from .calls.import_upkeep import ImportUpkeep
from .calls.invoker import SPECIAL_FUNCTIONS, Invoker
from .calls.iterators import METHOD_TYPES, step_iterator
from .calls.runner import CallRunner
from .calls.targets import Targets
from .cancel.interrupts import Interrupts
from .messages.codec import ValueCodec
from .messages.incoming import Unanswered
from .messages.references import References
from .messages.router import MessageRouter
from .modes import library_modes
from .plain_rules import PlainRules


class Parts(NamedTuple):
    """What the extension uses of a session. It keeps these very objects, so none may be replaced later."""

    connection: Connection
    router: MessageRouter
    """The extension uses its `requests`, `route`, `reading`, `idle_waiters` and `wake_waiters`."""
    runner: CallRunner
    """The extension reads its `event_loop`."""
    plain_rules: PlainRules
    handles: dict[int, object]
    dropped: deque[int]
    cancelled: set[int]
    known_targets: dict[str, list[Any]]
    upkeep: ImportUpkeep
    invoke: Callable[..., Any]
    call_restoring_modes: Callable[..., Any]
    unpack: Callable[[bytes], Any] = Decoder().decode
    hints_for: Callable[[Any], Hints] = hints_for
    step_iterator: Callable[[library_modes.Values, Any], Any] = step_iterator
    read_modes: Callable[[], library_modes.Values] = library_modes.read
    special_functions: Collection[object] = SPECIAL_FUNCTIONS
    method_types: Collection[type] = METHOD_TYPES


class FastPath:
    def __init__(
        self,
        ring: Connection,
        router: MessageRouter,
        references: References,
        codec: ValueCodec,
        targets: Targets,
        upkeep: ImportUpkeep,
        invoker: Invoker,
        runner: CallRunner,
        interrupts: Interrupts,
    ) -> None:
        parts = Parts(
            connection=ring,
            router=router,
            runner=runner,
            plain_rules=PlainRules(codec),
            handles=references.objects,
            dropped=references.dropped,
            cancelled=interrupts.cancelled,
            known_targets=targets.known,
            upkeep=upkeep,
            invoke=invoker.invoke,
            call_restoring_modes=invoker.call_restoring_modes,
        )
        self.callbacks = new_plain_callbacks(parts)
        self._loop = new_call_loop(parts)
        self._router = router
        self._runner = runner
        self._interrupts = interrupts

    def serve(self) -> bool:
        """Serves calls until the session has something to attend to. After False, the session must wait."""
        interrupts, router, runner = self._interrupts, self._router, self._runner
        # A cancel is listed before it is counted, so the count is read first.
        cancels_read, cancelled = interrupts.cancels_read, interrupts.cancelled
        if cancelled or interrupts.status.cancels_sent > cancels_read:
            return False
        events = runner.event_loop
        ready = events.ready if events else None
        if events and (ready is None or ready):
            return False
        while not interrupts.is_stopping:
            try:
                outcome = self._loop.serve(cancels_read, ready)
            except TensorspanError as refusal:
                router.refuse_frame(refusal)
                break
            if outcome is False:
                return False
            if outcome is True:
                break
            call = Unanswered()
            call.id, call.form, call.result, error = outcome
            del outcome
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
            if runner.event_loop:
                break
        router.drop_released()
        return True
