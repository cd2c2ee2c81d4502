import asyncio
import enum
import socket
import threading
from collections.abc import Iterable
from pathlib import Path

log = []
kept = []


class Color(enum.IntEnum):
    RED = 1


def plain(*args, **kwargs):
    return repr((args, kwargs))


def floats(x: float, /, *args: float, scale: float = 0, **kwargs: float):
    return repr((x, args, scale, kwargs))


def mixed(x: int, y: int | float = 0, *, scale: float | None = None):
    return repr((x, y, scale))


def converted(x: Color | Path, scale: float = 0):
    return repr((x, scale))


class Subject:
    reads = 0

    def __call__(self, x: float, scale: float = 0):
        return repr((x, scale))

    def method(self, x: float, y=None, *, scale: int = 0):
        return repr((x, y, scale))

    @property
    def counted(self):
        self.reads += 1
        return converted


VALUES = [
    *(None, True, False, 0.0, -0.0, 2.0, 0.1, float("inf"), float("nan"), Color.RED),
    *(
        sign * 2**bits + step
        for bits in (0, 5, 7, 8, 15, 16, 31, 32, 53, 63, 64)
        for sign in (1, -1)
        for step in (-1, 0)
    ),
    *(unit * count for unit in ("a", "é", b"a") for count in (0, 31, 32, 255, 256, 65535, 65536, 65537)),
    *("\ufeffa", "a\ufeff", "\ud800", "\0", "😀"),
]


def value(index):
    return VALUES[index]


def each_value():
    yield from VALUES


def through(function):
    return [repr(function(each)) for each in VALUES]


def float_items(items: Iterable[float]):
    return repr(list(items))


def start_calling(function):
    stop = threading.Event()

    def run():
        count = 0
        while not stop.is_set():
            count += 1
            if function(count) != -count:
                log.append("wrong answer")

    thread = threading.Thread(target=run)
    thread.start()
    kept.append((stop, thread))


def stop_calling():
    stop, thread = kept.pop()
    stop.set()
    thread.join()


def note(item):
    log.append(item)
    # This lets another thread read the ring.
    threading.Event().wait(1e-5)


def take_log():
    taken, log[:] = log[:], []
    return taken


def count():
    return len(log)


async def the_loop():
    return asyncio.get_running_loop()


def soon(loop):
    loop.call_soon(log.append, "soon")


def later(loop):
    loop.call_later(0.005, log.append, "later")


def from_thread(loop):
    threading.Timer(0.005, loop.call_soon_threadsafe, (log.append, "from_thread")).start()


def on_input(loop):
    ours, theirs = socket.socketpair()

    def read():
        loop.remove_reader(ours)
        ours.close()
        log.append("on_input")

    loop.add_reader(ours, read)
    threading.Timer(0.005, theirs.close).start()


def keep(callback):
    kept.append(callback)


def call_kept():
    return kept[-1]()


async def start_timer():
    later(asyncio.get_running_loop())
