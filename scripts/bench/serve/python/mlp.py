"""An MLP of 384, 1024, 1024 and 10 units, with the same random weights in every process."""

from typing import Any

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(384, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)).eval()


def predict(x: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode():
        return model(x)


predict_one = predict


def from_json(value: Any) -> torch.Tensor:
    """NumPy reads a list in about half the time of `torch.tensor`."""
    return torch.from_numpy(np.array(value, np.float32))


def make_inputs(count: int) -> Any:
    return np.random.default_rng(0).standard_normal((count, 384), np.float32).tolist()
