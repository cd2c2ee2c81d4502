"""Prints seeded chains of view operations as JSON, each with what NumPy makes of it."""

import json
import random

import numpy as np

random.seed(0)


def some_dim(rank):
    return random.randrange(-rank, rank)


def some_bound(length):
    return random.choice([None, None, random.randint(-length - 1, length + 1)])


def some_shape(size):
    shape = []
    while size > 1:
        shape.append(random.choice([dim for dim in range(1, size + 1) if size % dim == 0]))
        size //= shape[-1]
    return shape


def step(x):
    """A method's name, its arguments and its result. The trailing `...` keeps a 0-d result a view."""
    rank = x.ndim
    anywhere = ["unsqueeze", "squeeze", "broadcastTo", "reshape"]
    name = random.choice(anywhere + ["slice", "slice", "narrow", "transpose", "permute", "get", "flatten"] * (rank > 0))
    if name == "unsqueeze":
        dim = some_dim(rank + 1)
        return name, [dim], np.expand_dims(x, dim)
    if name == "squeeze":
        return name, [], x.squeeze()
    if name == "broadcastTo":
        shape = [2] + [2 if length == 1 else length for length in x.shape]
        return name, [shape], np.broadcast_to(x, shape)
    if name == "reshape":
        shape = some_shape(x.size)
        if shape:
            shape[some_dim(len(shape))] = -1
        return name, [shape], x.reshape(shape)
    if name == "slice":
        ranges = [
            random.choice([some_dim(n), *[[some_bound(n), some_bound(n), random.choice([None, 2, -1, -3])]] * 4])
            for n in x.shape[: random.randint(1, rank)]
        ]
        return name, ranges, x[(*(slice(*r) if isinstance(r, list) else r for r in ranges), ...)]
    if name == "narrow":
        dim = some_dim(rank)
        start = some_dim(x.shape[dim])
        first = start % x.shape[dim]
        length = random.randint(1, x.shape[dim] - first)
        return name, [dim, start, length], x[(slice(None),) * (dim % rank) + (slice(first, first + length),)]
    if name == "transpose":
        dims = [some_dim(rank), some_dim(rank)]
        return name, dims, x.swapaxes(*dims)
    if name == "permute":
        dims = random.sample(range(-rank, 0), rank)
        return name, [dims], x.transpose(dims)
    if name == "get":
        indices = [some_dim(n) for n in x.shape[: random.randint(1, min(rank, 2))]]
        return name, indices, x[(*indices, ...)]
    start, end = sorted([random.randrange(rank), random.randrange(rank)])
    return name, [start, end - rank], x.reshape((*x.shape[:start], -1, *x.shape[end + 1 :]))


chains = []
for _ in range(1500):
    x = np.arange(48).reshape(2, 4, 6)
    chains.append([])
    while len(chains[-1]) < 5 and x.size > 0:
        name, arguments, y = step(x)
        is_copy = y.size > 0 and not np.may_share_memory(x, y)
        facts = {"shape": y.shape, "values": y.tolist(), "isContiguous": y.flags.c_contiguous, "isCopy": is_copy}
        chains[-1].append([name, arguments, facts])
        x = y
print(json.dumps(chains))
