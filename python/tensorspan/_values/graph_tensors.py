"""Keeps a tensor that is part of an autograd graph while Node has its numbers, so that it comes back as itself."""

import zlib
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from .._arrays import from_dlpack, to_array
from .._arrays._before_frames import run_before_frames
from .._native import Tensor

_MOST_WATCHED = 16
_watched: WeakValueDictionary[int, "GraphTensor"] = WeakValueDictionary()
"""The tensors that Node has passed back most recently, oldest first."""


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(np.ascontiguousarray(to_array(tensor, "numpy")).reshape(-1).view(np.uint8).data)


class GraphTensor:
    """Node has the original's own memory, or else a copy. Then each side's writes are carried over to the other."""

    __slots__ = ("__weakref__", "_checksum", "_copy", "_version", "original")

    def __init__(self, original: Any) -> None:
        self.original = original
        self._copy: Any = None
        self._version = 0
        self._checksum: int | None = None
        """The checksum of Node's copy when it last agreed with the original. It is None where there is no copy."""
        if original.is_cpu and str(original.layout) == "torch.strided":
            tensor = from_dlpack(original)
            self._checksum = None if tensor.is_shared else _checksum(tensor)

    def take_back(self, received: Tensor) -> Any:
        if self._checksum is None:
            return self.original
        # Comparing the two would not tell which side has written.
        if (checksum := _checksum(received)) != self._checksum:
            self.original.data.copy_(to_array(received, "torch"))
            self._checksum = checksum
        if received.is_shared and not self.original.is_inference():
            self._copy, self._version = to_array(received, "torch"), self.original._version
            _watched.pop(id(self), None)
            _watched[id(self)] = self
            run_before_frames(_write_back_all)
        return self.original

    def write_back(self) -> None:
        # PyTorch counts the in-place writes to a tensor.
        if self.original._version != self._version and self.original.shape == self._copy.shape:
            self._version = self.original._version
            self._copy.data.copy_(self.original.data)
            self._checksum = _checksum(from_dlpack(self._copy))


def _write_back_all() -> None:
    watched = list(_watched.values())
    for each in watched:
        each.write_back()
    for each in watched[:-_MOST_WATCHED]:
        _watched.pop(id(each), None)


class _Cut(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, _anchor: Any, tensor: Any) -> Any:
        # This puts the tensor itself in the graph. A view of it could not be changed in place.
        context.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(_context: Any, _gradient: Any) -> Any:
        raise RuntimeError(
            "The gradient cannot go on through a tensor that JavaScript computed, or whose graph is in another worker "
            "of the pool. Compute it in Python, as with py.eval`${x}.reshape(-1)`, and keep a model in one worker. "
            "To stop the gradient there on purpose, pass x.detach()."
        )


def as_cut(tensor: Any) -> Any:
    """Makes `backward()` fail at a tensor that has lost its graph, where it would end with no error."""
    can_have_gradient = tensor.is_floating_point() or tensor.is_complex()
    if not can_have_gradient or not torch.is_grad_enabled() or tensor.requires_grad:
        return tensor
    return _Cut.apply(torch.empty(0, requires_grad=True), tensor)
