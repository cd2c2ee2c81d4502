"""The functions of functions.py for contenders that carry only plain values, with the conversions that they need."""

import base64
import os
import sys
from collections.abc import Iterator
from typing import Any

# Not every peer that imports this file by its path can find its siblings.
sys.path.append(os.path.dirname(__file__))

import functions
from functions import Detection

noop, echo, reverse, configure, relabel = (
    functions.noop,
    functions.echo,
    functions.reverse,
    functions.configure,
    functions.relabel,
)
store_detections, sum_results = functions.store_detections, functions.sum_results

_numbers: Iterator[int]


def reverse_detections(rows: Any) -> Any:
    # `dataclasses.asdict` would take several times as long as `vars`.
    return list(map(vars, functions.reverse_detections([Detection(**row) for row in rows])))


def sum_ids(rows: Any) -> int:
    return functions.sum_ids([Detection(**row) for row in rows])


def stored_detections() -> Any:
    return list(map(vars, functions.stored_detections()))


def double_in_numpy(values: Any) -> Any:
    import numpy as np

    return functions.double(np.array(values, np.float32)).tolist()


def double_in_torch(values: Any) -> Any:
    import torch

    return functions.double(torch.tensor(values, dtype=torch.float32)).tolist()


def echo_base64(text: str) -> str:
    return base64.b64encode(functions.echo(base64.b64decode(text))).decode()


def echo_arrays(lists: Any) -> Any:
    return _to_lists(functions.echo(_to_arrays(lists)))


def count_entries(lists: Any) -> int:
    return functions.count_entries(_to_arrays(lists))


def weights(count: int, length: int) -> Any:
    return _to_lists(functions.weights(count, length))


def start_numbers(count: int) -> None:
    global _numbers
    _numbers = functions.numbers(count)


def next_number() -> int | None:
    return next(_numbers, None)


def _to_arrays(lists: Any) -> Any:
    import numpy as np

    return {name: np.array(values, np.float32) for name, values in lists.items()}


def _to_lists(arrays: Any) -> Any:
    return {name: array.tolist() for name, array in arrays.items()}
