"""Sends messages to the host. Any thread may do so."""

from typing import Any

from ... import _protocol as protocol
from ..._values.encode import Encoder
from ..._values.function import is_function_of
from ..channel import Channel
from ..memory_reports import MemoryReports
from .codec import ValueCodec
from .failures import describe, javascript_cause
from .packing import pack
from .references import References


class MessageSender:
    def __init__(self, channel: Channel, references: References, codec: ValueCodec) -> None:
        self._channel = channel
        self._references = references
        self._codec = codec
        self._memory_reports = MemoryReports()

    def send(self, kind: int, identifier: int, encoder: Encoder | None, *fields: Any) -> None:
        """`fields` are in the protocol's order. `encoder` has the tensors and objects that they refer to, if any."""
        references = None
        if encoder and encoder.objects:
            if (used := self._memory_reports.take()) is not None:
                self.send(protocol.KIND_MEMORY, 0, None, used)
            references = self._references.register(encoder.objects)
        try:
            self._channel.send(encoder.tensors if encoder else [], pack([kind, identifier, references, *fields]))
        except Exception:
            self._references.release(references or ())
            raise

    def send_error(self, identifier: int, error: BaseException) -> None:
        encoder = self._codec.encoder()
        if is_function_of(cause := javascript_cause(error), self._references.invoke):
            encoder.objects.append(cause)
        self.send(protocol.KIND_ERROR, identifier, encoder, *describe(error))

    def send_releases(self) -> None:
        """Tells the host which of its functions Python has dropped."""
        if dropped := self._references.take_dropped():
            self.send(protocol.KIND_RELEASE, 0, None, dropped)
