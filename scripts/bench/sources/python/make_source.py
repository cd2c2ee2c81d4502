"""Fills a folder with one checkpoint, by the format's own library: `make_source.py KIND FOLDER SHRINK`."""

import json
import math
import random
import string
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from contents import describe
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

Model = dict[str, Any]
Shapes = Mapping[str, tuple[int, ...]]
RANKS = 4


def language_model(shrink: float) -> Shapes:
    """Qwen2.5-0.5B's tensors, from 256 bytes to 260 MiB, with three more layers to make 1 GiB."""
    width, inner, keys = 896, 4864, 128
    layer: Shapes = {
        "input_layernorm.weight": (width,),
        "self_attn.q_proj.weight": (width, width),
        "self_attn.q_proj.bias": (width,),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.k_proj.bias": (keys,),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.v_proj.bias": (keys,),
        "self_attn.o_proj.weight": (width, width),
        "post_attention_layernorm.weight": (width,),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
    }
    shapes: Shapes = {
        "model.embed_tokens.weight": (151_936, width),
        **{f"model.layers.{number}.{name}": shape for number in range(27) for name, shape in layer.items()},
        "model.norm.weight": (width,),
    }
    return {name: (math.ceil(shape[0] / shrink), *shape[1:]) for name, shape in shapes.items()}


def matrices(count: float, side: int) -> Shapes:
    return {f"layers.{number}.weight": (side, side) for number in range(math.ceil(count))}


def filled(shapes: Shapes, dtype: Any) -> Model:
    """Random bits are the quickest to make, and nothing here computes with them."""
    bits = np.random.SFC64(0)
    return {
        name: torch.from_numpy(bits.random_raw(math.prod(shape) * dtype.itemsize // 8 + 1))
        .view(dtype)[: math.prod(shape)]
        .reshape(shape)
        .clone()
        for name, shape in shapes.items()
    }


def write_gguf(path: Path, model: Model, tokens: int, has_merges: bool) -> None:
    """The headers have about the sizes of Llama 2's, 0.7 MB, and of Qwen2.5's, 5.9 MB."""
    chance = random.Random(0)
    words = [
        chance.choice(["", "\u0120"]) + "".join(chance.choices(string.ascii_lowercase, k=chance.randint(*lengths)))
        for lengths in [(2, 14) if has_merges else (2, 9)] * tokens
    ]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(words)
    writer.add_token_types([1] * tokens)
    if has_merges:
        writer.add_token_merges([f"{word[:-1]} {word[-1]}" for word in words])
    else:
        writer.add_token_scores([-float(rank) for rank in range(tokens)])
    for name, tensor in model.items():
        writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_distributed(folder: Path, model: Model) -> None:
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    def save_share(rank: int, store: str) -> None:
        dist.init_process_group("gloo", init_method=f"file://{store}/store", rank=rank, world_size=RANKS)
        mesh = init_device_mesh("cpu", (RANKS,))
        # By rows and by columns in turn, as tensor parallelism splits a model.
        shares = {
            name: distribute_tensor(tensor, mesh, [Shard(number % 2)], src_data_rank=None)
            for number, (name, tensor) in enumerate(model.items())
        }
        dcp.save(shares, checkpoint_id=folder)
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as store:
        torch.multiprocessing.start_processes(save_share, (store,), RANKS, start_method="fork")


def write(kind: str, folder: Path, shrink: float) -> Model:
    match kind.split("-"):
        case ["safetensors"]:
            model = filled(language_model(shrink), torch.bfloat16)
            save_file(model, folder / "model.safetensors", {"format": "pt"})
        case ["shards"]:
            model = filled(language_model(shrink), torch.bfloat16)
            save_torch_state_dict(model, folder, max_shard_size=round(280e6 / shrink))
        case ["pt"]:
            model = filled(language_model(shrink), torch.bfloat16)
            torch.save(model, folder / "model.pt")
        case ["gguf", size]:
            # The tensors need only be larger than anything that a listing reads past the header.
            model = filled(language_model(32), torch.float16)
            write_gguf(folder / "model.gguf", model, int(size.removesuffix("k")) * 1000, has_merges=size == "150k")
        case ["distributed", size]:
            shapes = matrices(64 / shrink, 2048) if size == "large" else matrices(1000 / shrink, 64)
            model = filled(shapes, torch.float32)
            write_distributed(folder, model)
        case _:
            sys.exit(f"There is no kind {kind}.")
    return model


# A process that has started PyTorch's threads cannot fork safely.
torch.set_num_threads(1)
folder = Path(sys.argv[2])
folder.mkdir()
contents = describe(write(sys.argv[1], folder, float(sys.argv[3])))
Path(f"{folder}.json").write_text(json.dumps(contents))
