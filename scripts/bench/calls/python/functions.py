"""The functions that every contender calls, as their author would write them with no thought of a bridge."""

import functools
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

_kept: list[object] = []
_detections: list["Detection"] = []


@dataclass
class Detection:
    id: int
    label: str
    score: float
    box: list[float]


def noop() -> None:
    pass


def echo(value: Any) -> Any:
    return value


def reverse(items: Any) -> Any:
    return items[::-1]


def double(x: Any) -> Any:
    return x * 2


def keep(value: object) -> None:
    _kept.append(value)


def configure(*, level: int = 0) -> int:
    return level


def relabel(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, "label": "vehicle"}


def reverse_detections(detections: list[Detection]) -> list[Detection]:
    return detections[::-1]


def sum_ids(detections: list[Detection]) -> int:
    return sum(detection.id for detection in detections)


def store_detections(rows: Any) -> None:
    _detections[:] = [Detection(**row) for row in rows]


def stored_detections() -> list[Detection]:
    return _detections


def count_entries(entries: Sized) -> int:
    return len(entries)


@functools.cache
def weights(count: int, length: int) -> dict[str, Any]:
    """Arrays that stay in Python between calls, as a model's do. ../data.ts makes the same."""
    import numpy as np

    return {f"layers.{i}.bias": np.arange(length, dtype=np.float32) / 8 + i for i in range(count)}


def numbers(count: int) -> Iterator[int]:
    yield from range(count)


def sum_results(callback: Callable[[int], int], count: int) -> int:
    return sum(callback(i) for i in range(count))
