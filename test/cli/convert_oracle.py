"""Writes sources with the formats' own libraries, waits for a line, and checks what was converted from them."""

import os
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

os.chdir(sys.argv[1])
random = np.random.default_rng(0)
arrays = {
    "weight": random.normal(size=(96, 64)).astype(np.float32),
    "bias": random.normal(size=64).astype(np.float16),
    "odd": random.normal(size=(2, 5)).astype(np.float32),
    "ids": np.arange(6).reshape(2, 3),
}
tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
safetensors.numpy.save_file(arrays, "in.safetensors", {"format": "pt"})
np.savez_compressed("in.npz", **arrays)
np.save("in.npy", np.asfortranarray(arrays["weight"]))
torch.save(tensors, "in.pt")
model = {"weight": tensors["weight"], "tied": tensors["weight"], "t": tensors["odd"].T, "ids": tensors["ids"]}
torch.save({"model": model, "optimizer": {"state": {0: torch.ones(2)}, "lr": 0.1}, "epoch": 3}, "training.pt")
writer = gguf.GGUFWriter("in.gguf", "llama")
writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
for name, array in arrays.items():
    writer.add_tensor(name, array)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
print("ready", flush=True)
sys.stdin.readline()

READERS = {
    ".safetensors": safetensors.numpy.load_file,
    ".gguf": lambda path: {each.name: each.data for each in gguf.GGUFReader(path).tensors},
    ".pt": lambda path: torch.load(path, weights_only=True),
    ".npz": lambda path: dict(np.load(path)),
    ".npy": np.load,
}
paths = [path for path in Path().glob("*-to.*") if path.suffix in READERS]
for path in paths:
    found, wanted = READERS[path.suffix](path), arrays
    if path.name.startswith("npy") or path.suffix == ".npy":
        (only,) = found.values() if isinstance(found, dict) else [found]
        found, wanted = {"weight": only}, {"weight": arrays["weight"]}
    assert found.keys() == wanted.keys(), path
    for name, array in wanted.items():
        np.testing.assert_array_equal(np.asarray(found[name]), array, f"{name} in {path}", strict=True)

cast = safetensors.torch.load_file("training.safetensors")
assert cast.keys() == {"model.weight", "model.t", "model.ids"}
for name in ("weight", "t"):
    torch.testing.assert_close(cast[f"model.{name}"], model[name].bfloat16(), rtol=0, atol=0)
torch.testing.assert_close(cast["model.ids"], model["ids"])

blocks = gguf.quantize(arrays["weight"], gguf.GGMLQuantizationType.Q8_0)
for path, file_type, data in [
    ("q8.gguf", gguf.LlamaFileType.MOSTLY_Q8_0, blocks),
    ("back.gguf", gguf.LlamaFileType.ALL_F32, gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q8_0)),
]:
    assert gguf.GGUFReader(path).fields["general.file_type"].contents() == file_type
    np.testing.assert_array_equal(READERS[".gguf"](path)["weight"], data, strict=True)
print("checked", len(paths))
