"""Has NumPy and PyTorch allocate from the pool, so that a result is in shared memory from the start."""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from .. import _native
from .targets import Targets

_PROBE_BYTES = 1 << 17


def _pool_numpy(_: Any) -> bool:
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    _native.pool_numpy(core._ARRAY_API)
    probe = core.empty(_PROBE_BYTES, "uint8")
    return _native.is_pooled(probe.__array_interface__["data"][0])


def _pool_torch(torch: Any) -> bool:
    _native.pool_torch()
    probe = torch.empty(_PROBE_BYTES, dtype=torch.uint8, device="cpu")
    return _native.is_pooled(probe.data_ptr())


def _is_whole(module: Any) -> bool:
    return not getattr(module.__spec__, "_initializing", False)


def _is_loading_a_target(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code is not Targets.module.__code__:
        frame = frame.f_back
    return frame is not None


class _ImportWatcher:
    """Redirects a library that a function imports for itself, in time for that very call's result.

    It finds no module. It only listens to the imports with which a library goes on once its extension has loaded.
    """

    def __init__(self) -> None:
        self.extensions: dict[str, Callable[[Any], None]] = {
            "numpy._core._multiarray_umath": lambda core: _native.pool_numpy(core._ARRAY_API),
            "torch._C": lambda _: _native.pool_torch(),
        }

    def find_spec(self, *_: object, **__: object) -> None:
        for name in list(self.extensions):
            module = sys.modules.get(name)
            if module is None or not _is_whole(module) or not (redirect := self.extensions.pop(name, None)):
                continue
            # What a module makes as it loads is kept, not returned, and is better off in ordinary memory.
            if not _is_loading_a_target(sys._getframe()):
                # `catch_up` tries again, and reports.
                with suppress(Exception):
                    redirect(module)


class Allocators:
    """Neither library is imported for this. Each is redirected and probed before the first call after its import."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[Any], bool]] = {"numpy": _pool_numpy, "torch": _pool_torch}
        self.status = dict.fromkeys(self._waiting, "not imported")
        self._watcher = _ImportWatcher()
        sys.meta_path.insert(0, self._watcher)

    def turn_off(self) -> None:
        self.status = dict.fromkeys(self._waiting, "turned off by sharedAllocator: false")
        self._waiting.clear()
        self._watcher.extensions.clear()

    def catch_up(self) -> bool:
        """False while another thread is still importing a library.

        For the main thread and outside any task, because NumPy keeps its allocator in a context variable.
        """
        is_done = True
        for name in [name for name in self._waiting if sys.modules.get(name)]:
            module = sys.modules[name]
            if not _is_whole(module):
                is_done = False
                continue
            try:
                is_pooled = self._waiting[name](module)
                self.status[name] = "active" if is_pooled else "a probe array did not come from the pool"
            except Exception as error:
                self.status[name] = str(error)
            del self._waiting[name]
        return is_done
