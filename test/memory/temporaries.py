import os
import resource
from concurrent.futures import ThreadPoolExecutor

import torch

MiB = 2**20
torch.set_num_threads(1)


def step(count, mebibytes=1):
    """Has `count` temporaries alive together, and gives whether each kept its own value."""
    tensors = [torch.full((int(mebibytes * MiB),), i, dtype=torch.uint8) for i in range(count)]
    return all(each.min() == each.max() == i for i, each in enumerate(tensors))


def faults_of_step(count):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    assert step(count)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def steps_in_threads():
    with ThreadPoolExecutor(4) as threads:
        return all(threads.map(lambda i: step(8, 0.25 + i % 7 / 100), range(100)))


def step_in_child():
    if (child := os.fork()) == 0:
        os._exit(0 if step(8) and step(8) else 1)
    return os.waitpid(child, 0)[1] == 0


def private_mebibytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1024
