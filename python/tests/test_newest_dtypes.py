"""complex32, bcomplex32 and float8_e5m3fnu, which not every library or format has."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tensorspan
from tensorspan import TensorspanError, _native, from_dlpack, share
from tensorspan._arrays import to_array

pytestmark = pytest.mark.filterwarnings("ignore:.*Complex.*:UserWarning")

COMPLEX = ["complex32", "bcomplex32"]
NAMES = [*COMPLEX, "float8_e5m3fnu"]


def every_pattern(name):
    if name not in COMPLEX:
        return torch.arange(256, dtype=torch.uint8).view(getattr(torch, name))
    halves = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    return torch.stack([halves, halves.roll(12345)], -1).view(getattr(torch, name))[:, 0]


def bytes_of(tensor):
    return tensor.contiguous().view(torch.uint8).numpy().tobytes()


def wide(tensor):
    return tensor.to(torch.complex128).numpy().view("f8")


@pytest.mark.parametrize("name", NAMES)
def test_loads_into_each_library_that_has_it(tmp_path, name):
    torch.save(saved := every_pattern(name), path := tmp_path / "x.pt")
    found = tensorspan.load(path, "torch")
    assert (found.dtype, bytes_of(found)) == (saved.dtype, bytes_of(saved))
    array = tensorspan.load(path)
    assert (array.dtype, array.tobytes()) == (getattr(ml_dtypes, name), bytes_of(saved))
    tensorspan.save(path, array, sync=False)
    assert (torch.load(path).dtype, bytes_of(torch.load(path))) == (saved.dtype, bytes_of(saved))
    with pytest.raises(TensorspanError, match=f"JAX has no {name}"):
        tensorspan.load(path, "jax")


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("lazily", [torch.conj, torch._neg_view, lambda x: x.conj()._neg_view()])
def test_lazy_signs_are_applied(tmp_path, name, lazily):
    stored = every_pattern(name).reshape(256, 256).T[::2]
    expected = wide(lazily(stored.to(torch.complex128).contiguous()).resolve_conj().resolve_neg())
    torch.save(lazily(stored), tmp_path / "theirs.pt")
    tensorspan.save(tmp_path / "ours.pt", lazily(stored), sync=False)
    for found in tensorspan.load(tmp_path / "theirs.pt", "torch"), torch.load(tmp_path / "ours.pt"):
        assert found.dtype == stored.dtype
        np.testing.assert_array_equal(wide(found.contiguous()), expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_views_share_memory_at_any_offset_and_direction(name, library):
    dtype = np.dtype(getattr(ml_dtypes, name))
    base = share(from_dlpack(np.array([1, 2, 4, 8]).astype(dtype)))
    for tensor in base, _native.view(base, [4], [-1], 3 * dtype.itemsize):
        back = to_array(from_dlpack(to_array(tensor, library)), "numpy")
        assert (back.dtype, back.astype("c8").tolist()) == (dtype, [1, 2, 4, 8][:: tensor.strides[0]])
    assert from_dlpack(to_array(base, library))._address == base._address
    # A complex number may start between two of its kind.
    shifted = _native.view(base, [3], [1], dtype.alignment)
    assert bytes(from_dlpack(to_array(shifted, library))) == bytes(shifted)


@pytest.mark.parametrize("name", NAMES[1:])
def test_dlpack_refuses_what_it_has_no_code_for(name):
    with pytest.raises(TensorspanError, match=f"DLPack has no {name}"):
        torch.from_dlpack(from_dlpack(every_pattern(name)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("extension", ["safetensors", "zt", "mega", "gguf", "npz", "npy"])
def test_other_formats_refuse_it_by_name(tmp_path, name, extension):
    with pytest.raises(TensorspanError, match=name) as raised:
        tensorspan.save(tmp_path / f"x.{extension}", {"w": every_pattern(name)})
    assert raised.value.code == "ERR_UNSUPPORTED"


def test_reads_the_complex32_that_numpy_saves(tmp_path):
    np.save(tmp_path / "x.npy", array := np.array([1 + 2j, -0.5j]).astype(ml_dtypes.complex32))
    found = tensorspan.load(tmp_path / "x.npy")
    assert (found.dtype, found.tobytes()) == (array.dtype, array.tobytes())


def test_converting_casts_the_float_and_refuses_to_drop_a_sign(tmp_path):
    source, target = tmp_path / "a.pt", tmp_path / "b.pt"
    torch.save(saved := {name: every_pattern(name) for name in NAMES}, source)
    tensorspan.convert(source, target, dtype="float32", sync=False)
    found = torch.load(target)
    assert [each.dtype for each in found.values()] == [torch.complex32, torch.bcomplex32, torch.float32]
    np.testing.assert_array_equal(found["float8_e5m3fnu"], saved["float8_e5m3fnu"].float())

    torch.save({"w": torch.tensor([0, 1.5, 114688])}, source)
    tensorspan.convert(source, target, dtype="float8_e5m3fnu", sync=False)
    assert torch.load(target)["w"].float().tolist() == [0, 1.5, 114688]
    torch.save({"w": torch.tensor([1.5, -0.5])}, source)
    with pytest.raises(TensorspanError, match=r"-0\.5"):
        tensorspan.convert(source, target, dtype="float8_e5m3fnu")


@pytest.mark.parametrize("dtype", [torch.uint1, torch.uint4, torch.int4, torch.int7])
def test_integers_of_under_a_byte_are_not_saved_as_bytes(tmp_path, dtype):
    with pytest.raises(tensorspan.TensorspanError, match=f"{dtype}.*view"):
        tensorspan.save(tmp_path / "a.pt", {"a": torch.zeros(4, dtype=torch.uint8).view(dtype)})
