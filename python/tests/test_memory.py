import jax
import ml_dtypes
import numpy as np
import pytest
import torch

import tensorspan
from tensorspan import TensorspanError, _native


def copied_by(action):
    before = _native.stats()["copied_bytes"]
    return action(), _native.stats()["copied_bytes"] - before


@pytest.mark.parametrize(
    ("dtype", "arrays", "kind", "name"),
    [
        ("int16", None, np.ndarray, "int16"),
        (float, None, np.ndarray, "float64"),
        (ml_dtypes.bfloat16, None, np.ndarray, "bfloat16"),
        (torch.bfloat16, None, torch.Tensor, "bfloat16"),
        (np.uint8, "torch", torch.Tensor, "uint8"),
        ("float32", "jax", jax.Array, "float32"),
    ],
)
def test_zeros_makes_an_array_of_the_library_asked_for(dtype, arrays, kind, name):
    array = tensorspan.zeros((2, 3), dtype, arrays=arrays)
    assert isinstance(array, kind)
    assert (tensorspan.from_dlpack(array).dtype, array.tolist()) == (name, [[0] * 3] * 2)
    assert copied_by(lambda: tensorspan.share(array))[1] == 0


@pytest.mark.parametrize(("shape", "expected"), [(3, (3,)), (np.int64(3), (3,)), (np.array([2, 0]), (2, 0)), ((), ())])
def test_empty_takes_the_shapes_that_numpy_takes(shape, expected):
    assert tensorspan.empty(shape).shape == expected


def test_zeros_clears_memory_that_is_reused():
    tensorspan.empty(1000).fill(1)
    assert not tensorspan.zeros(1000).any()


@pytest.mark.parametrize("library", [np, torch])
def test_share_copies_once_and_then_views(library):
    private = library.zeros(4, dtype=library.float32)
    shared, first = copied_by(lambda: tensorspan.share(private))
    tail, second = copied_by(lambda: tensorspan.share(shared[1:]))
    tail[0] = 1
    assert (type(shared), first, second) == (type(private), 16, 0)
    assert (shared.tolist(), private.tolist()) == ([0, 1, 0, 0], [0] * 4)


def test_a_tensor_describes_itself():
    tensor = tensorspan.from_dlpack(np.zeros((2, 3), np.int16).T)
    assert isinstance(tensor, tensorspan.Tensor)
    assert (tensor.shape, tensor.strides, tensor.nbytes, tensor.device) == ((3, 2), (1, 3), 12, "cpu")
    assert repr(tensor) == "tensorspan.Tensor(int16[3, 2])"
    assert (tensor.is_shared, tensorspan.share(tensor).is_shared) == (False, True)


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (lambda: tensorspan.empty(-1), "ERR_SHAPE"),
        (lambda: tensorspan.empty((2.5,)), "ERR_SHAPE"),
        (lambda: tensorspan.empty((2**40, 2**40)), "ERR_TOO_LARGE"),
        (lambda: tensorspan.empty(1, "float7"), "ERR_DTYPE"),
        (lambda: tensorspan.empty(1, 5), "ERR_DTYPE"),
        (lambda: tensorspan.empty(1, ">f4"), "ERR_DTYPE"),
        (lambda: tensorspan.empty(1, arrays="cupy"), "ERR_INVALID_ARGUMENT"),
        (lambda: tensorspan.share([1]), "ERR_DLPACK"),
    ],
)
def test_bad_input_has_a_code(action, code):
    with pytest.raises(TensorspanError) as caught:
        action()
    assert caught.value.code == code
