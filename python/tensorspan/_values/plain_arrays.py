"""The rules for arrays that both the fast path and the general codec follow."""

import sys
from collections.abc import Callable
from typing import Any

from .._protocol import TAG_TENSOR
from .callees import takes_arrays_of
from .hints import Hint
from .kinds import plain_arrays
from .libraries import ARRAY_CLASSES


def library_for(wire: list[Any], hint: Hint, default: str, asked: str | None, callee: Any) -> str:
    """Gives the library whose array a tensor becomes. `asked` is the one that the call has chosen, if any."""
    # A tensor may name the library that it came from. No code here expects one that has not been imported.
    was = wire[2] if len(wire) > 2 and wire[0] == TAG_TENSOR and asked is None else None
    if type(was) is str and was in (hint.libraries or ARRAY_CLASSES) and was in sys.modules:
        is_in_instance = len(wire) > 3 and wire[3] is True
        if is_in_instance or hint.libraries or takes_arrays_of(was, callee):
            return was
    library = asked or default
    return library if not hint.libraries or library in hint.libraries else hint.libraries[0]


def plain_tensor(array: Any, to_tensor: Callable[[Any], Any], default_library: str) -> tuple[Any, ...] | None:
    """For NumPy's or PyTorch's own array outside any instance: its tensor, and its library if the wire names that."""
    library = plain_arrays.get(id(type(array)))
    if library is None or (library == "torch" and array.requires_grad):
        return None
    try:
        tensor = to_tensor(array)
    except Exception:
        return None
    return (tensor,) if library == "numpy" or library == default_library else (tensor, library)
