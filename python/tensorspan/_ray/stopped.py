"""Tells an actor whose process a signal has stopped from one that is silent because a call holds its GIL."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


def _is_stopped(pid: int) -> bool:
    # Ray brings psutil along, and puts it on the path.
    import psutil

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False


_task = ray.remote(num_cpus=0, max_retries=0)(_is_stopped)


def ask_whether_stopped(node: str, pid: int) -> Any:
    """Starts a task on the actor's node, and returns the reference to its answer."""
    return _task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(pid)
