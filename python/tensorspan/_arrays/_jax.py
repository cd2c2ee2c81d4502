from typing import Any

import jax

from .. import _native
from .._errors import TensorspanError
from .._native import Tensor
from . import from_dlpack
from ._jax_reads import shared_on_purpose, views_shared_memory

_WIDE = frozenset(("int64", "uint64", "float64", "complex128"))
_LACKING = frozenset(("complex32", "bcomplex32", "float8_e5m3fnu"))
_ALIGNMENT = 64


def _is_dense(tensor: Tensor) -> bool:
    """Tells whether the strides are those of a contiguous tensor with its dims in some order."""
    step = 1
    for stride, length in sorted(zip(tensor.strides, tensor.shape, strict=True)):
        if length != 1 and stride != step:
            return False
        step *= length
    return True


def to_array(tensor: Tensor) -> Any:
    """JAX takes an array for a constant, and reads it whenever it likes, so it gets a copy of shared memory."""
    return _import(tensor, must_copy=tensor.is_shared)


def from_loaded(tensor: Tensor) -> Any:
    return _import(tensor, must_copy=False)


def to_shared_array(tensor: Tensor) -> Any:
    """Gives a view for a caller who has asked for shared memory."""
    array = _import(tensor, must_copy=False)
    shared_on_purpose[id(array)] = array
    return array


def for_message(array: Any) -> Tensor:
    """`device_put` of a NumPy argument views that argument, whose later values are not the result's."""
    tensor = from_dlpack(array)
    return tensor if tensor._is_on_device or not views_shared_memory(array) else _native.clone_privately(tensor)


def _import(tensor: Tensor, *, must_copy: bool) -> Any:
    if tensor.dtype in _LACKING:
        raise TensorspanError("ERR_DTYPE", f"JAX has no {tensor.dtype}. Cast the tensor, or ask for NumPy or PyTorch.")
    if tensor.dtype in _WIDE and jax.dtypes.canonicalize_dtype(tensor.dtype).name != tensor.dtype:
        raise TensorspanError(
            "ERR_DTYPE",
            f"JAX would silently narrow {tensor.dtype} to 32 bits. Cast the tensor, or set JAX_ENABLE_X64=1.",
        )
    # JAX refuses gaps and read-only memory, and would copy misaligned memory without saying so.
    if must_copy or tensor._is_read_only or tensor._address % _ALIGNMENT or not _is_dense(tensor):
        tensor = _native.clone_privately(tensor)
    return jax.dlpack.from_dlpack(tensor)
