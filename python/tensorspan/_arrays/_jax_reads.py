"""Ends JAX's use of shared memory before Node hears from Python, and so before Node writes to that memory again.

Given a NumPy or PyTorch view of an argument, JAX reads it some time after the operation has returned, and `device_put`
goes on viewing it for good. A parameter that arrives as a JAX array is a copy, and needs none of this.
"""

import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from .. import _native
from ._before_frames import run_before_frames
from ._imports import is_whole, when_imported

shared_on_purpose: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""This map holds the JAX arrays of `tensorspan.empty`, `zeros` and `share`, by id."""


@cache
def finish_reads_before_frames() -> None:
    """Call this before any array views shared memory."""
    when_imported("jax._src.xla_bridge", lambda _: run_before_frames(_finish_reads))


def views_shared_memory(array: Any) -> bool:
    """Tells whether a JAX array on the CPU views shared memory. False for one that is shared on purpose."""
    is_sharded = len(array.sharding.device_set) > 1
    shards = [shard.data for shard in array.addressable_shards] if is_sharded else (array,)
    for shard in shards:
        if _native.is_shared_range(shard.unsafe_buffer_pointer(), 1):
            return id(array) not in shared_on_purpose and shard.size > 0
    return False


def _finish_reads() -> None:
    jax, bridge = sys.modules.get("jax"), sys.modules["jax._src.xla_bridge"]
    # Starting JAX's backends would fix settings that the program may yet choose.
    if jax is None or not is_whole(jax) or not bridge.backends_are_initialized():
        return
    # A thread that Python did not start may be JAX's own, in a computation that would then wait for itself.
    if isinstance(threading.current_thread(), threading._DummyThread):
        return
    # A computation that has failed reads nothing more, and raises wherever the program uses its result.
    with suppress(RuntimeError):
        jax.effects_barrier()
    for backend in bridge.backends().values():
        is_cpu = backend.platform == "cpu"
        for array in backend.live_arrays():
            with suppress(RuntimeError):
                array.block_until_ready()
                if is_cpu and views_shared_memory(array):
                    array._replace_with(jax.device_put(array, may_alias=False).block_until_ready())
                    _native.count_copy(array.nbytes)
