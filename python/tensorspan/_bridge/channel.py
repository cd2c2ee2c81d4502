"""What a session needs of a transport."""

from collections.abc import Sequence
from typing import Any, Protocol

from .._errors import TensorspanError

Frame = tuple[Sequence[Any] | TensorspanError, bytes]
"""A frame is its tensors and its body. When a tensor's record is bad, an error takes the place of the tensors."""


class Channel(Protocol):
    def send(self, tensors: list[Any], body: bytes, /) -> None:
        """Sends a frame, and empties `tensors`. Any thread may call this."""

    def receive(self, timeout: float | None, /) -> Frame | None:
        """Returns None when the time is up, and perhaps earlier. One thread at a time may call this or `arm`."""

    def arm(self) -> bool:
        """Returns False when a frame is waiting. After True, the next frame makes `fileno` readable."""

    def fileno(self) -> int:
        """Lets `wait_for_input` and event loops take the channel itself."""
