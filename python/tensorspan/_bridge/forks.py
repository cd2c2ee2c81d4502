"""Keeps a child that the user's code has forked from acting as the worker."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn
from weakref import WeakSet


class ForkDetector:
    def __init__(self, on_fork: Callable[[], None]) -> None:
        """`on_fork` runs in each forked child, for as long as the detector lives."""
        self.is_in_child = False
        self.on_fork = on_fork
        _detectors.add(self)


_detectors: WeakSet[ForkDetector] = WeakSet()


def _after_fork() -> None:
    for detector in list(_detectors):
        detector.is_in_child = True
        detector.on_fork()


if sys.platform != "emscripten":
    os.register_at_fork(after_in_child=_after_fork)


def exit_forked_child(error: BaseException | None) -> NoReturn:
    """Exits with the code that a script would after `error`, but without running the parent's exit handlers."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        os._exit((error.code or 0) & 0xFF)
    if error is not None:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(0 if error is None else 1)
