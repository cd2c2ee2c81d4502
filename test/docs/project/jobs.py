"""The module that the samples call as jobs.py. It needs no PyTorch, which is slow to import."""

import numpy as np

import tensorspan

weights = {"weight": np.ones((3, 2), "float32")}


class Model:
    def predict(self, batch: tensorspan.Tensor):
        return batch

    def fit(self, *data, epochs=2):
        for epoch in range(epochs):
            yield {"loss": 1 / (epoch + 1)}

    def state_dict(self):
        return weights

    def load_state_dict(self, state):
        assert state.keys() == weights.keys()


def load(state):
    weights.update(state)


def predict(batch):
    return batch @ weights["weight"]


def train(on_step):
    on_step(1, 0.5)


def read(path):
    return np.full(3, len(path))


def fit(shards):
    return sum(shards)


def plot(losses):
    from matplotlib.figure import Figure

    figure = Figure()
    figure.subplots().plot(losses)
    return figure
