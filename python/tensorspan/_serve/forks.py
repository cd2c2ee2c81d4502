"""Keeps a forked child from holding its parent's names and connections open."""

import os
from collections.abc import Callable
from threading import RLock

no_fork = RLock()
"""Held from the moment that a socket is opened until what closes it is in `in_child`."""

in_child: set[Callable[[], None]] = set()


def _leave_parent() -> None:
    no_fork.release()
    while in_child:
        in_child.pop()()


os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_leave_parent)
