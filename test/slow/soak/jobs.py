import ctypes
import gc
import sys
import time


def echo(value):
    return value


def double(array):
    return array * 2


def fail(value):
    raise ValueError(value)


def apply(callback, value):
    return callback(value)


def count(array, length):
    for i in range(length):
        yield array + i


async def later(value):
    return value


def wait(started, _array):
    started()
    time.sleep(60)


class Box:
    def __init__(self, value):
        self.value = value

    def open(self):
        return self.value


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated():
    """What Python and malloc have handed out, which shows a leak long before resident memory does."""
    # Python's table of interned strings doubles once when enough have come and gone, so that is made to happen at once.
    for i in range(50_000):
        sys.intern(f"passing{i}")
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    _, _, _, _, mapped, _, _, used, _, _ = mallinfo().counts
    return {"objects": sys.getallocatedblocks(), "malloc": used + mapped}
