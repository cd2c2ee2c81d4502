"""Arrays that live in shared memory, so that Node sees every write to them."""

import sys
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any, Literal, TypeVar, cast

from . import _native
from ._arrays import from_dlpack, library_of, to_array
from ._errors import TensorspanError

Array = TypeVar("Array")
Library = Literal["numpy", "torch", "jax"]


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    import numpy

    try:
        return str(numpy.dtype(dtype))
    except TypeError:
        raise TensorspanError("ERR_DTYPE", f"Expected a dtype, but got {dtype!r:.60}.") from None


def _view(tensor: _native.Tensor, library: str) -> Any:
    if library != "jax" or sys.platform == "emscripten":
        return to_array(tensor, library)
    from ._arrays._jax import to_shared_array

    return to_shared_array(tensor)


def _allocate(shape: int | Sequence[int], dtype: Any, arrays: Library | None, *, zero: bool) -> Any:
    try:
        dims = [index(dim) for dim in shape] if isinstance(shape, Iterable) else [index(shape)]
    except TypeError:
        raise TensorspanError("ERR_SHAPE", f"Expected shape to be integers, but got {shape!r:.60}.") from None
    library = arrays or ("torch" if type(dtype).__module__ == "torch" else "numpy")
    return _view(_native.empty(dims, _dtype_name(dtype), zero), library)


def empty(shape: int | Sequence[int], dtype: Any = "float32", *, arrays: Library | None = None) -> Any:
    """An array in shared memory whose elements are unspecified.

    `dtype` is a name, or a NumPy or PyTorch dtype. The array is NumPy's unless `arrays` or the dtype says otherwise.

    >>> out = tensorspan.empty(x.shape, torch.float32)
    >>> torch.mul(x, 2, out=out)
    """
    return _allocate(shape, dtype, arrays, zero=False)


def zeros(shape: int | Sequence[int], dtype: Any = "float32", *, arrays: Library | None = None) -> Any:
    """Like `empty`, filled with zeros."""
    return _allocate(shape, dtype, arrays, zero=True)


def share(array: Array) -> Array:
    """An array of the same library in shared memory: a view if `array` is there already, and otherwise a copy.

    >>> self.weights = tensorspan.share(self.weights)
    """
    return cast(Array, _view(_native.share(from_dlpack(array)), library_of(array) or "tensorspan"))
