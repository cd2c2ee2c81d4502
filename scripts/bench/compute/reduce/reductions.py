"""PyTorch's reductions."""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timed_script import answer_harness, time_each

PROBES = 61

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])
x = torch.from_numpy(np.random.Generator(np.random.Philox(key=1)).random((job["side"], job["side"]))).float()


def prepare(name: str, dim: int | None) -> Callable[[], Any]:
    function = getattr(torch, {"min": "amin", "max": "amax"}.get(name, name))
    dims = (0, 1) if dim is None and name != "argmax" else dim
    return functools.partial(function, x, dims, out=function(x, dims))


calls = {each["label"]: prepare(each["name"], each["dim"]) for each in job["operations"]}


def probe(label: str, scale: float) -> list[float]:
    values = calls[label]().reshape(-1)
    return [values[i * len(values) // PROBES].item() * scale for i in range(PROBES)]


def check() -> list[float]:
    return [value for each in job["operations"] for value in probe(each["label"], each["scale"])]


answer_harness(check, functools.partial(time_each, calls))
