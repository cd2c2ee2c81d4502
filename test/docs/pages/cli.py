from pathlib import Path

import ml_dtypes
import numpy as np

import tensorspan


def values(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


embedding = values(100, 8, dtype=ml_dtypes.bfloat16)
model = {"embed.weight": embedding}
for layer in range(11):
    model[f"layers.{layer}.mlp.weight"] = values(16 if layer == 4 else 8, 8)
    model[f"layers.{layer}.mlp.bias"] = values(8)
model["head.weight"] = embedding
config = tensorspan.PythonObject("argparse.Namespace", args=(), state={"lr": 0.001, "betas": (0.9, 1.0)})
tensorspan.save("run.zt", {"model": model, "epoch": 3, "config": config}, metadata={"author": "模型の作者"})

tensorspan.save("model.gguf", {f"blk.{index}.weight": values(2, 256) for index in range(291)})
tensorspan.save("run.pt", {"model": {"weight": values(2, 2)}, "optimizer": {"moment": values(2, 2)}})
tensorspan.save("last.ckpt", {"state_dict": {"model.weight": values(2, 2)}}, format="pytorch")
Path("gpt2").mkdir()
tensorspan.save("gpt2", {"wte.weight": values(4, 32)})

before = {"embed.weight": values(100, 8), "head.weight": values(100, 8), "norm": values(8), "step": 1000}
after = {**before, "embed.weight": values(120, 8), "head.weight": values(100, 8), "head.bias": values(100)}
after["head.weight"][3, 5] = 0.25
tensorspan.save("before.zt", before)
tensorspan.save("after.safetensors", {**after, "step": 2000})
