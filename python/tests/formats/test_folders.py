"""Which checkpoint a folder stands for, with the names that hubs and trainers use."""

import json
import os

import numpy as np
import pytest

import tensorspan
from tensorspan import FormatError

FORMATS = {".safetensors": "safetensors", ".gguf": "gguf", ".npz": "npz"}
FORMATS |= dict.fromkeys((".bin", ".pt", ".pth", ".ckpt", ".tar"), "pytorch")
TRAINER = "config.json training_args.bin optimizer.pt scheduler.pt rng_state_0.pth scaler.pt"
DIFFUSION = "diffusion_pytorch_model"
RANK_SHARD = "shard-0000{}-model-00001-of-00001.safetensors"


def fill(folder, names):
    """Each checkpoint has one tensor, which is called as its file is. Later files are newer."""
    for time, name in enumerate(names.split()):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        if path.suffix in FORMATS:
            tensorspan.save(path, {name: np.ones(1, "float32")}, format=FORMATS[path.suffix], sync=False)
        elif path.suffix == ".npy":
            np.save(path, np.ones(1))
        else:
            path.write_text("{}")
        os.utime(path, (time, time))
    return folder


def write_index(path, shards):
    path.write_text(json.dumps({"weight_map": {shard: shard for shard in shards.split()}}))


@pytest.mark.parametrize(
    "names",
    [
        f"pytorch_model.bin {TRAINER} value_head.safetensors export-q4.gguf adapter_model.safetensors",
        "model.safetensors pytorch_model.bin consolidated.safetensors model.fp16.safetensors tf_model.h5",
        f"adapter_model.safetensors adapter_model.bin {TRAINER} checkpoint-5/adapter_model.safetensors",
        "adapter_model.safetensors adapter_config.json non_lora_trainables.bin pytorch_model_fsdp.bin",
        f"{DIFFUSION}.safetensors {DIFFUSION}.bin {DIFFUSION}.fp16.safetensors {DIFFUSION}.non_ema.bin vae.pt",
        f"{DIFFUSION}.bin {DIFFUSION}.fp16.safetensors",
        f"{DIFFUSION}.fp16.safetensors {DIFFUSION}.fp16.bin",
        "model.fp16.safetensors pytorch_model.fp16.bin flax_model.msgpack",
        "pytorch_model.bin model.fp16.safetensors",
        "open_clip_model.safetensors open_clip_pytorch_model.bin",
        "gemma-Q4_K_M.gguf mmproj-model-f16.gguf",
        "weights.pt value_head.safetensors mean.npy",
        "best.pt best.onnx",
        "checkpoint.pth.tar optimizer.pt",
        "mp_rank_00_model_states.pt zero_pp_rank_0_mp_rank_00_optim_states.pt",
        "optimizer.pt notes.txt",
        "only.safetensors .metadata labels.index.json",
    ],
)
def test_a_folder_loads_the_models_weights(tmp_path, names):
    assert list(tensorspan.load(fill(tmp_path, names))) == names.split()[:1]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("weights.pt export-q4.gguf", '"export-q4.gguf", "weights.pt"'),
        ("llama.pt llama.gguf", '"llama.gguf", "llama.pt"'),
        ("base.pth adapter_model.safetensors", '"adapter_model.safetensors", "base.pth"'),
        ("consolidated.00.pth consolidated.01.pth", "2 checkpoints"),
        ("llama-3.1.safetensors llama-3.2.pt", "2 checkpoints"),
        ("model.fp16.safetensors model.bf16.safetensors", "2 checkpoints"),
        (TRAINER, '5 checkpoints .*"optimizer.pt"'),
        ("config.json training_args.bin", '"training_args.bin"'),
        ("model.onnx", r'"model.onnx" \(ONNX\), which tensorspan does not read'),
        ("model.onnx voices.npz", '"voices.npz".*ONNX'),
        ("tf_model.h5 training_args.bin", "training_args.bin.*HDF5"),
        ("flax_model.msgpack projection.safetensors", "projection.safetensors.*Flax"),
        ("model-00001-of-00002.safetensors value_head.safetensors", '"model.safetensors.index.json" is missing'),
        ("pytorch_model-00001-of-00002.bin export.gguf", '"pytorch_model.bin.index.json" is missing'),
        (RANK_SHARD.format(1), "each rank's pieces.*consolidate"),
        (f"{RANK_SHARD.format(1)} {RANK_SHARD.format(2)}", "each rank's pieces.*consolidate"),
        ("a-00002-of-00002.gguf mmproj.gguf", "the first of that set is missing"),
        (f"model_index.json lora.safetensors unet/{DIFFUSION}.bin vae/{DIFFUSION}.bin", '"unet/", "vae/"'),
        ("training_args.bin checkpoint-5/model.safetensors", '"checkpoint-5/"'),
        ("common.pt metadata.json layers.weight/.zarray", '"common.pt"'),
        ("latents_mean.npy unet/model.safetensors", '"unet/"'),
        ("iter_10/__0_0.distcp", '"iter_10/"'),
    ],
)
def test_a_folder_whose_weights_are_not_clear_lists_what_it_has(tmp_path, names, cause):
    with pytest.raises(FormatError, match=cause):
        tensorspan.load(fill(tmp_path, names))


def test_a_folder_loads_what_was_saved_to_it_whatever_else_it_has(tmp_path):
    fill(tmp_path, f"{TRAINER} {DIFFUSION}.safetensors export.gguf model.onnx")
    for name in ("pytorch", "npz", "pytorch", "gguf", "pytorch", "safetensors"):
        tensorspan.save(tmp_path, {name: np.ones(1, "float32")}, format=name, sync=False)
        assert list(tensorspan.load(tmp_path)) == [name]


@pytest.mark.parametrize(
    ("index", "shard", "whole"),
    [
        ("model.safetensors.index.fp16.json", "model.fp16-0000{}-of-00002.safetensors", "model.fp16.safetensors"),
        ("model.fp16.safetensors.index.json", "model.fp16-0000{}-of-00002.safetensors", "model.fp16.safetensors"),
        ("pytorch_model.bin.index.v1.5.json", "pytorch_model.v1.5-0000{}-of-00002.bin", "pytorch_model.v1.5.bin"),
        (f"{DIFFUSION}.bin.fp16.index.json", DIFFUSION + "-0000{}-of-00002.fp16.bin", f"{DIFFUSION}.fp16.bin"),
        ("unet.safetensors.index.json", "part{}.safetensors", "unet.safetensors"),
    ],
)
def test_an_index_is_found_under_each_of_its_names(tmp_path, index, shard, whole):
    shards = f"{shard.format(1)} {shard.format(2)}"
    write_index(fill(tmp_path, f"{shards} {TRAINER}") / index, shards)
    for name in ("", index, whole):
        assert list(tensorspan.load(tmp_path / name)) == shards.split()


def test_an_index_whose_shards_were_not_downloaded_gives_way_to_a_copy_that_was(tmp_path):
    write_index(tmp_path / "model.safetensors.index.json", "model-00001-of-00001.safetensors")
    with pytest.raises(FormatError, match=r'"model-00001-of-00001.safetensors" is missing. Try downloading'):
        tensorspan.load(tmp_path)
    shard = "model.fp16-00001-of-00001.safetensors"
    write_index(fill(tmp_path, shard) / "model.safetensors.index.fp16.json", shard)
    assert list(tensorspan.load(tmp_path)) == [shard]
    assert list(tensorspan.load(fill(tmp_path, "pytorch_model.bin"))) == ["pytorch_model.bin"]


@pytest.mark.parametrize("stem", ["model", "unet"])
def test_a_stale_index_names_the_complete_set_that_is_there(tmp_path, stem):
    shards = [f"{stem}-0000{number}-of-0000{count}.safetensors" for number, count in ((1, 2), (2, 2), (1, 3))]
    index = fill(tmp_path, " ".join(shards)) / f"{stem}.safetensors.index.json"
    write_index(index, f"{stem}-00001-of-00005.safetensors")
    for path in (tmp_path, index):
        with pytest.raises(FormatError, match=f'stale.*complete set "{shards[0]}" to "{shards[1]}"'):
            tensorspan.load(path)
