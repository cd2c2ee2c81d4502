"""Refuses an assignment to an object that exists only for the call. protocol/README.md describes the arrivals."""

from typing import Any

from ..._errors import TensorspanError
from .operations import to_key


class Assignments:
    def __init__(self, *, shares_memory: bool) -> None:
        self._shares_memory = shares_memory

    def check_lasts(self, name: str, subject: Any, arrival: Any, *, is_item: bool) -> None:
        """`name` is what an error calls the subject."""
        if arrival == "object" or (arrival == "view" and is_item and self._shares_memory):
            return
        # Any worker but the graph's own gets the numbers alone.
        if arrival == "graph" and getattr(subject, "requires_grad", False):
            return
        if arrival == "poolModule":
            problem = f"Changing {name} would reach only one of the pool's workers. Do it in the pool's setup."
            raise TensorspanError("ERR_UNSUPPORTED", problem)
        raise TensorspanError(
            "ERR_INVALID_ARGUMENT",
            f"Assigning to {'an item' if is_item else 'an attribute'} of {name} would change only a temporary "
            f'{type(subject).__name__}. Keep the original in Python with result: "handle", and assign to that.',
        )

    def set_attribute(self, subject: Any, name: Any, value: Any, arrival: Any) -> None:
        self.check_lasts("this value", subject, arrival, is_item=False)
        setattr(subject, name, value)

    def set_item(self, subject: Any, key: Any, value: Any, arrival: Any) -> None:
        self.check_lasts("this value", subject, arrival, is_item=True)
        subject[to_key(key)] = value
