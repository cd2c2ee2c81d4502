"""Converting a model's folder to a folder."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorspan

CONFIG = (
    '\ufeff{\r\n\t"torch_dtype" : "float32", "name": "float32", "eps": 1E-05, "caf\\u00e9": "é",\r\n'
    '\t"text_config": {"dtype": "torch.float32", "vocabulary": {"dtype": 7}},\r\n'
    '\t"quantization_config": {"dtype": "float32"}\r\n}'
)


def make_folder(folder, name="model.safetensors", value=1.0, **options):
    folder.mkdir(parents=True, exist_ok=True)
    tensorspan.save(folder / name, {key: np.full(2, value, "float32") for key in "ab"}, sync=False, **options)
    (folder / "config.json").write_bytes(CONFIG.encode())
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def noted(report, code):
    return [name for note in report["notes"] if note["code"] == code for name in note["names"]]


@pytest.mark.parametrize("in_place", [False, True])
def test_only_the_dtypes_of_the_config_change(tmp_path, in_place):
    source = make_folder(tmp_path / "source")
    target = source if in_place else tmp_path / "a" / "b"
    report = tensorspan.convert(source, f"{target}/", dtype="bfloat16", sync=False)
    expected = CONFIG.replace('" : "float32"', '" : "bfloat16"').replace("torch.float32", "torch.bfloat16")
    assert (target / "config.json").read_bytes() == expected.encode()
    assert noted(report, "config") == ["config.json"]
    assert sorted(os.listdir(target)) == ["config.json", "model.safetensors"]


@pytest.mark.parametrize(
    ("name", "target_format", "expected"),
    [
        ("adapter_model.bin", None, "adapter_model.safetensors"),
        ("adapter_model.safetensors", "pytorch", "adapter_model.bin"),
        ("pytorch_model.fp16.bin", None, "model.fp16.safetensors"),
        ("model.safetensors", "pytorch", "pytorch_model.bin"),
        ("diffusion_pytorch_model.bin", None, "diffusion_pytorch_model.safetensors"),
        ("best.v2.pth", "pytorch", "best.v2.pth"),
        ("weights.gguf", "ztensor", "weights.zt"),
    ],
)
@pytest.mark.parametrize("max_shard_size", [None, 8])
def test_the_weights_keep_their_stem(tmp_path, name, target_format, expected, max_shard_size):
    source = make_folder(tmp_path / "source", name, max_shard_size=max_shard_size)
    tensorspan.convert(source, f"{tmp_path}/target/", format=target_format, sync=False)
    assert set(contents(tmp_path / "target")) == {"config.json", expected}


@pytest.mark.parametrize(
    ("name", "source", "target", "is_updated"),
    [
        ("model.safetensors", "model.safetensors", "model.safetensors", True),
        ("model.safetensors", ".", "model.safetensors", True),
        ("model.safetensors.index.json", "model.safetensors.index.json", "model.safetensors.index.json", True),
        ("pytorch_model.bin", "pytorch_model.bin", "model.safetensors", True),
        ("model.safetensors", "model.safetensors", "half.safetensors", False),
        ("model.safetensors", "model.safetensors", "model.gguf", False),
    ],
)
def test_the_config_follows_a_cast_of_the_models_own_file(tmp_path, monkeypatch, name, source, target, is_updated):
    monkeypatch.chdir(make_folder(tmp_path, name))
    tensorspan.convert(source, target, dtype="float16", sync=False)
    assert (b"float16" in (tmp_path / "config.json").read_bytes()) == is_updated


def test_an_adapters_file_keeps_its_stem_by_itself(tmp_path):
    source = make_folder(tmp_path / "source", "adapter_model.bin")
    tensorspan.convert(source / "adapter_model.bin", f"{tmp_path}/target/", sync=False)
    assert os.listdir(tmp_path / "target") == ["adapter_model.safetensors"]


def test_a_variant_has_one_index_and_no_stale_shard(tmp_path):
    make_folder(tmp_path, "model.fp16.safetensors", max_shard_size=8)
    with pytest.raises(tensorspan.TensorspanError, match="overwrite"):
        tensorspan.convert(tmp_path, tmp_path, overwrite=False)
    tensorspan.convert(tmp_path, tmp_path, max_shard_size=16, sync=False)
    expected = {"config.json", "model.safetensors.index.fp16.json", "model.fp16-00001-of-00001.safetensors"}
    assert set(contents(tmp_path)) == expected
    make_folder(tmp_path, "model.fp16.safetensors", value=2.0, max_shard_size=8)
    assert len(contents(tmp_path)) == 4
    assert tensorspan.load(tmp_path / "model.safetensors.index.fp16.json")["b"].tolist() == [2, 2]
    tensorspan.convert(tmp_path, tmp_path, sync=False)
    assert set(contents(tmp_path)) == {"config.json", "model.fp16.safetensors"}


def test_takes_the_subfolders_that_belong_to_the_model(tmp_path):
    source = make_folder(tmp_path / "source")
    for name in ("2_Dense", "checkpoint-5", "backup"):
        make_folder(source / name)
    (source / "modules.json").write_text(json.dumps([{"path": ""}, {"path": "2_Dense"}, {"path": "../elsewhere"}]))
    (source / "templates").mkdir()
    (source / "templates" / "tools.jinja").write_text("{{ tools }}")
    (source / "loop").symlink_to(source)
    before = contents(source)

    report = tensorspan.convert(source, f"{source}/half/", dtype="float16", sync=False)
    assert report["cast"] == 4
    assert noted(report, "files") == ["backup", "checkpoint-5", "loop"]
    assert noted(report, "copied") == ["2_Dense/config.json", "config.json", "modules.json", "templates/tools.jinja"]

    tensorspan.convert(source, source, dtype="float16", sync=False)
    changed = {name for name in before if before[name] != (source / name).read_bytes()}
    assert changed == {f"{at}{name}" for at in ("", "2_Dense/") for name in ("config.json", "model.safetensors")}


def make_pipeline(folder, **options):
    make_folder(folder / "unet", "diffusion_pytorch_model.safetensors", **options)
    make_folder(folder / "text_encoder", **options)
    (folder / "scheduler").mkdir()
    (folder / "scheduler" / "scheduler_config.json").write_text("{}")
    parts = {name: ["diffusers", "Part"] for name in ("unet", "text_encoder", "scheduler")}
    (folder / "model_index.json").write_text(json.dumps({"_class_name": "Pipeline", **parts}))
    return folder


@pytest.mark.parametrize("target", ["source", "old", "new"])
def test_a_pipeline_is_converted_whole_and_keeps_no_stale_shard(tmp_path, target):
    source = make_pipeline(tmp_path / "source", max_shard_size=8)
    make_pipeline(tmp_path / "old", value=2.0, max_shard_size=8)
    assert tensorspan.convert(source, f"{tmp_path}/{target}/", dtype="float16", sync=False)["cast"] == 4
    found = contents(tmp_path / target)
    weights = {"unet/diffusion_pytorch_model.safetensors", "text_encoder/model.safetensors"}
    configs = {"unet/config.json", "text_encoder/config.json"}
    assert set(found) == weights | configs | {"model_index.json", "scheduler/scheduler_config.json"}
    assert all(b"float16" in found[name] for name in configs)
    assert all(tensorspan.load(tmp_path / target / name)["b"].tobytes() == b"\0\x3c" * 2 for name in weights)


def test_a_pipeline_that_would_not_be_whole_is_refused(tmp_path):
    source, target = make_pipeline(tmp_path / "source", max_shard_size=8), f"{tmp_path}/target/"
    with pytest.raises(tensorspan.TensorspanError, match="subfolder of one"):
        tensorspan.convert(source, target, exclude="a")
    with pytest.raises(tensorspan.FormatError, match='"unet/"'):
        tensorspan.convert(source, tmp_path / "one.safetensors")
    (source / "unet" / "diffusion_pytorch_model.safetensors.index.json").unlink()
    with pytest.raises(tensorspan.FormatError, match=r"unet.*index.*is missing"):
        tensorspan.convert(source, target, sync=False)
    assert os.listdir(tmp_path) == ["source"]


@pytest.mark.parametrize("folder", ["", "unet"])
def test_a_program_is_not_replaced_by_its_weights(tmp_path, folder):
    program = tmp_path / folder / "model.pt"
    program.parent.mkdir(exist_ok=True)
    program.write_bytes(Path(__file__).with_name("programs").joinpath("scripted-2.8.pt").read_bytes())
    (tmp_path / "model_index.json").write_text('{"unet": []}')
    before = contents(tmp_path)
    for path, options in [(tmp_path, {}), (program, {"dtype": "float16"}), (program, {"root": "__constants__"})]:
        with pytest.raises(tensorspan.TensorspanError, match="code would be lost"):
            tensorspan.convert(path, path, format="pytorch", **options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", ["", "2_Dense"])
def test_a_failure_changes_nothing(tmp_path, failing):
    source, old = make_folder(tmp_path / "source"), make_folder(tmp_path / "old", value=2.0)
    make_folder(source / "2_Dense")
    (source / "modules.json").write_text('[{"path": "2_Dense"}]')
    make_folder(source / failing, value=1e30)
    before = contents(tmp_path), sorted(tmp_path.rglob("*"))
    for target in (source, old, f"{tmp_path}/new/folder/"):
        with pytest.raises(tensorspan.TensorspanError, match="float16 cannot hold"):
            tensorspan.convert(source, target, dtype="float16", sync=False)
        assert (contents(tmp_path), sorted(tmp_path.rglob("*"))) == before


def test_writes_through_no_link_of_a_hub_cache(tmp_path):
    blobs, snapshot = make_folder(tmp_path / "blobs"), tmp_path / "snapshot"
    snapshot.mkdir()
    before = contents(blobs)
    for name in before:
        (snapshot / name).symlink_to(blobs / name)
    tensorspan.convert(snapshot, snapshot, dtype="float16", sync=False)
    assert contents(blobs) == before
    assert b"float16" in (snapshot / "config.json").read_bytes()


def test_without_overwrite_the_targets_own_files_stay(tmp_path):
    source, target = make_folder(tmp_path / "source"), tmp_path / "target"
    target.mkdir()
    (target / "config.json").write_text("mine")
    assert noted(tensorspan.convert(source, target, overwrite=False), "files") == ["config.json"]
    assert (target / "config.json").read_text() == "mine"


@pytest.mark.timeout(600)
def test_the_libraries_load_what_was_converted(oracle_python, tmp_path):
    python = oracle_python("peft", "diffusers", "sentence-transformers", "lightning")
    environment = {**os.environ, "PYTHONPATH": str(Path(tensorspan.__file__).parents[1]), "HF_HUB_OFFLINE": "1"}
    command = [python, Path(__file__).with_name("model_folders_oracle.py")]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
