import argparse
import collections
import enum
import json
import os
import random
import warnings
import zipfile

import numpy as np
import pytest
import torch
from pytorch_files import by_hand, members_of, write_archive

import tensorspan
from tensorspan import PythonObject

LAYOUTS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def saved(tmp_path):
    def save(value, is_zip=True, protocol=2):
        torch.save(value, tmp_path / "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
        return tmp_path / "a.pt"

    return save


def assert_same(found, expected):
    if isinstance(expected, np.ndarray):
        expected = torch.from_numpy(expected.astype(expected.dtype.newbyteorder("=")))
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected.detach(), rtol=0, atol=0)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        assert isinstance(found, list if isinstance(expected, list) else tuple)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.number):
        assert found == expected.item()
        assert isinstance(found, type(expected.item()))
    else:
        assert (found, type(found)) == (expected, type(expected))


def training_state():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    return {
        "model": model.state_dict(),
        "parameters": list(model.parameters()),
        "optimizer": {"state": {0: {"step": torch.tensor(3.0)}}, "groups": [{"betas": (0.9, 1.0), "fused": None}]},
        "milestones": collections.Counter([30, 80, 80]),
        "history": collections.defaultdict(list, {("loss", 1): [0.5, float("inf")]}),
        "rng": [torch.get_rng_state(), np.random.RandomState(1).get_state(), random.Random(1).getstate()],
        "scalars": [np.float64(0.1), np.float32(0.1), np.float16(0.1), np.int8(-3), np.uint64(2**64 - 1), np.True_],
        "arrays": [
            np.arange(6.0).reshape(2, 3).T,
            np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
            np.arange(3, dtype=">i4"),
            np.zeros((0, 2), "f4"),
            np.array(1j),
        ],
        "integers": [0, 255, 65535, -1, 2**31, -(2**63), 2**63, -(2**64), -(10**40), 256**300],
        "others": [b"", bytes(range(256)), {1, "a"}, set(), "naïve 🙂" * 100, True, torch.Size([2, 3]), ()],
    }


@LAYOUTS
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_a_training_checkpoint_loads_whole(saved, is_zip, protocol):
    state = training_state()
    path = saved(state, is_zip, protocol)
    assert_same(tensorspan.load(path, "torch"), state)
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.format, checkpoint.version) == ("pytorch", "zip" if is_zip else "legacy")
        assert checkpoint.get("optimizer.state.0.step") == 3
        assert checkpoint.verify().unchecked == (6 if is_zip else len(checkpoint))


@pytest.mark.parametrize("extension", ["safetensors", "zt", "pt"])
def test_a_training_checkpoint_survives_conversion(saved, tmp_path, extension):
    state = training_state()
    del state["arrays"][-1], state["integers"][-1]
    tensorspan.convert(saved(state), tmp_path / f"b.{extension}", sync=False)
    assert_same(tensorspan.load(tmp_path / f"b.{extension}", "torch"), state)


DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float8_e5m3fnu",
    "complex32",
    "bcomplex32",
    "float4_e2m1fn_x2",
]


@LAYOUTS
def test_every_dtype_keeps_its_bits(saved, is_zip):
    bits = torch.arange(96, dtype=torch.uint8).reshape(3, 32)
    state = {name: (bits % 2 if name == "bool" else bits.clone()).view(getattr(torch, name)) for name in DTYPES}
    for name, found in tensorspan.load(saved(state, is_zip), "torch").items():
        assert found.dtype == state[name].dtype
        assert torch.equal(found.view(torch.uint8), state[name].view(torch.uint8))


def views():
    base = torch.arange(600.0).reshape(20, 30)
    return {
        "base": base,
        "tied": base.detach(),
        "transposed": base.T,
        "gapped": base[3::2, 1::7],
        "expanded": base[19].expand(4, 30),
        "scalar": base[19, 29],
        "empty": base[20:],
        "alone": torch.arange(100)[90:],
    }


def rezipped(path, compression):
    return write_archive(path, dict(reversed(members_of(path).items())), compression)


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("form", ["zip", "legacy", "stored", "deflated"])
def test_views_of_one_storage_alias_within_a_load_and_not_between_two(saved, tmp_path, form, mmap):
    path = saved(views(), form != "legacy")
    if form in ("stored", "deflated"):
        rezipped(path, zipfile.ZIP_STORED if form == "stored" else zipfile.ZIP_DEFLATED)
    state = tensorspan.load(path, "torch", mmap=mmap)
    assert_same(state, views())
    assert state["tied"] is state["base"]
    assert state["transposed"].stride() == (1, 30)
    state["scalar"].fill_(-1)
    assert state["base"][19, 29] == state["transposed"][29, 19] == state["expanded"][2, 29] == -1

    with tensorspan.open(path, "torch", mmap=mmap) as checkpoint:
        assert checkpoint.info("tied").alias_of == "base"
        checkpoint.get("base").zero_()
        assert_same({name: checkpoint.get(name, verify=True) for name in checkpoint}, views())
    tensorspan.convert(path, tmp_path / "b.safetensors", sync=False)
    assert_same(tensorspan.load(tmp_path / "b.safetensors", "torch"), views())


def test_lazy_signs_are_applied_and_leave_the_storage_alone(saved):
    z = torch.tensor([[1 + 2j, 3 - 4j], [5j, 6]])
    state = [z, z.conj(), z.conj().T[1], torch._neg_view(z), torch._neg_view(z.conj()), z.clone().conj().imag]
    assert_same(tensorspan.load(saved(state), "torch"), [each.resolve_conj().resolve_neg() for each in state])


def test_a_big_endian_file_loads_as_it_does_in_torch(saved):
    base = torch.arange(40.0)
    path = saved([base[20:], base[::3], torch.tensor([1 + 2j]), torch.tensor([3, 4])])
    members = members_of(path) | {"byteorder": b"big"}
    for key, dtype in enumerate(["f4", "c8", "i8"]):
        members[f"data/{key}"] = np.frombuffer(members[f"data/{key}"], dtype).byteswap().tobytes()
    state = tensorspan.load(write_archive(path, members), "torch")
    assert_same(state, torch.load(path))
    assert state[0][0] == 20


def test_a_file_without_checksums_loads(saved):
    torch.serialization.set_crc32_options(False)
    try:
        path = saved(views())
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(tensorspan.load(path, "torch"), views())
    assert tensorspan.open(path).verify().checked == 0


def test_a_bare_tensor_loads_and_tells_its_saved_device(saved):
    path = saved(torch.arange(3))
    members = members_of(path)
    members["data.pkl"] = members["data.pkl"].replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:1")
    assert tensorspan.load(write_archive(path, members)).tolist() == [0, 1, 2]
    assert tensorspan.open(path).info("0").device == "cuda:1"


def test_attributes_go_to_the_info(saved):
    state = {"tensor": torch.ones(2), "parameter": torch.nn.Parameter(torch.zeros(2))}
    for each in state.values():
        each.note = {"sharded": True}
    path = saved(state)
    assert_same(tensorspan.load(path, "torch"), state)
    assert [tensorspan.open(path).info(name).attributes for name in state] == [{"note": {"sharded": True}}] * 2
    state["parameter"].master = torch.full((1,), 7)
    assert tensorspan.load(saved(state))["parameter"].args[3]["master"].tolist() == [7]


class Phase(enum.Enum):
    TRAIN = 1


@pytest.mark.parametrize("protocol", [2, 5])
def test_other_classes_are_plain_values_or_records(saved, protocol):
    values = [
        (torch.device("cuda", 1), PythonObject("torch.device", args=("cuda", 1))),
        (bytearray(b"a\xff"), b"a\xff"),
        (frozenset([1]), {1}),
        (torch.bfloat16, PythonObject("torch.bfloat16")),
        (1 + 2j, PythonObject("builtins.complex", args=(1.0, 2.0))),
        (np.complex64(1 + 2j), PythonObject("builtins.complex", args=(1.0, 2.0))),
        (argparse.Namespace(lr=0.1), PythonObject("argparse.Namespace", args=(), state={"lr": 0.1}, uses_new=True)),
        ({Phase.TRAIN: 5}, {PythonObject(f"{__name__}.Phase", args=(1,)): 5}),
        (collections.deque([1]), PythonObject("collections.deque", args=(), items=[1])),
    ]
    given, expected = zip(*values, strict=True)
    assert tensorspan.load(saved(given, protocol=protocol)) == expected


@LAYOUTS
def test_the_tensors_of_a_whole_module_are_reachable(saved, is_zip):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4))
    model[0].parents = [model]
    path = saved({"model": model, "by_parameter": {model[0].weight: 1}}, is_zip)
    state = tensorspan.load(path, "torch")
    layer = state["model"].state["_modules"]["0"]
    assert layer.name == "torch.nn.modules.linear.Linear"
    assert_same(layer.state["_parameters"], dict(model[0].named_parameters()))
    assert layer.state["parents"][0] is state["model"]
    assert state["by_parameter"].args[0][0][0] is layer.state["_parameters"]["weight"]
    assert tensorspan.open(path).names[0] == "model.state._modules.0.state._parameters.weight"


@LAYOUTS
def test_coo_and_csr_load_as_sparse_and_other_kinds_as_records(saved, is_zip):
    dense = torch.tensor([[0.0, 2.0], [3.0, 0.0]])
    with warnings.catch_warnings(action="ignore"):
        others = [dense.to_sparse_csc(), torch.quantize_per_tensor(dense, 0.5, 1, torch.qint8), dense.to("meta")]
        path = saved([dense.to_sparse(), dense.to_sparse_csr(), *others], is_zip)
        coo, csr, csc, quantized, meta = tensorspan.load(path, "torch")
    assert (coo.layout, csr.layout) == (torch.sparse_coo, torch.sparse_csr)
    assert_same([coo.to_dense(), csr.to_dense()], [dense, dense])
    assert csc.args[1][2].tolist() == [3, 2]
    assert (quantized.args[0].tolist(), quantized.args[4][1:]) == ([1, 5, 7, 1], (0.5, 1))
    assert meta.name == "torch._utils._rebuild_meta_tensor_no_storage"


def test_python_2_spellings_load(tmp_path):
    pairs = b"](](U\x01aI12345678901\ne](U\x01bT\x02\0\0\0\xff\xfeee"
    path = by_hand(tmp_path / "a.pt", b"ccollections\nOrderedDict\n" + pairs + b"\x85R")
    assert tensorspan.load(path) == {"a": 12345678901, "b": b"\xff\xfe"}


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_in_a_pickle_runs(saved, tmp_path, protocol):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = saved({"trap": Trap()}, protocol=protocol)
    assert tensorspan.load(path) == {"trap": PythonObject("posix.mkdir", args=(str(tmp_path / "ran"),))}
    assert not (tmp_path / "ran").exists()
    torch.load(path, weights_only=False)
    assert (tmp_path / "ran").exists()


def test_a_model_folder_loads_its_weights_and_not_the_trainers_files(tmp_path):
    state = {"a": torch.ones(2), "b": torch.zeros(3)}
    for name in ("optimizer.pt", "training_args.bin", "rng_state.pth"):
        torch.save({"step": 1}, tmp_path / name)
    shards = {name: f"pytorch_model-0000{number}-of-00002.bin" for number, name in enumerate(state, 1)}
    for name, shard in shards.items():
        torch.save({name: state[name]}, tmp_path / shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    for name in ("", "pytorch_model.bin", "pytorch_model.bin.index.json"):
        assert_same(tensorspan.load(tmp_path / name, "torch"), state)
    torch.save({"single": 1}, tmp_path / "pytorch_model.bin")
    assert tensorspan.load(tmp_path) == {"single": 1}
    tensorspan.save(tmp_path / "model.safetensors", {"preferred": 1}, sync=False)
    assert tensorspan.load(tmp_path) == {"preferred": 1}


def sharded(folder, shards, listed):
    for number, shard in enumerate(shards):
        torch.save(shard, folder / f"{number}.bin")
    weight_map = {name: f"{number}.bin" for name, number in listed.items()}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


def test_shards_keep_their_plain_values_nesting_and_ties(tmp_path):
    a, b, c, d = torch.arange(8.0).reshape(4, 2)
    first = {"a": a, "tied": a, "a._extra_state": {"scale": b, "mode": "max"}, "epoch": 3, "ema": {"c": c}}
    second = {"ema": {"d": d}, "epoch": 3, 7: None, "z": a + 1}
    listed = {"z": 1, "a": 0, "tied": 0, "a._extra_state": 0, "ema.d": 1}
    tensorspan.convert(sharded(tmp_path, [first, second], listed), tmp_path / "b.zt", sync=False)
    for path in tmp_path / "pytorch_model.bin.index.json", tmp_path / "b.zt":
        state, expected = tensorspan.load(path, "torch"), first | second | {"ema": {"d": d, "c": c}}
        assert state.keys() == expected.keys()
        assert_same({key: state[key] for key in expected}, expected)
        assert state["tied"] is state["a"]


@pytest.mark.parametrize(
    ("second", "message"),
    [({"b": torch.ones(1), "step": 2}, 'different values for the key "step"'), ([1], '"1.bin" holds a list')],
)
def test_shards_that_cannot_be_joined_are_refused(tmp_path, second, message):
    with pytest.raises(tensorspan.FormatError, match=message):
        tensorspan.load(sharded(tmp_path, [{"a": torch.ones(1), "step": 1}, second], {"a": 0, "b": 1}))


def test_attributes_that_safetensors_cannot_hold_are_dropped_only_on_request(saved, tmp_path):
    marked = torch.ones(2)
    marked.note = 1
    source, target = saved({"w": marked}), tmp_path / "b.safetensors"
    with pytest.raises(tensorspan.TensorspanError, match=r"attributes.*strict"):
        tensorspan.convert(source, target)
    assert "Attributes are dropped" in str(tensorspan.convert(source, target, strict=False, sync=False))
    assert tensorspan.load(target)["w"].tolist() == [1, 1]


def test_the_public_samples_load(samples):
    for name in ("test.pt", "test_with_key.pt"):
        assert_same(tensorspan.load(samples / "pytorch" / name, "torch"), torch.load(samples / "pytorch" / name))
