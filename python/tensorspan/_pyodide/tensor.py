"""`tensorspan.Tensor` where there is no extension."""

import sys
from collections.abc import Iterable
from math import prod
from operator import index
from struct import calcsize
from typing import Any

from .._errors import TensorspanError, bad_argument

_MAX_RANK = 64
_FLOAT8 = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu", "e3m4", "e4m3", "e4m3b11fnuz", "e5m3fnu")
_EXACT_FORMATS = {
    "bool": "?",
    **dict(zip(("int8", "int16", "int32", "int64"), "bhiq", strict=True)),
    **dict(zip(("uint8", "uint16", "uint32", "uint64"), "BHIQ", strict=True)),
    **dict(zip(("float16", "float32", "float64"), "efd", strict=True)),
}
FORMATS = {
    **_EXACT_FORMATS,
    "complex32": "HH",
    "bcomplex32": "HH",
    "complex64": "ff",
    "complex128": "dd",
    "bfloat16": "H",
    **{f"float8_{name}": "B" for name in _FLOAT8},
}
"""One element of each dtype, as `struct` spells it. Types that it lacks show their bits."""


class Tensor:
    """A contiguous tensor. It views `data`, which is any contiguous buffer, or is zeros without it.

    >>> tensorspan.Tensor([2, 2], "float32", array.array("f", [1, 2, 3, 4])).data[3]
    4.0
    """

    __module__ = "tensorspan"
    __slots__ = ("_bytes", "_dtype", "_shape")
    device = "cpu"
    is_shared = False

    def __init__(self, shape: Iterable[int], dtype: str = "float32", data: Any = None) -> None:
        if not isinstance(dtype, str) or dtype not in FORMATS:
            raise TensorspanError("ERR_DTYPE", f"Expected a dtype, but got {dtype!r:.60}.")
        try:
            self._shape = tuple(map(index, shape))
        except TypeError:
            raise bad_argument("shape", "integers", shape) from None
        if len(self._shape) > _MAX_RANK or not all(0 <= dim < 2**53 for dim in self._shape):
            raise bad_argument("shape", f"at most {_MAX_RANK} integers from 0 to 2**53 - 1", shape)
        self._dtype = dtype
        size = prod(self._shape) * calcsize(FORMATS[dtype])
        if size > sys.maxsize:
            raise TensorspanError(
                "ERR_TOO_LARGE", f"{self!r} takes {size} bytes, but Pyodide's limit is {sys.maxsize}."
            )
        try:
            view = memoryview(bytearray(size) if data is None else data)
            self._bytes = view.cast("B") if view.nbytes else memoryview(bytearray())
        except TypeError:
            raise bad_argument("data", "a contiguous buffer", data) from None
        if view.nbytes != size:
            raise TensorspanError("ERR_SHAPE", f"{self!r} takes {size} bytes, but data has {view.nbytes}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(prod(self._shape[dim + 1 :]) for dim in range(len(self._shape)))

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self._bytes.nbytes

    @property
    def data(self) -> memoryview:
        """The elements in one dim. A complex number takes two places."""
        code: Any = FORMATS[self._dtype][0]
        view: memoryview = self._bytes.cast(code)
        return view

    def __buffer__(self, flags: int, /) -> memoryview:
        """The buffer has the tensor's shape, where a memoryview can."""
        code: Any = _EXACT_FORMATS.get(self._dtype)
        view: memoryview = self._bytes.cast(code, self._shape) if code and self.nbytes else self.data
        return view

    def __dlpack__(self, **options: Any) -> Any:
        """Only NumPy can make a capsule here."""
        import numpy

        return numpy.frombuffer(self._bytes, self._dtype).reshape(self._shape).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __repr__(self) -> str:
        return f"tensorspan.Tensor({self._dtype}{list(self._shape)})"
