"""Redirects the allocators of the array libraries that have been imported since the last call."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..allocators import Allocators


class ImportUpkeep:
    def __init__(self, allocators: "Allocators | None") -> None:
        self.module_count = 0
        """The size of `sys.modules` when nothing was left to do. While the size stays, `run` can be skipped."""
        self._allocators = allocators

    def run(self) -> None:
        """Call this on the session's thread, and outside any callback or task."""
        self.module_count = len(sys.modules) if not self._allocators or self._allocators.catch_up() else 0
