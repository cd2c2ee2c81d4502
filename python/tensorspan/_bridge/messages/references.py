"""The objects that each side keeps for the other."""

from collections import deque
from collections.abc import Container, Iterable
from itertools import count
from typing import Any

from ..._errors import TensorspanError
from ..._values.function import Function, Invoke, is_function_of
from ..cancel.streams import Streams
from .incoming import malformed


class References:
    """A positive reference names an object here, and a negative one a value in the host. Zero names nothing."""

    def __init__(self, invoke: Invoke, streams: Streams) -> None:
        self.dropped: deque[int] = deque()
        """The references of the host's functions that Python has dropped, and that the host has yet to be told of."""
        self.objects: dict[int, object] = {}
        """The objects that the host has handles of."""
        self._ids = count(1)
        self._streams = streams
        self.invoke = invoke

    def __len__(self) -> int:
        return len(self.objects)

    def register(self, objects: Iterable[object], iterators: Container[int]) -> list[int]:
        """`iterators` has the ids of the objects that the host can step."""
        references = []
        for value in objects:
            if is_function_of(value, self.invoke):
                references.append(value.reference)
            else:
                references.append(next(self._ids))
                self.objects[references[-1]] = value
                if id(value) in iterators:
                    self._streams.open(references[-1], value)
        return references

    def resolve(self, references: Any) -> list[Any]:
        if type(references) is not list or not all(type(reference) in (int, float) for reference in references):
            raise malformed("its references are not a list of numbers")
        # The host's references come first, so that they are released even if one of the worker's is unknown.
        functions = {ref: Function(ref, self.invoke, self.dropped) for ref in references if ref < 0}
        try:
            return [functions[ref] if ref < 0 else self.objects[ref] if ref else None for ref in references]
        except KeyError as error:
            raise TensorspanError("ERR_DISPOSED", f"The worker has no handle {error}.") from None

    def release(self, references: Iterable[int]) -> list[object]:
        """Returns the objects, so that the caller chooses where their finalizers run."""
        released = []
        for reference in references:
            self._streams.release(reference)
            released.append(self.objects.pop(reference, None))
        return released

    def take_dropped(self) -> list[int]:
        taken = []
        try:
            while True:
                taken.append(self.dropped.popleft())
        except IndexError:
            return taken

    def take_all(self) -> list[object]:
        """Releases every object, and returns them as `release` does."""
        return self.release(list(self.objects))
