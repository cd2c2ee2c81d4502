"""PyTorch's reductions. Reads "check", "figures" or a number of seconds from each line, and answers in JSON."""

import functools
import json
import sys
from collections.abc import Callable
from statistics import median_high
from time import perf_counter
from typing import Any

import numpy as np
import torch

PROBES = 61

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])
x = torch.from_numpy(np.random.Generator(np.random.Philox(key=1)).random((job["side"], job["side"]))).float()


def prepare(name: str, dim: int | None) -> Callable[[], Any]:
    function = getattr(torch, {"min": "amin", "max": "amax"}.get(name, name))
    dims = (0, 1) if dim is None and name != "argmax" else dim
    return functools.partial(function, x, dims, out=function(x, dims))


calls = {each["label"]: prepare(each["name"], each["dim"]) for each in job["operations"]}
taken: dict[str, list[float]] = {label: [] for label in calls}


def probe(label: str, scale: float) -> list[float]:
    values = calls[label]().reshape(-1)
    return [values[i * len(values) // PROBES].item() * scale for i in range(PROBES)]


def time(label: str, seconds: float) -> float:
    call = calls[label]
    samples = []
    end = perf_counter()
    deadline = end + seconds
    while end < deadline:
        start = perf_counter()
        call()
        end = perf_counter()
        samples.append(end - start)
    taken[label].append(median_high(samples))
    return taken[label][-1]


def answer(request: str) -> object:
    if request == "check":
        return [value for each in job["operations"] for value in probe(each["label"], each["scale"])]
    if request == "figures":
        return {label: median_high(rounds) for label, rounds in taken.items()}
    return [sum(time(label, float(request) / len(calls)) for label in calls)]


print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(answer(line.strip())), flush=True)
