"""Keeps a worker serving when its whole service gets SIGTERM: see native/core/connection/service_stop.h."""

import signal
from functools import wraps
from typing import Any

from .. import _native

_status: _native.Status
_set_plain_handler = signal.signal


@wraps(_set_plain_handler)
def _set_handler(signalnum: Any, handler: Any) -> Any:
    earlier = _set_plain_handler(signalnum, handler)
    # Code that puts back the handler that it found means ours.
    if signalnum == signal.SIGTERM and handler == signal.SIG_DFL:
        _status.outlast_service_stop()
    return earlier


def outlast_service_stop(status: _native.Status) -> None:
    """To Python, SIGTERM still has its default handler. A handler that the user's code sets takes the place of ours."""
    global _status
    _status = status
    vars(signal)["signal"] = _set_handler
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        status.outlast_service_stop()
