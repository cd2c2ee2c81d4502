"""NumPy's or PyTorch's matmul."""

import functools
import json
import sys
from time import sleep
from typing import Any

import numpy as np
from timed_script import answer_harness, time_calls

# Longer than OpenBLAS's threads spin, which would take a core from the next contender.
OPENBLAS_SPIN_SECONDS = 0.15

job = json.loads(sys.argv[1])
m, k, n = job["m"], job["k"], job["n"]


def pattern(rows: int, columns: int, period: int) -> Any:
    values = (np.arange(rows * columns) % period - period // 2).reshape(rows, columns)
    # Aligned to a cache line, which NumPy's own arrays are not.
    room = np.empty(values.size + 16, np.float32)
    array = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(rows, columns)
    array[...] = values
    return array


a, b, out = pattern(m, k, 13), pattern(n, k, 17).T if job["transposed"] else pattern(k, n, 17), pattern(m, n, 1)
if job["library"] == "PyTorch":
    import torch

    torch.set_num_threads(job["threads"])
    call = functools.partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))
else:
    call = functools.partial(np.matmul, a, b, out=out)


def check() -> list[float]:
    call()
    return [float(total) for total in (out * np.arange(1.0, n + 1)).sum(axis=1)]


def sample(seconds: float) -> list[float]:
    samples = time_calls(call, seconds)
    if job["library"] == "NumPy":
        sleep(OPENBLAS_SPIN_SECONDS)
    return samples


answer_harness(check, sample)
