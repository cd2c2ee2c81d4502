"""The status of a worker that shares an array with Node's main thread."""

from typing import Any

from .._protocol import STATUS_FIELD_CANCELS_SENT, STATUS_FIELD_LAST_STARTED, STATUS_FIELD_RUNNING


class ArrayStatus:
    def __init__(self, numbers: Any) -> None:
        self._numbers = numbers

    @property
    def running(self) -> int:
        return int(self._numbers[STATUS_FIELD_RUNNING])

    @running.setter
    def running(self, call: int) -> None:
        self._numbers[STATUS_FIELD_RUNNING] = call

    @property
    def last_started(self) -> int:
        return int(self._numbers[STATUS_FIELD_LAST_STARTED])

    @last_started.setter
    def last_started(self, call: int) -> None:
        self._numbers[STATUS_FIELD_LAST_STARTED] = call

    @property
    def cancels_sent(self) -> int:
        return int(self._numbers[STATUS_FIELD_CANCELS_SENT])

    def claim(self, call: int, /) -> bool:
        return True
