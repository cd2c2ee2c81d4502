"""The result of the operation `@stats`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .allocators import Allocators


def describe_worker(memory: dict[str, int], allocators: "Allocators | str", handle_count: int) -> dict[str, Any]:
    """`allocators` is text when the worker leaves the libraries' allocators alone, and then gives the reason."""
    states = dict.fromkeys(("numpy", "torch"), allocators) if isinstance(allocators, str) else allocators.status
    return {**memory, "shared_allocator": states, "handles": handle_count}
