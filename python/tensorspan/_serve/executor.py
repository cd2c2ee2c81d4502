"""Where and when a server runs its clients' calls."""

import signal
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread, current_thread, main_thread
from typing import Protocol

from .._bridge.cancel.interrupts import SIGNAL
from .interrupts import on_signal

Job = Callable[[], None]


class Executor(Protocol):
    """All that a client causes to run is in a job: calls, the steps of coroutines, and the finalizers of its handles.

    Connecting and cancelling need none, so they work while the executor is busy. Nothing is submitted while clients are
    idle. A job may run on a thread whose own event loop is running, and hides that loop from the calls.
    """

    def submit(self, job: Job, /) -> None:
        """Has `job` run later, once, after the earlier ones and never during another. Any thread may call this.

        It must not block.
        """

    def close(self) -> None:
        """No more jobs will come. Those already submitted should still run. Any thread may call this."""


class JobQueue:
    """An executor for the thread that calls `run`."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()

    def submit(self, job: Job, /) -> None:
        self._jobs.put(job)

    def close(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        if current_thread() is main_thread():
            signal.signal(SIGNAL, on_signal)
        while job := self._jobs.get():
            job()
            del job


class BackgroundThread(JobQueue):
    """The default executor."""

    def __init__(self) -> None:
        super().__init__()
        Thread(target=self.run, name="tensorspan-calls", daemon=True).start()
