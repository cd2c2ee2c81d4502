"""Bounds how often the parts of records are copied, where several records share them."""

from .._protocol import MAX_REPEATED_VALUES, SMALL_PART_VALUES


class Repeats:
    """Counts the values of the containers that appear again. A graph of 40 records can unfold into 2^40."""

    __slots__ = ("_repeat_end", "_repeated", "_sizes")

    def __init__(self) -> None:
        self._sizes: dict[int, tuple[int, object]] = {}
        """How many values each large container has, by id. The container is kept, or its id could pass to another."""
        self._repeated = 0
        self._repeat_end = float("inf")
        """How many values the message will have room for once the latest repeat is written. Its parts are counted."""

    def note(self, container: object, size: int) -> None:
        if size > SMALL_PART_VALUES:
            self._sizes[id(container)] = (size, container)

    def add(self, container: object, size: int) -> bool:
        """Takes a large container that has been written, and gives whether the repeats may now be too many."""
        self._repeated += size if id(container) in self._sizes else 0
        self.note(container, size)
        return self._repeated > MAX_REPEATED_VALUES

    def is_too_much(self, container: object, room: int) -> bool:
        """`room` is how many more values the message can hold."""
        if (known := self._sizes.get(id(container))) and room <= self._repeat_end:
            self._repeated += known[0]
            self._repeat_end = room - known[0]
        return self._repeated > MAX_REPEATED_VALUES
