"""Gives PyTorch's results of reductions."""

import numpy as np
import torch


def in_torch(name, x, *arguments):
    result = getattr(torch, name)(torch.from_numpy(x), *arguments)
    return result[0] if name == "topk" else result


def sum_errors(x, dims, actual):
    """Our worst relative error and PyTorch's."""
    exact = x.sum(None if dims is None else dims, dtype=np.float64)
    theirs = in_torch("sum", x, dims).numpy()
    return [float(np.abs(got / exact - 1).max()) for got in (actual, theirs)]
