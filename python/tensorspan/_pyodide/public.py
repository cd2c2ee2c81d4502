"""Pyodide's versions of the package's names that otherwise need the extension. `tensorspan` takes them from here."""

from collections.abc import Sequence
from typing import Any, NoReturn

from .._allocation import Library, read_allocation
from .._errors import TensorspanError
from .._values.libraries import is_instance
from .arrays import to_array, to_tensor
from .tensor import Tensor

from_dlpack = to_tensor


def zeros(shape: int | Sequence[int], dtype: Any = "float32", *, arrays: Library | None = None) -> Any:
    """An array of zeros. Pyodide has no shared memory, so it is copied when it is returned."""
    dims, dtype_name, library = read_allocation(shape, dtype, arrays)
    return to_array(Tensor(dims, dtype_name), library)


empty = zeros


def share(array: Any) -> Any:
    """An array of the same kind. Pyodide has no shared memory to move it to."""
    return to_array(to_tensor(array), "numpy" if is_instance(array, "numpy", "ndarray") else "tensorspan")


def _unsupported(what: str) -> TensorspanError:
    return TensorspanError("ERR_UNSUPPORTED", f"{what} needs tensorspan's native extension, which Pyodide cannot load.")


def __getattr__(name: str) -> type:
    """Any other name is a class that refuses to be called, so code that only imports it or annotates with it runs."""
    if name == "_native":
        raise _unsupported("This")
    if name.startswith("_"):
        raise AttributeError(name)

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise _unsupported(f"tensorspan.{name}")

    return type(name, (), {"__new__": refuse})
