"""A program that serves the name in its first argument, until its stdin ends."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time

import tensorspan

kept = {}
log = []
finished = threading.Event()


def process_state():
    handlers = [repr(signal.getsignal(number)) for number in signal.valid_signals()]
    return [handlers, list(sys.argv), list(sys.path), len(sys.meta_path), id(sys.stdout), id(sys.unraisablehook)]


def note(event):
    log.append(event)


def filled(value, size=1 << 16):
    array = tensorspan.empty(size)
    array[:] = value
    return array


def churn():
    """Overwrites whatever the pool thinks free."""
    arrays = [filled(-1) for _ in range(8)]
    return len(arrays)


def extremes(key):
    return [float(kept[key].min()), float(kept[key].max())]


def live_blocks():
    gc.collect()
    return tensorspan._native.stats()["live_tensors"]


def apply(function, *args):
    return function(*args)


def spin(started):
    try:
        started()
        while True:
            pass
    finally:
        note("spin ended")


def wait_for(path, started):
    started()
    while not os.path.exists(path):
        time.sleep(0.005)


def read_fifo(path):
    """Blocks in a system call, where no exception reaches it."""
    os.close(os.open(path, os.O_RDONLY))


def count(limit):
    try:
        yield from range(limit)
    finally:
        note("count ended")


async def later(value, seconds):
    try:
        await asyncio.sleep(seconds)
        return await asyncio.to_thread(lambda: value)
    finally:
        note(f"later {value} ended")


def call_kept(key):
    try:
        return kept[key]()
    except tensorspan.TensorspanError as error:
        return error.code


def call_from_thread(function):
    threading.Thread(target=function, args=("from a thread",)).start()


def fork_sleeper():
    pid = os.fork()
    if pid == 0:
        time.sleep(60)
        os._exit(0)
    return pid


def serve_again():
    global server
    server.close()
    server = tensorspan.serve(server.name)
    return "answered"


# Many scripts do this, and then a write to a dead client's pipe would end the process.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
state_before = process_state()
server = tensorspan.serve(sys.argv[1])
print("serving", flush=True)
threading.Thread(target=lambda: (os.read(0, 1), finished.set()), daemon=True).start()
finished.wait()
