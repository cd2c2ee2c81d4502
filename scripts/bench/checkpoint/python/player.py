"""One contender: a library of libraries.py, on the job in the first argument."""

import json
import os
import re
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import libraries
from timed_script import answer_harness
from weights import compare, in_memory, names, touch

job = json.loads(sys.argv[1])
action, path, weights, strided = job["action"], job["path"], job["weights"], job.get("strided", False)
library = getattr(libraries, job["library"])(job)
figures: dict[str, int] = {}
if action == "save":
    model = {name: library.adopt(array.T if strided else array) for name, array in in_memory(weights).items()}


def call() -> Any:
    if action == "save":
        library.save(path, model)
        return library.sync(path) if job.get("sync") else None
    result = getattr(library, action)(path)
    if action in ("load", "read"):
        touch(result, weights)
    return result


def peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def check() -> None:
    # This sets the peak back to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    result = call()
    # Only the first call shows its memory, since the allocator keeps what that one took.
    figures.setdefault("extraBytes", peak_memory() - before)
    if action == "save":
        compare(library.load(path), weights, transposed=strided)
        os.remove(path)
    elif action in ("load", "read"):
        compare(result, weights)
    elif action == "verify":
        assert result == weights["count"], f"{result} tensors were checked"
    else:
        assert sorted(result) == names(weights), "the names differ"


def sample(seconds: float) -> list[float]:
    samples = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        result = call()
        if action != "read":
            del result
        end = perf_counter()
        result = None
        samples.append(end - start)
        if action == "save":
            os.remove(path)
        if end >= deadline:
            return samples


answer_harness(check, sample, lambda: figures)
