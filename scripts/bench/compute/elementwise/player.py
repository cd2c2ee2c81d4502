"""PyTorch's elementwise operations."""

import json
import sys
from collections.abc import Callable
from functools import partial

import torch
from timed_script import answer_harness, time_each
from torch.nn import functional

job = json.loads(sys.argv[1])
side, operations = job["side"], job["operations"]
torch.set_num_threads(job["threads"])
torch.set_grad_enabled(False)


def pattern(period: int) -> torch.Tensor:
    return (torch.arange(1, period + 1) / 256).repeat(side * side // period + 1)[: side * side].view(side, side)


x, y = pattern(1021), pattern(509)
out = torch.empty_like(x)
table: dict[str, Callable[[], torch.Tensor]] = {
    "add": partial(torch.add, x, y, out=out),
    "add a row": partial(torch.add, x, y[0], out=out),
    "mul by a number": partial(torch.mul, x, 2.5, out=out),
    "div": partial(torch.div, x, y, out=out),
    "lt": partial(torch.lt, x, y, out=x < y),
    "where": partial(torch.where, x < y, x, y, out=out),
    "relu": partial(torch.clamp_min, x, 0, out=out),
    "pow": partial(torch.pow, x, y, out=out),
    **{name: partial(getattr(torch, name), x, out=out) for name in ("sqrt", "exp", "log", "sin", "tanh")},
    "silu": partial(torch.ops.aten.silu.out, x, out=out),
    "gelu": partial(functional.gelu, x, out=out),
    "gelu (tanh)": partial(functional.gelu, x, approximate="tanh", out=out),
    "transposed copy": partial(out.copy_, x.t()),
}
for name in (each.removeprefix("from ") for each in operations if each.startswith("from ")):
    converted = x.to(getattr(torch, name))
    table[f"to {name}"] = partial(converted.copy_, x)
    table[f"from {name}"] = partial(out.copy_, converted)


def check() -> list[float]:
    return [value for name in operations for value in table[name]().flatten()[:: side * 8 + 7].double().tolist()]


answer_harness(check, partial(time_each, {name: table[name] for name in operations}))
