"""The three numbers that a worker and its host share. They need no message, and so no thread that has the GIL."""

from typing import Any, Protocol

from .._protocol import STATUS_FIELD_CANCELS_SENT, STATUS_FIELD_LAST_STARTED, STATUS_FIELD_RUNNING


class Status(Protocol):
    running: int
    """The id of the call that has the worker's thread, or 0. The host watches it for a cancelled call that goes on."""
    last_started: int
    """The highest id that has started from the queue. After a crash, the host knows that no later call ran."""

    @property
    def cancels_sent(self) -> int:
        """How many cancels the host has sent."""


class PrivateStatus:
    """A status that no host can see."""

    def __init__(self) -> None:
        self.running = self.last_started = self.cancels_sent = 0


class ArrayStatus:
    """A status in an array of floats that the host also has. The array may lack the last one or two numbers."""

    def __init__(self, numbers: Any) -> None:
        self.numbers = numbers
        self._length = len(numbers)

    @property
    def running(self) -> int:
        call: int = self.numbers[STATUS_FIELD_RUNNING]
        return call

    @running.setter
    def running(self, call: int) -> None:
        self.numbers[STATUS_FIELD_RUNNING] = call

    @property
    def last_started(self) -> int:
        return self.numbers[STATUS_FIELD_LAST_STARTED] if self._length > STATUS_FIELD_LAST_STARTED else 0

    @last_started.setter
    def last_started(self, call: int) -> None:
        if self._length > STATUS_FIELD_LAST_STARTED:
            self.numbers[STATUS_FIELD_LAST_STARTED] = call

    @property
    def cancels_sent(self) -> int:
        return self.numbers[STATUS_FIELD_CANCELS_SENT] if self._length > STATUS_FIELD_CANCELS_SENT else 0


def status_tensor(status: Status) -> memoryview | None:
    """The memory of the tensor that HELLO brought, if `status` lies in one."""
    numbers = status.numbers if isinstance(status, ArrayStatus) else None
    return numbers if isinstance(numbers, memoryview) else None
