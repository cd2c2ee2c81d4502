"""Keeps a new worker from running the old version of a file that has just been rewritten."""

import os
from contextlib import suppress
from importlib.util import cache_from_source

_SECOND = 10**9


def discard_stale_bytecode(folder: str) -> None:
    """Python compares a cached file with its source by size and whole seconds, so it misses a quick, small edit."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                with suppress(OSError):
                    cache = cache_from_source(entry.path)
                    if 0 < entry.stat().st_mtime_ns - os.stat(cache).st_mtime_ns < _SECOND:
                        os.unlink(cache)
