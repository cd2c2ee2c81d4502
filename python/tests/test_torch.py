"""`tensorspan.torch`, against `safetensors.torch`."""

import inspect
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import safetensors
import safetensors.torch as theirs
import torch

import tensorspan
import tensorspan.torch as ours

ROOT = Path(__file__).parents[2]
DTYPES = [torch.bool, torch.uint8, torch.uint16, torch.int64, torch.bfloat16, torch.float8_e4m3fn, torch.complex64]
TENSORS = {
    **{str(dtype): torch.arange(6).reshape(2, 3).to(dtype) for dtype in DTYPES},
    "scalar": torch.tensor(1.5),
    "empty": torch.zeros(0, 2),
    "parameter": torch.nn.Parameter(torch.ones(2)),
}


def described(tensors):
    return [
        (name, each.dtype, each.shape, each.detach().to(torch.complex64).tolist()) for name, each in tensors.items()
    ]


def tied_model():
    model = torch.nn.ModuleDict({"wte": torch.nn.Embedding(4, 2), "head": torch.nn.Linear(2, 4)})
    model.head.weight = model.wte.weight
    return model


@pytest.mark.parametrize("name", ours.__all__)
def test_each_function_has_the_same_parameters(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(each.name, each.kind, each.default) for each in signature.parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("writer", [ours, theirs])
@pytest.mark.parametrize("name", ["a.safetensors", "a.bin", "a", "a.index.json"])
def test_both_libraries_read_the_same_from_each_other(tmp_path, writer, name):
    path = tmp_path / name
    writer.save_file(TENSORS, path, metadata={"format": "pt"})
    assert described(ours.load_file(path)) == described(theirs.load_file(path))
    assert sorted(described(ours.load(path.read_bytes()))) == sorted(described(TENSORS))
    assert safetensors.safe_open(path, "pt").metadata() == {"format": "pt"}
    assert (writer.save(TENSORS, {"format": "pt"}), list(tmp_path.iterdir())) == (path.read_bytes(), [path])


def test_shared_and_strided_tensors_keep_their_names(tmp_path):
    matrix = torch.arange(6.0).reshape(2, 3)
    row = matrix[:1]
    tensors = {
        "a.weight": matrix,
        "b.weight": matrix,
        "t": matrix.T,
        "row": row,
        "same": row.as_strided((1, 3), (9, 1)),
    }
    ours.save_file(tensors, tmp_path / "a")
    assert sorted(described(theirs.load_file(tmp_path / "a"))) == sorted(described(tensors))


def test_saving_a_file_leaves_the_shards_of_its_name(tmp_path):
    tensorspan.save(tmp_path, {"a": torch.ones(4), "b": torch.ones(4)}, max_shard_size=16, sync=False)
    ours.save_file(TENSORS, tmp_path / "model.safetensors")
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("writer", [ours, theirs])
@pytest.mark.parametrize("reader", [ours, theirs])
def test_a_model_with_ties_goes_either_way(tmp_path, writer, reader):
    saved, loaded, path = tied_model(), tied_model(), tmp_path / "a"
    writer.save_model(saved, str(path))
    assert sorted(reader.load_file(path)) == ["head.bias", "head.weight"]
    assert reader.load_model(loaded, path) == (set(), [])
    assert described(loaded.state_dict()) == described(saved.state_dict())
    other = torch.nn.Linear(1, 1, bias=False)
    assert reader.load_model(other, path, strict=False)[0] == {"weight"}
    with pytest.raises(RuntimeError, match=r'Missing key\(s\) in state_dict: "weight"'):
        reader.load_model(other, path)


@pytest.mark.parametrize("library", [ours, theirs])
def test_mistakes_raise_the_same_classes(tmp_path, library):
    path = tmp_path / "a"
    for tensors in ([torch.ones(1)], {"a": 1}, {"a": {"b": torch.ones(1)}}, {"a": torch.ones(1).to_sparse()}):
        with pytest.raises(ValueError, match=r"dict|Tensor|sparse"):
            library.save_file(tensors, path)
    with pytest.raises(TypeError):
        library.save_file(TENSORS, path, {"step": 1})
    with pytest.raises(FileNotFoundError):
        library.load_file(path)


def test_a_device_is_a_name_an_object_or_the_number_of_a_gpu(tmp_path):
    ours.save_file({"a": torch.ones(1)}, tmp_path / "a")
    assert ours.load_file(tmp_path / "a", device=torch.device("cpu"))["a"].is_cpu
    assert ours.load_file(filename=tmp_path / "a", device="meta")["a"].is_meta
    with pytest.raises(tensorspan.TensorspanError, match=r"cuda:99|GPU"):
        ours.load_file(tmp_path / "a", 99)


def test_importing_tensorspan_leaves_pytorch_alone():
    code = "from tensorspan import *; import sys; print('torch' in sys.modules or 'torch' in dir())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_version_is_that_of_the_npm_package_and_the_wheel():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tensorspan.__version__ == json.loads((ROOT / "package.json").read_text())["version"] == wheel["version"]
