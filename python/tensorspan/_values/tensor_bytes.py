"""A `Tensor` as plain bytes, with the extension or in Pyodide, and with no need of NumPy."""

import sys
from collections.abc import Sequence
from typing import Any


def new_tensor(shape: Sequence[int], dtype: str) -> Any:
    """Its elements are unspecified. It is in shared memory where there is any."""
    if sys.platform == "emscripten":
        return sys.modules["tensorspan"].Tensor(shape, dtype)
    from .. import _native

    return _native.empty(shape, dtype, False)


def bytes_of(tensor: Any) -> memoryview:
    """Views a contiguous tensor on the CPU, and copies another."""
    try:
        return memoryview(tensor).cast("B")
    except BufferError:
        from .. import _native

        return memoryview(_native.clone_privately(tensor))


def tensor_of(data: bytes | memoryview, shape: Sequence[int], dtype: str) -> Any:
    tensor = new_tensor(shape, dtype)
    bytes_of(tensor)[:] = data
    return tensor
