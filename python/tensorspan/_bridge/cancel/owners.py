"""Finds the call or stream that running code belongs to, and passes that on to the threads and jobs that it starts."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from threading import Thread, current_thread, local
from typing import Any

from .call_stack import is_importing
from .outcomes import CallOutcome
from .streams import Stream

Owner = CallOutcome | Stream

context_owner: ContextVar[Owner | None] = ContextVar("tensorspan_owner", default=None)
"""This is set for coroutines and iterators, which take turns on one thread. A task inherits it."""
_THREAD_OWNER = "_tensorspan_owner"
"""The attribute of a `Thread` that has its owner."""


class _ThreadState(local):
    running_call: Callable[[], CallOutcome | None] | None = None
    """Only a thread that runs a session's calls has this."""


calling_thread = _ThreadState()


def cancelled() -> bool:
    """Whether the call from Node that this code works for has been cancelled, or the stream that it returned left.

    A thread works for the call that started it, and an executor's job or a task for the call that submitted it. The
    answer is False outside any call, and so in plain Python.

        def work():
            while not tensorspan.cancelled():
                step()

        Thread(target=work).start()
    """
    owner = _current_owner()
    return owner is not None and owner.is_cancelled and not is_importing(sys._getframe())


def _current_owner() -> Owner | None:
    running_call = calling_thread.running_call
    return context_owner.get() or (running_call and running_call()) or vars(current_thread()).get(_THREAD_OWNER)


def _owner_of_new_work() -> Owner | None:
    """What a module starts as it loads serves every call, and not the one that happened to import it."""
    owner = _current_owner()
    return None if owner is None or is_importing(sys._getframe()) else owner


@cache
def follow_threads() -> None:
    """Wraps `Thread.start`, since Python has no hook for a thread's start and does not record who started one."""
    start = Thread.start

    @wraps(start)
    def start_with_owner(self: Thread) -> None:
        vars(self).setdefault(_THREAD_OWNER, _owner_of_new_work())
        _follow_jobs_if_imported()
        start(self)

    Thread.start = start_with_owner  # type: ignore[method-assign]
    _follow_jobs_if_imported()


def _follow_jobs_if_imported() -> None:
    """An executor's first job starts a thread, and has that thread's owner. So the module need not be imported here."""
    if job_class := getattr(sys.modules.get("concurrent.futures.thread"), "_WorkItem", None):
        _follow_jobs(job_class)


@cache
def _follow_jobs(job_class: Any) -> None:
    """Wrapping `submit` would miss a bound method that was taken earlier, and the callbacks of the job's future."""
    initialize, run = job_class.__init__, job_class.run

    def initialize_with_owner(job: Any, *args: Any, **kwargs: Any) -> None:
        initialize(job, *args, **kwargs)
        job.tensorspan_owner = _owner_of_new_work()

    def run_for_owner(job: Any, *args: Any) -> None:
        thread = vars(current_thread())
        outer = thread.get(_THREAD_OWNER)
        thread[_THREAD_OWNER] = getattr(job, "tensorspan_owner", outer)
        # From Python 3.14 the thread may have inherited the context of the call that started it.
        context_owner.set(None)
        try:
            run(job, *args)
        finally:
            thread[_THREAD_OWNER] = outer
            # The traceback of the job's exception leads to this frame, and the job's future has that exception.
            del job

    job_class.__init__, job_class.run = initialize_with_owner, run_for_owner
