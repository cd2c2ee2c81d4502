"""Cancellation with one thread: control messages are read in a signal's handler, and wherever Python waits."""

import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._bridge.cancel.interrupts import RETRY_INTERVAL, Interrupts
from .host import Host
from .status import ArrayStatus


class PolledInterrupts(Interrupts):
    def __init__(self, host: Host, obey: Callable[[bytes], None]) -> None:
        super().__init__(status=ArrayStatus(host.status))
        # `run` reads the control messages itself, and there is no other thread to wait for.
        self.stop_waiting_for_cancels()
        self._host = host
        self._obey = obey
        self._is_reading = False

    def install(self) -> None:
        super().install()
        # Pyodide's own `sleep` spins, and sees no signal.
        vars(time)["sleep"] = self._sleep

    def read_control(self) -> None:
        if self._is_reading:
            return
        self._is_reading = True
        try:
            while (body := self._host.take_control()) is not None:
                self._obey(body.to_bytes())
                # A call may be importing, or waiting for a callback, and so be interrupted only later.
                self._host.remind(self.is_stopping or bool(self.cancelled))
        finally:
            self._is_reading = False

    def run(self, call: int, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self.read_control()
        return super().run(call, function, args)

    def wait(self, seconds: float, *, for_frames: bool = False) -> None:
        """The wait may end early, and raises what the signal's handler would."""
        self._check(self._caller(), is_waiting=True)
        self._host.wait(min(seconds, RETRY_INTERVAL) if self.is_due() else seconds, for_frames)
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
