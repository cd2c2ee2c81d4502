"""The tensors that every checkpoint holds, and how a result is compared with them."""

import ctypes
from typing import Any, TypedDict

import numpy as np

FLOATS_IN_A_PAGE = 1024

memcmp = ctypes.CDLL(None).memcmp
memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]

Model = dict[str, Any]


class Weights(TypedDict):
    path: str
    count: int
    side: int


def names(weights: Weights) -> list[str]:
    return [f"model.layers.{index:05}.weight" for index in range(weights["count"])]


def generate(weights: Weights) -> None:
    """Normal, as trained weights roughly are. No two tensors are equal, so a format cannot store one for another."""
    values = np.random.default_rng(0).standard_normal(weights["count"] * weights["side"] ** 2, dtype=np.float32)
    values *= 0.02
    values.tofile(weights["path"])


def mapped(weights: Weights) -> Model:
    side = weights["side"]
    stack = np.asarray(np.memmap(weights["path"], np.float32, "r")).reshape(-1, side, side)
    return dict(zip(names(weights), stack, strict=True))


def in_memory(weights: Weights) -> Model:
    return {name: array.copy() for name, array in mapped(weights).items()}


def as_array(tensor: Any) -> np.ndarray:
    """A view of any library's contiguous float32 tensor, valid while that lives."""
    if isinstance(tensor, np.ndarray):
        return tensor
    floats = (ctypes.c_float * tensor.numel()).from_address(tensor.data_ptr())
    return np.frombuffer(floats, np.float32).reshape(tuple(tensor.shape))


def compare(model: Model, weights: Weights, transposed: bool = False) -> None:
    expected = mapped(weights)
    assert model.keys() == expected.keys(), "the names differ"
    for name, wanted in expected.items():
        found = as_array(model[name])
        assert str(model[name].dtype).endswith("float32") and found.shape == wanted.shape, f"{name} has another type"
        if transposed:
            # Bands of 16 rows keep NumPy's strided reads in the cache.
            is_equal = all(np.array_equal(found[:, i : i + 16], wanted[i : i + 16].T) for i in range(0, len(found), 16))
        else:
            is_equal = found.flags.c_contiguous and memcmp(found.ctypes.data, wanted.ctypes.data, wanted.nbytes) == 0
        assert is_equal, f"{name} differs"


def touch(model: Model, weights: Weights) -> float:
    """Reads an element of every page, in the cheapest way for the kind of tensor."""
    tensors, last = model.values(), weights["side"] ** 2 - 1
    if last >= FLOATS_IN_A_PAGE:
        flats = (as_array(tensor).reshape(-1) for tensor in tensors)
        return sum(float(flat[::FLOATS_IN_A_PAGE].sum() + flat[last]) for flat in flats)
    if isinstance(next(iter(tensors)), np.ndarray):
        return sum(array.item(0) + array.item(last) for array in tensors)
    at = (ctypes.c_float * (last + 1)).from_address
    return sum((floats := at(tensor.data_ptr()))[0] + floats[last] for tensor in tensors)
