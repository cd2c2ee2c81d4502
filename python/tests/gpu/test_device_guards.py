import ctypes
from pathlib import Path

import cuda_arrays
import numpy as np
import pytest
from forks import succeeds_in_a_fork

import tensorspan
from tensorspan import TensorspanError


def in_our_memory(values):
    foreign = tensorspan.from_dlpack(cuda_arrays.array(values))
    return tensorspan.from_dlpack(foreign.__dlpack__(copy=True, max_version=(1, 0)))


@pytest.mark.filterwarnings("ignore:.*fork\\(\\)")
def test_a_forked_child_can_neither_use_nor_free_its_parents_device_memory():
    held = [in_our_memory([1, 2, 3])]

    def child():
        with pytest.raises((TensorspanError, BufferError), match="forked"):
            np.from_dlpack(held[0], device="cpu")
        held.clear()
        return True

    assert succeeds_in_a_fork(child)
    assert np.from_dlpack(held[0], device="cpu").tolist() == [1, 2, 3]


def test_the_c_interface_refuses_to_copy_a_device_tensor():
    (path,) = (Path(__file__).parents[3] / "prebuilds").glob("*/libtensorspan.so")
    library = ctypes.CDLL(str(path))
    library.tensorspan_last_error.restype = ctypes.c_char_p
    capsule = in_our_memory([1, 2]).__dlpack__(max_version=(1, 0))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    tensor, copy = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.tensorspan_from_dlpack(ctypes.c_void_p(managed), ctypes.byref(tensor)) == 0
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), b"used_dltensor_versioned")

    for dtype in (None, b"int32"):
        assert library.tensorspan_copy(tensor, dtype, ctypes.byref(copy)) == 9
        assert b"cuda:0" in library.tensorspan_last_error()
    library.tensorspan_release(tensor)
