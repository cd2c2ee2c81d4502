"""The control socket's reports, and the thread that reads it so that a cancel never queues behind work."""

import json
from collections.abc import Callable
from threading import Event

from .. import _native
from .. import _protocol as protocol
from .._errors import TensorspanError
from .._values.packing import pack
from .cancel.interrupts import RETRY_INTERVAL
from .lifecycle import Worker


def send_report(control: _native.ControlSocket, **fields: object) -> None:
    """Does nothing once the host has gone. Any thread may call this."""
    control.report(json.dumps(fields))


class ControlReader:
    def __init__(self, control: _native.ControlSocket) -> None:
        self._control = control
        self._has_ended = False

    def wait(self, timeout: float | None) -> list[bytes]:
        """Gives SHUTDOWN in place of the socket's end or of a fault in it, and then nothing more."""
        if self._has_ended:
            Event().wait(timeout)
            return []
        try:
            return self._control.read() if _native.wait_for_input((self._control,), timeout) else []
        except (EOFError, TensorspanError):
            self._has_ended = True
            return [pack([protocol.CONTROL_SHUTDOWN])]


def serve_control(wait: Callable[[float | None], list[bytes]], worker: Worker) -> None:
    interrupts = worker.interrupts
    while True:
        # A signal that lands just before a system call does not interrupt it, so the attempt repeats until it works.
        interval = interrupts.try_to_interrupt() or (RETRY_INTERVAL if interrupts.cancelled else None)
        for body in wait(interval):
            worker.obey(body)
