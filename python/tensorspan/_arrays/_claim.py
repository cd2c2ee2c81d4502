"""Finds out whether a device array in a reply is Python's no longer, so that it can be handed over with no copy."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._native import Tensor


@dataclass(slots=True)
class Claim:
    """Stands for a tensor in a message until the frame is packed, when the worker has let go of the result."""

    tensor: Tensor
    memory: Hashable
    """This key is equal for the claims on one allocation."""
    is_held_only_by: Callable[[int], bool]
    """This says whether that many claims are all that refers to the allocation."""
    memory_bytes: int
    """This is the size of the allocation. Claims on less than half of it are copied, so that it can be freed."""

    @staticmethod
    def settle(entries: list[Any]) -> None:
        """Puts each claim's tensor in its place. The extension calls this."""
        groups: dict[Hashable, list[Claim]] = defaultdict(list)
        for index, entry in enumerate(entries):
            if type(entry) is Claim:
                groups[entry.memory].append(entry)
                entries[index] = entry.tensor
        for claims in groups.values():
            is_small = 2 * sum(claim.tensor.nbytes for claim in claims) < claims[0].memory_bytes
            if not is_small and claims[0].is_held_only_by(len(claims)):
                for claim in claims:
                    _native.surrender(claim.tensor)
