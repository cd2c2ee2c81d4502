"""Cancellation with one thread: control messages are read in a signal's handler, and wherever Python waits."""

import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._bridge.interrupts import PROD_INTERVAL, Interrupts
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
        self._check(self._caller(), is_waiting=True)
        self._host.wait(min(seconds, PROD_INTERVAL) if self.is_due() else seconds, for_frames)
        self._check(self._caller(), is_waiting=True)

    @staticmethod
    def _caller() -> FrameType:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals is globals():
            frame = frame.f_back
        return frame

    def _sleep(self, seconds: float, /) -> None:
        if not seconds >= 0:
            raise ValueError("sleep length must be non-negative")
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.wait(left)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._check(frame, is_waiting=False)

    def _check(self, frame: FrameType | None, *, is_waiting: bool) -> None:
        # An exception in the midst of reading would lose a message. The signal comes again.
        if not self._is_reading:
            self.read_control()
            self._check_shutdown()
            self.interrupt(frame, is_waiting=is_waiting)
