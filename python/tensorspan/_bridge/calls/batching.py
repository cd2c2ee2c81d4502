"""Tells the host in which form a batched function wants its tensors."""

from collections.abc import Callable
from typing import Any

from ..._values.shapes import Shape
from ..._values.signatures import hints_for


def takes_list(find: Callable[[str], Any], target: Any) -> bool:
    """Whether the first parameter's annotation allows a list and no array. `find` gives what a target names."""
    hints = hints_for(find(target) if type(target) is str else target)
    allowed = (hints.positional[0] if hints.positional else hints.other_positional).allowed
    if any(each.option.library or each.shape is Shape.ANYTHING for each in allowed):
        return False
    return any(each.shape in (Shape.ITEMS, Shape.TUPLE) for each in allowed)
