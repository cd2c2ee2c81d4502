"""Reads the arguments of `empty` and `zeros`, which are the same with the extension and in Pyodide."""

from collections.abc import Iterable, Sequence
from operator import index
from typing import Any, Literal

from ._errors import TensorspanError

Library = Literal["numpy", "torch", "jax"]


def read_allocation(shape: int | Sequence[int], dtype: Any, arrays: Library | None) -> tuple[list[int], str, str]:
    """Returns the dims, the name of the dtype, and the library whose array is wanted."""
    try:
        dims = [index(dim) for dim in shape] if isinstance(shape, Iterable) else [index(shape)]
    except TypeError:
        raise TensorspanError("ERR_SHAPE", f"Expected shape to be integers, but got {shape!r:.60}.") from None
    return dims, _dtype_name(dtype), arrays or ("torch" if type(dtype).__module__ == "torch" else "numpy")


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
