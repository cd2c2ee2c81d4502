"""The jobs with no bridge. Reads "check" or a number of seconds from each line, and answers in JSON."""

import functools
import json
import sys
from time import perf_counter

import numpy as np
import work

job, size, arrays = sys.argv[1], int(sys.argv[2]), sys.argv[3]
x = work.pattern(size)
if arrays == "torch":
    import torch

    x = torch.from_numpy(x).clone()
call = functools.partial(getattr(work, job), x) if size else getattr(work, job)


def check() -> list[float] | None:
    result = call()
    if job in ("train", "embed"):
        return [float(value) for value in np.asarray(result).ravel()]
    assert result is None if job == "noop" else np.array_equal(result, work.pattern(size) * (1 + (job == "double")))
    return None


def sample(seconds: float) -> list[float]:
    samples = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        samples.append(end - start)
        if end >= deadline:
            return samples


print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(check() if line == "check\n" else sample(float(line))), flush=True)
