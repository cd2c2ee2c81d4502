"""PyTorch has no negative strides, so it gets a copy of a reversed tensor. Its writes go back to the tensor."""

from typing import Any

import torch
from torch.utils import dlpack

from .. import _native
from .._native import Tensor
from ._before_frames import run_before_frames
from ._strides import unreversed
from ._torch_users import counts_users, is_held_only_by

# PyTorch cannot flip every dtype, but it can flip integers of the same size.
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32}


class _ReversedCopy:
    def __init__(self, tensor: Tensor) -> None:
        forward, self._flipped = unreversed(tensor)
        shared = dlpack.from_dlpack(forward.__dlpack__())
        self.dtype = shared.dtype
        self._shared = shared.view(_INTEGERS.get(shared.element_size(), shared.dtype))
        self.copy = self._shared.flip(self._flipped)
        self._storage = [self.copy.untyped_storage()]
        # PyTorch counts the in-place writes to a tensor and to all its aliases.
        self._version = self.copy._version

    def write_back(self) -> None:
        if self.copy._version != self._version:
            self._version = self.copy._version
            self._shared.copy_(self.copy.flip(self._flipped))
            _native.count_copy(self.copy.nbytes)

    def is_in_use(self) -> bool:
        return counts_users() and not is_held_only_by(self._storage, 1)


_copies: set[_ReversedCopy] = set()


def _write_back_all() -> None:
    for each in list(_copies):
        if not each.is_in_use():
            _copies.discard(each)
        each.write_back()


def copy_with_write_back(tensor: Tensor) -> Any:
    """Copies a shared tensor that has a negative stride."""
    run_before_frames(_write_back_all)
    # A tensor that is made in inference mode counts no writes.
    with torch.inference_mode(False):
        made = _ReversedCopy(tensor)
        alias = made.copy.view(made.dtype).detach()
    _native.count_copy(alias.nbytes)
    _copies.add(made)
    return alias
