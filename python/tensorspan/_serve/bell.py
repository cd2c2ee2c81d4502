import os
from contextlib import suppress
from typing import Any


class Bell:
    """Wakes a thread that polls it. It closes with its last reference, so no late ring reaches a reused descriptor."""

    _fd = -1

    def __init__(self) -> None:
        self._fd = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)

    def __del__(self, close: Any = os.close) -> None:
        if self._fd >= 0:
            close(self._fd)

    def fileno(self) -> int:
        return self._fd

    def ring(self) -> None:
        os.eventfd_write(self._fd, 1)

    def silence(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._fd)
