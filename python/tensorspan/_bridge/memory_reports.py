"""Measures this process's memory for the host, which collects forgotten handles when it has grown."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import Any

_LEAST_CHANGE = 32 << 20
_PAUSE_PER_COST = 50
"""After a measurement, the next waits this many times as long as that one took."""

_preloaded_bytes = 0


def leave_out_preloaded_memory() -> None:
    """For a template. Its memory would look like growth in each new worker, and cost the host a full collection."""
    from .. import _native

    global _preloaded_bytes
    _preloaded_bytes = _native.private_memory_in_use()


@cache
def _emscripten_mallinfo() -> Callable[[], Any] | None:
    import ctypes

    names = ["arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"]
    figures = type("Mallinfo", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_size_t) for name in names]})
    function = getattr(ctypes.PyDLL(None), "mallinfo", None)
    if function is not None:
        function.restype = figures
    return function


def _bytes_in_use() -> int:
    """The figure falls again when objects are freed, which the size of the process alone does not."""
    if sys.platform == "emscripten":
        return int(mallinfo().uordblks) if (mallinfo := _emscripten_mallinfo()) else 0
    from .. import _native

    stats = _native.stats()
    total = stats["live_bytes"] + stats["live_device_bytes"] + _native.private_memory_in_use()
    # Another thread may still be importing PyTorch, and its GPU may have failed.
    with suppress(AttributeError, RuntimeError):
        if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
            total += sum(map(cuda.memory_allocated, range(cuda.device_count())))
    return max(int(total) - _preloaded_bytes, 0)


class MemoryReports:
    def __init__(self) -> None:
        self._reported = 0
        self._next_measurement = 0.0
        self._last_cost = 0.0

    def take(self) -> int | None:
        """The bytes in use, if they differ much from the last figure that this gave."""
        start = perf_counter()
        if start < self._next_measurement:
            return None
        used = _bytes_in_use()
        # One slow measurement may only have lost the processor, and gigabytes could pile up in the pause after it.
        cost = perf_counter() - start
        self._next_measurement = start + min(min(cost, self._last_cost) * _PAUSE_PER_COST, 0.1)
        self._last_cost = cost
        if abs(used - self._reported) < _LEAST_CHANGE:
            return None
        self._reported = used
        return used
