"""What a checkpoint holds, in the form that ../contents.ts reads."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch


def describe(model: Mapping[str, Any]) -> dict[str, dict[str, object]]:
    return {
        name: {
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "shape": list(tensor.shape),
            "sha256": hashlib.sha256(tensor.view(torch.uint8).numpy()).hexdigest(),
        }
        for name, tensor in model.items()
    }
