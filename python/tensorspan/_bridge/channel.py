"""What a session needs of a transport."""

from collections.abc import Sequence
from typing import Any, Protocol

from .._errors import TensorspanError

Frame = tuple[Sequence[Any] | TensorspanError, bytes]
"""The tensors, or the error that a bad one calls for, and the body."""


class Channel(Protocol):
    def send(self, tensors: list[Any], body: bytes, /) -> None:
        """Empties `tensors`. Any thread may call it."""

    def receive(self, timeout: float | None, /) -> Frame | None:
        """None when the time is up, and perhaps earlier. One thread at a time may call it or `arm`."""

    def arm(self) -> bool:
        """False when a frame is waiting. After True, the next one makes `fileno` readable."""

    def fileno(self) -> int: ...
