"""The numbers that a worker and its host share. They need no message, and so no thread that has the GIL."""

from typing import Protocol


class Status(Protocol):
    running: int
    """The id of the call that has the worker's thread, or 0. The host watches it for a cancelled call that goes on."""
    last_started: int
    """The highest id that has started from the queue. After a crash, the host knows that no later call ran."""

    @property
    def cancels_sent(self) -> int:
        """How many cancels the host has sent."""

    def claim(self, call: int, /) -> bool:
        """Whether the worker may run a call that was sent ahead. After True, the host can no longer recall it."""


class PrivateStatus:
    """A status that no host can see."""

    def __init__(self) -> None:
        self.running = self.last_started = self.cancels_sent = 0

    def claim(self, call: int, /) -> bool:
        return True
