import os
from collections.abc import Callable, Collection, Mapping
from threading import RLock
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from .. import _native
from .._errors import TensorspanError, bad_argument
from .arguments import Path, Progress, to_path, to_progress
from .metadata import without_types
from .read import Checkpoint
from .saved_values import encode_item, encode_root
from .targets import NO_PATH, FileSink, Writable, is_file_object, name_of
from .values import encode_options, is_well_formed


class WriteOptions(TypedDict, total=False):
    """None stands for the default."""

    format: str | None
    version: str | float | None
    metadata: dict[str, Any] | None
    compress: bool | int | None
    shuffle: bool | None
    chunk_size: int | None
    checksum: str | bool | None
    alignment: int | None
    max_shard_size: int | str | None
    sync: bool | None
    objects: Literal["keep", "data"] | None


def encode_write_options(options: Mapping[str, Any], names: Collection[str] = WriteOptions.__annotations__) -> bytes:
    if unknown := options.keys() - names:
        known = ", ".join(names)
        raise TensorspanError("ERR_INVALID_ARGUMENT", f"There is no option {min(unknown)!r}. The options are {known}.")
    if not isinstance(metadata := options.get("metadata"), dict):
        return encode_options(**options)
    plain, types = without_types(metadata)
    return encode_options(**{**options, "metadata": plain, "metadata_types": types})


def _encode(value: object, options: Mapping[str, Any]) -> tuple[bytes | list[str], list[Any], bytes]:
    encoded = encode_write_options(options)
    return *encode_root(
        value._load() if isinstance(value, Checkpoint) else value, "value", options.get("objects")
    ), encoded


def save(path: Path | Writable, value: object, *, progress: Progress = None, **options: Unpack[WriteOptions]) -> None:
    """Saves arrays of any library, in any nesting of dicts, lists and tuples, with plain values among them.

    The format follows from the extension unless `format` names one. The old file stays whole until the new one is.
    A binary file object gets the same bytes from front to back, and is flushed but not closed.

    >>> tensorspan.save("run.mega", {"model": model.state_dict(), "optimizer": adam.state_dict(), "epoch": 3})
    """
    progress = to_progress(progress)
    if is_file_object(path):
        sink = FileSink(path, progress)
        _native.save_in_chunks(name_of(path), *_encode(value, options), sink.write)
        sink.finish()
    else:
        _native.save(to_path("path", cast(Path, path)), *_encode(value, options), progress)


def serialize(value: object, *, progress: Progress = None, **options: Unpack[WriteOptions]) -> bytes:
    """The bytes that `save` would put in a file, made in memory alone. The default format is safetensors.

    >>> body = tensorspan.serialize(model.state_dict(), format="pytorch")
    """
    return _native.serialize(NO_PATH, *_encode(value, options), to_progress(progress))


def save_one_file(path: Path, value: object, **options: Unpack[WriteOptions]) -> None:
    """Replaces the very file that `path` names. Unlike `save`, it removes no shards of that name."""
    _native.save_one_file(to_path("filename", path), *_encode(value, options))


class Writer:
    """Writes a flat checkpoint one array at a time, keeping none of them. The options are those of `save`.

    The file appears on `finish`. Threads may share a writer, and take turns. A forked child cannot use it.

    >>> with tensorspan.Writer("features.zt") as writer:
    ...     for index, batch in enumerate(batches):
    ...         writer.add(f"batch.{index}", model(batch))
    """

    __module__ = "tensorspan"

    def __init__(self, path: Path, *, progress: Progress = None, **options: Unpack[WriteOptions]) -> None:
        encoded = to_path("path", path)
        self._path = os.fsdecode(encoded)
        self._progress = to_progress(progress)
        self._objects = options.get("objects")
        self._lock = RLock()
        self._pid = os.getpid()
        self._state = "open"
        self._writer = _native.open_writer(encoded, encode_write_options(options))

    def add(
        self,
        name: str,
        array: object,
        *,
        compress: bool | int | None = None,
        shuffle: bool | None = None,
        chunk_size: int | None = None,
    ) -> None:
        """The array is free to change once this returns. After a refusal of the arguments, the writer can go on."""
        if not isinstance(name, str) or not is_well_formed(name):
            raise bad_argument("name", "text", name)
        item = encode_item(array, f"{name!r:.200}", self._objects)
        has_own = compress is not None or shuffle is not None or chunk_size is not None
        encoding = encode_options(compress=compress, shuffle=shuffle, chunk_size=chunk_size) if has_own else None
        self._run(lambda: self._writer.add(name, item, encoding, self._progress), then="open")

    def finish(self) -> None:
        """Completes the file, and puts it in the place of the old one."""
        self._run(lambda: self._writer.finish(self._progress), then="finished")

    def abort(self) -> None:
        """Leaves the old file, and nothing of the new one. Does nothing to a writer that has ended, or in a fork."""
        if self._pid == os.getpid():
            with self._lock:
                if self._state not in ("finished", "aborted"):
                    self._run(lambda: None, then="aborted")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.abort()
        elif self._state not in ("finished", "aborted") and self._pid == os.getpid():
            self.finish()

    def _run(self, step: Callable[[], None], *, then: str) -> None:
        # Before the lock, which a thread that the fork left behind may hold.
        if self._pid != os.getpid():
            raise TensorspanError(
                "ERR_UNSUPPORTED", f"A forked process cannot use its parent's writer of {self._path}."
            )
        with self._lock:
            if self._state == "busy":
                raise TensorspanError("ERR_UNSUPPORTED", "A writer cannot be used from its own progress function.")
            if self._state != "open":
                raise TensorspanError("ERR_DISPOSED", f"The writer of {self._path} has {self._state}.")
            outcome = "failed"
            try:
                self._state = "busy"
                step()
                outcome = then
            except TensorspanError:
                # The core knows whether it can go on, and refuses the next step if not.
                if then == "open":
                    outcome = "open"
                raise
            finally:
                self._state = outcome
                if outcome != "open":
                    self._writer.close()
