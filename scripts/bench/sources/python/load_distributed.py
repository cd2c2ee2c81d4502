"""A contender that loads a distributed checkpoint as PyTorch's tensors: `load_distributed.py LIBRARY FOLDER`."""

import json
import sys
import warnings
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from contents import describe
from timed_script import answer_harness

library, folder = sys.argv[1:]
expected = json.loads(Path(f"{folder}.json").read_text())

if library == "torch":
    import torch.distributed.checkpoint as dcp

    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    model = {name: torch.ones(each["shape"], dtype=getattr(torch, each["dtype"])) for name, each in expected.items()}

    def load() -> Any:
        dcp.load(model, checkpoint_id=folder, no_dist=True)
        return model

else:
    import tensorspan

    def load() -> Any:
        return tensorspan.load(folder, arrays="torch")


def check() -> None:
    assert describe(load()) == expected, "the tensors differ"


def sample(seconds: float) -> list[float]:
    samples = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        loaded = load()
        end = perf_counter()
        del loaded
        samples.append(end - start)
        if end >= deadline:
            return samples


answer_harness(check, sample)
