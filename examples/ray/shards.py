"""Least squares on data that no one worker holds."""

import numpy
from numpy.typing import NDArray

Array = NDArray[numpy.float64]


class Moments:
    """All that a fit needs to know about some rows."""

    def __init__(self, features: Array, targets: Array) -> None:
        self.rows = len(features)
        self.gram = features.T @ features
        self.products = features.T @ targets


def summarize(seed: int, weights: Array, rows: int) -> Moments:
    """Makes up a noisy shard, where a real job would read one."""
    random = numpy.random.default_rng(seed)
    features = random.normal(size=(rows, len(weights)))
    return Moments(features, features @ weights + random.normal(size=rows))


def fit(shards: list[Moments]) -> tuple[NDArray[numpy.floating], int]:
    gram = numpy.sum([shard.gram for shard in shards], axis=0)
    products = numpy.sum([shard.products for shard in shards], axis=0)
    return numpy.linalg.solve(gram, products), sum(shard.rows for shard in shards)
