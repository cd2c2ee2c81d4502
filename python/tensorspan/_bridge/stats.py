"""The result of the operation `@stats`."""

from typing import TYPE_CHECKING, Any

from .status import Status, status_tensor

if TYPE_CHECKING:
    from .allocators import Allocators


def describe_worker(
    memory: dict[str, int], allocators: "Allocators | str", status: Status, handle_count: int
) -> dict[str, Any]:
    """`allocators` is text when the worker leaves the libraries' allocators alone, and then gives the reason."""
    figures: dict[str, Any] = dict(memory)
    # The status tensor is the bridge's own, not the user's.
    if (tensor := status_tensor(status)) is not None:
        figures["live_tensors"] -= 1
        figures["live_bytes"] -= tensor.nbytes
    states = dict.fromkeys(("numpy", "torch"), allocators) if isinstance(allocators, str) else allocators.status
    return {**figures, "shared_allocator": states, "handles": handle_count}
