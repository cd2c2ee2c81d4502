"""Objects that stand for something which forks share. Each worker gets its own of some, and the rest are refused."""

import gc
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import _native
from .refusal import refusal


class Instances:
    """The objects that are alive now, by class."""

    def __init__(self) -> None:
        self._by_class: defaultdict[int, list[Any]] = defaultdict(list)
        for each in gc.get_objects():
            self._by_class[id(type(each))].append(each)

    def of(self, kind: type) -> list[Any]:
        return [each for group in self._by_class.values() if kind in type(group[0]).__mro__ for each in group]

    def named(self, module: str, name: str) -> list[Any]:
        """A class has no instances until its module has been imported."""
        kind = getattr(sys.modules.get(module), name, None)
        return self.of(kind) if kind else []


def _is_shared_tensor(tensor: Any) -> bool:
    try:
        return bool(tensor.device.type == "cpu" and tensor.untyped_storage().is_shared())
    except (RuntimeError, NotImplementedError):
        # Sparse tensors and some subclasses have no storage.
        return False


def _is_talking(process: Any) -> bool:
    return process.poll() is None and any(pipe and not pipe.closed for pipe in (process.stdin, process.stdout))


def _is_write_ahead(database: Any) -> bool:
    with suppress(sys.modules["sqlite3"].Error):
        (mode,) = tuple(sys.modules["sqlite3"].Cursor(database).execute("pragma journal_mode").fetchone())
        return mode in ("wal", b"wal")
    return False


def _is_nameless(file: Any) -> bool:
    with suppress(OSError, ValueError):
        return bool(file.readable() and file.writable() and os.fstat(file.fileno()).st_nlink == 0)
    return False


def _was_created(memory: Any) -> bool:
    return bool(memory.buf and memory._flags & os.O_CREAT)


_UNSHAREABLE: list[tuple[str, str, Callable[[Any], bool], str]] = [
    ("torch", "Tensor", _is_shared_tensor, "put a tensor in PyTorch's shared memory, as share_memory() does"),
    ("multiprocessing.heap", "BufferWrapper", lambda _: True, "made a multiprocessing Value or Array"),
    ("multiprocessing.connection", "Connection", lambda end: not end.closed, "made a multiprocessing Queue or Pipe"),
    (
        "multiprocessing.synchronize",
        "Semaphore",
        lambda _: True,
        "made a multiprocessing Semaphore, Event or Condition",
    ),
    ("multiprocessing.shared_memory", "SharedMemory", _was_created, "made a multiprocessing SharedMemory"),
    ("io", "FileIO", _is_nameless, "made a TemporaryFile"),
    ("subprocess", "Popen", _is_talking, "started a process with pipes"),
    ("sqlite3", "Connection", _is_write_ahead, "opened an SQLite database with a write-ahead log"),
]


def refuse_unshareable(module: str) -> Instances:
    """Call this after each module's import. Returns what is alive then."""
    gc.unfreeze()
    gc.collect()
    instances = Instances()
    for home, name, is_unshareable, deed in _UNSHAREABLE:
        if any(map(is_unshareable, instances.named(home, name))):
            raise refusal(module, f"{deed}, which all the workers would share")
    if _native.has_shared_anonymous_memory():
        raise refusal(module, "mapped shared memory, as mmap.mmap(-1, n) does, which all the workers would write to")
    return instances


def _renew_event_loop(loop: Any) -> None:
    """Forks share the kernel's list of what a loop waits for, so this leaves the old selector's list as it is."""
    for old in (loop._selector, loop._ssock, loop._csock):
        old.close()
    loop._selector = type(loop._selector)()
    loop._internal_fds -= 1
    loop._make_self_pipe()


class Resources:
    def __init__(self, instances: Instances) -> None:
        # tqdm has such a lock. Were it shared, a worker that was killed while drawing would block the others for ever.
        self._locks = instances.named("multiprocessing.synchronize", "SemLock")
        loops = instances.named("asyncio.selector_events", "BaseSelectorEventLoop")
        self._loops = [loop for loop in loops if not loop.is_closed()]
        self._folders = instances.named("tempfile", "TemporaryDirectory")
        self._files = [each for each in instances.named("tempfile", "_TemporaryFileCloser") if each.delete]

    def renew_in_worker(self) -> None:
        if (module := sys.modules.get("multiprocessing.resource_tracker")) and module._resource_tracker._pid:
            # This process is the template's child, and ends with it.
            os.close(module._resource_tracker._fd)
            module._resource_tracker.__init__()
        for lock in self._locks:
            context = sys.modules["multiprocessing"].get_context("spawn" if lock._semlock.name else "fork")
            sys.modules["multiprocessing.synchronize"].SemLock.__init__(lock, lock._semlock.kind, 1, 1, ctx=context)
        for loop in self._loops:
            _renew_event_loop(loop)
        # The first worker to end must not delete what the others use.
        for folder in self._folders:
            folder._finalizer.detach()
        for file in self._files:
            file.delete = False

    def free_in_template(self) -> None:
        """The template runs no exit handlers, since each worker does."""
        for folder in self._folders:
            with suppress(OSError):
                folder._finalizer()
        for file in self._files:
            with suppress(OSError):
                os.unlink(file.name)
        if util := sys.modules.get("multiprocessing.util"):
            util._run_finalizers()
