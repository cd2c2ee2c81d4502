"""Ways for a worker to end, or to be busy when it should. Pyodide runs this too."""

import atexit
import os
import sys
import threading
import time
from pathlib import Path

# Unmapping this delays the news of the process's death until well after its descriptors have closed.
ballast = []


def die(how):
    if sys.platform != "emscripten":
        ballast.append(b"x" * 2**26)
    time.sleep(0.05)
    if how == "segfault":
        import ctypes

        ctypes.string_at(0)
    if how == "kill":
        os.kill(os.getpid(), 9)
    if how == "exec":
        os.execvp("sleep", ["sleep", "600"])
    os._exit(3)


def steps(name, *args):
    yield 1
    globals()[name](*args)


def stay_busy(seconds=600, sign=""):
    """Like native code, it lets no cancel end it."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            print(end=sign)
            while time.monotonic() < end:
                time.sleep(0.01)
        except BaseException:
            pass


def hold_gil():
    sum(range(10**13))


def write_slowly(path, seconds):
    with open(path, "w") as file:
        time.sleep(seconds)
        print("." * 200_000)
        file.write("whole")
    print("written", file=sys.stderr)


def write_in_thread(path, seconds):
    threading.Thread(target=write_slowly, args=(path, seconds), name="writer").start()


def write_at_exit(path, seconds):
    atexit.register(write_slowly, path, seconds)


def write_in_executor(path, seconds):
    from concurrent.futures import ThreadPoolExecutor

    ballast.append(executor := ThreadPoolExecutor())
    executor.submit(write_slowly, path, seconds)


def leave_open(path):
    ballast.append(file := Path(path).open("w"))  # noqa: SIM115
    file.write("whole")


def die_at_exit():
    atexit.register(os._exit, 3)


def stop_serving_on_sigterm():
    import signal

    threading.Thread(target=time.sleep, args=(600,), name="sleeper").start()
    signal.signal(signal.SIGTERM, lambda *_: (print("stopping"), sys.exit()))
