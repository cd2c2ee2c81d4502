"""The functions that every contender calls, and the least that each peer needs around them."""

import binascii
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

PERIOD = 251
BATCH = 32


def noop() -> None:
    pass


def echo(x: Any) -> Any:
    return x


def double(x: Any) -> Any:
    return x * 2


def train(pixels: Any) -> float:
    """One step of SGD on a batch of 28 by 28 images."""
    model, optimizer, criterion, labels = _trainer()
    optimizer.zero_grad()
    loss = criterion(model(pixels.view(BATCH, 1, 28, 28) / PERIOD), labels)
    loss.backward()
    optimizer.step()
    return float(loss.item())


def embed() -> Any:
    model, sentences = _encoder()
    return model.encode(sentences, batch_size=BATCH, convert_to_tensor=True)


@functools.cache
def _trainer() -> tuple[Any, Any, Any, Any]:
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 5 * 5, 10)),
    )
    return model, torch.optim.SGD(model.parameters(), lr=1e-3), nn.CrossEntropyLoss(), torch.arange(BATCH) % 10


@functools.cache
def _encoder() -> tuple[Any, list[str]]:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    sentences = [f"Parcel {number} left the depot at dawn and should arrive before noon." for number in range(BATCH)]
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu"), sentences


def pattern(size: int) -> np.ndarray:
    """The argument of `size` bytes, as workload.ts fills it."""
    return np.resize(np.arange(1, PERIOD + 1, dtype=np.float32), size // 4)


def over_numpy(job: str, arrays: str) -> Callable[..., Any]:
    """The job as a function of NumPy arrays, which have the buffer protocol that the peers need."""
    work: Callable[..., Any] = globals()[job]
    if arrays == "numpy":
        return work
    import warnings

    import torch

    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    return lambda x: work(torch.from_numpy(x)).numpy()


def over_buffer(job: str, arrays: str, payload: memoryview) -> Callable[[], Any]:
    """For servers that receive every argument into `payload`. The result is bytes to send, uncopied."""
    if job == "noop":
        return lambda: b""
    work, x = over_numpy(job, arrays), np.frombuffer(payload, np.float32)
    return lambda: work(x).data.cast("B")


def over_views(job: str, arrays: str, argument: memoryview, reply: memoryview | None) -> Callable[[], Any]:
    """For pymport, whose views are Node's own memory."""
    work, x = over_numpy(job, arrays), np.frombuffer(argument, np.float32)
    if reply is None:
        return functools.partial(work, x)
    out = np.frombuffer(reply, np.float32)

    def call() -> None:
        out[:] = work(x)

    return call


def over_base64(job: str, arrays: str) -> Callable[..., Any]:
    """For pythonia, which carries only JSON."""
    work = over_numpy(job, arrays)
    if job == "noop":
        return work

    def call(text: str) -> str:
        result = work(np.frombuffer(binascii.a2b_base64(text), np.float32))
        return binascii.b2a_base64(result, newline=False).decode("ascii")

    return call


class OverBytes:
    """For node-calls-python, which passes `bytes` and would turn an array into a list of numbers."""

    def __init__(self, job: str, arrays: str) -> None:
        work = over_numpy(job, arrays)
        self.call = work if job != "double" else lambda data: work(np.frombuffer(data, np.float32)).tobytes()
