"""A fork has only the thread that made it. This ends those that their libraries start again, and refuses the rest."""

import os
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from typing import TypeVar

from .. import _native
from .refusal import refusal
from .watch import ImportWatch

_Thread = TypeVar("_Thread")

_SECONDS_TO_END = 2.0
"""The time for threads that are only finishing, such as those of an executor that was shut down without a wait."""
_SAFE_IN_FORKS = ("jemalloc_bg_thd", "hf-xet", "tracing-appende")
"""How the names start of threads that a child does without: an allocator's, and those of Hugging Face's downloads."""
_NAMES_SHOWN = 4
_OMP_PAUSE_HARD = 2


def fork() -> int:
    with warnings.catch_warnings():
        # Python 3.12 warns of any other thread, and those that are left have been checked.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _refuse_cuda(module: str) -> None:
    torch_cuda = sys.modules.get("torch.cuda")
    if _native.has_cuda_started() or (torch_cuda and torch_cuda.is_initialized()):
        cause = "started CUDA, which does not work in a forked process"
        raise refusal(module, cause, "Load the model on the CPU and move it to the GPU in the pool's setup")


def _has_jax_started() -> bool:
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _python_threads() -> list[threading.Thread]:
    # Python goes on listing a native thread that has once asked for `current_thread`, even after its end.
    others = (each for each in threading.enumerate() if each is not threading.main_thread())
    return [each for each in others if not isinstance(each, threading._DummyThread)]


def _native_threads() -> dict[int, str]:
    return {id: name for id, name in _native.foreign_threads().items() if not name.startswith(_SAFE_IN_FORKS)}


def _await_none(find: Callable[[], Collection[_Thread]], seconds: float = _SECONDS_TO_END) -> list[_Thread]:
    """Returns those that are left when the time is up."""
    deadline = time.monotonic() + seconds
    while (left := find()) and time.monotonic() < deadline:
        time.sleep(0.002)
    return list(left)


def _listed(names: list[str]) -> str:
    parts = [repr(name) if count == 1 else f"{count} named {name!r}" for name, count in Counter(names).items()]
    return ", ".join(parts[:_NAMES_SHOWN] + ["and more"] * (len(parts) > _NAMES_SHOWN))


class Threads:
    def __init__(self, watch: ImportWatch) -> None:
        self._starters: dict[int | None, str] = {}
        """For each thread's id, the module during whose import it appeared."""
        self._last_module = ""
        self._restarted: set[int] = set()
        """The native threads that their library starts again in a fork."""
        watch.after_import("torch", lambda torch: watch.wrap(torch, "set_num_threads", self._set_torch_threads))

    def note_import(self, module: str) -> None:
        """Call this after each module's import."""
        self._last_module = module
        for id in [*(each.native_id for each in _python_threads()), *_native_threads()]:
            self._starters.setdefault(id, module)
        _refuse_cuda(module)
        if _has_jax_started():
            cause = "started JAX's backend, as making an array or listing devices does, and a fork lacks its threads"
            raise refusal(module, cause, "Keep the weights as NumPy arrays until the pool's setup")

    def end_or_refuse(self) -> None:
        self._end_python_threads()
        self._end_native_threads()

    def _set_torch_threads(self, set_num_threads: Callable[[int], None], count: int) -> None:
        """The first call also starts a pool for quantized kernels, which PyTorch replaces in each fork."""
        earlier = _native_threads().keys()
        set_num_threads(count)
        self._restarted |= _native_threads().keys() - earlier

    def _end_python_threads(self) -> None:
        monitor = getattr(sys.modules.get("tqdm._monitor"), "TMonitor", None)
        for thread in _python_threads():
            # tqdm's next bar starts another.
            if monitor and isinstance(thread, monitor):
                thread.exit()
        if left := _await_none(_python_threads):
            self._refuse("Python", {each.native_id: each.name for each in left})

    def _end_native_threads(self) -> None:
        # OpenMP starts its threads again when it needs them.
        _native.call_in_libraries("omp_pause_resource_all", _OMP_PAUSE_HARD)
        earlier = _native_threads().keys() - self._restarted
        if not earlier:
            return
        # A library that prepares for forks, as OpenBLAS does, ends its threads in one. It may then start others.
        if (child := fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
        if left := _await_none(lambda: earlier & _native_threads().keys()):
            self._refuse("native", {id: name for id, name in _native_threads().items() if id in left})

    def _refuse(self, kind: str, names: dict[int | None, str]) -> None:
        starters = {id: self._starters.get(id, self._last_module) for id in names}
        for module in starters.values():
            listed = _listed([name for id, name in names.items() if starters[id] == module])
            cause = f"left {kind} threads running ({listed}), which a forked worker would lack"
            raise refusal(module, cause, "Start them in the pool's setup")
