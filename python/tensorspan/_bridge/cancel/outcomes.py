"""Remembers whether a call was cancelled, for as long as one of the call's threads or tasks can ask."""

from collections.abc import Callable, Iterable
from functools import partial
from weakref import ref

from .streams import Stream, Streams, stream_to_send


class CallOutcome:
    is_awaiting = False
    """Whether the call is under way although the worker's status may not name it."""
    streams: Iterable[Stream] = ()
    """The iterators in the call's result. A call goes on in them, and is cancelled when they are left."""
    was_cancelled = False

    @property
    def is_cancelled(self) -> bool:
        streams = self.streams
        return self.was_cancelled or (
            any(stream.is_cancelled for stream in streams) and all(stream.is_over for stream in streams)
        )


class Outcomes:
    """The outcomes of one host's calls. Any thread may call these methods.

    An ordinary call has no `CallOutcome` until it starts a thread or asks, so that other calls pay nothing.
    """

    def __init__(self, cancelled: set[int]) -> None:
        """`cancelled` has the calls that the host has cancelled, until it has their answers."""
        self.streams = Streams()
        self._cancelled = cancelled
        self._by_call: dict[int, ref[CallOutcome]] = {}
        """A `WeakValueDictionary` would make each `async def` call a tenth slower."""
        self._has_host_left = False

    def of(self, call: int, *, is_awaiting: bool = False) -> CallOutcome:
        """`call` must not have been answered."""
        outcome = self._find(call)
        if outcome is None:
            outcome = CallOutcome()
            self._by_call[call] = ref(outcome, partial(self._by_call.pop, call))
        if is_awaiting:
            outcome.is_awaiting = True
        # The outcome is listed before this check, so that a cancel from another thread meets one or the other.
        if self._has_host_left or call in self._cancelled:
            outcome.was_cancelled = True
        return outcome

    def note_iterators(self, call: int, iterators: Iterable[object]) -> None:
        """Call this just before a result that has handles of `iterators` is sent."""
        if outcome := self._find(call):
            outcome.streams = [stream_to_send(iterator) for iterator in iterators]

    def cancel(self, call: int) -> None:
        self._cancelled.add(call)
        if outcome := self._find(call):
            outcome.was_cancelled = True

    def cancel_unfinished(self, running: Callable[[], Iterable[int]]) -> None:
        """The host has left, which cancels the `running` calls, those that are awaiting, and every open stream."""
        self._has_host_left = True
        self.streams.leave_all()
        for call in running():
            if outcome := self._find(call):
                outcome.was_cancelled = True
        for weak in list(self._by_call.values()):
            if (outcome := weak()) and outcome.is_awaiting:
                outcome.was_cancelled = True

    def _find(self, call: int) -> CallOutcome | None:
        weak = self._by_call.get(call)
        return weak() if weak else None
