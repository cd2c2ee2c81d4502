"""Saves one generation after another until it is killed. saver.js does the same."""

import itertools
import os
import traceback

import numpy as np

import tensorspan


def save_for_ever(path, log, first, counts, length, options):
    options = {"max_shard_size" if name == "maxShardSize" else name: value for name, value in options.items()}
    with open(log, "a", buffering=1) as marks:
        for generation in itertools.count(first):
            parts = [np.full(length, generation * 8 + at, np.int32) for at in range(counts[generation % len(counts)])]
            value = parts[0] if path.endswith(".npy") else {f"t{at}": part for at, part in enumerate(parts)}
            print("begin", generation, file=marks)
            tensorspan.save(path, value, **options)
            print("end", generation, file=marks)


def start(job):
    """Forks, since importing NumPy for each kill would take longer than all the rest."""
    if pid := os.fork():
        return pid
    try:
        save_for_ever(**job)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
