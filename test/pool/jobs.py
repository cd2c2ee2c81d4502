import asyncio
import os
import sys
import time

import numpy as np

weights = None
hoard = []


def pid(*_):
    return os.getpid()


def echo(*values):
    return values[0] if len(values) == 1 else values


def wait(gate, value=None):
    while not os.path.exists(gate):
        time.sleep(0.002)
    return os.getpid() if value is None else value


def crash(gate):
    wait(gate)
    print("last words", file=sys.stderr)
    os.kill(os.getpid(), 9)


def bump_and_crash_once(x, marker):
    x += 1
    if not os.path.exists(marker):
        open(marker, "w").close()
        os._exit(3)
    return x.tolist()


def double(x):
    if x[0] < 0:
        raise ValueError("negative")
    time.sleep(0.02 if x[0] % 3 == 0 else 0)
    return x * 2


def apply(callback, *args):
    return callback(*args)


def load(value):
    global weights
    weights = value


def total():
    return float(weights.sum())


def make(count):
    return np.full(count, 3, np.float32)


def grow(size):
    hoard.append(b"x" * size)
    return os.getpid()


def count_to(limit):
    yield from range(limit)


def tally(counts, index, x):
    counts[index] += 1
    return x * 2


arrivals = asyncio.Barrier(2)


async def meet():
    return await arrivals.wait()


class Box:
    def __init__(self, value=None):
        self.value = value

    def pid(self):
        return os.getpid()

    def apply(self, callback):
        return callback()
