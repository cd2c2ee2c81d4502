"""Shortcuts for NumPy's and PyTorch's own arrays outside any instance, which are most of what crosses."""

from collections.abc import Callable
from typing import Any

from .kinds import plain_arrays


def plain_tensor(array: Any, to_tensor: Callable[[Any], Any], default_library: str) -> tuple[Any, ...] | None:
    """Gives the array's tensor, and then its library if the wire names that. Gives None where it takes more."""
    library = plain_arrays.get(id(type(array)))
    if library is None or (library == "torch" and array.requires_grad):
        return None
    try:
        tensor = to_tensor(array)
    except Exception:
        return None
    return (tensor,) if library == "numpy" or library == default_library else (tensor, library)
