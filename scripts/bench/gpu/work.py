import time
from collections.abc import Callable
from typing import Any

import tensorspan


class Work:
    """Both functions give a dict of tensors: the one that is timed, and what it should give."""

    def __init__(self, run: Callable[[], dict[str, Any]], expect: Callable[[], dict[str, Any]]) -> None:
        self.run = run
        self.expect = expect


def pinned_round_trip(size: int) -> Work:
    import torch

    source = torch.randn(size // 4).pin_memory()
    there, back = torch.empty_like(source, device="cuda"), torch.empty(size // 4, pin_memory=True)

    def run() -> dict[str, Any]:
        there.copy_(source, non_blocking=True)
        return {"back": back.copy_(there, non_blocking=True)}

    return Work(run, lambda: {"back": source})


def load_with_safetensors(path: str) -> Work:
    from safetensors.torch import load_file

    return Work(lambda: load_file(path, device="cuda"), lambda: load_file(path))


def load_with_tensorspan(path: str) -> Work:
    from safetensors.torch import load_file

    return Work(lambda: tensorspan.load(path, "torch", device="cuda"), lambda: load_file(path))


def is_right(work: Work) -> bool:
    import torch

    found, wanted = work.run(), work.expect()
    torch.cuda.synchronize()
    return found.keys() == wanted.keys() and all(torch.equal(found[name].cpu(), wanted[name]) for name in wanted)


def sample(work: Work, seconds: float) -> list[float]:
    import torch

    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = work.run()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
        del result
    return samples


def length_on_device(tensor: Any) -> int:
    assert str(tensor.device) == "cuda:0"
    return int(tensor.shape[0])


def own_length(tensor: tensorspan.Tensor) -> int:
    return length_on_device(tensor)
