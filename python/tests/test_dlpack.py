import ctypes
import weakref

import jax
import ml_dtypes
import numpy as np
import pytest
import torch

from tensorspan import TensorspanError, from_dlpack, share

BUILT_IN = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
BUILT_IN += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
IN_TORCH = ["bfloat16", *(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"))]
ONLY_IN_JAX = ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]
READ_ONLY, COPIED = 1, 2


def sample(name):
    return np.array([1, 2, 4]).astype(getattr(ml_dtypes, name, name))


def header(capsule):
    """The major version and the flags of a versioned capsule."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    address = get(capsule, b"dltensor_versioned")
    return ctypes.c_uint32.from_address(address).value, ctypes.c_uint64.from_address(address + 24).value


@pytest.mark.parametrize("name", BUILT_IN)
def test_numpy_takes_back_its_own_memory(name):
    array = sample(name)
    back = np.from_dlpack(from_dlpack(array))
    assert (back.dtype, back.ctypes.data, back.flags.writeable) == (array.dtype, array.ctypes.data, True)


@pytest.mark.parametrize("max_version", [None, (1, 0)], ids=["legacy", "versioned"])
@pytest.mark.parametrize("name", BUILT_IN + IN_TORCH)
def test_torch_consumes_and_produces(name, max_version):
    array = sample(name)
    theirs = torch.from_dlpack(from_dlpack(array).__dlpack__(max_version=max_version))
    assert (theirs.dtype, theirs.data_ptr()) == (getattr(torch, name), array.ctypes.data)
    assert theirs.tolist() == array.tolist()
    ours = from_dlpack(theirs.__dlpack__(max_version=max_version))
    assert (ours.dtype, bytes(ours)) == (name, array.tobytes())


@pytest.mark.parametrize("name", BUILT_IN + IN_TORCH + ONLY_IN_JAX)
def test_jax_consumes_and_produces(name):
    array = sample(name)
    with jax.enable_x64(True):
        theirs = jax.dlpack.from_dlpack(share(from_dlpack(array)), copy=False)
        assert (theirs.dtype, theirs.tolist()) == (array.dtype, array.tolist())
        ours = from_dlpack(theirs)
    assert (ours.dtype, bytes(ours)) == (name, array.tobytes())


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, "dltensor"), ((0, 8), "dltensor"), ((1, 0), "dltensor_versioned"), ((2, 0), "dltensor_versioned")],
)
def test_max_version_picks_the_struct_and_a_capsule_is_consumed_once(max_version, name):
    capsule = from_dlpack(np.ones(1)).__dlpack__(max_version=max_version)
    assert f'"{name}"' in repr(capsule)
    from_dlpack(capsule)
    assert f'"used_{name}"' in repr(capsule)
    with pytest.raises(TensorspanError, match="consumed"):
        from_dlpack(capsule)


def test_copy_true_copies_and_says_so():
    array = np.ones(2)
    tensor = from_dlpack(array)
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), array)
    assert header(tensor.__dlpack__(max_version=(1, 0), copy=True)) == (1, COPIED)
    assert header(tensor.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=False)) == (1, 0)


@pytest.mark.parametrize("keywords", [{"dl_device": (2, 0)}, {"stream": 1}])
def test_what_a_cpu_tensor_cannot_honour_is_a_buffer_error(keywords):
    tensor = from_dlpack(np.ones(1))
    assert tensor.__dlpack_device__() == (1, 0)
    with pytest.raises(BufferError):
        tensor.__dlpack__(**keywords)


def test_read_only_is_carried_and_never_dropped_by_a_legacy_capsule():
    tensor = from_dlpack(np.frombuffer(bytes(8)))
    assert header(tensor.__dlpack__(max_version=(1, 0))) == (1, READ_ONLY)
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(BufferError):
        tensor.__dlpack__()


def test_a_negative_stride_never_reaches_torch():
    tensor = from_dlpack(np.arange(3.0)[::-1])
    assert (tensor.strides, torch.from_dlpack(tensor).tolist()) == ((-1,), [2, 1, 0])
    with pytest.raises(BufferError):
        tensor.__dlpack__(copy=False)


@pytest.mark.parametrize("source", ["a.T", "a[:, ::2]", "a[1:, 1:]", "a[0, 0, ...]", "a[:0]"])
@pytest.mark.parametrize("library", [np, torch])
def test_strided_views_keep_their_values(library, source):
    view = eval(source, {"a": library.arange(12).reshape(3, 4)})
    for consumer in (np, torch):
        assert consumer.from_dlpack(from_dlpack(view)).tolist() == view.tolist()


@pytest.mark.parametrize("max_version", [None, (1, 0)], ids=["legacy", "versioned"])
@pytest.mark.parametrize("is_consumed", [False, True])
def test_the_producer_lives_exactly_as_long_as_the_last_export(max_version, is_consumed):
    array = np.ones(2)
    producer = weakref.ref(array)
    holder = from_dlpack(array).__dlpack__(max_version=max_version)
    if is_consumed:
        holder = torch.from_dlpack(holder)
    del array
    assert producer() is not None
    del holder
    assert producer() is None


def test_a_refused_capsule_is_left_for_another_consumer():
    dtype = torch.float4_e2m1fn_x2
    capsule = torch.empty(2, dtype=dtype).__dlpack__(max_version=(1, 0))
    with pytest.raises(TensorspanError):
        from_dlpack(capsule)
    assert torch.from_dlpack(capsule).dtype == dtype
