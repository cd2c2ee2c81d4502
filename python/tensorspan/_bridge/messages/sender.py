"""Sends messages to the host. Any thread may do so."""

from collections.abc import Callable
from typing import Any

from ... import _protocol as protocol
from ..._values.iterables import HAS_THREADS
from ..._values.message_encoder import MessageEncoder
from ..._values.packing import pack
from ..channel import Channel
from ..memory_reports import MemoryReports
from .codec import ValueCodec
from .failures import DetailsEncoder, describe, drop_tracebacks
from .late_releases import late_sender
from .references import References


class MessageSender:
    def __init__(self, channel: Channel, references: References, codec: ValueCodec) -> None:
        self.open_blocks: set[object] = set()
        """While a `py.with` block is open, an ERROR has a handle of its exception, which `__exit__` may need."""
        self._has_dropped_iterator = False
        self._channel = channel
        self._references = references
        self._codec = codec
        self._memory_reports = MemoryReports()

    def send(self, kind: int, identifier: int, encoder: MessageEncoder | None, *fields: Any) -> None:
        """`fields` are in the protocol's order. `encoder` has the tensors and objects that they refer to, if any."""
        if self._has_dropped_iterator:
            self._has_dropped_iterator = False
            self.send_releases()
        references = None
        if encoder and encoder.objects:
            if (used := self._memory_reports.take()) is not None:
                self.send(protocol.KIND_MEMORY, 0, None, used)
            references = self._references.register(encoder.objects, encoder.iterators)
        try:
            self._channel.send(encoder.tensors if encoder else [], pack([kind, identifier, references, *fields]))
        except Exception:
            self._references.release(references or ())
            raise

    def send_error(self, identifier: int, error: BaseException) -> None:
        fields = describe(error)
        if fields.code != "ERR_PYTHON":
            return self.send(protocol.KIND_ERROR, identifier, None, *fields)
        encoder = self._codec.encoder()
        details = DetailsEncoder(encoder, self._codec.encoder, self._references.invoke).encode(error)
        exception = None
        if self.open_blocks:
            drop_tracebacks(error)
            exception = encoder.handle(error)
        return self.send(protocol.KIND_ERROR, identifier, encoder, *fields, details, exception)

    def prompt_release(self) -> Callable[[], None]:
        """Returns what an iterator's finalizer calls. Its release then goes ahead of the next message, or else soon."""
        send_soon = late_sender() if HAS_THREADS else None

        def on_drop() -> None:
            self._has_dropped_iterator = True
            if send_soon:
                send_soon(self.send_releases)

        return on_drop

    def send_releases(self) -> None:
        """Tells the host which of its functions Python has dropped."""
        if self._references.dropped and (dropped := self._references.take_dropped()):
            self.send(protocol.KIND_RELEASE, 0, None, dropped)
