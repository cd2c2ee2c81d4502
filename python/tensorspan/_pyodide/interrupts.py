"""Cancellation with one thread: control messages are read in a signal's handler, and wherever Python waits."""

import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._bridge.interrupts import SIGNAL, Interrupts
from .host import Host


class PolledInterrupts(Interrupts):
    def __init__(self, host: Host, obey: Callable[[bytes], bool]) -> None:
        super().__init__(lambda: False)
        self.status = host.status
        self._host = host
        self._obey = obey
        self._is_reading = False

    def install(self) -> None:
        super().install()
        # Pyodide's own spins, and sees no signal.
        vars(time)["sleep"] = self._sleep

    def share_status(self, tensor: Any) -> None:
        """The host's status is in place already. A tensor would only be a copy."""

    def read_control(self) -> None:
        if self._is_reading:
            return
        self._is_reading = True
        try:
            while (body := self._host.take_control()) is not None:
                if not self._obey(body.to_bytes()):
                    self.is_stopping = True
                # A call may be importing, or waiting for a callback, and so be interrupted only later.
                self._host.remind(self.is_stopping or bool(self.cancelled))
        finally:
            self._is_reading = False

    def run(self, call: int, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.read_control()
        return super().run(call, function, args, kwargs)

    def wait(self, seconds: float, *, for_frames: bool = False) -> None:
        """May end early. Raises what the signal would."""
        self._on_signal(SIGNAL, sys._getframe())
        self._host.wait(seconds, for_frames)
        self._on_signal(SIGNAL, sys._getframe())

    def _sleep(self, seconds: float, /) -> None:
        if not seconds >= 0:
            raise ValueError("sleep length must be non-negative")
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.wait(left)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # An exception in the midst of reading would lose a message. The signal comes again.
        if not self._is_reading:
            self.read_control()
            super()._on_signal(number, frame)
