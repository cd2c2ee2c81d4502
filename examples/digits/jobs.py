"""The Python half of the digits example: plain PyTorch."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from torch import nn

import tensorspan


class Dataset(TypedDict):
    pixels: NDArray[np.uint8]
    labels: NDArray[np.uint8]


class Step(TypedDict):
    epoch: int
    loss: float


def dataset() -> Dataset:
    """1,797 handwritten digits of 8 x 8 pixels (UCI, by E. Alpaydin and C. Kaynak), as scikit-learn ships them."""
    digits = load_digits()
    return {"pixels": digits.data.astype(np.uint8), "labels": digits.target.astype(np.uint8)}


class Classifier(nn.Module):
    def __init__(self, hidden: int = 128, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.layers = nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Dropout(0.2), nn.Linear(hidden, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.layers(images)
        return logits

    def fit(
        self, images: list[torch.Tensor], labels: list[torch.Tensor], epochs: int = 5, rate: float = 0.005
    ) -> Iterator[Step]:
        optimizer = torch.optim.Adam(self.parameters(), lr=rate)
        self.train()
        for epoch in range(1, epochs + 1):
            total = 0.0
            for batch, targets in zip(images, labels, strict=True):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(self(batch), targets)
                torch.autograd.backward(loss)
                optimizer.step()
                total += loss.item()
            yield {"epoch": epoch, "loss": total / len(images)}

    def predict(self, images: torch.Tensor, out: torch.Tensor) -> None:
        """Writes each image's digit into `out`, which is the caller's own memory."""
        self.eval()
        with torch.no_grad():
            torch.argmax(self(images), dim=1, out=out)


def restore(path: str) -> Classifier:
    """A new model with the weights of a checkpoint."""
    weights = tensorspan.load(path, arrays="torch")
    model = Classifier(hidden=len(weights["layers.0.bias"]), seed=1)
    model.load_state_dict(weights)
    return model
