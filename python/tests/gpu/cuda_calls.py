"""The CUDA driver through ctypes: the test driver, or the real one."""

import ctypes
import functools
import os
from contextlib import contextmanager

GRANULARITY = 2 << 20


class CudaError(RuntimeError):
    def __init__(self, symbol, status):
        super().__init__(f"{symbol} returned {status}")
        self.status = status


class IpcHandle(ctypes.Structure):
    _fields_ = (("words", ctypes.c_uint64 * 8),)


@functools.cache
def _library():
    library = ctypes.CDLL(os.environ.get("TENSORSPAN_CUDA_LIBRARY") or "libcuda.so.1")
    if status := library.cuInit(0):
        raise CudaError("cuInit", status)
    return library


def status_of(symbol, *args):
    # Every integer argument fills a register or a stack slot of 64 bits, whatever its declared width.
    return getattr(_library(), symbol)(*(ctypes.c_uint64(arg) if isinstance(arg, int) else arg for arg in args))


def call(symbol, *args):
    if status := status_of(symbol, *args):
        raise CudaError(symbol, status)


def get(symbol, *args):
    """Calls a function whose first parameter is its integer or pointer result."""
    result = ctypes.c_uint64()
    call(symbol, ctypes.byref(result), *args)
    return result.value


@functools.cache
def primary_context(device):
    return get("cuDevicePrimaryCtxRetain", device)


@contextmanager
def context(device=0):
    call("cuCtxPushCurrent_v2", primary_context(device))
    try:
        yield
    finally:
        get("cuCtxPopCurrent_v2")


def create_vmm(size, device=0, shareable=True):
    return get("cuMemCreate", size, (ctypes.c_int32 * 8)(1, shareable, 1, device), 0)


def map_vmm(handle, size, device=0, access=3):
    """Maps the memory at a new address, and releases its handle."""
    address = get("cuMemAddressReserve", size, 0, 0, 0)
    call("cuMemMap", address, size, 0, handle, 0)
    call("cuMemRelease", handle)
    if access:
        call("cuMemSetAccess", address, size, (ctypes.c_int32 * 3)(1, device, access), 1)
    return address


def unmap_vmm(address, size):
    call("cuMemUnmap", address, size)
    call("cuMemAddressFree", address, size)


def read(address, size, stream=1):
    """The bytes at a device address, after the work on `stream`."""
    buffer = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoHAsync_v2", buffer, address, size, stream)
    call("cuStreamSynchronize", stream)
    return buffer.raw
