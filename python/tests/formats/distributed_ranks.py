"""Saves checkpoints from four real ranks: `distributed_ranks.py FOLDER`. Run it through the network namespace."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

RANKS = 4
SAFETENSORS = SerializationFormat.SAFETENSORS
WRITERS = {
    "plain": {},
    "threads": {"thread_count": 3},
    "file-per-item": {"single_file_per_rank": False},
    "zstd": {"_extensions": [ZStandard()]},
    "safetensors": {"serialization_format": SAFETENSORS},
    "safetensors-zstd": {"serialization_format": SAFETENSORS, "_extensions": [ZStandard()]},
}


def training_state(mesh):
    model = fully_shard(torch.nn.Sequential(torch.nn.Linear(3, 7), torch.nn.Linear(7, 2)), mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def state():
    torch.manual_seed(0)
    line, grid = init_device_mesh("cpu", (RANKS,)), init_device_mesh("cpu", (2, 2))

    def spread(shape, *placements, dtype=torch.float32):
        whole = (torch.randn(shape) * 50).to(dtype)
        return distribute_tensor(whole, line if len(placements) == 1 else grid, placements, src_data_rank=None)

    return {
        **training_state(line),
        "dims": [spread((5, 6, 7), Shard(dim)) for dim in range(3)],
        "grid": {
            "both": spread((5, 7), Shard(0), Shard(1), dtype=torch.bfloat16),
            "twice": spread((3, 9), Shard(1), Shard(1), dtype=torch.int8),
            "replicated": spread((4, 3), Replicate(), Shard(1), dtype=torch.float64),
        },
        "empty shards": spread((3, 1), Shard(1), dtype=torch.int64),
        "one column each": spread((6, 4), Shard(1), dtype=torch.complex64),
        "everywhere": spread((3,), Replicate(), dtype=torch.bool),
        "large rows": spread((601, 500), Shard(0)),
        "large columns": spread((500, 601), Shard(1)),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 3),
        "transposed": torch.randn(3, 4).T,
        "values": {"step": 7, "none": None, "name": "é", "list": [1, [2.5]], "tuple": (1, torch.arange(3)), 3: b"x"},
    }


def save(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    value = state()
    for name, options in WRITERS.items():
        dcp.save(value, storage_writer=dcp.FileSystemWriter(folder / name, sync_files=False, **options))
    dcp.async_save(value, checkpoint_id=folder / "async").result()
    dcp.save(value | {"rank": rank, f"only {rank}": rank}, checkpoint_id=folder / "per-rank", use_collectives=False)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    # A process that has started PyTorch's threads cannot fork safely.
    torch.set_num_threads(1)
    torch.multiprocessing.start_processes(save, (Path(sys.argv[1]),), RANKS, start_method="fork")
