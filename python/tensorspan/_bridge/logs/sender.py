"""Sends LOGs no faster than the host takes them."""

import time
from typing import Any

from ... import _protocol as protocol
from ..._values.packing import pack
from ..channel import Channel
from ..messages.attribute_copies import AttributeCopier
from ..messages.codec import ValueCodec
from .records import Description

_PATIENCE = 1.0
"""The longest wait for credit. A finalizer may log on the very thread that would read the credit."""


class LogSender:
    def __init__(self, channel: Channel, codec: ValueCodec) -> None:
        self.credited_bytes: float = 0
        self._sent_bytes = 0
        self._channel = channel
        self._codec = codec

    def send(self, description: Description) -> None:
        """Any thread may call this, even from inside it, so it takes no lock."""
        record = self._codec.encoder().encode(description.fields, "a log record")
        body = pack([protocol.KIND_LOG, 0, None, record, self._encode_extra(description.extra)])
        self._channel.send([], body)
        size = len(body)
        self._sent_bytes += size
        deadline = time.monotonic() + _PATIENCE
        while self._sent_bytes - self.credited_bytes > protocol.LOG_WINDOW_BYTES and time.monotonic() < deadline:
            time.sleep(0.002)

    def _encode_extra(self, extra: dict[str, Any]) -> list[Any]:
        if not extra:
            return []
        # A larger binary would travel as a tensor, which the credit does not count.
        copier = AttributeCopier(self._codec.encoder, max_binary=protocol.LARGE_BINARY_BYTES - 1)
        wire: list[Any] = []
        for name, value in extra.items():
            wire += (name, self._codec.encoder().encode(copier.copy(value), name))
        return wire
