import ctypes
import os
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


def zeros_after_dirt(size):
    np.full(size, 7, np.uint8)
    return np.zeros(size, np.uint8)


def resized(size):
    x = np.arange(size, dtype=np.int32)
    x.resize(4 * size, refcheck=False)
    y = np.arange(size, dtype=np.int32)
    y.resize(10, refcheck=False)
    return int(x.sum(dtype=np.int64)), y.tolist()


def block(size):
    return np.empty(size, np.uint8)


def _resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def growth_from_forking_over_zeros(size):
    array = np.zeros(size, np.uint8)
    array[[0, size // 2, -1]] = 1, 2, 3
    before = _resident_bytes()
    if (child := os.fork()) == 0:
        os._exit(int(array[[0, 1, size // 2, -1]].tolist() != [1, 0, 2, 3]))
    return os.waitpid(child, 0)[1], _resident_bytes() - before


def double_then_fork(x):
    y = x * 2
    if (child := os.fork()) == 0:
        del y
        # OpenMP's threads do not survive a fork.
        torch.set_num_threads(1)
        os._exit(int(float((x * 3).sum()) != 3 * len(x)))
    return y, os.waitpid(child, 0)[1]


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
