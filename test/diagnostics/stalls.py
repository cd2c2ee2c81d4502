"""Each function has any name that a test gives it, by which the test knows its own warnings."""

import asyncio
import time


def _call(callback):
    return callback()


async def _thread(callback):
    return await asyncio.to_thread(callback)


def _iterate(items):
    return list(items)


def _sleep(seconds=0):
    time.sleep(seconds)


async def _pause(seconds):
    await asyncio.sleep(seconds)


def __getattr__(name):
    kind = name.partition("_")[0]
    if not kind:
        raise AttributeError(name)
    return {"call": _call, "thread": _thread, "iterate": _iterate, "sleep": _sleep, "pause": _pause}[kind]
