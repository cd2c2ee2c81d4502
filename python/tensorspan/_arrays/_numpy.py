import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from .. import _native
from .._errors import TensorspanError
from .._native import Tensor
from . import from_protocol
from ._carriers import as_carrier
from ._strides import unreversed

_NAMES = (
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_BUILT_IN_NAMES = frozenset(_NAMES)
_BUILT_IN = frozenset(np.dtype(name) for name in _NAMES)
_DTYPES = {name: np.dtype(name) for name in _NAMES}
_export = methodcaller("__dlpack__", max_version=(1, 3))

# Older releases make every array that they import read-only.
_IMPORTS_WRITABLE = np.from_dlpack(np.zeros(1)).flags.writeable


class _Interface:
    """Shows a tensor to NumPy where its DLPack will not do. NumPy keeps this object as the array's base."""

    def __init__(self, tensor: Tensor, dtype: np.dtype[Any]) -> None:
        # A capsule keeps the memory, and counts as a library's use of it.
        self._capsule = _export(as_carrier(tensor))
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor._address, tensor._is_read_only),
            "typestr": dtype.str,
            "shape": tensor.shape,
            "strides": tuple(stride * dtype.itemsize for stride in tensor.strides),
        }


def _through_interface(tensor: Tensor, name: str | None = None) -> Any:
    dtype = np.dtype(name or tensor.dtype)
    return np.asarray(_Interface(tensor, dtype)) if tensor.nbytes else np.empty(tensor.shape, dtype)


_view: Callable[[Any], Any] = np.from_dlpack if _IMPORTS_WRITABLE else _through_interface


def _bits_of(dtype: np.dtype[Any]) -> str:
    return f"uint{8 * dtype.itemsize}"


def _ml_dtype(name: str) -> np.dtype[Any]:
    import ml_dtypes

    if not hasattr(ml_dtypes, name):
        advice = "Upgrade ml_dtypes, cast the tensor, or ask for PyTorch."
        raise TensorspanError("ERR_DTYPE", f"NumPy and ml_dtypes {ml_dtypes.__version__} have no {name}. {advice}")
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def to_array(tensor: Tensor) -> Any:
    if tensor._is_on_device:
        raise TensorspanError(
            "ERR_DEVICE",
            f"NumPy cannot hold a tensor on {tensor.device}. Ask for PyTorch, or move it to the CPU first.",
        )
    if tensor._is_reversed:
        return _flip_back(tensor)
    if tensor.dtype in _BUILT_IN_NAMES:
        return _view(tensor)
    # NumPy's DLPack knows no ml_dtypes type, so the bits cross as integers.
    dtype = _ml_dtype(tensor.dtype)
    if tensor._address % dtype.itemsize:
        # A complex number is aligned only as its parts are, which is too little for a tensor of integers.
        return _through_interface(tensor, _bits_of(dtype)).view(dtype)
    return _view(_native.reinterpret(tensor, _bits_of(dtype))).view(dtype)


view = _view if _IMPORTS_WRITABLE else to_array


def from_loaded(tensor: Tensor) -> Any:
    try:
        # Unlike DLPack, a buffer serves ml_dtypes and older releases of NumPy in one step.
        return np.ndarray(tensor.shape, _DTYPES[tensor.dtype], tensor)  # type: ignore[arg-type, unused-ignore]
    except KeyError:
        _DTYPES[tensor.dtype] = _ml_dtype(tensor.dtype)
        return from_loaded(tensor)
    except BufferError:
        # A strided view, such as an array in Fortran order, has no buffer.
        return to_array(tensor)
    except ValueError as error:
        raise TensorspanError("ERR_SHAPE", f"NumPy cannot hold its shape: {error}") from None


def _flip_back(tensor: Tensor) -> Any:
    """`__dlpack__` copies a view with a negative stride, so it crosses unreversed and NumPy reverses it again."""
    forward, flipped = unreversed(tensor)
    return np.flip(to_array(forward), tuple(flipped))


def to_tensor(array: Any) -> Tensor:
    dtype = array.dtype
    if type(array) is not np.ndarray:
        if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            raise TensorspanError("ERR_VALUE", "A tensor has no mask. Use the array's filled() or compressed().")
        array = np.asarray(array)
    if dtype in _BUILT_IN:
        if not array.flags.aligned:
            return _copy(array)
        try:
            return from_protocol(array)
        except BufferError:
            # Its strides are no multiple of its item size, or it is read-only and NumPy is older than 2.1.
            return _copy(array)
    if dtype.type.__module__ == "ml_dtypes" and dtype.isnative:
        return _native.reinterpret(to_tensor(array.view(_bits_of(dtype))), dtype.name)
    if dtype.kind in "iufc" and dtype.newbyteorder("=") in _BUILT_IN:
        return _copy(array)
    raise TensorspanError("ERR_DTYPE", f"A tensor cannot hold NumPy's dtype {dtype}. Use astype() or tolist() first.")


for_message = to_tensor


def plain_for_message(array: Any) -> Tensor:
    try:
        return _native.from_capsule(array.__dlpack__(max_version=(1, 3)))
    except (BufferError, TypeError):
        return to_tensor(array)


def to_tensors(arrays: Sequence[Any]) -> list[Tensor]:
    """Converts arrays that are of no subclass."""
    if _BUILT_IN.issuperset(map(attrgetter("dtype"), arrays)):
        with suppress(BufferError, TypeError):
            return list(map(_native.from_capsule, map(_export, arrays)))
    return list(map(to_tensor, arrays))


def _copy(array: Any) -> Tensor:
    tensor = _native.empty(array.shape, array.dtype.name, False)
    np.copyto(to_array(tensor), array)
    _native.count_copy(tensor.nbytes)
    return tensor
