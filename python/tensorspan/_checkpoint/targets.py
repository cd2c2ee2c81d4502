"""Where a save goes: a path, or a binary file object."""

import errno
import io
import os
import time
from typing import Protocol, TypeGuard, cast
from urllib.parse import urlsplit

from .._errors import TensorspanError
from .arguments import Progress, check_blocking

NO_PATH = b"the checkpoint"
"""What messages call a target that has no path."""

_REPORT_SECONDS = 0.02


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


def is_file_object(target: object) -> TypeGuard[Writable]:
    # Some classes of paths have a `write` that replaces the file, and some of fsspec's files are also paths.
    return hasattr(target, "write") and (isinstance(target, io.IOBase) or not isinstance(target, os.PathLike))


def name_of(file: Writable) -> bytes:
    """The file's own name, whose extension may tell the format. fsspec's files call it `path`."""
    for name in (getattr(file, "name", None), getattr(file, "path", None)):
        if isinstance(name, str | bytes | os.PathLike):
            text = os.fsdecode(name)
            return os.fsencode(urlsplit(text).path if "://" in text else text) or NO_PATH
    return NO_PATH


class FileSink:
    """Writes the chunks of one save to a file object, and reports their progress."""

    def __init__(self, file: Writable, progress: Progress) -> None:
        if isinstance(file, io.TextIOBase):
            raise TensorspanError(
                "ERR_INVALID_ARGUMENT", 'A checkpoint needs a binary file. Open it with "wb", or use its `buffer`.'
            )
        check_blocking("path", file, file.write)
        self._file = file
        self._progress = progress
        self._done = 0
        self._report_at = 0.0

    def write(self, chunk: bytes, total: int) -> None:
        if self._progress and (now := time.monotonic()) >= self._report_at:
            self._report_at = now + _REPORT_SECONDS
            self._progress(self._done, total)
        self._done += len(chunk)
        while chunk:
            count = self._file.write(chunk)
            if count is None and isinstance(self._file, io.RawIOBase):
                raise BlockingIOError(errno.EAGAIN, "The file does not block, and cannot take the checkpoint now.")
            # An unbuffered file may take only a part. Many other objects return no count.
            is_count = type(count) is int and (count > 0 or isinstance(self._file, io.RawIOBase))
            chunk = chunk[cast(int, count) :] if is_count else b""

    def finish(self) -> None:
        if flush := getattr(self._file, "flush", None):
            flush()
        if self._progress:
            self._progress(self._done, self._done)
