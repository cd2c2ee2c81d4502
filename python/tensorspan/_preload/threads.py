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

_Thread = TypeVar("_Thread")

_SECONDS_TO_END = 2.0
"""The time for threads that are only finishing, such as those of an executor that was shut down without a wait."""
_SAFE_IN_FORKS = ("jemalloc_bg_thd", "hf-xet", "tracing-appende")
"""How the names start of threads that a child does without: an allocator's, and those of Hugging Face's downloads."""
_NAMES_SHOWN = 4


def fork() -> int:
    with warnings.catch_warnings():
        # Python 3.12 warns of any other thread, and those that are left have been checked.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def refuse_cuda(module: str) -> None:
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
    def __init__(self) -> None:
        self._starters: dict[int | None, str] = {}
        """For each thread's id, the module during whose import it appeared."""
        self._last_module = ""
        self._torch_threads: int | None = None

    def note_import(self, module: str) -> None:
        """Call this after each module's import."""
        self._last_module = module
        for id in [*(each.native_id for each in _python_threads()), *_native_threads()]:
            self._starters.setdefault(id, module)
        refuse_cuda(module)
        if _has_jax_started():
            cause = "started JAX's backend, as making an array or listing devices does, and a fork lacks its threads"
            raise refusal(module, cause, "Keep the weights as NumPy arrays until the pool's setup")

    def end_or_refuse(self) -> None:
        self._end_python_threads()
        self._end_native_threads()

    def resume_in_worker(self) -> None:
        if self._torch_threads is not None:
            sys.modules["torch"].set_num_threads(self._torch_threads)

    def _end_python_threads(self) -> None:
        monitor = getattr(sys.modules.get("tqdm._monitor"), "TMonitor", None)
        for thread in _python_threads():
            # tqdm's next bar starts another.
            if monitor and isinstance(thread, monitor):
                thread.exit()
        if left := _await_none(_python_threads):
            self._refuse("Python", {each.native_id: each.name for each in left})

    def _end_native_threads(self) -> None:
        _native.end_openmp_threads()
        earlier = set(_native_threads())
        if not earlier:
            return
        # A library that prepares for forks, as OpenBLAS does, ends its threads in one. It may then start others.
        if (child := fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)

        def survivors() -> set[int]:
            return earlier.intersection(_native_threads())

        if _await_none(survivors, 0.02) and (torch := sys.modules.get("torch")):
            # `set_num_threads` also starts a pool for quantized kernels, which has no threads only for a count of 1.
            self._torch_threads = torch.get_num_threads()
            torch.set_num_threads(1)
        if left := _await_none(survivors):
            self._refuse("native", {id: name for id, name in _native_threads().items() if id in left})

    def _refuse(self, kind: str, names: dict[int | None, str]) -> None:
        starters = {id: self._starters.get(id, self._last_module) for id in names}
        for module in starters.values():
            listed = _listed([name for id, name in names.items() if starters[id] == module])
            cause = f"left {kind} threads running ({listed}), which a forked worker would lack"
            raise refusal(module, cause, "Start them in the pool's setup")
