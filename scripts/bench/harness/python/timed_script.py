"""The Python end of ../python-contender.ts, for a contender that times itself in Python."""

import json
import sys
from collections.abc import Callable, Mapping
from time import perf_counter


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """Repeats `call` for `seconds`, and at least once. Each time includes freeing the call's result."""
    samples = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        samples.append(end - start)
        if end >= deadline:
            return samples


def time_each(calls: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, list[float]]:
    """Repeats each of `calls` by itself, for an equal share of `seconds`."""
    return {name: time_calls(call, seconds / len(calls)) for name, call in calls.items()}


def answer_harness(
    check: Callable[[], list[float] | None],
    sample: Callable[[float], list[float] | dict[str, list[float]]],
    figures: Callable[[], Mapping[str, float]] = dict,
) -> None:
    """Reads "check", "figures" or a number of seconds from each line of input, and answers each in JSON."""
    print("ready", flush=True)
    for line in map(str.strip, sys.stdin):
        answer = check() if line == "check" else figures() if line == "figures" else sample(float(line))
        print(json.dumps(answer), flush=True)
