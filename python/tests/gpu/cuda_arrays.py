"""A small stand-in for a CUDA array library, on the test driver or a real GPU.

It is as awkward as PyTorch. An array is a slice of a cached block, and is overwritten once it is dropped. Work is
queued on a non-blocking stream, and `__dlpack__` orders nothing unless it is given a stream. Memory of the kind "vmm"
cannot be exported, like PyTorch's expandable segments.
"""

import ctypes
import functools
import math
import os
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from cuda_calls import GRANULARITY, call, context, create_vmm, get, map_vmm, read, unmap_vmm

FREED_BYTE = 0xEE
_CPU, _CUDA = 1, 2
_blocks = []
_staging = []


class Array:
    def __init__(self, layout, device):
        # NumPy keeps the shape, the owner and the capsules' deleters. Its elements must never be touched.
        self._layout = layout
        self.device, self.shape, self.dtype = device, layout.shape, layout.dtype
        self.address = layout.__array_interface__["data"][0]

    def __getitem__(self, slices):
        """A view. It takes slices and integers only."""
        return Array(self._layout[*np.index_exp[slices], ...], self.device)

    def transpose(self):
        return Array(self._layout.T, self.device)

    def numpy(self):
        """Waits for this library's stream alone, and reads the values."""
        if not self._layout.size:
            return np.empty(self.shape, self.dtype)
        strides = self._layout.strides
        size = self.dtype.itemsize + sum((n - 1) * step for n, step in zip(self.shape, strides, strict=True))
        with context(self.device):
            data = read(self.address, size, stream(self.device))
        return np.ndarray(self.shape, self.dtype, data, strides=strides).copy()

    def tolist(self):
        return self.numpy().tolist()

    def fill(self, values):
        """Queues a write of a number or an array, and returns before it has happened."""
        assert self._layout.flags.c_contiguous
        if data := np.full(self.shape, values, self.dtype).tobytes():
            with context(self.device):
                pinned = get("cuMemHostAlloc", len(data), 0)
                _staging.append((self.device, pinned))
                ctypes.memmove(pinned, data, len(data))
                call("cuMemcpyHtoDAsync_v2", self.address, pinned, len(data), _delayed_stream(self.device))
        return self

    def add(self, values):
        """In place. It reads at once, and queues the write."""
        return self.fill(self.numpy() + values)

    def clone(self, kind="alloc"):
        """Queues a copy, which does not keep this array alive."""
        assert self._layout.flags.c_contiguous
        copy = empty(self.shape, self.dtype, self.device, kind)
        with context(self.device):
            call("cuMemcpyDtoDAsync_v2", copy.address, self.address, self._layout.nbytes, _delayed_stream(self.device))
        return copy

    def __dlpack_device__(self):
        return _CUDA, self.device

    def __dlpack__(self, *, stream=-1, max_version=None, dl_device=None, copy=None):
        if stream in (0, 2) or copy or dl_device not in (None, (_CUDA, self.device)):
            raise BufferError(f"Cannot export with {stream=}, {dl_device=} and {copy=}")
        if stream != -1:
            _order_after_ours(stream or 1, self.device)
        capsule = self._layout.__dlpack__(max_version=max_version)
        _device_field(capsule)[:] = _CUDA, self.device
        return capsule


def empty(shape, dtype="float32", device=0, kind="alloc"):
    shape, dtype = tuple(np.atleast_1d(shape).astype(int).tolist()), np.dtype(dtype)
    block, address = _allocate(math.prod(shape) * dtype.itemsize, device, kind)
    owner = _Owner({"version": 3, "shape": shape, "typestr": dtype.str, "data": (address, False)})
    weakref.finalize(owner, _release, block, address).atexit = False
    return Array(np.asarray(owner), device)


def array(values, dtype="float32", device=0, kind="alloc"):
    return empty(np.shape(values), dtype, device, kind).fill(values)


def from_dlpack(source):
    device_type, device = source.__dlpack_device__()
    assert device_type == _CUDA, f"DLPack device type {device_type} is not CUDA"
    capsule = source.__dlpack__(stream=stream(device), max_version=(1, 0))
    field = _device_field(capsule)
    assert tuple(field) == (_CUDA, device)
    field[:] = _CPU, 0
    return Array(np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule)), device)


@functools.cache
def stream(device):
    with context(device):
        return get("cuStreamCreate", 1)


def synchronize():
    """Waits for this library's work on every device that it has allocated or written on."""
    for device in {block.device for block in _blocks} | {device for device, _ in _staging}:
        with context(device):
            call("cuStreamSynchronize", stream(device))
    while _staging:
        device, pinned = _staging.pop()
        with context(device):
            call("cuMemFreeHost", pinned)


def live_arrays():
    """How many of this library's allocations something still holds."""
    return sum(block.size // block.slot - len(block.free) for block in _blocks)


def empty_cache():
    """Gives unused blocks back to the driver."""
    synchronize()
    for block in [block for block in _blocks if len(block.free) == block.size // block.slot]:
        _blocks.remove(block)
        with context(block.device):
            if block.kind == "vmm":
                unmap_vmm(block.base, block.size)
            else:
                call("cuMemFree_v2", block.base)


class _Owner:
    def __init__(self, interface):
        self.__array_interface__ = interface


@dataclass
class _Block:
    device: int
    kind: str
    slot: int
    base: int
    size: int
    free: list


def _allocate(nbytes, device, kind):
    slot = max(512, 1 << (nbytes - 1).bit_length())
    for block in _blocks:
        if (block.device, block.kind, block.slot) == (device, kind, slot) and block.free:
            return block, block.free.pop()
    size = max(slot, GRANULARITY)
    with context(device):
        base = map_vmm(create_vmm(size, device, False), size, device) if kind == "vmm" else get("cuMemAlloc_v2", size)
    # Slots go out from the top, so that a small array has an offset in its block.
    block = _Block(device, kind, slot, base, size, list(range(base, base + size, slot)))
    _blocks.append(block)
    return block, block.free.pop()


def _release(block, address):
    with context(block.device):
        call("cuMemsetD8Async", address, FREED_BYTE, block.slot, stream(block.device))
    block.free.append(address)


def _delayed_stream(device):
    """The test driver delays all work. A real GPU has to be kept busy, or it would win every race."""
    if not os.environ.get("TEST_DRIVER_DIR"):
        call("cuLaunchHostFunc", stream(device), ctypes.CDLL(None).usleep, 20_000)
    return stream(device)


def _order_after_ours(consumer, device):
    with context(device):
        event = get("cuEventCreate", 2)
        call("cuEventRecord", event, stream(device))
        call("cuStreamWaitEvent", consumer, event, 0)
        call("cuEventDestroy_v2", event)


def _device_field(capsule):
    versioned = "dltensor_versioned" in repr(capsule)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = b"dltensor_versioned" if versioned else b"dltensor"
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return (ctypes.c_int32 * 2).from_address(address + (40 if versioned else 8))
