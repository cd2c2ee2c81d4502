import ctypes
import os
import resource
import threading

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

kept = []


def double(x):
    return x * 2


def double_and_keep(x):
    kept.append(x * 2)
    return kept[-1]


def double_and_keep_a_view(x):
    y = x * 2
    kept.append(y[1:])
    return y


def spoil_kept():
    for array in kept:
        array[...] = -1
    kept.clear()


def aliases(x):
    y = x * 2
    return y, y[1:], y.reshape(2, -1).T


def doubles(x, count):
    for _ in range(count):
        yield x * 2


async def double_later(x):
    return x * 2


def double_in_a_thread(x):
    out = []
    thread = threading.Thread(target=lambda: out.append(x * 2))
    thread.start()
    thread.join()
    return out.pop()


def multiples(x, count):
    return [x * i for i in range(count)]


def double_repeatedly(x, count):
    for _ in range(count):
        x = x * 2
    return x


def is_pooled(array):
    address = np.asarray(array).ctypes.data
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= address < end:
                return "tensorspan" in line


def count_pooled(x, count):
    return sum(map(is_pooled, multiples(x, count)))


def are_pooled(maker, size, count):
    return list(map(is_pooled, [getattr(np, maker)(size, np.uint8) for _ in range(count)]))


def resized(size):
    x = np.arange(size, dtype=np.int32)
    assert is_pooled(x)
    x.resize(4 * size, refcheck=False)
    y = np.arange(size, dtype=np.int32)
    y.resize(10, refcheck=False)
    return int(x.sum(dtype=np.int64)), y.tolist()


def block(size):
    return np.empty(size, np.uint8)


def double_then_fork(x):
    """The parent writes straight after the fork, and the child once the parent has."""
    y = x * 2
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        # OpenMP's threads do not survive a fork.
        torch.set_num_threads(1)
        os.read(read_end, 1)
        is_right = bool((y == 2).all())
        y += 10
        del y
        os._exit(int(not is_right or float((x * 3).sum()) != 3 * len(x)))
    y += 1
    os.write(write_end, b"!")
    status = os.waitpid(child, 0)[1]
    os.close(read_end)
    os.close(write_end)
    return y, status


def writes_lost_to_forks(x):
    total = np.asarray(x * 0)
    assert is_pooled(total)
    count, stop = 0, threading.Event()

    def add():
        nonlocal count
        while not stop.is_set():
            np.add(total, 1, out=total)
            count += 1

    thread = threading.Thread(target=add)
    thread.start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
    stop.set()
    thread.join()
    return int((total != count).sum())


def fork_with_no_memory(size):
    array = np.full(size, 7, np.uint8)
    with open("/proc/self/statm") as statm:
        mapped = int(statm.read().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped + size // 2, limits[1]))
    if (child := os.fork()) == 0:
        array[0] = 0
        os._exit(0)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), int(array[0])


def take_over_numpys_allocator():
    """Installs a copy of NumPy's own handler under another name, as a memory profiler would."""
    api = ctypes.pythonapi
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    api.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
    api.PyCapsule_New.restype = ctypes.py_object
    api.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
    table = ctypes.cast(
        api.PyCapsule_GetPointer(np._core._multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_void_p)
    )
    default = ctypes.PYFUNCTYPE(ctypes.py_object)(table[305])()
    handler = ctypes.create_string_buffer(ctypes.string_at(api.PyCapsule_GetPointer(default, b"mem_handler"), 168))
    handler[:9] = b"profiler\0"
    name = b"mem_handler"
    for forever in (handler, name):
        api.Py_IncRef(ctypes.py_object(forever))
    ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(table[304])(api.PyCapsule_New(handler, name, None))


if os.environ.get("OWN_ALLOCATOR"):
    take_over_numpys_allocator()


class Rows(Dataset):
    """Each child adds to every row as it reads one, which in plain Python nobody else sees."""

    def __init__(self, library):
        values = np.arange(8 * 2**17, dtype=np.float64).reshape(8, -1)
        self.rows = torch.from_numpy(values).clone() if library == "torch" else values

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        self.rows += 1
        return float(self.rows[index].sum())


def load_while_changing(method, library):
    rows = Rows(library)
    seen = []
    for _ in range(2 if method == "fork" else 1):
        for batch in DataLoader(rows, num_workers=2, multiprocessing_context=method):
            rows.rows *= 2
            # Whatever the parent frees and reuses meanwhile must not reach the children either.
            np.full(2**20, -1.0)
            seen.append(batch.item())
    return [*seen, float(rows.rows.sum())]


def die_while_loading():
    for _ in DataLoader(Rows("numpy"), num_workers=2, multiprocessing_context="fork"):
        os.kill(os.getpid(), 9)
