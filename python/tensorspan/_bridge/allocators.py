"""Has NumPy and PyTorch take likely results from the pool, so that those are in shared memory from the start."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .. import _native
from .._arrays._imports import is_whole, when_imported


def _reaches_us(allocate: Callable[[], object]) -> bool:
    before = _native.allocation_requests()
    allocate()
    return _native.allocation_requests() > before


def _pool_numpy(_: Any) -> bool:
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    _native.pool_numpy(core._ARRAY_API)
    return _reaches_us(lambda: core.empty(1, "uint8"))


def _pool_torch(torch: Any) -> bool:
    _native.pool_torch()
    return _reaches_us(lambda: torch.empty(1, dtype=torch.uint8, device="cpu"))


_EARLY_REDIRECTS: dict[str, Callable[[Any], None]] = {
    "numpy._core._multiarray_umath": lambda core: _native.pool_numpy(core._ARRAY_API),
    "torch._C": lambda _: _native.pool_torch(),
}


class Allocators:
    """Neither library is imported for this. Each is redirected and probed before the first call after its import."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[Any], bool]] = {"numpy": _pool_numpy, "torch": _pool_torch}
        self.status = dict.fromkeys(self._waiting, "not imported")
        for extension, redirect in _EARLY_REDIRECTS.items():
            # A preloaded library waits for `catch_up`, since HELLO may yet turn this off.
            if extension not in sys.modules:
                when_imported(extension, partial(self._redirect_early, redirect))

    def _redirect_early(self, redirect: Callable[[Any], None], extension: Any) -> None:
        """For a library that a function imports for itself, so that the size of that very call's result is learned."""
        if self._waiting:
            # `catch_up` tries again, and reports.
            with suppress(Exception):
                redirect(extension)

    def turn_off(self) -> None:
        self.status = dict.fromkeys(self._waiting, "turned off by sharedAllocator: false")
        self._waiting.clear()

    def catch_up(self) -> bool:
        """False while another thread is still importing a library.

        For the main thread and outside any task, because NumPy keeps its allocator in a context variable.
        """
        is_done = True
        for name in [name for name in self._waiting if sys.modules.get(name)]:
            module = sys.modules[name]
            if not is_whole(module):
                is_done = False
                continue
            try:
                is_pooled = self._waiting[name](module)
                self.status[name] = "active" if is_pooled else "a probe array did not reach tensorspan's allocator"
            except Exception as error:
                self.status[name] = str(error)
            del self._waiting[name]
        return is_done
