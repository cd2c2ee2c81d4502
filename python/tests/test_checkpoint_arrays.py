import warnings

import jax
import ml_dtypes
import msgspec
import numpy as np
import pytest
import torch
from scipy import sparse

import tensorspan
from tensorspan import RawTensor, TensorspanError, _native
from tensorspan._arrays import from_dlpack, to_array
from tensorspan._values.message_decoder import MessageDecoder
from tensorspan._values.message_encoder import MessageEncoder
from tensorspan._values.signatures import hints_for

# PyTorch says so once, for the first matrix below.
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 0, -3]], "float32")
UNSORTED = sparse.csr_array((np.array([1, 2, 4], "float32"), [3, 0, 3], [0, 3, 3]), shape=(2, 4))
SPARSE = {
    **{f"scipy {name}": sparse.coo_array(DENSE).asformat(name) for name in ("csr", "csc", "coo", "bsr", "dia", "lil")},
    "scipy dok": sparse.dok_matrix(DENSE),
    "scipy 1-d": sparse.csr_array(DENSE[1]),
    "scipy empty": sparse.csr_array((3, 2), dtype="float32"),
    "scipy unsorted with repeats": UNSORTED,
    "scipy coo with repeats": UNSORTED.tocoo(),
    "torch csr": torch.tensor(DENSE).to_sparse_csr(),
    "torch int32": torch.sparse_csr_tensor(
        torch.arange(2).int(), torch.ones(1).int(), [5.0], (1, 2), check_invariants=True
    ),
    "torch csc": torch.tensor(DENSE).to_sparse_csc(),
    "torch bsr": torch.tensor(DENSE).to_sparse_bsr((2, 2)),
    "torch coo 3-d": torch.tensor(DENSE).reshape(2, 2, 2).to_sparse(),
    "torch uncoalesced": torch.sparse_coo_tensor([[1, 0, 1]], [1.0, 2, 4], (3,), check_invariants=True),
}


def densify(value):
    return value.to_dense().numpy() if isinstance(value, torch.Tensor) else value.toarray()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zt"


def over_the_bridge(value, library, function=None):
    encoder = MessageEncoder(from_dlpack, {})
    wire = msgspec.msgpack.decode(msgspec.msgpack.encode(encoder.encode(value, "value")))
    return MessageDecoder(encoder.tensors, (), {}, library, to_array).decode_each([wire], hints_for(function or print))[
        0
    ]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int32", "bool"])
def test_bits_survive_from_any_library_to_any_other(any_path, dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    bits = np.arange(256, dtype="uint8") & (1 if dtype == "bool" else 255)
    value = {
        "numpy": bits.view(kind),
        "torch": torch.tensor(bits).view(getattr(torch, dtype)),
        "jax": jax.numpy.asarray(bits.view(kind)),
    }
    tensorspan.save(any_path, value, sync=False)
    for library, original in value.items():
        for loaded in tensorspan.load(any_path, library).values():
            assert (type(loaded), loaded.dtype) == (type(original), original.dtype)
            assert bytes(from_dlpack(loaded)) == bits.tobytes()


def test_training_resumes_from_a_model_and_an_optimizer(any_path):
    def make():
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3))
        model[2].weight = model[0].weight
        return model, torch.optim.Adam(model.parameters())

    def step(model, adam):
        adam.zero_grad()
        model(torch.eye(3)).square().sum().backward()
        adam.step()

    model, adam = make()
    step(model, adam)
    tensorspan.save(any_path, {"model": model.state_dict(), "adam": adam.state_dict(), "bias": model[0].bias})
    loaded = tensorspan.load(any_path, "torch", map_location=torch.device("cpu"))
    assert torch.equal(loaded["bias"], model[0].bias)
    resumed, its_adam = make()
    resumed.load_state_dict(loaded["model"])
    its_adam.load_state_dict(loaded["adam"])
    step(model, adam)
    step(resumed, its_adam)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_parameters_and_lazy_views_are_saved_by_value(path):
    value = {
        "p": torch.nn.Parameter(torch.rand(2, 3)),
        "t": torch.rand(2, 3).T,
        "n": torch.tensor([1 + 2j]).conj().imag,
    }
    tensorspan.save(path, value)
    torch.testing.assert_close(tensorspan.load(path, "torch"), value, rtol=0, atol=0)


def test_a_copy_for_jax_is_not_in_shared_memory(tmp_path):
    tensorspan.save(tmp_path / "x.safetensors", {"a": np.ones(3, "float32"), "b": np.ones(3, "float32")})
    before = _native.stats()
    loaded = tensorspan.load(tmp_path / "x.safetensors", "jax", mmap=True)
    assert _native.stats()["copies"] > before["copies"]
    assert not any(_native.is_shared_range(array.unsafe_buffer_pointer(), 1) for array in loaded.values())
    assert _native.stats()["live_bytes"] <= before["live_bytes"]


def test_what_a_library_cannot_take_is_refused_by_name(path):
    tensorspan.save(path, {"fine": np.ones(1, "int8"), "wide": np.array([2**40])})
    with pytest.raises(TensorspanError, match=r"'wide' from .*JAX_ENABLE_X64"):
        tensorspan.load(path, "jax")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.nn.ReLU(), r"torch\.nn\..*ReLU\. Save its state_dict"),
        (torch.empty(2, device="meta"), "on meta"),
        (torch.ones(2, 2).to_sparse(1), "hybrid"),
        (RawTensor("dense", "float4_e2m1fn", [2], {"data": [0]}), r"\.parts\['data'\]"),
        (RawTensor("x", None, [1], {"data": np.ones(1)}, {"a": np.ones(1)}), "attributes cannot hold a tensor"),
    ],
)
def test_what_cannot_be_saved_is_refused_with_its_path(path, value, message):
    with pytest.raises(TensorspanError, match=rf"Cannot save value\['x'\].*{message}"):
        tensorspan.save(path, {"x": value})


@pytest.mark.parametrize("name", SPARSE)
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_a_sparse_tensor_keeps_its_values_in_a_file_and_over_the_bridge(path, name, library):
    tensorspan.save(path, {"x": SPARSE[name]}, version="1.2", sync=False)
    for found in (tensorspan.load(path, library)["x"], over_the_bridge(SPARSE[name], library)):
        assert found.layout is not torch.strided if library == "torch" else sparse.issparse(found)
        np.testing.assert_array_equal(densify(found), densify(SPARSE[name]), strict=True)


def test_pytorch_gets_sorted_and_distinct_columns():
    found = over_the_bridge(UNSORTED, "torch")
    assert (found.col_indices().tolist(), found.values().tolist()) == ([0, 3], [2, 5])
    assert not over_the_bridge(UNSORTED.tocoo(), "torch").is_coalesced()
    assert over_the_bridge(SPARSE["scipy coo"], "torch").is_coalesced()


def test_a_sparse_dtype_that_scipy_lacks_is_a_raw_tensor_that_saves_again(path):
    original = torch.tensor(DENSE).bfloat16().to_sparse_csr()
    tensorspan.save(path, {"x": original})
    raw = tensorspan.load(path)["x"]
    assert (type(raw), raw.layout, raw.dtype, raw.shape) == (RawTensor, "sparse_csr", "bfloat16", (2, 4))
    tensorspan.save(path, {"x": raw})
    assert torch.equal(tensorspan.load(path, "torch")["x"].to_dense(), original.to_dense())


def test_packed_float4_is_pytorchs_own_type_or_a_raw_tensor(tmp_path):
    path, pairs = tmp_path / "x.safetensors", torch.arange(6, dtype=torch.uint8).reshape(2, 3)
    tensorspan.save(path, {"x": pairs.view(torch.float4_e2m1fn_x2)})
    raw = tensorspan.load(path)["x"]
    assert (raw.dtype, raw.shape, raw.parts["data"].tobytes()) == ("float4_e2m1fn", (2, 6), bytes(range(6)))
    for found in (tensorspan.load(path, "torch")["x"], over_the_bridge(raw, "torch")):
        assert found.dtype is torch.float4_e2m1fn_x2
        assert torch.equal(found.view(torch.uint8), pairs)


def test_a_raw_tensor_crosses_the_bridge_whole():
    raw = RawTensor("blocks", None, (8,), {"q": np.ones(4, "uint8")}, {"bits": (4, 1.0)}, {"q": "nibbles"})
    found = over_the_bridge(raw, "torch")
    assert (found.layout, found.dtype, found.shape) == ("blocks", None, (8,))
    assert (found.attributes, found.part_types) == ({"bits": (4, 1.0)}, {"q": "nibbles"})
    assert found.parts["q"].data_ptr() == raw.parts["q"].ctypes.data


def test_an_annotation_chooses_the_sparse_library():
    def for_scipy(x: sparse.csr_array): ...
    def for_torch(x: torch.Tensor): ...

    assert type(over_the_bridge(UNSORTED, "torch", for_scipy)) is sparse.csr_array
    assert type(over_the_bridge(UNSORTED, "numpy", for_torch)) is torch.Tensor


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("layout", "indices", "message"),
    [
        ("sparse_csr", {"indices": [4], "indptr": [0, 1, 1]}, "out of range"),
        ("sparse_csr", {"indices": [0], "indptr": [0, 9, 1]}, "must rise"),
        ("sparse_csr", {"indices": [0], "indptr": [0, 1]}, "indptr has shape"),
        ("sparse_coo", {"coords": [[0], [-1]]}, "out of range"),
        ("sparse_coo", {"coords": [[0.0], [1.0]]}, "not int64"),
        ("sparse_coo", {}, "parts must be"),
    ],
)
def test_bad_indices_reach_neither_a_library_nor_a_file(path, library, layout, indices, message):
    parts = {"values": np.ones(1), **{role: np.array(each) for role, each in indices.items()}}
    bad = RawTensor(layout, "float64", (2, 4), parts)
    with pytest.raises(TensorspanError, match=message):
        over_the_bridge(bad, library)
    with pytest.raises(TensorspanError, match='"x"'):
        tensorspan.save(path, {"x": bad})
