"""Knows, for each iterator that a host has a handle of, whether its readers have left before its end."""

from weakref import WeakValueDictionary

_Handle = tuple[int, int]
"""The id of a session's `Streams`, and a reference. A server's clients can share an iterator."""


class Stream:
    """A stream has no reference to its iterator, which a thread that belongs to the stream would then keep alive."""

    def __init__(self, key: int) -> None:
        self.key = key
        self.is_cancelled = False
        self.is_over = False
        self.handles: set[_Handle] = set()
        """The handles that have not been released, and so keep `key` from being another object's id."""
        self.readers: set[_Handle] = set()
        """The handles that have not been left. One that Python was given stays here after its release."""

    def end(self) -> None:
        self.is_over = True

    def lose_readers(self, handles: set[_Handle]) -> None:
        self.readers -= handles
        if not self.readers:
            self.cancel()

    def cancel(self) -> None:
        """Does nothing to a stream that has reached its end."""
        if not self.is_over:
            self.is_cancelled = self.is_over = True


_by_iterator: dict[int, Stream] = {}


def find_stream(iterator: object) -> Stream | None:
    return _by_iterator.get(id(iterator))


def stream_to_send(iterator: object) -> Stream:
    """The stream for a handle that is about to be made. An iterator that was left and is sent again starts afresh."""
    stream = find_stream(iterator)
    if stream is None or stream.is_cancelled:
        stream = _by_iterator[id(iterator)] = Stream(id(iterator))
    return stream


class Streams:
    """One host's handles of iterators. Any thread may call these methods."""

    def __init__(self) -> None:
        self._held: dict[int, Stream] = {}
        self._released: WeakValueDictionary[int, Stream] = WeakValueDictionary()
        """A LEAVE can arrive after its handle's RELEASE, and still matters while a thread belongs to the stream."""
        self._has_host_left = False

    def open(self, reference: int, iterator: object) -> None:
        stream = self._held[reference] = stream_to_send(iterator)
        handle = (id(self), reference)
        stream.handles.add(handle)
        stream.readers.add(handle)
        if self._has_host_left:
            self.leave(reference)

    def release(self, reference: int) -> None:
        if stream := self._held.get(reference):
            # The stream is in one table or the other at every moment, for a LEAVE that another thread reads.
            if not stream.is_over:
                self._released[reference] = stream
            self._held.pop(reference, None)
            stream.handles.discard((id(self), reference))
            if not stream.handles and _by_iterator.get(stream.key) is stream:
                _by_iterator.pop(stream.key, None)

    def leave(self, reference: int) -> None:
        if stream := self._held.get(reference) or self._released.get(reference):
            stream.lose_readers({(id(self), reference)})

    def leave_all(self) -> None:
        self._has_host_left = True
        # Unlike a loop over a mapping, these lists are safe from what other threads add meanwhile.
        for stream in [*self._held.values(), *(weak() for weak in self._released.valuerefs())]:
            if stream:
                stream.lose_readers({handle for handle in list(stream.readers) if handle[0] == id(self)})
