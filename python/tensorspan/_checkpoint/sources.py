"""What a checkpoint can be read from: a path, bytes or a file object."""

import errno
import io
import os
import stat
import weakref
from threading import Lock
from typing import Any, NamedTuple, Protocol, TypeAlias
from urllib.parse import quote

from .. import _native
from .._errors import FormatError, TensorspanError, bad_argument
from .arguments import check_blocking, to_path, without_credentials


class Readable(Protocol):
    def read(self, size: int, /) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | os.PathLike[bytes] | bytes | bytearray | memoryview | Readable

MOST_IN_MEMORY = 64 << 20
READ_AT_ONCE = 1 << 20
# A file of fsspec fetches and keeps a whole block for its header. S3's usual 50 MB would be gigabytes for a model.
SHARD_BLOCK_SIZE = 5 << 20
# Their files say that they can seek, but decompress from the start to do so.
DECOMPRESSORS = ("gzip", "bz2", "lzma", "zipfile", "compression")


class Contents:
    """What the extension borrows, in file_objects.cpp. `held` is bytes that never change, a descriptor, or None."""

    def __init__(self, name: str, held: memoryview | int | None) -> None:
        self.name = name.encode(errors="backslashreplace").decode()
        self.held = held


class _SeekableFile(Contents):
    """Gives the bytes of `file` from `start` to `end`. `given` is the file that the caller gave, which it may copy."""

    def __init__(self, name: str, file: Any, start: int, end: int, given: Any) -> None:
        super().__init__(name, None)
        self.size = max(0, end - start)
        self._file, self._start, self._given = file, start, given
        self._lock, self._pid = Lock(), os.getpid()
        self._neighbours: list[Contents] = []

    def read(self, offset: int, size: int) -> bytes:
        # A forked child would move its parent's position, or share its connection.
        if os.getpid() != self._pid:
            raise TensorspanError("ERR_UNSUPPORTED", f"A forked process cannot read {self.name}. Open it there.")
        _check_open(self.name, self._file)
        with self._lock:
            self._file.seek(self._start + offset)
            return _read(self.name, self._file, size, offset)

    def open_beside(self, name: bytes) -> Contents | int | None:
        """Gives an errno for a file that cannot be opened, and None if there is no folder."""
        if not _is_of_fsspec(self._given):
            return None
        for path in _paths_beside(self._given.path, name):
            try:
                file = self._given.fs.open(path, "rb", block_size=SHARD_BLOCK_SIZE)
            except FileNotFoundError:
                continue
            weakref.finalize(self, file.close).atexit = False
            self._neighbours.append(contents := _contents_of_file(file))
            return contents
        return errno.ENOENT


def _is_of_fsspec(file: Any) -> bool:
    return hasattr(file, "fs") and isinstance(getattr(file, "path", None), str)


def _paths_beside(path: str, name: bytes) -> list[str]:
    """A URL's query may be a token for the whole folder, or a signature of its file alone."""
    if not path.startswith(("http://", "https://")):
        return [path[: path.rfind("/") + 1] + os.fsdecode(name)]
    url, mark, query = path.partition("#")[0].partition("?")
    beside = url[: url.rfind("/") + 1] + quote(name)
    return list(dict.fromkeys([beside + mark + query, beside]))


def _check_open(name: str, file: Any) -> None:
    if getattr(file, "closed", False):
        raise TensorspanError("ERR_DISPOSED", f"Cannot read {name}: its file object has been closed.")


def _read(name: str, file: Any, size: int, position: int) -> bytes:
    try:
        data = file.read(size)
    except Exception as error:
        # urllib3 and botocore have classes of their own for a body that ends early, and may wrap them.
        is_incomplete = any(type(each).__name__.startswith("IncompleteRead") for each in (error, error.__context__))
        if not is_incomplete and not isinstance(error, EOFError):
            raise
        raise FormatError(
            "ERR_FORMAT", f"Cannot read {name}: it is cut off after byte {position} ({error})."
        ) from error
    if not isinstance(data, bytes | bytearray | memoryview):
        raise bad_argument(f"{name}.read()", 'bytes, as from a blocking file in mode "rb"', type(data))
    return bytes(data)


def _spool(name: str, file: Any) -> Any:
    """Copies all of a stream, since most formats are read out of order."""
    memory = io.BytesIO()
    copy: Any = memory
    try:
        while chunk := _read(name, file, READ_AT_ONCE, copy.tell()):
            if copy is memory and memory.tell() + len(chunk) > MOST_IN_MEMORY:
                import tempfile

                copy = tempfile.TemporaryFile()  # noqa: SIM115
                copy.write(memory.getvalue())
                memory.close()
            copy.write(chunk)
    except BaseException:
        copy.close()
        raise
    return copy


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


def _contents_of_span(name: str, file: Any, start: int, end: int, given: Any) -> Contents:
    # Only Python can find the neighbours of fsspec's files.
    if not _is_of_fsspec(given):
        if type(file) is io.BytesIO:
            return Contents(name, memoryview(file.getvalue())[start:])
        if start == 0 and _is_regular_file(file):
            file.flush()
            return Contents(name, file.fileno())
    return _SeekableFile(name, file, start, end, given)


def _contents_of_file(file: Any) -> Contents:
    name = _name_of(file)
    if isinstance(file, io.TextIOBase):
        raise bad_argument("source", 'a file in mode "rb"', type(file))
    check_blocking("source", file, file.read)
    _check_open(name, file)
    if (span := _span_of(file)) is None:
        copy = _spool(name, file)
        contents = _contents_of_span(name, copy, 0, copy.tell(), file)
        weakref.finalize(contents, copy.close).atexit = False
        return contents
    start, end = span
    if 0 < end <= start:
        raise FormatError("ERR_FORMAT", f"Cannot read {name}: it is at its end. Call seek(0) first.")
    return _contents_of_span(name, file, start, end, file)


class Opened(NamedTuple):
    """The reader may be used only while `contents` is kept. `name` is for messages."""

    reader: _native.Reader
    name: str
    contents: Contents | None = None


def open_reader(source: Source) -> Opened:
    if isinstance(source, str | os.PathLike):
        path = to_path("source", source)
        return Opened(_native.open_reader(path), os.fsdecode(path))
    if isinstance(source, bytes | bytearray | memoryview):
        contents = Contents("<bytes>", memoryview(bytes(source)))
    elif callable(getattr(source, "read", None)):
        contents = _contents_of_file(source)
    else:
        advice = ", as in `with fsspec.open(url) as file`" if type(source).__name__ == "OpenFile" else ""
        raise bad_argument("source", f"a path, bytes or an open binary file{advice}", type(source))
    try:
        # The extension duplicates a descriptor.
        return Opened(_native.open_reader(contents), contents.name, None if type(contents.held) is int else contents)
    except FormatError as error:
        if isinstance(source, bytes) and 0 < len(source) < 4096 and b"\0" not in source:
            error.add_note("Bytes are a file's contents. For a path, pass os.fsdecode(path).")
        raise
