"""What an ending worker has yet to finish, also in words, so that the host can name what it cuts short."""

import atexit
import gc
import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

from . import PACKAGE_FOLDER

_THREADS_SHOWN = 8
_UPDATE_SECONDS = 0.05
_LONGEST_DESCRIPTION = 4000


class Stage(Enum):
    CALL = auto()
    THREADS = auto()
    EXIT_HANDLERS = auto()
    INTERPRETER = auto()


def threads_to_wait_for(runner: threading.Thread) -> list[threading.Thread]:
    """The threads that Python waits for before it exits, apart from `runner`."""
    own = (runner, threading.main_thread())
    return [thread for thread in threading.enumerate() if not thread.daemon and thread not in own]


def flush_open_files() -> None:
    """Writes the files that were left open, for an interpreter that is never finalized and so would not."""
    for file in gc.get_objects():
        if issubclass(type(file), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                file.flush()


def _function_running_on(thread: int | None) -> str:
    """The outermost function that is not this package's, in brackets. Empty when there is none."""
    found = ""
    frame = sys._current_frames().get(thread or 0)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE_FOLDER) and code.co_filename != threading.__file__:
            found = f" ({code.co_qualname} in {code.co_filename})"
        frame = frame.f_back
    return found


def describe_unfinished(stage: Stage, runner: threading.Thread) -> str:
    """`runner` is the thread that runs the calls, and then the exit handlers."""
    if stage is Stage.INTERPRETER:
        return "the interpreter's own clean-up, which flushes open files"
    threads = threads_to_wait_for(runner)
    parts = [f"the thread {thread.name!r:.200}" for thread in threads[:_THREADS_SHOWN]]
    if len(threads) > _THREADS_SHOWN:
        parts.append(f"{len(threads) - _THREADS_SHOWN} more threads")
    if stage is Stage.EXIT_HANDLERS:
        return ", ".join([f"an exit handler{_function_running_on(runner.ident)}", *parts])
    if stage is Stage.CALL:
        parts.insert(0, f"the running call{_function_running_on(runner.ident)}")
    return ", ".join([*parts, "any exit handlers"])


_after_exit_handlers: list[Callable[[], None]] = []


# Exit handlers run in reverse order, so this one follows the user's, even those of a preloaded module.
@atexit.register
def _finish_exit_handlers() -> None:
    for step in _after_exit_handlers:
        step()


class EndingReport:
    """Reports to the host whenever the description changes, since a stuck worker could not answer a question."""

    def __init__(self, report: Callable[..., None]) -> None:
        self._report = report
        self._pid = os.getpid()
        self._stage = Stage.CALL
        self._written = ""
        self._lock = threading.Lock()
        _after_exit_handlers.append(lambda: self._update(Stage.INTERPRETER))

    def finish_serving(self) -> None:
        """The main thread calls this just before it leaves the rest to the interpreter's exit."""
        self._update(Stage.THREADS)
        atexit.register(self._update, Stage.EXIT_HANDLERS)

    def update_during(
        self, wait: Callable[[float | None], list[bytes]], is_ending: Callable[[], bool]
    ) -> Callable[[float | None], list[bytes]]:
        """Wraps the control thread's `wait`, so that the thread keeps the description current."""

        def update_and_wait(timeout: float | None) -> list[bytes]:
            if not is_ending() or self._stage is Stage.INTERPRETER:
                return wait(timeout)
            self._update()
            return wait(_UPDATE_SECONDS if timeout is None else timeout)

        return update_and_wait

    def _update(self, stage: Stage | None = None) -> None:
        # The end of a forked child is not the worker's.
        if os.getpid() != self._pid:
            return
        with self._lock:
            self._stage = stage or self._stage
            text = describe_unfinished(self._stage, threading.main_thread())
            if text != self._written:
                line = text.replace("\n", " ").encode(errors="replace").decode()
                self._report(unfinished=line[:_LONGEST_DESCRIPTION])
                self._written = text
