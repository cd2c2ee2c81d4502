"""These functions convert each library's sparse and packed tensors to and from a `RawTensor` of its dense arrays."""

import sys
from importlib.util import find_spec
from typing import Any

from .._errors import TensorspanError
from .quantized import QUANTIZED, QuantizedTensor, from_raw, quantize, to_raw
from .raw import COO, CSR, RawTensor

__all__ = [
    "QuantizedTensor",
    "RawTensor",
    "check_sparse",
    "library_for_parts",
    "put_together",
    "quantize",
    "take_apart",
]


def take_apart(value: object) -> RawTensor | None:
    """Gives none for a dense array of an ordinary dtype, and for what is no tensor."""
    if isinstance(value, RawTensor):
        return value
    if isinstance(value, QuantizedTensor):
        return to_raw(value)
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        from . import _torch

        return _torch.take_apart(value)
    if (issparse := getattr(sys.modules.get("scipy.sparse"), "issparse", None)) and issparse(value):
        from . import _scipy

        return _scipy.take_apart(value)
    return None


def library_for_parts(layout: str, library: str) -> str:
    # JAX has no stable sparse type, so its users get SciPy's.
    return "numpy" if library == "jax" and layout in (CSR, COO) else library


def _stays_raw(item: RawTensor) -> bool:
    """Pyodide has no extension for a quantized tensor, and SciPy only when that was asked for."""
    return sys.platform == "emscripten" and (item.layout == QUANTIZED or find_spec("scipy") is None)


def put_together(item: RawTensor, library: str, *, is_loaded: bool = False) -> Any:
    """Gives the library's own object, or `item` where it has none. A sparse item must have been checked."""
    if _stays_raw(item):
        return item
    if item.layout == QUANTIZED:
        return from_raw(item)
    if library == "torch":
        from . import _torch

        return _torch.put_together(item)
    if library != "tensorspan" and item.layout in (CSR, COO):
        from . import _scipy

        return _scipy.put_together(item, narrows_indices=is_loaded)
    return item


def check_sparse(item: RawTensor) -> None:
    """Neither SciPy nor PyTorch checks all of this by default, and both then read outside their arrays."""
    if item.layout not in (CSR, COO) or _stays_raw(item):
        return
    import numpy as np

    def require(truth: Any, what: str) -> None:
        if not truth:
            raise TensorspanError("ERR_SHAPE", f"it is not a valid {item.layout} tensor: {what}.")

    def indices(role: str, *shape: int) -> Any:
        part = item.parts[role]
        require(tuple(part.shape) == shape, f"its {role} has shape {list(part.shape)}, not {list(shape)}")
        require(str(part.dtype).removeprefix("torch.") == "int64", f"its {role} is {part.dtype}, not int64")
        return np.from_dlpack(part)

    def is_within(array: Any, length: int) -> Any:
        return array.size == 0 or (array.min() >= 0 and array.max() < length)

    roles = {"values", "indices", "indptr"} if item.layout == CSR else {"values", "coords"}
    require(item.parts.keys() == roles, f"its parts must be {', '.join(sorted(roles))}")
    require(len(item.parts["values"].shape) == 1, "its values must have one dim")
    count = item.parts["values"].shape[0]
    if item.layout == COO:
        require(all(map(is_within, indices("coords", len(item.shape), count), item.shape)), "an index is out of range")
        return
    require(len(item.shape) == 2, "it must have two dims")
    require(is_within(indices("indices", count), item.shape[1]), "an index is out of range")
    indptr = indices("indptr", item.shape[0] + 1)
    rises = indptr[0] == 0 and indptr[-1] == count and (indptr[1:] >= indptr[:-1]).all()
    require(rises, f"its indptr must rise from 0 to {count}")
