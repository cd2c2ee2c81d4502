"""Tells whether anything else uses a PyTorch storage."""

import sys
from functools import cache
from typing import Any

import torch


def _users(box: list[Any]) -> tuple[int, int]:
    """Gives the references to the storage in `box`: from tensors, and from Python to the storage's own object."""
    return torch._C._storage_Use_Count(box[0]._cdata), sys.getrefcount(box[0])


@cache
def _users_of_one_claim() -> tuple[int, int]:
    """How many of those references are PyTorch's and Python's own differs between releases."""
    array = torch.empty(1, device="cpu")
    box = [array.untyped_storage()]
    return _users(box)


def is_held_only_by(box: list[Any], claims: int) -> bool:
    return _users(box) == tuple(count + claims - 1 for count in _users_of_one_claim())


@cache
def counts_users() -> bool:
    """The count is private to PyTorch, so it is tried before it is trusted. Without it, results are copied."""
    try:
        array = torch.empty(1, device="cpu")
        box = [array.untyped_storage()]
        alias = array.detach()
        tensors, objects = _users_of_one_claim()
        with_alias, storage = _users(box), alias.untyped_storage()
        return with_alias == (tensors + 1, objects) and storage is box[0] and _users(box)[1] == objects + 1
    except Exception:
        return False
