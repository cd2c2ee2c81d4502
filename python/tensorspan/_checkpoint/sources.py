"""What a checkpoint can be read from: a path, bytes or a file object."""

import errno
import io
import os
import stat
from collections.abc import Callable
from threading import Lock
from typing import Any, Protocol, TypeAlias

from .. import _native
from .._errors import FormatError, TensorspanError, bad_argument
from .arguments import to_path, without_credentials


class Readable(Protocol):
    def read(self, size: int, /) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | os.PathLike[bytes] | bytes | bytearray | memoryview | Readable

MOST_IN_MEMORY = 64 << 20
READ_AT_ONCE = 1 << 20
# Their files say that they can seek, but decompress from the start to do so.
DECOMPRESSORS = ("gzip", "bz2", "lzma", "zipfile", "compression")


class Contents:
    """What the extension reads, in file_objects.cpp: a descriptor, or else `size` bytes through `read`."""

    descriptor = -1

    def __init__(self, name: str, size: int, read: Callable[[int, int], Any]) -> None:
        self.name = name.encode(errors="backslashreplace").decode()
        self.size = size
        self.read = read

    def open_beside(self, name: str) -> "Contents | int | None":
        """Gives an errno for a file that cannot be opened, and None if there is no folder."""
        return None


class _Bytes(Contents):
    def __init__(self, name: str, data: bytes, start: int = 0) -> None:
        view = memoryview(data)[start:]
        super().__init__(name, len(view), lambda offset, size: view[offset : offset + size])


class _RegularFile(Contents):
    def __init__(self, name: str, file: Any) -> None:
        super().__init__(name, 0, file.read)
        file.flush()
        self.descriptor = file.fileno()


class _SeekableFile(Contents):
    def __init__(self, name: str, file: Any, start: int, end: int) -> None:
        lock, pid = Lock(), os.getpid()

        def read(offset: int, size: int) -> bytes:
            # A forked child would move its parent's position, or share its connection.
            if os.getpid() != pid:
                raise TensorspanError("ERR_UNSUPPORTED", f"A forked process cannot read {name}. Open it there.")
            if getattr(file, "closed", False):
                raise TensorspanError("ERR_DISPOSED", f"Cannot read {name}: its file object has been closed.")
            with lock:
                file.seek(start + offset)
                return _read(name, file, size, offset)

        super().__init__(name, max(0, end - start), read)
        # These are what a file of fsspec has.
        self._system, self._path = getattr(file, "fs", None), getattr(file, "path", None)

    def open_beside(self, name: str) -> Contents | int | None:
        if self._system is None or not isinstance(self._path, str):
            return None
        folder, slash, _ = self._path.partition("?")[0].rpartition("/")
        try:
            return _contents_of_file(self._system.open(folder + slash + name, "rb"))
        except FileNotFoundError:
            return errno.ENOENT


def _read(name: str, file: Any, size: int, position: int) -> bytes:
    try:
        data = file.read(size)
    except Exception as error:
        if not isinstance(error, EOFError) and type(error).__name__ != "IncompleteRead":
            raise
        raise FormatError(
            "ERR_FORMAT", f"Cannot read {name}: it is cut off after byte {position} ({error})."
        ) from error
    if not isinstance(data, bytes | bytearray | memoryview):
        raise bad_argument(f"{name}.read()", 'bytes, as from a blocking file in mode "rb"', type(data))
    return bytes(data)


def _spool(name: str, file: Any) -> Contents:
    """Takes all of a stream, since most formats are read out of order."""
    memory = io.BytesIO()
    copy: Any = memory
    while chunk := _read(name, file, READ_AT_ONCE, copy.tell()):
        if copy is memory and memory.tell() + len(chunk) > MOST_IN_MEMORY:
            import tempfile

            copy = tempfile.TemporaryFile()  # noqa: SIM115
            copy.write(memory.getvalue())
            memory.close()
        copy.write(chunk)
    return _Bytes(name, memory.getvalue()) if copy is memory else _Spooled(name, copy)


class _Spooled(_RegularFile):
    """Closes its file once the extension has a descriptor of its own."""

    def __init__(self, name: str, file: Any) -> None:
        super().__init__(name, file)
        self._file = file

    def __del__(self) -> None:
        self._file.close()


def _name_of(file: Any) -> str:
    names = (getattr(file, attribute, None) for attribute in ("path", "name"))
    name = next((name for name in names if isinstance(name, str) and name), f"<{type(file).__name__}>")
    return without_credentials(name)


def _is_regular_file(file: Any) -> bool:
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return type(raw) is io.FileIO and raw.readable() and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def _span_of(file: Any) -> tuple[int, int] | None:
    """The position and the end of a file in which seeking is cheap."""
    if type(file).__module__.partition(".")[0] in DECOMPRESSORS:
        return None
    try:
        start = file.tell()
        file.seek(0, os.SEEK_END)
        end = file.tell()
        file.seek(start)
    except (AttributeError, NotImplementedError, OSError, TypeError, ValueError):
        return None
    return start, end


def _contents_of_file(file: Any) -> Contents:
    name = _name_of(file)
    if isinstance(file, io.TextIOBase):
        raise bad_argument("source", 'a file in mode "rb"', type(file))
    if getattr(file, "closed", False):
        raise TensorspanError("ERR_DISPOSED", f"Cannot read {name}: its file object has been closed.")
    if (span := _span_of(file)) is None:
        return _spool(name, file)
    start, end = span
    if 0 < end <= start:
        raise FormatError("ERR_FORMAT", f"Cannot read {name}: it is at its end. Call seek(0) first.")
    if type(file) is io.BytesIO:
        return _Bytes(name, file.getvalue(), start)
    return _RegularFile(name, file) if start == 0 and _is_regular_file(file) else _SeekableFile(name, file, start, end)


def open_reader(source: Source) -> tuple[_native.Reader, str]:
    """The index of a source, and its name for messages."""
    if isinstance(source, str | os.PathLike):
        path = to_path("source", source)
        return _native.open_reader(path), os.fsdecode(path)
    if isinstance(source, bytes | bytearray | memoryview):
        contents: Contents = _Bytes("<bytes>", bytes(source))
    elif callable(getattr(source, "read", None)):
        contents = _contents_of_file(source)
    else:
        raise bad_argument("source", "a path, bytes or an open binary file", type(source))
    try:
        return _native.open_reader(contents), contents.name
    except FormatError as error:
        if isinstance(source, bytes) and 0 < len(source) < 4096 and b"\0" not in source:
            error.add_note("Bytes are a file's contents. For a path, pass os.fsdecode(path).")
        raise
