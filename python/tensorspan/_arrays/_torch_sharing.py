"""Keeps a PyTorch storage that views tensorspan's shared memory where it is.

`share_memory_()`, and pickling for `multiprocessing`, copy a storage to shared memory of PyTorch's own and point every
view at the copy, which would end the sharing with Node unseen. Here such a storage counts as shared already, and
another process maps the same block. Storages are known by address, so `torch.from_numpy` of an argument is covered too.
"""

import os
from functools import cache, wraps
from typing import Any

from .. import _native
from ._imports import when_imported


@cache
def keep_storages_shared() -> None:
    """For before any array views shared memory."""
    when_imported("torch.multiprocessing", _adapt_torch)


def _is_ours(storage: Any) -> bool:
    return storage.device.type == "cpu" and _native.is_shared_range(storage.data_ptr(), storage.nbytes())


def _adapt_torch(multiprocessing: Any) -> None:
    from multiprocessing.reduction import ForkingPickler

    from torch import UntypedStorage

    move_to_shared, is_shared_by_torch = UntypedStorage.share_memory_, UntypedStorage.is_shared
    reduce_by_moving = multiprocessing.reductions.reduce_storage

    @wraps(move_to_shared)
    def share_memory_(storage: Any, *args: Any, **kwargs: Any) -> Any:
        return storage if _is_ours(storage) else move_to_shared(storage, *args, **kwargs)

    @wraps(is_shared_by_torch)
    def is_shared(storage: Any) -> bool:
        return is_shared_by_torch(storage) or _is_ours(storage)

    for method in (share_memory_, is_shared):
        setattr(UntypedStorage, method.__name__, method)
    ForkingPickler.register(UntypedStorage, lambda storage: (_lend if _is_ours(storage) else reduce_by_moving)(storage))


def _lend(storage: Any) -> tuple[Any, ...]:
    # This class copies the descriptor. With `reduction.DupFd`, ours would have to stay open until a pending spawn.
    from multiprocessing.resource_sharer import DupFd

    segment, write_end, place = _native.lend_range(storage.data_ptr(), storage.nbytes())
    try:
        return _borrow, (DupFd(segment), DupFd(write_end), place)
    finally:
        os.close(segment)
        os.close(write_end)


def _borrow(segment: Any, write_end: Any, place: tuple[int, ...]) -> Any:
    from torch.utils import dlpack

    keep_storages_shared()
    return dlpack.from_dlpack(_native.borrow_range(segment.detach(), write_end.detach(), place)).untyped_storage()
