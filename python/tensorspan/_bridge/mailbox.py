"""Shares one incoming channel among the threads that wait for messages."""

from collections import deque
from collections.abc import Callable
from threading import Condition, Lock
from typing import Any

from .channel import Channel
from .iterators import drop_handles


class Mailbox:
    """Whichever thread is waiting reads for all of them, so a message is never handed between threads needlessly.

    The main thread waits for calls, and any thread may be waiting for the result of a callback.
    """

    def __init__(self, channel: Channel, read: Callable[[float | None], None]) -> None:
        """`read` takes one frame from the channel, if one comes in time, and puts it in the right queue."""
        self._channel = channel
        self._read = read
        self._reading = Lock()
        self._changed = Condition(Lock())
        self._followers = 0
        self._wake: Callable[[], object] | None = None
        self._garbage: list[object] = []

    def wait(self, queue: deque[Any], timeout: float | None) -> None:
        """Returns when `queue` may have an item."""
        if not self._reading.acquire(False):
            with self._changed:
                self._followers += 1
                if not queue and self._reading.locked():
                    self._changed.wait(timeout)
                self._followers -= 1
            return
        try:
            if not queue:
                self._read(timeout)
        finally:
            self._reading.release()
            if self._followers or self._wake:
                self.announce()
        self.drop_garbage()

    def drop_garbage(self) -> None:
        if self._garbage:
            garbage, self._garbage = self._garbage, []
            drop_handles(garbage)

    def drop_later(self, objects: list[object]) -> None:
        """For `read`: a finalizer may call a callback, and so must not run while this thread is the reader."""
        self._garbage.extend(objects)

    def wait_elsewhere(
        self, queue: deque[Any], sleep: Callable[[int | None], None], wake: Callable[[], object]
    ) -> None:
        """Like `wait`, but in an event loop: `sleep` lasts until its descriptor is readable or `wake` is called."""
        self._wake = wake
        try:
            descriptor = None
            if self._reading.acquire(False):
                try:
                    is_idle = self._channel.arm()
                finally:
                    self._reading.release()
                    self._notify_followers()
                if not is_idle:
                    return
                descriptor = self._channel.fileno()
            if not queue:
                sleep(descriptor)
        finally:
            self._wake = None

    def _notify_followers(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def announce(self) -> None:
        """Makes every waiting thread but the reader look at its queue again."""
        self._notify_followers()
        if wake := self._wake:
            wake()
