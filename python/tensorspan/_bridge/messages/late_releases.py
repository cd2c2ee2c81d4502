"""Tells a host of a dropped iterator when no other message is about to, so that its `return()` does not have to wait.

A finalizer cannot send, since it may run in the middle of a send. One thread sends for all sessions.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread

_DELAY = 0.05
"""Usually the session's thread has sent the release by then, ahead of the call's answer."""

Send = Callable[[], None]


def _serve(waiting: "SimpleQueue[Send]") -> None:
    while True:
        batch = {waiting.get()}
        time.sleep(_DELAY)
        while not waiting.empty():
            batch.add(waiting.get())
        while batch:
            # The session may have ended.
            with suppress(Exception):
                batch.pop()()


@cache
def late_sender() -> Callable[[Send], None]:
    """Returns the function that has a send made soon. A finalizer may call that."""
    waiting: SimpleQueue[Send] = SimpleQueue()
    Thread(target=_serve, args=(waiting,), name="tensorspan-releases", daemon=True).start()
    return waiting.put
