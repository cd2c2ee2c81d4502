"""Batched functions. Only the standard library is imported here, so that Pyodide can run those that need no more."""

from __future__ import annotations

import asyncio
import os
import time
from collections import namedtuple
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

import tensorspan

if TYPE_CHECKING:
    import torch

seen = []


def history():
    """What the functions have been given since the last call of this one."""
    batches = list(seen)
    seen.clear()
    return batches


def wait(release):
    release()


def echo(items):
    seen.append(len(items) if isinstance(items, list) else items.shape[0])
    return items


def describe(items):
    if isinstance(items, list):
        return [f"list of {len(items)}"] * len(items)
    return [f"{items.dtype}{list(items.shape)}"] * items.shape[0]


def shapes(items: list[tensorspan.Tensor]):
    return [f"{list(item.shape)} in a {type(items).__name__} of {len(items)}" for item in items]


def upper(texts, suffix=""):
    seen.append(texts)
    for text in texts:
        if text == "raise":
            raise ValueError("a bad text")
        if text == "crash":
            os._exit(3)
    return [text.upper() + suffix for text in texts if text != "drop"]


async def upper_later(texts):
    await asyncio.sleep(0)
    return upper(texts)


def evaluate(items, source):
    return eval(source, globals(), {"x": items, "n": len(items)})


def halve_in_place(x):
    rows = [item["x"] for item in x] if isinstance(x[0], dict) else x
    for row in rows:
        row /= 2
    if any(row[0] < 0 for row in rows):
        raise ValueError("a negative row")
    return rows


def call_each(functions):
    return [function() for function in functions]


def spin(started):
    try:
        started[0]()
        while True:
            time.sleep(0.001)
    except tensorspan.Cancelled:
        seen.append("cancelled")
        raise


@dataclass
class Box:
    width: float
    label: str = "box"


@dataclass
class Output:
    doubled: object
    count: object


Pair = namedtuple("Pair", "left right")


class Colour(Enum):
    RED = 1


def areas(boxes: list[Box]):
    return [f"{box.label} {box.width**2!r}" for box in boxes]


def type_names(items):
    return [type(item).__name__ for item in items]


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, numbers):
        return [[number * self.factor, len(numbers), os.getpid()] for number in numbers]


def factors(scalers):
    return [[scaler.factor, len(scalers)] for scaler in scalers]


class Switch:
    is_on = False

    def __enter__(self):
        Switch.is_on = True

    def __exit__(self, *_):
        Switch.is_on = False


def switch_states(items):
    return [[Switch.is_on, len(items)]] * len(items)


def linear(x: torch.Tensor):
    import torch

    return x * torch.full((1,), 2.0, requires_grad=True)


def model_output(x: torch.Tensor):
    from transformers.modeling_outputs import BaseModelOutput

    return BaseModelOutput(last_hidden_state=x + 1, hidden_states=(x, x.max(dim=1)))


def crash_once(x, marker):
    x /= 2
    if not os.path.exists(marker):
        open(marker, "w").close()
        os._exit(3)
    return x


def hang_on(texts, started):
    started()
    while "hang" in texts:
        time.sleep(0.01)
    return texts
