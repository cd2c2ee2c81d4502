"""Arrays that live in shared memory, so that Node sees every write to them."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from . import _native
from ._allocation import Library, read_allocation
from ._arrays import from_dlpack, library_of, to_array

Array = TypeVar("Array")


def _view(tensor: _native.Tensor, library: str) -> Any:
    if library != "jax":
        return to_array(tensor, library)
    from ._arrays._jax import to_shared_array

    return to_shared_array(tensor)


def _allocate(shape: int | Sequence[int], dtype: Any, arrays: Library | None, *, zero: bool) -> Any:
    dims, dtype_name, library = read_allocation(shape, dtype, arrays)
    return _view(_native.empty(dims, dtype_name, zero), library)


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
