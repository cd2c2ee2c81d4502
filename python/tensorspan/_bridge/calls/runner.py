"""Runs a call so that it can be cancelled, and has it answered: at once, or when its coroutine ends."""

from collections.abc import Callable
from types import CoroutineType
from typing import TYPE_CHECKING

from ..cancel.owners import context_owner
from ..messages.incoming import Call, Unanswered
from .answers import Answers
from .invoker import Invoker
from .operations import Exhausted

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts
    from .coroutines import EventLoop


class CallRunner:
    def __init__(
        self, invoker: Invoker, answers: Answers, interrupts: "Interrupts", new_event_loop: Callable[[], "EventLoop"]
    ) -> None:
        self.event_loop: EventLoop | None = None
        """The loop is made when a call first returns a coroutine."""
        self._invoker = invoker
        self._answers = answers
        self._interrupts = interrupts
        self._new_event_loop = new_event_loop

    def run_queued(self, call: Call) -> None:
        """Runs the next call of the queue, on the session's thread."""
        status = self._interrupts.status
        if call.id > status.last_started:
            status.last_started = call.id
        try:
            self._invoke(call, is_interruptible=True)
        except BaseException as error:
            self.fail(call, error)
        else:
            self.finish(call)

    def skip(self, call: Call) -> None:
        """Answers a call that the host has recalled."""
        call.tensors = call.objects = ()
        self._answers.send_exception(call, Exhausted())

    def run_nested(self, call: Call, start_coroutine: Callable[[Call], None] | None = None) -> None:
        """Runs a call that a callback has made, on whichever thread is waiting for that callback.

        A coroutine that the call returns is run to its end, unless there is `start_coroutine` to take the call over.
        """
        try:
            self._invoke_nested(call)
            if type(call.result) is CoroutineType:
                if start_coroutine:
                    start_coroutine(call)
                    return
                call.result = self.started_event_loop().finish_now(call.id, call.result)
        except BaseException as error:
            self.fail(call, error)
        else:
            self.finish(call)

    def finish(self, call: Unanswered) -> None:
        """Answers a call that has returned, or starts the coroutine that it returned."""
        if type(call.result) is CoroutineType:
            self.started_event_loop().start(call, self._answers)
        else:
            self._answers.send_result(call)

    def fail(self, call: Unanswered, error: BaseException) -> None:
        """Answers a call that has raised. A worker that is stopping answers nothing, and raises the error again."""
        if self._interrupts.is_stopping:
            try:
                raise error
            finally:
                # The error's traceback leads to this frame, and a cycle would keep the call's arguments alive.
                del error
        self._answers.send_exception(call, error)

    def cancel(self, call: int) -> None:
        """Any thread may call this."""
        self._interrupts.outcomes.cancel(call)
        if self.event_loop:
            self.event_loop.cancel(call)

    def started_event_loop(self) -> "EventLoop":
        if self.event_loop is None:
            self.event_loop = self._new_event_loop()
        return self.event_loop

    def _invoke_nested(self, call: Call) -> None:
        """The call is its own owner, whichever call's task, iterator or thread it runs on."""
        is_interruptible = self._interrupts.on_this_thread() is self._interrupts
        # The status names an interruptible call.
        outcome = None if is_interruptible else self._interrupts.outcomes.of(call.id, is_awaiting=True)
        token = context_owner.set(outcome)
        try:
            self._invoke(call, is_interruptible=is_interruptible)
        finally:
            context_owner.reset(token)
            if outcome:
                outcome.is_awaiting = False

    def _invoke(self, call: Call, *, is_interruptible: bool) -> None:
        fields = (
            call.id,
            call.within,
            call.target,
            call.args,
            call.kwargs,
            call.arrays,
            call.may_cancel,
            call.tensors,
            call.objects,
        )
        call.tensors = call.objects = ()
        invoke = self._invoker.invoke
        call.result = self._interrupts.run(call.id, invoke, fields) if is_interruptible else invoke(*fields)
