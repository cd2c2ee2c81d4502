"""Writes one of the files that the contenders read, with the format's own library."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import libraries
from weights import generate, in_memory

WRITERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "safetensors": (libraries.SafetensorsNumpy, {}),
    "pt": (libraries.Torch, {}),
    "v2.zt": (libraries.ZTensor2, {}),
    "v2-zstd.zt": (libraries.ZTensor2, {"encoding": "zt.zstd-seekable/1"}),
    "v1.zt": (libraries.ZTensor1, {}),
    "v1-zstd.zt": (libraries.ZTensor1, {"compression": True}),
    "mega": (libraries.Tensorplay, {}),
}


def convert_to_mega(source: Path, path: Path) -> None:
    """Upstream compresses only when it converts a model's folder."""
    from megatensors import convert_model

    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder = Path(name)
        (folder / "config.json").write_text("{}")
        (folder / "model.safetensors").hardlink_to(source)
        convert_model(folder, compression="zstd", compression_min_ratio=1.0)
        [shard] = folder.glob("*.mega")
        shard.rename(path)
    assert path.stat().st_size < source.stat().st_size, "nothing was compressed"


def settle(path: str) -> None:
    """How fast a file maps depends on how it came into the cache, so each one is dropped and read in the same way."""
    with open(path, "rb", buffering=0) as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        buffer = bytearray(8 << 20)
        while file.readinto(buffer):
            pass


job = json.loads(sys.argv[1])
kind, path, weights = job["kind"], job["path"], job["weights"]
if kind == "weights":
    generate(weights)
elif kind == "zstd.mega":
    convert_to_mega(Path(weights["path"]).with_suffix(".safetensors"), Path(path))
elif kind != "existing":
    writer, options = WRITERS[kind]
    library = writer(job)
    library.save(path, {name: library.adopt(array) for name, array in in_memory(weights).items()}, **options)
settle(path)
