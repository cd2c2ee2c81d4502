import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from .. import _native
from .._allocation import Library
from .._arrays import loader_for
from .._display import Displayed
from .._errors import MissingName, TensorspanError, bad_argument
from .._items import RawTensor, library_for_parts, put_together
from . import text_arrays
from .arguments import Progress, to_progress
from .attributes import remember
from .devices import MapLocation, encode_placement
from .info import TensorInfo, Verified, to_info
from .metadata import with_types
from .sources import Source, open_reader
from .values import decode

Arrays: TypeAlias = Library | Literal["tensorspan"]


class _Source:
    """An open file, and the library that its tensors go to. Nothing in it changes, so threads and forks share it."""

    def __init__(self, path: Source, arrays: Arrays, mmap: bool) -> None:
        self.library = arrays
        self.mmap = mmap
        self._to_array = loader_for(arrays)
        self.reader, self.path, self._contents = open_reader(path)

    def read(self, positions: Sequence[int], verify: bool, placement: bytes | None, progress: Progress) -> list[Any]:
        items = self.reader.read(positions, verify, self.mmap, placement, to_progress(progress))
        to_array, arrays = self._to_array, []
        try:
            for item in items:
                arrays.append(self._assemble(*item) if type(item) is tuple else to_array(item))  # type: ignore[arg-type]
        except TensorspanError as error:
            name = self.reader.names()[positions[len(arrays)]]
            raise type(error)(error.code, f"Cannot read {name!r:.200} from {self.path}: {error}") from None
        return arrays

    def nest(self, items_at: Callable[[Sequence[int]], list[Any]]) -> Any:
        """What was saved, with what `items_at` gives in the place of the tensors."""
        root, positions = self.reader.structure()
        items = items_at(positions)
        return (
            dict(zip(root, items, strict=True)) if isinstance(root, list) else decode(root, self.path, "value", items)
        )

    def _assemble(self, layout: str, dtype: str, shape: Sequence[int], attributes: bytes, parts: Any) -> Any:
        is_text = text_arrays.is_text(layout, dtype)
        to_array = loader_for("numpy" if is_text else library_for_parts(layout, self.library))
        arrays = {role: to_array(tensor) for role, _, tensor in parts}
        types = {role: name for role, name, _ in parts}
        item = RawTensor(layout, dtype, shape, arrays, decode(attributes, self.path, "attributes"), types)
        if is_text:
            return text_arrays.from_item(item)
        is_plain = layout == "dense" and parts[0][2].dtype == dtype
        array = arrays["data"] if is_plain else put_together(item, self.library, is_loaded=True)
        remember(array, item.attributes)
        return array


def load(
    path: Source,
    arrays: Arrays = "numpy",
    *,
    verify: bool = True,
    mmap: bool = False,
    map_location: MapLocation = None,
    device: Any = None,
    progress: Progress = None,
) -> Any:
    """What was saved in a file, a shard index, a model's folder, bytes or a file object, nesting included.

    The result does not depend on the file afterwards. `mmap=True` maps raw data copy-on-write instead, and the file
    must then not be changed in place. `verify` checks the checksums that the file has. With `device` or
    `map_location`, dense tensors go straight to a GPU, and sparse, quantized and raw ones stay on the CPU.

    >>> model.load_state_dict(tensorspan.load("model.safetensors", "torch"))
    """
    source = _Source(path, arrays, mmap)
    placement = encode_placement(device, map_location, source.reader.devices, arrays)
    return source.nest(lambda positions: source.read(positions, verify, placement, progress))


class _Unread:
    """Takes a tensor's place in an outline."""


class Checkpoint(Displayed, Mapping[str, Any]):
    """An open checkpoint: a mapping from names to arrays, each of which is read when it is asked for.

    Any thread or forked child may use it. Like an open file, it equals only itself.
    """

    __module__ = "tensorspan"
    # A mapping's own comparison would read every tensor.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    format: str
    version: str | None
    """None for a format without versions."""
    metadata: dict[str, Any]
    names: list[str]
    """In the file's order."""

    def __init__(self, path: Source, arrays: Arrays = "numpy", *, mmap: bool = False) -> None:
        source = _Source(path, arrays, mmap)
        self._source: _Source | None = source
        self._path = source.path
        self.format, version, metadata, types = source.reader.summary()
        self.version = version or None
        self.metadata = with_types(decode(metadata, source.path, "metadata"), decode(types, source.path, "metadata"))
        self.names = source.reader.names()
        self._positions = dict(zip(self.names, range(len(self.names)), strict=True))

    def info(self, name: str) -> TensorInfo:
        """The shape, dtype, layout and place of a tensor, with none of its data read."""
        return to_info(decode(self._open().reader.describe(self._position(name)), self._path, f"info({name!r:.60})"))

    def get(
        self,
        name: str,
        default: Any = None,
        *,
        verify: bool = False,
        device: Any = None,
        map_location: MapLocation = None,
        progress: Progress = None,
    ) -> Any:
        """A new array each time, which sees no other's writes and outlives `close`. A missing name gives `default`."""
        self._open()
        if name not in self and name not in self._other_keys:
            return default
        # `get(name, True)` asks for verification, as `get_many(names, True)` does.
        return self._read({name: self._position(name)}, verify or default is True, device, map_location, progress)[0]

    def get_many(
        self,
        names: Iterable[str] | None = None,
        verify: bool = False,
        *,
        device: Any = None,
        map_location: MapLocation = None,
        progress: Progress = None,
    ) -> dict[str, Any]:
        """The arrays by name, in the order asked for, or all of them. They are read in parallel."""
        if names is None:
            names = self._positions
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise bad_argument("names", "a list of names", names)
        wanted = {name: self._position(name) for name in names}
        return dict(zip(wanted, self._read(wanted, verify, device, map_location, progress), strict=True))

    def verify(self, *, progress: Progress = None) -> Verified:
        """Decodes every tensor and checks every checksum, in bounded memory. Damage raises `FormatError`."""
        return Verified(*self._open().reader.verify(to_progress(progress)))

    def close(self) -> None:
        """The file closes once the reads that other threads have begun are done."""
        self._source = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Any:
        return self._read({name: self._position(name)}, False, None, None, None)[0]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<tensorspan.Checkpoint {self._path!r}: {self.format}, {len(self)} tensors>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        if (source := self._source) is None:
            return _native.display_closed(os.fsencode(self._path))
        return _native.display_reader(source.reader)

    def _read(
        self, wanted: dict[str, int], verify: bool, device: object, map_location: MapLocation, progress: Progress
    ) -> list[Any]:
        source = self._open()
        placement = encode_placement(
            device, map_location, lambda: {self.info(name).device for name in wanted}, source.library
        )
        return source.read(list(wanted.values()), verify, placement, progress)

    def _open(self) -> _Source:
        if (source := self._source) is None:
            raise TensorspanError("ERR_DISPOSED", f"The checkpoint {self._path} is closed.")
        return source

    def _position(self, name: str) -> int:
        try:
            return self._positions[name]
        except (KeyError, TypeError):
            message = f"{self._path} has no tensor named {name!r:.200}."
            if name in self._other_keys:
                message += " That key has a plain or nested value, which tensorspan.load gives."
            raise MissingName("ERR_INVALID_ARGUMENT", message) from None

    @cached_property
    def _other_keys(self) -> list[object]:
        """The keys of the saved dict that are no tensor's name."""
        outline = self._open().nest(lambda positions: [_Unread() for _ in positions])
        return [key for key in outline if key not in self] if isinstance(outline, dict) else []

    def _load(self) -> Any:
        source = self._open()
        return source.nest(lambda positions: source.read(positions, True, None, None))


def open(path: Source, arrays: Arrays = "numpy", *, mmap: bool = False) -> Checkpoint:
    """Reads only the index of anything that `load` takes.

    >>> with tensorspan.open("model.zt") as checkpoint:
    ...     embeddings = checkpoint.get("wte.weight")
    """
    return Checkpoint(path, arrays, mmap=mmap)
