from collections.abc import Callable
from typing import Any

import jax

from .. import _native
from .._errors import TensorspanError
from .._native import Tensor

_WIDE = frozenset(("int64", "uint64", "float64", "complex128"))
_ALIGNMENT = 64


def _is_dense(tensor: Tensor) -> bool:
    """Whether the strides are those of a contiguous tensor with its dims in some order."""
    step = 1
    for stride, length in sorted(zip(tensor.strides, tensor.shape, strict=True)):
        if length != 1 and stride != step:
            return False
        step *= length
    return True


def to_array(tensor: Tensor, clone: Callable[[Tensor], Tensor] = _native.clone) -> Any:
    if tensor.dtype in _WIDE and jax.dtypes.canonicalize_dtype(tensor.dtype).name != tensor.dtype:
        raise TensorspanError(
            "ERR_DTYPE",
            f"JAX would silently narrow {tensor.dtype} to 32 bits. Cast the tensor, or set JAX_ENABLE_X64=1.",
        )
    # JAX refuses gaps and read-only memory, and would copy misaligned memory without saying so.
    if tensor._is_read_only or tensor._address % _ALIGNMENT or not _is_dense(tensor):
        tensor = clone(tensor)
    return jax.dlpack.from_dlpack(tensor)


def from_loaded(tensor: Tensor) -> Any:
    return to_array(tensor, _native.clone_privately)
