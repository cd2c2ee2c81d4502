"""Runs `py.with`: enters a context manager, and calls the JavaScript block as a callback.

The block's calls then run at once on this thread, while every other call waits. So nothing else sees the manager's
state, whatever kind of state that is.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..._errors import Cancelled, JavaScriptError
from ..._values.function import Function
from ..messages.incoming import Call, malformed
from ..messages.router import CallbackQueue, MessageRouter
from ..messages.sender import MessageSender
from .answers import Answers
from .callbacks import CANCEL_CHECK_SECONDS, Callbacks
from .iterators import iterators_leaving_block
from .runner import CallRunner

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts
    from .block_loop import BlockLoop


@dataclass
class Blocks:
    callbacks: Callbacks
    runner: CallRunner
    router: MessageRouter
    sender: MessageSender
    answers: Answers
    interrupts: "Interrupts"

    def run(self, manager: Any, function: Any) -> bool:
        """Returns False if the block threw and the manager let that through. The host still has what was thrown."""
        if type(function) is not Function:
            raise malformed("a block is not a function")
        block = _Block(self, function)
        try:
            with iterators_leaving_block():
                block.run_inside(manager)
        except BaseException as error:
            if error is not block.thrown:
                raise
            return False
        finally:
            block.close()
        return True


class _Block:
    def __init__(self, worker: Blocks, function: Function) -> None:
        self.thrown: BaseException | None = None
        self._worker = worker
        self._function = function
        self._loop: BlockLoop | None = None

    def run_inside(self, manager: Any) -> None:
        # An asynchronous manager may have an `__enter__` that only tells the user to write `async with`.
        if hasattr(type(manager), "__aenter__"):
            self._started_loop().async_with(manager, self._run_body, self._others_held)
        else:
            with self._others_held(), manager as value:
                self._run_body(value)

    def run(self, call: Call) -> None:
        block = self._worker.callbacks.innermost_block
        self._worker.runner.run_nested(call, lambda started: self._started_loop().start(started, block))
        if self._loop:
            self._loop.turn()

    def wait(self, queue: CallbackQueue) -> None:
        if self._loop:
            self._loop.wait(queue)
        else:
            self._worker.router.wait(queue, CANCEL_CHECK_SECONDS)

    def close(self) -> None:
        if self.thrown is not None:
            # The manager may keep the exception, whose traceback leads to this object and to the block's function.
            self.thrown.__traceback__ = None
        if self._loop:
            self._loop.close()

    def _run_body(self, value: Any) -> None:
        """The host answers True, False for a block that was cancelled, or the exception that the block let through."""
        self._worker.sender.open_blocks.add(self)
        try:
            outcome = self._worker.callbacks.invoke(self._function, (value,), {}, self)
        except JavaScriptError as error:
            self.thrown = error
            raise
        finally:
            self._worker.sender.open_blocks.discard(self)
            if self._loop:
                self._loop.end_calls()
        if isinstance(outcome, BaseException):
            self.thrown, outcome = outcome, None
            raise self.thrown
        if not outcome:
            raise Cancelled

    def _others_held(self) -> AbstractContextManager[object]:
        events, interrupts = self._worker.runner.event_loop, self._worker.interrupts
        return events.gate.closed() if events and interrupts.on_this_thread() is interrupts else nullcontext()

    def _started_loop(self) -> "BlockLoop":
        if self._loop is None:
            # Importing asyncio takes long, and most blocks do without it.
            from .block_loop import BlockLoop

            worker = self._worker
            self._loop = BlockLoop(worker.runner.started_event_loop(), worker.router, worker.answers, worker.interrupts)
        return self._loop
