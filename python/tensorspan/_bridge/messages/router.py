"""Puts each message that arrives in the queue of the thread that waits for it."""

from collections import deque
from collections.abc import Callable
from typing import Any

from ..._errors import TensorspanError
from ..channel import Channel, Frame
from .incoming import BadMessage, Call, CallbackAnswer, Hello, Release, read_message
from .references import References
from .sender import MessageSender
from .shared_reader import SharedReader

Request = Call | Hello | BadMessage
"""A message that the worker must answer."""
CallbackQueue = deque[Call | CallbackAnswer | tuple[Any]]
"""The calls that a callback makes into Python, and then the callback's answer. A bare tuple holds a decoded result."""


class MessageRouter(SharedReader):
    def __init__(
        self,
        channel: Channel,
        references: References,
        sender: MessageSender,
        drop_objects: Callable[[list[object]], None],
    ) -> None:
        super().__init__(channel, drop_objects)
        self.requests: deque[Request] = deque()
        """The session serves these in order."""
        self._callback_queues: dict[float, CallbackQueue] = {}
        self._abandoned: dict[float, int] = {}
        """For each callback that Python has stopped waiting for inside a `py.with` block, the block's own callback."""
        self._references = references
        self._sender = sender

    def open_callback_queue(self, callback: int) -> CallbackQueue:
        queue = self._callback_queues[callback] = deque()
        return queue

    def close_callback_queue(self, callback: int, block: int = 0) -> None:
        """The calls that are left in the callback's queue, or come later, become ordinary requests.

        `block` is for a callback that has not been answered, and that is or is inside a `py.with` block. Its calls
        then go to that block, and fail if the block has been left.
        """
        if block:
            self._abandoned[callback] = block
        if queue := self._callback_queues.pop(callback):
            self._pass_calls_on(callback, queue)

    def requeue(self, call: Call, callback: int) -> None:
        """Gives a call to the thread that waits for another callback, or with 0 makes it an ordinary request."""
        self._route_to_callback(callback, call)
        self.wake_waiters()

    def route(self, frame: Frame) -> None:
        """Only the thread that is reading the channel may call this."""
        try:
            message = read_message(frame, self._references)
        except TensorspanError as error:
            return self.refuse_frame(error)
        if type(message) is Call:
            if message.within and type(message.within) in (int, float):
                self._route_to_callback(message.within, message)
            else:
                self.requests.append(message)
        elif isinstance(message, Release):
            self._drop_later(self._references.release(message.references))
        elif isinstance(message, Hello | BadMessage):
            self.requests.append(message)
        else:
            self._route_to_callback(message.id, message)
        return None

    def refuse_frame(self, error: TensorspanError) -> None:
        self._sender.send_error(0, error)

    def _read(self, timeout: float | None) -> None:
        if (frame := self._channel.receive(timeout)) is not None:
            self.route(frame)

    def _route_to_callback(self, callback: float, message: Call | CallbackAnswer) -> None:
        queue = self._callback_queues.get(callback, deque())
        queue.append(message)
        # The callback's thread may have closed the queue just before the append, so this check comes after it.
        if callback not in self._callback_queues:
            self._pass_calls_on(callback, queue)

    def _pass_calls_on(self, callback: float, queue: CallbackQueue) -> None:
        try:
            while True:
                message, block = queue.popleft(), self._abandoned.get(callback)
                if type(message) is not Call:
                    self._abandoned.pop(callback, None)
                elif block and block != callback:
                    self._route_to_callback(block, message)
                else:
                    if block:
                        message.tensors = TensorspanError("ERR_ABORTED", "The call's py.with block has been left.")
                    self.requests.append(message)
        except IndexError:
            self.wake_waiters()
