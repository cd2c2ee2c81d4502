"""Converts between `Tensor` and NumPy's arrays, where NumPy is loaded."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from .._errors import TensorspanError
from .._values.libraries import is_instance
from .tensor import FORMATS, Tensor

copied = {"copies": 0, "copied_bytes": 0}


def count_copy(size: int) -> None:
    if size:
        copied["copies"] += 1
        copied["copied_bytes"] += size


@cache
def _optional(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        return None


def to_array(tensor: Tensor, library: str = "numpy") -> Any:
    """A NumPy array over the same memory, or `tensor` itself where none can be had."""
    if library not in ("numpy", "tensorspan"):
        raise TensorspanError("ERR_UNSUPPORTED", f'Pyodide has no {library}, so arrays must be "numpy".')
    numpy: Any = _optional("numpy") if library == "numpy" else None
    dtype = numpy and (getattr(numpy, tensor.dtype, None) or getattr(_optional("ml_dtypes"), tensor.dtype, None))
    if dtype is None:
        return tensor
    try:
        return numpy.ndarray(tensor.shape, dtype, tensor.data)
    except ValueError as error:
        raise TensorspanError("ERR_SHAPE", f"NumPy cannot hold its shape: {error}") from None


def to_tensor(array: Any) -> Tensor:
    """Views a contiguous array, and copies another."""
    if isinstance(array, Tensor):
        return array
    if is_instance(array, "numpy.ma", "MaskedArray"):
        raise TensorspanError("ERR_VALUE", "A tensor has no mask. Use the array's filled() or compressed().")
    numpy = sys.modules.get("numpy") or import_module("numpy")
    array = numpy.asarray(array) if isinstance(array, numpy.ndarray) else numpy.from_dlpack(array)
    if array.dtype.name not in FORMATS:
        advice = "Use astype() or tolist() first."
        raise TensorspanError("ERR_DTYPE", f"A tensor cannot hold NumPy's dtype {array.dtype}. {advice}")
    if not (array.flags.c_contiguous and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
        count_copy(array.nbytes)
    return Tensor(array.shape, array.dtype.name, array.reshape(-1).view("uint8"))
