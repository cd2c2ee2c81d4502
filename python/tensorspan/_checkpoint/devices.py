"""Where `device` and `map_location` send tensors."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import msgspec

from .. import _protocol as protocol
from .._errors import TensorspanError, bad_argument

MapLocation: TypeAlias = Any | Mapping[str, Any] | Callable[[str], Any] | None

_CUDA = re.compile(r"cuda(:[0-9]+)?")


def encode_placement(
    device: object, map_location: MapLocation, saved_devices: Callable[[], Iterable[str]], library: str
) -> bytes | None:
    """For the core's `Placement`. None puts everything on the CPU."""
    if device is not None:
        target = _resolve("device", device, library)
        return None if target == "cpu" else msgspec.msgpack.encode(target)
    if map_location is None:
        return None
    wire: list[object] = [protocol.TAG_DICT]
    for saved in saved_devices():
        if isinstance(map_location, Mapping):
            answer = map_location.get(saved)
        else:
            answer = map_location(saved) if callable(map_location) else map_location
        wire += (saved, _resolve("map_location", saved if answer is None else answer, library))
    return msgspec.msgpack.encode(wire)


def _resolve(option: str, device: object, library: str) -> str:
    if not isinstance(device, str) and type(device).__name__ != "device":
        raise bad_argument(option, 'a device, such as "cpu" or "cuda:0"', device)
    name = str(device)
    if name in ("cpu", "cpu:0"):
        return "cpu"
    if not _CUDA.fullmatch(name):
        raise TensorspanError(
            "ERR_UNSUPPORTED",
            f'Cannot load to {name!r:.60}: the devices are "cpu", "cuda" and "cuda:N".',
        )
    if library == "numpy":
        raise TensorspanError(
            "ERR_UNSUPPORTED",
            f'Cannot load to {name!r}: NumPy has only the CPU. Pass arrays="torch" or "jax".',
        )
    if library == "torch":
        cuda = sys.modules["torch"].cuda
        if not cuda.is_available():
            raise TensorspanError(
                "ERR_NO_DEVICE",
                f"Cannot load to {name!r}: PyTorch finds no GPU, or was built without CUDA.",
            )
        if name == "cuda":
            return f"cuda:{cuda.current_device()}"
    return name
