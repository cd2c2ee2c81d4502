import array
import asyncio
import atexit
import time

from pyodide_js import _module

import tensorspan

log = []
kept = []


def spin(started):
    try:
        started()
        while True:
            pass
    finally:
        log.append("finally")


def sleep_in_own_loop(started):
    async def main():
        started()
        await asyncio.sleep(600)

    asyncio.run(main())


async def doubled(number):
    await asyncio.sleep(0.001)
    return 2 * number


async def through(callback):
    return await doubled(callback())


def stuck(started):
    try:
        started()
        return sum(range(2**31 - 1)) + sum(range(2**31 - 1))
    except tensorspan.Cancelled:
        # On a busy machine the cancel can come before the sum has begun.
        return sum(range(2**31 - 1)) + sum(range(2**31 - 1))


def describe(tensor):
    view = memoryview(tensor)
    return [type(tensor) is tensorspan.Tensor, tensor.dtype, list(tensor.shape), tensor.data.tolist(), view.tolist()]


def make():
    return tensorspan.Tensor([2, 1], "int16", array.array("h", [1, -2]))


def grow(tensor, size, callback):
    kept.append(bytearray(size))
    answer = callback(tensor)
    kept.append(bytearray(size))
    return [tensor, answer]


def fill_heap():
    """By `malloc`, which touches no page."""
    return list(iter(lambda: _module._malloc(64 << 20), 0))


def free(addresses):
    for address in addresses:
        _module._free(address)


def heap_size():
    return _module.HEAP8.length


def talk_and_wait():
    print("early é", end="")
    time.sleep(600)


def leave_work(path):
    kept.append(file := open(path, "w"))  # noqa: SIM115
    atexit.register(file.write, "at exit")


def run_own_loop():
    return asyncio.run(doubled(2))
