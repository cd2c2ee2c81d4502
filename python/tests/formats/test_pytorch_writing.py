import argparse
import inspect
import json
import math
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import torch

import tensorspan
from tensorspan import PythonObject, RawTensor, TensorspanError

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse .*:UserWarning")

VALUES = torch.arange(6.0).reshape(2, 3)
DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "float4_e2m1fn_x2"]
DTYPES += ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
DTYPES += ["complex32", "bcomplex32", "float8_e5m3fnu"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.pt"


def torch_load(path, mmap=False):
    return torch.load(path, weights_only=True, mmap=mmap)


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_every_dtype(path, mmap):
    bits = torch.arange(96, dtype=torch.uint8).reshape(3, 32)
    saved = {name: (bits % 2 if name == "bool" else bits.clone()).view(getattr(torch, name)) for name in DTYPES}
    tensorspan.save(path, saved)
    for loaded in torch_load(path, mmap), tensorspan.load(path, "torch"):
        assert list(loaded) == DTYPES
        for name, tensor in loaded.items():
            assert tensor.dtype == saved[name].dtype
            assert torch.equal(tensor.view(torch.uint8), saved[name].view(torch.uint8))


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_views_scalars_and_empty_tensors(path, mmap):
    saved = [VALUES.T, VALUES[:, ::2], VALUES[0].expand(4, 3), torch.tensor(7), torch.empty(0, 3), torch.empty(2, 0)]
    saved.append(torch.empty(0, dtype=torch.uint16))
    tensorspan.save(path, saved)
    torch.testing.assert_close(torch_load(path, mmap), saved, rtol=0, atol=0)
    tensorspan.save(path, np.arange(3)[::-1])
    assert torch_load(path, mmap).tolist() == [2, 1, 0]


def test_plain_values_keep_their_types(path):
    edges = [
        sign * 2**bits + step for bits in (0, 7, 8, 16, 31, 63, 64, 71, 72) for sign in (1, -1) for step in (-1, 0, 1)
    ]
    saved = {
        0: {1: None, "1": True, (1, "a"): False, b"\xff": 1.0, 2.5: (), None: [[], {}]},
        "integers": [*edges, 10**40, -(10**40), 2**2039 - 1, -(2**2039)],
        "floats": (-0.0, math.inf, math.nan, 0.1),
        "text": ["", "é😀\n", "x" * 70_000],
        "bytes": [b"", bytes(range(256))],
        "sets": [set(), {(2, b"b")}],
    }
    tensorspan.save(path, saved)
    assert repr(torch_load(path)) == repr(tensorspan.load(path)) == repr(saved)


@pytest.mark.parametrize("nested", [False, True])
def test_ties_are_one_storage_and_one_object(path, nested):
    # More than 256, past which the pickle's memo takes wider numbers.
    tensors = [torch.tensor([index]) for index in range(300)]
    flat = {f"{side}{index}": tensor for side in "ab" for index, tensor in enumerate(tensors)}
    tensorspan.save(path, [flat] if nested else flat)
    for loaded in torch_load(path), tensorspan.load(path):
        loaded = loaded[0] if nested else loaded
        assert list(loaded) == list(flat)
        assert all(loaded[f"a{index}"] is loaded[f"b{index}"] and loaded[f"b{index}"] == index for index in range(300))
    with zipfile.ZipFile(path) as archive:
        assert sum("/data/" in name for name in archive.namelist()) == 300
        assert archive.testzip() is None


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_sparse_tensors(path, mmap):
    repeated = scipy.sparse.coo_array(([1.0, 2.0, 4.0], ([1, 0, 1], [2, 0, 2])), shape=(2, 3))
    tensorspan.save(path, {"coo": VALUES.to_sparse(), "csr": VALUES.to_sparse_csr(), "repeated": repeated})
    loaded = torch_load(path, mmap)
    assert (loaded["coo"].is_coalesced(), loaded["csr"].layout) == (True, torch.sparse_csr)
    assert loaded["coo"].to_dense().tolist() == loaded["csr"].to_dense().tolist() == VALUES.tolist()
    assert loaded["repeated"].coalesce().to_dense().tolist() == [[2, 0, 0], [0, 0, 5]]


def test_metadata_comes_back_and_torch_does_not_see_it(path):
    metadata = {"note": "é", "step": 3, "betas": (0.9, 1.0)}
    tensorspan.save(path, {"w": VALUES}, metadata=metadata)
    assert repr(tensorspan.open(path).metadata) == repr(metadata)
    assert list(torch_load(path)) == ["w"]


def test_a_writer_aligns_its_tensors_and_goes_on_after_a_refusal(path):
    with tensorspan.Writer(path, alignment=4096) as writer:
        writer.add("a", np.arange(3, dtype="int8"))
        with pytest.raises(TensorspanError, match="no dtype for"):
            writer.add("b", np.zeros(1, ml_dtypes.float8_e3m4))
        writer.add("b", VALUES)
    loaded = torch_load(path, mmap=True)
    assert {name: tensor.tolist() for name, tensor in loaded.items()} == {"a": [0, 1, 2], "b": VALUES.tolist()}
    assert [tensor.data_ptr() % 4096 for tensor in loaded.values()] == [0, 0]


def test_shards_are_named_and_listed_as_transformers_expects(tmp_path):
    saved = {f"layer{index}": VALUES + index for index in range(3)}
    tensorspan.save(tmp_path, saved, format="pytorch", max_shard_size=48, metadata={"step": 1})
    first, second = (f"pytorch_model-0000{number}-of-00002.bin" for number in (1, 2))
    index = json.loads((tmp_path / "pytorch_model.bin.index.json").read_text())
    assert index == {"metadata": {"total_size": 72}, "weight_map": {"layer0": first, "layer1": first, "layer2": second}}
    torch.testing.assert_close(torch_load(tmp_path / first) | torch_load(tmp_path / second), saved)
    torch.testing.assert_close(tensorspan.load(tmp_path, "torch"), saved)
    assert tensorspan.open(tmp_path).metadata == {"step": 1}


def test_shards_replace_the_single_file_and_keep_nesting(tmp_path):
    tensorspan.save(tmp_path / "pytorch_model.bin", {"old": VALUES})
    tensorspan.save(tmp_path / "pytorch_model.bin.index.json", {"a": [VALUES, VALUES + 1]}, max_shard_size=24)
    assert not (tmp_path / "pytorch_model.bin").exists()
    torch.testing.assert_close(tensorspan.load(tmp_path, "torch"), {"a": [VALUES, VALUES + 1]})


@pytest.mark.parametrize("between", ["pt", "safetensors"])
def test_values_that_weights_only_takes_come_back_as_themselves(tmp_path, between):
    saved = [torch.bfloat16, 1 + 2j, torch.strided, {torch.float32: 1}, torch.per_tensor_affine]
    saved += [torch.device("cpu"), {torch.device("cuda", 1): 2}]
    torch.save(saved, tmp_path / "a.pt")
    tensorspan.save(tmp_path / f"b.{between}", tensorspan.load(tmp_path / "a.pt"))
    tensorspan.convert(tmp_path / f"b.{between}", tmp_path / "c.pt")
    assert torch_load(tmp_path / "c.pt") == saved


def test_harmless_records_are_built_by_torch(path):
    arguments = {
        "torch.device": ("cuda", 1),
        "torch.Size": ((2, 3),),
        "builtins.bytearray": (b"\xff",),
        "collections.Counter": ({3: 1},),
    }
    ordered = PythonObject("collections.OrderedDict", args=(), entries={"a": 1})
    tensorspan.save(path, [*(PythonObject(name, args=args) for name, args in arguments.items()), ordered])
    loaded = torch_load(path)
    assert loaded == [torch.device("cuda:1"), (2, 3), b"\xff", {3: 1}, {"a": 1}]
    assert [type(each).__name__ for each in loaded] == ["device", "Size", "bytearray", "Counter", "OrderedDict"]


def test_a_tensor_keeps_its_attributes(tmp_path, path):
    marked = VALUES.clone()
    marked.unit = ("m", 2)
    marked.config = argparse.Namespace(a=1)
    torch.save({"w": marked}, tmp_path / "source.pt")
    tensorspan.convert(tmp_path / "source.pt", path)
    loaded = torch.load(path, weights_only=False)["w"]
    assert (loaded.unit, loaded.config, loaded.tolist()) == (("m", 2), marked.config, VALUES.tolist())
    assert tensorspan.open(path).info("w").attributes == tensorspan.open(tmp_path / "source.pt").info("w").attributes


def test_refuses_an_attribute_that_is_a_property_of_tensors(path):
    names = [name for name in dir(torch.Tensor) if inspect.isdatadescriptor(inspect.getattr_static(torch.Tensor, name))]
    assert "shape" in names
    for name in names:
        with pytest.raises(TensorspanError, match=f'cannot have "{name}" as the name of an attribute'):
            tensorspan.save(path, RawTensor("dense", "float32", (2, 3), {"data": VALUES}, {name: 1}))


def test_training_resumes_in_torch_from_a_checkpoint_that_we_saved_again(tmp_path, path):
    def start(seed):
        torch.manual_seed(seed)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout())
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
        return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])

    def train(model, optimizer, scheduler):
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.randn(8, 3)).square().mean().backward()
            optimizer.step()
            scheduler.step()
        return model.state_dict(), scheduler.get_last_lr()

    first = start(0)
    train(*first)
    torch.save({"parts": [part.state_dict() for part in first], "rng": torch.get_rng_state()}, tmp_path / "torch.pt")
    expected = train(*first)

    tensorspan.save(path, tensorspan.load(tmp_path / "torch.pt"))
    second, checkpoint = start(1), torch_load(path)
    for part, state in zip(second, checkpoint["parts"], strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(checkpoint["rng"])
    torch.testing.assert_close(train(*second), expected, rtol=0, atol=0)


STAND_IN = {"__python_object__": "a.B", "uses_new": False} | dict.fromkeys(
    ["args", "kwargs", "state", "items", "entries"]
)
UNSORTED = {"values": np.ones(2), "indices": np.array([1, 0]), "indptr": np.array([0, 2])}


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ({"a": [2**2039]}, {}, r'"a\.0" is an integer of over 2040 bits'),
        ({"a": {PythonObject("my.Color", args=(1,)): 1}}, {"objects": "data"}, r'"a" has a "my\.Color" as a key'),
        ({"a": STAND_IN}, {}, '"a" is a dict with the keys that stand for a Python object'),
        ({"a": RawTensor("sparse_csr", "float64", (1, 2), UNSORTED)}, {}, '"a".*sorted and distinct.*row 0'),
        ({"a": RawTensor("dense", "float4_e2m1fn", (2, 1), {"data": np.zeros(1, "uint8")})}, {}, "even last dim"),
        ({"a": tensorspan.quantize(np.zeros(32, "float32"), "q8_0")}, {}, '"a".*only dense and sparse'),
        ({}, {"compress": True}, "no compress option"),
        ({}, {"checksum": "sha256"}, "crc32"),
        ({}, {"alignment": 100}, "power of two"),
        ({}, {"objects": "all"}, 'objects must be "keep" or "data"'),
        ({}, {"version": "1"}, "no version option"),
    ],
)
def test_refuses_by_name_and_leaves_no_file(tmp_path, path, value, options, message):
    with pytest.raises(TensorspanError, match=message):
        tensorspan.save(path, value, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: PythonObject("a.B", state=x)], ids=["list", "record"])
def test_the_deepest_value_that_is_saved_can_be_loaded(path, wrap):
    saved = VALUES.to_sparse()
    for _ in range(170):
        saved = wrap(saved)
    with pytest.raises(TensorspanError, match="nested too deeply"):
        while True:
            tensorspan.save(path, saved := wrap(saved), sync=False, objects="data")
    assert type(tensorspan.load(path)) is type(saved)


def test_reads_the_released_file():
    path = Path(__file__).with_name("released") / "pytorch.pt"
    loaded = tensorspan.load(path)
    assert loaded["model"]["w"].tolist() == VALUES.tolist()
    assert loaded["model"]["tied"] is loaded["model"]["w"]
    assert loaded["state"] == {0: (1.0, None, b"\x00\xff", {7})}
    assert loaded["config"] == PythonObject("argparse.Namespace", args=(), state={"lr": 0.1}, uses_new=True)
    assert tensorspan.open(path).metadata == {"note": "released", "step": 3}
