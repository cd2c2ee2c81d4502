"""Each library, used the fastest way that it allows. They live in different environments, so each imports its own."""

import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np
from weights import Model


class Library:
    """A subclass has what it competes in: `load`, `read`, `save`, `open`, and `verify`, which counts tensors."""

    module: str

    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.library: Any = import_module(self.module)
        self.threads = len(os.sched_getaffinity(0)) if job.get("threads") else 1
        self.pool = ThreadPoolExecutor(self.threads) if self.threads > 1 else None

    def adopt(self, array: np.ndarray) -> Any:
        """The library's own kind of tensor, to save."""
        return array

    def sync(self, path: str) -> None:
        """Follows a save that is to be durable, and does what tensorspan does: syncs the file and its folder."""
        for each in path, os.path.dirname(path):
            fd = os.open(each, os.O_RDONLY)
            os.fsync(fd)
            os.close(fd)

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        return self.pool.map(work, items) if self.pool else map(work, items)


class Tensorspan(Library):
    module = "tensorspan"
    arrays = "numpy"

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        # Otherwise the first load would be timed with this import.
        import_module(self.arrays)

    def load(self, path: str) -> Model:
        return self.library.load(path, arrays=self.arrays, verify=self.job["action"] == "save", mmap=True)

    def read(self, path: str) -> Model:
        return self.library.load(path, arrays=self.arrays)

    def save(self, path: str, model: Model) -> None:
        self.library.save(path, model, sync=self.job.get("sync", False), **self.job["options"])

    def sync(self, path: str) -> None:
        """`save` has done it."""

    def verify(self, path: str) -> int:
        with self.library.open(path) as checkpoint:
            return checkpoint.verify().checked

    def open(self, path: str) -> Sequence[str]:
        with self.library.open(path) as checkpoint:
            return checkpoint.names


class TensorspanTorch(Tensorspan):
    arrays = "torch"


class SafetensorsNumpy(Library):
    module = "safetensors.numpy"

    def load(self, path: str) -> Model:
        return self.library.load_file(path)

    def save(self, path: str, model: Model) -> None:
        self.library.save_file(model, path)


class SafetensorsTorch(SafetensorsNumpy):
    module = "safetensors.torch"

    def adopt(self, array: np.ndarray) -> Any:
        return import_module("torch").from_numpy(array)

    def read(self, path: str) -> Model:
        return {name: tensor.clone() for name, tensor in self.load(path).items()}

    def save(self, path: str, model: Model) -> None:
        self.library.save_file({name: tensor.contiguous() for name, tensor in model.items()}, path)


class Torch(Library):
    module = "torch"

    def adopt(self, array: np.ndarray) -> Any:
        return self.library.from_numpy(array)

    def load(self, path: str) -> Model:
        # The safe unpickler is written in Python, and slower.
        return self.library.load(path, mmap=True, weights_only=False)

    def read(self, path: str) -> Model:
        return self.library.load(path, weights_only=False)

    def save(self, path: str, model: Model) -> None:
        self.library.save(model, path)


class ZTensor2(Library):
    module = "ztensor"

    def load(self, path: str) -> Model:
        def decode(tensor: Any) -> np.ndarray:
            return np.frombuffer(tensor.tobytes(), np.float32).reshape(tensor.shape)

        return self.each(path, decode if "zstd" in os.path.basename(path) else np.from_dlpack)

    def each(self, path: str, work: Callable[[Any], Any]) -> Model:
        # A source belongs to the thread that opened it.
        def share(first: int) -> Model:
            with self.library.open(path) as source:
                return {tensor.name: work(tensor) for tensor in source.values()[first :: self.threads]}

        return functools.reduce(operator.ior, self.map(share, range(self.threads)))

    def save(self, path: str, model: Model, encoding: str | None = None) -> None:
        writer = self.library.Writer(path, canonical=False, align=4096)
        for name, array in model.items():
            writer.add(name, array.view(np.uint8), array.shape, "f32", None, encoding)
        writer.finish()

    def verify(self, path: str) -> int:
        if not self.pool:
            return self.library.verify(path, deep=True).checked
        return sum(self.each(path, self.library.Tensor.verify).values())


class ZTensor1(Library):
    module = "ztensor.numpy"

    def load(self, path: str) -> Model:
        reader = self.library.Reader(path)
        names = reader.keys()
        # A list of names would first fetch each one's metadata, to sort them.
        return dict(zip(names, self.map(reader.__getitem__, names), strict=True))

    def save(self, path: str, model: Model, compression: bool = False) -> None:
        self.library.save_file(model, path, compression=compression)


class Megatensors(Library):
    """The native calls under its loaders, which are faster by themselves."""

    module = "megatensors.cpp"

    def load(self, path: str) -> Model:
        return self.decode(path, lambda shape: np.empty(shape, np.float32))

    def verify(self, path: str) -> int:
        # It checks only what it decodes, so each thread decodes into one array over and over.
        scratch = threading.local()

        def reused(shape: Sequence[int]) -> np.ndarray:
            if not hasattr(scratch, "array"):
                scratch.array = np.empty(shape, np.float32)
            return scratch.array

        return len(self.decode(path, reused))

    def decode(self, path: str, allocate: Callable[[Sequence[int]], np.ndarray]) -> Model:
        def one(record: tuple[Any, ...]) -> tuple[str, np.ndarray]:
            name, _, _, shape, offset, size, stored, *coding = record[:12]
            array = allocate(shape)
            decode(fd, path, name, start + offset, stored, size, *coding, array.ctypes.data, False)
            return name, array

        with open(path, "rb") as file:
            fd, decode = file.fileno(), self.library.decode_payload_fd
            header = self.library.parse_metadata_fd(fd, path, os.fstat(fd).st_size)
            start = header["header_length"]
            return dict(self.map(one, header["tensor_records"]))


class Tensorplay(Library):
    module = "tensorplay"

    def adopt(self, array: np.ndarray) -> Any:
        return self.library.from_numpy(array)

    def load(self, path: str) -> Model:
        return self.library.load(path, mmap=True)

    def save(self, path: str, model: Model) -> None:
        self.library.save(model, path, checksum="crc32")

    def verify(self, path: str) -> int:
        # Loading always verifies, and does it on a mapping, where `inspect_checkpoint` reads a copy.
        return len(self.load(path))
