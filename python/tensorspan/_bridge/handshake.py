"""Answers HELLO, the host's first message, which has the session's settings."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from .. import _protocol as protocol
from .messages.codec import ValueCodec
from .messages.incoming import BadMessage, Hello
from .messages.sender import MessageSender

if TYPE_CHECKING:
    from .allocators import Allocators


class Handshake:
    def __init__(
        self,
        sender: MessageSender,
        codec: ValueCodec,
        allocators: "Allocators | None",
        forward_logs: Callable[[], None],
    ) -> None:
        self._sender = sender
        self._codec = codec
        self._allocators = allocators
        self._forward_logs = forward_logs

    def answer(self, message: Hello | BadMessage) -> None:
        """A HELLO of another version arrives as a `BadMessage`, like any request that the worker does not know."""
        if isinstance(message, BadMessage):
            self._sender.send_error(message.id, message.error)
            return
        try:
            self._apply(message)
        except Exception as error:
            self._sender.send_error(message.id, error)
        else:
            self._sender.send(protocol.KIND_RESULT, message.id, None, protocol.VERSION)

    def _apply(self, hello: Hello) -> None:
        self._codec.default_arrays = hello.arrays
        if self._allocators and not hello.allows_shared_allocator:
            self._allocators.turn_off()
        if hello.wants_logs:
            self._forward_logs()
