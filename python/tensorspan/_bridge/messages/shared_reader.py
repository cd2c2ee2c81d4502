"""Shares one incoming channel among the threads that wait for messages."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from threading import Condition, Lock
from typing import Any

from ..._errors import TensorspanError
from ..channel import Channel


class SharedReader(ABC):
    """Whichever thread is waiting reads for all of them, so a message is never handed between threads needlessly.

    The session's thread waits for calls, and any thread may be waiting for the answer to a callback.
    """

    def __init__(self, channel: Channel, drop_objects: Callable[[list[object]], None]) -> None:
        """`drop_objects` empties a list of objects that the host has released."""
        self._channel = channel
        self._drop_objects = drop_objects
        self.reading = Lock()
        """The thread that reads holds this lock. After releasing it, that thread must wake any idle waiters."""
        self._changed = Condition(Lock())
        self.idle_waiters = 0
        """How many threads wait while another one reads."""
        self._wake: Callable[[], object] | None = None
        self._released: list[object] = []

    @abstractmethod
    def _read(self, timeout: float | None) -> None:
        """Takes one frame from the channel, if one comes in time, and puts its message in the right queue."""

    @abstractmethod
    def refuse_frame(self, error: TensorspanError) -> None:
        """Reports a frame that cannot be read, and so has no id."""

    def wait(
        self, queue: deque[Any], timeout: float | None, read: Callable[[float | None], None] | None = None
    ) -> None:
        """Returns when `queue` may have an item. If this thread gets to read, `read` takes the place of `_read`."""
        if not self.reading.acquire(False):
            with self._changed:
                self.idle_waiters += 1
                if not queue and self.reading.locked():
                    self._changed.wait(timeout)
                self.idle_waiters -= 1
            return
        try:
            if not queue:
                (read or self._read)(timeout)
        except TensorspanError as error:
            self.refuse_frame(error)
        finally:
            self.reading.release()
            if self.idle_waiters or self._wake:
                self.wake_waiters()
        if self._released:
            self.drop_released()

    def wait_elsewhere(
        self, queue: deque[Any], sleep: Callable[[Channel | None], None], wake: Callable[[], object]
    ) -> None:
        """Waits as `wait` does, but in `sleep`, which lasts until its channel has input or `wake` is called."""
        self._wake = wake
        try:
            armed = None
            if self.reading.acquire(False):
                try:
                    is_idle = self._channel.arm()
                finally:
                    self.reading.release()
                    self._notify_idle_waiters()
                if not is_idle:
                    return
                armed = self._channel
            if not queue:
                sleep(armed)
        finally:
            self._wake = None

    def drop_released(self) -> None:
        """Drops the objects that the host has released. The calling thread must not be the one that is reading."""
        if self._released:
            released, self._released = self._released, []
            self._drop_objects(released)

    def _drop_later(self, objects: list[object]) -> None:
        """An object's finalizer may call a callback, and so must not run while its thread is reading the channel."""
        self._released.extend(objects)

    def _notify_idle_waiters(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wake_waiters(self) -> None:
        """Makes every waiting thread but the one that is reading look at its queue again."""
        self._notify_idle_waiters()
        if wake := self._wake:
            wake()
