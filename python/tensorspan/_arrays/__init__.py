"""These functions convert between `Tensor` and each library's arrays, through DLPack.

No library is imported before it is needed.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from .. import _native
from .._errors import TensorspanError, bad_argument
from .._native import Tensor
from ._jax_reads import finish_reads_before_frames
from ._torch_sharing import keep_storages_shared

LIBRARIES = ("numpy", "torch", "jax")

_importers: dict[str, Callable[[Tensor], Any]] = {}
viewers: dict[str, Callable[[Tensor], Any]] = {}
"""For NumPy and PyTorch, once used: a quicker `to_array` for a writable tensor on the CPU with no negative stride.

It raises whatever the library does for a tensor that takes more.
"""
_exporters: dict[type, Callable[[Any], Tensor]] = {Tensor: lambda tensor: tensor}
_senders: dict[type, Callable[[Any], Any]] = {Tensor: lambda tensor: tensor}

_CUDA = 2
_DEFAULT_STREAM = 1


def to_array(tensor: Tensor, library: str) -> Any:
    """Gives the same memory as an array of `library`, or a counted copy where that library cannot safely view it."""
    importer = _importers.get(library)
    if importer is None:
        keep_storages_shared()
        finish_reads_before_frames()
        importer = _importers[library] = _as_is if library == "tensorspan" else _module_of(library).to_array
        if library in ("numpy", "torch"):
            viewers[library] = _module_of(library).view
    return importer(tensor)


def _as_is(tensor: Tensor) -> Tensor:
    return tensor


def _module_of(library: str) -> Any:
    if library not in LIBRARIES:
        raise bad_argument("arrays", f"one of {', '.join(LIBRARIES)}", library)
    return import_module(f"._{library}", __name__)


def loader_for(library: str) -> Callable[[Tensor], Any]:
    """Gives a `to_array` for loaded tensors, which are contiguous, writable and never moved to shared memory."""
    if library == "tensorspan":
        return _as_is
    loader: Callable[[Tensor], Any] = _module_of(library).from_loaded
    return loader


def from_each(arrays: Sequence[Any]) -> list[Tensor] | None:
    """Runs `from_dlpack` on many arrays, at less cost for each. Gives None unless all are dense arrays it takes."""
    kinds = set(map(type, arrays))
    try:
        if kinds == {getattr(sys.modules.get("numpy"), "ndarray", None)}:
            tensors: list[Tensor] = _module_of("numpy").to_tensors(arrays)
            return tensors
        return list(map(from_dlpack, arrays)) if all(hasattr(kind, "__dlpack__") for kind in kinds) else None
    except Exception:
        return None


def library_of(array: object) -> str | None:
    """Gives which library `array` belongs to, if it is one of those known here."""
    for library, name in (("numpy", "ndarray"), ("torch", "Tensor"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def from_protocol(array: Any) -> Tensor:
    """Imports an array on the CPU."""
    try:
        capsule = array.__dlpack__(max_version=(1, 3))
    except TypeError:
        # This is a producer from before DLPack 1.0.
        capsule = array.__dlpack__()
    return _native.from_capsule(capsule)


def from_cuda_protocol(array: Any) -> Tensor:
    """Naming a stream makes the producer queue its work, which the import then waits for. PyTorch's default is none."""
    try:
        capsule = array.__dlpack__(stream=_DEFAULT_STREAM, max_version=(1, 3))
    except TypeError:
        capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
    return _native.from_capsule(capsule)


def for_message(array: Any) -> Any:
    """Works like `from_dlpack`, but gives a `Claim` for a device array that may be handed over, and JAX's by value."""
    sender = _senders.get(type(array))
    if sender is None:
        library = library_of(array)
        if library is None:
            return from_dlpack(array)
        sender = _senders[type(array)] = _module_of(library).for_message
    return sender(array)


@cache
def plain_sender(library: str) -> Callable[[Any], Any]:
    """Gives a quicker `for_message` for NumPy's or PyTorch's own class, which raises for an array that takes more."""
    sender: Callable[[Any], Any] = _module_of(library).plain_for_message
    return sender


def from_dlpack(array: Any) -> Tensor:
    """A `Tensor` over the memory of `array`, which is any object with `__dlpack__`, or a DLPack capsule.

    It also takes arrays that their own library will not export: ml_dtypes types and tensors that require a gradient as
    views, and byte-swapped or lazily conjugated ones as a copy.

    >>> torch.from_dlpack(tensorspan.from_dlpack(numpy.ones(3, ml_dtypes.bfloat16)))
    tensor([1., 1., 1.], dtype=torch.bfloat16)
    """
    exporter = _exporters.get(type(array))
    if exporter is not None:
        return exporter(array)
    library = library_of(array)
    if library in ("numpy", "torch"):
        _exporters[type(array)] = import_module(f"._{library}", __name__).to_tensor
        return _exporters[type(array)](array)
    if hasattr(array, "__dlpack__"):
        is_cuda = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _CUDA
        return from_cuda_protocol(array) if is_cuda else from_protocol(array)
    if type(array).__name__ == "PyCapsule":
        return _native.from_capsule(array)
    raise TensorspanError("ERR_DLPACK", f"Expected an object with __dlpack__, but got a {type(array).__name__}.")
