"""A session's channel inside an actor, where frames can leave only as the result of a call."""

from collections.abc import Sequence
from queue import Empty, SimpleQueue
from threading import RLock
from typing import Any

from .. import _native
from .._bridge.channel import Frame
from . import batches

Waiter = SimpleQueue[list[Any] | None]


class ActorChannel:
    """The latest `exchange` takes what the session sends, so that a call and its answer are one actor call.

    What is sent when none is waiting, such as the second of two answers, goes to a standing `listen`.
    """

    def __init__(self) -> None:
        self._inbox: SimpleQueue[Frame | None] = SimpleQueue()
        self._arrivals = batches.InOrder(self._accept)
        self._wake_signal = _native.new_wake_signal()
        self._is_armed = False
        self._lock = RLock()
        """A finalizer that logs can send on a thread that has this lock."""
        self._outbox: list[Frame] = []
        self._sent = 0
        self._exchanging: Waiter | None = None
        self._listening: Waiter | None = None
        self._is_closed = False

    def exchange(self, head: bytes, arrays: Sequence[Any]) -> list[Any] | None:
        """Gives the next batch to leave, or None once a later exchange has taken this one's place."""
        waiter: Waiter = SimpleQueue()
        self._start_exchange(waiter, *batches.unpack(head, arrays, is_private=True))
        return waiter.get()

    def listen(self) -> list[Any] | None:
        """Gives the next batch that no exchange takes, or None once closed."""
        waiter: Waiter = SimpleQueue()
        with self._lock:
            self._listening = waiter
            self._send_batch()
        return waiter.get()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._send_batch()

    def wake(self) -> None:
        """Ends a `receive`, or a wait for `fileno`."""
        self._accept([None])

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        # Ray reads them later, by when the next call may have changed the originals.
        copies = [_native.clone_privately(tensor) for tensor in tensors]
        tensors.clear()
        for copy in copies:
            if copy.nbytes:
                # The copy that Ray is about to make.
                _native.count_copy(copy.nbytes)
        with self._lock:
            self._outbox.append((copies, body))
            self._send_batch()

    def receive(self, timeout: float | None, /) -> Frame | None:
        try:
            return self._inbox.get(timeout=timeout)
        except Empty:
            return None

    def arm(self) -> bool:
        self._wake_signal.clear()
        self._is_armed = True
        return self._inbox.empty()

    def fileno(self) -> int:
        return self._wake_signal.fileno()

    def _start_exchange(self, waiter: Waiter, number: int, frames: list[Frame]) -> None:
        with self._lock:
            earlier, self._exchanging = self._exchanging, waiter
            if earlier:
                earlier.put(None)
            self._arrivals.add(number, frames)
            self._send_batch()

    def _accept(self, frames: Sequence[Frame | None]) -> None:
        for frame in frames:
            self._inbox.put(frame)
        if self._is_armed:
            self._is_armed = False
            self._wake_signal.send()

    def _send_batch(self) -> None:
        if self._outbox and (waiter := self._exchanging or self._listening):
            if waiter is self._exchanging:
                self._exchanging = None
            else:
                self._listening = None
            frames, self._outbox = self._outbox, []
            self._sent += 1
            waiter.put(batches.pack(self._sent - 1, frames))
        if self._is_closed:
            for waiter in filter(None, (self._exchanging, self._listening)):
                waiter.put(None)
            self._exchanging = self._listening = None
