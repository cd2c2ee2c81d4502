"""What the process and memory tests call."""

import asyncio
import atexit
import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
import time

import tensorspan

log = []
kept = []


def note(entry):
    log.append(entry)
    return entry


def echo(value):
    return value


def call(function):
    return function()


class Model:
    def __init__(self):
        self.weight = 7


def sleep(name="sleep"):
    try:
        print(f"{name} started")
        time.sleep(600)
    finally:
        log.append(f"{name} finally")
        print(f"{name} finally")


def spin():
    try:
        print("spin started")
        while True:
            pass
    finally:
        log.append("spin finally")


def wait_for(path):
    print("waiting")
    while not os.path.exists(path):
        time.sleep(0.005)
    return "opened"


def wait_for_interruptions(count):
    """Returns once the worker has tried this often to stop the call, which it does with a signal each time."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    previous = signal.set_wakeup_fd(writer)
    os.set_blocking(reader, True)
    print("waiting")
    for _ in range(count):
        os.read(reader, 1)
    signal.set_wakeup_fd(previous)


def hold_gil(path="/nonexistent/gate"):
    """PyDLL keeps the GIL, and `system` goes on waiting through signals."""
    script = f"echo holding; until [ -e {shlex.quote(path)} ]; do sleep 0.02; done"
    ctypes.PyDLL(None).system(script.encode())
    return "released"


def ignore_cancel():
    print("ignoring")
    while True:
        try:  # noqa: SIM105
            time.sleep(600)
        except BaseException:
            pass


def return_when_stopped():
    try:
        print("waiting")
        time.sleep(600)
    except BaseException:
        return 1


def sleep_after_finalizer():
    class Slow:
        def __del__(self):
            print("finalizing")
            time.sleep(600)

    Slow()
    sleep()


def call_and_clean_up(function):
    try:
        return function()
    finally:
        log.append("outer finally")


async def async_sleep():
    try:
        print("async started")
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0)
        log.append("async finally")
        print("async finally")


async def async_spin():
    spin()


def steps():
    try:
        yield 1
        sleep("step")
    finally:
        log.append("generator finally")


async def async_steps():
    try:
        yield 1
        print("step started")
        await asyncio.sleep(600)
    finally:
        log.append("generator finally")


def say_at_exit(text):
    atexit.register(print, text)


def start_lingering_thread():
    threading.Thread(target=time.sleep, args=(600,)).start()


def start_child():
    return subprocess.Popen(["sleep", "600"]).pid


def crash(path, how):
    wait_for(path)
    print("last words", file=sys.stderr)
    if how == "exit":
        os._exit(3)
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if how == "SIGABRT":
        os.abort()
    os.kill(os.getpid(), 9)


def hold_gil_with_data_loader():
    import multiprocessing

    from torch.utils.data import DataLoader

    batches = iter(DataLoader(range(1000), num_workers=2))
    next(batches)
    print([os.getpid(), *(child.pid for child in multiprocessing.active_children())])
    hold_gil()


def chatter(path):
    from tqdm import tqdm

    print("héllo", end="")
    os.write(1, b"\xff")
    # The bar is still open, so no newline has flushed it.
    with tqdm(total=2, desc="progress", mininterval=0) as bar:
        bar.update(2)
        return wait_for(path)


def flood(mebibytes):
    line = "x" * 1023
    for _ in range(mebibytes * 16):
        print("\n".join([line] * 64))
    return "done"


def report(function):
    for step in range(50):
        print(f"python {step}")
        function(step)


def fork_and(how):
    """The child leaves through the call, as careless code does. Gives its exit code."""
    pid = os.fork()
    if pid != 0:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if how == "raise":
        raise ValueError("raised in the child")
    if how != "return":
        sys.exit(how)
    return "the child's result"


def fork_and_hold_gil():
    if fork_and("return") == 0:
        hold_gil()


def fork_and_misbehave(x, function):
    """The child drops what it inherited, allocates, and tries to call Node. Gives its exit code."""
    pid = os.fork()
    if pid != 0:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    del x
    kept.clear()
    for _ in range(4):
        kept.append(filled(1 << 18, -1))
    try:
        function()
    except tensorspan.TensorspanError as error:
        os._exit(0 if error.code == "ERR_UNSUPPORTED" else 2)
    os._exit(1)


def fork_reader(path):
    """The child checks, once `path` exists, that the last kept array is as it was."""
    pid = os.fork()
    if pid == 0:
        expected = kept[-1].copy()
        print("forked")
        wait_for(path)
        os._exit(0 if (kept[-1] == expected).all() else 1)
    return pid


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def filled(size, value):
    array = tensorspan.empty(size)
    array[:] = value
    return array


def keep(x, start=0):
    kept.append(x[start:])


def keep_filled(size, value):
    kept.append(filled(size, value))
    return kept[-1]


def extremes(x=None):
    x = kept[-1] if x is None else x
    return [float(x.min()), float(x.max())]


def double(x):
    return x * 2


def increment(x):
    x.add_(1)


def announced_steps():
    try:
        yield 1
    finally:
        print("generator finally")


def empty_like(x):
    return tensorspan.empty(x.shape)


async def async_busy(seconds):
    """Works for `seconds` between awaits, so that a cancel can land in a step or between two."""
    try:
        print("busy")
        while True:
            time.sleep(seconds)
            await asyncio.sleep(0)
    finally:
        await asyncio.sleep(0.005)
        log.append("cleaned up")


async def async_call(function):
    return function()


def fail(x):
    raise ValueError(x.shape)


async def async_fail(x):
    fail(x)


def sleep_with(x):
    sleep()


async def async_sleep_with(x):
    await async_sleep()
