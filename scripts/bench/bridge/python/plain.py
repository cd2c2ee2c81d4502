"""The jobs with no bridge."""

import functools
import sys

import numpy as np
import work
from timed_script import answer_harness, time_calls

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


answer_harness(check, functools.partial(time_calls, call))
