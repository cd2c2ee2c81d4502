"""Has each library write its own files into the folder that the argument names. The files' folders say their kinds."""

import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_PLATFORMS"] = "cpu"

import flax.serialization
import h5py
import keras
import numpy as np
import onnx
import orbax.checkpoint


def path(kind, name):
    (folder := Path(sys.argv[1], kind)).mkdir(exist_ok=True)
    return folder / name


weight = np.ones((40, 3), "float32")

nodes = [onnx.helper.make_node("Identity", ["w"], ["y"])]
graph = onnx.helper.make_graph(nodes, "g", [], [], [onnx.numpy_helper.from_array(weight, "w")])
for name, fields in {
    "plain": {},
    "described": {"producer_name": "pytorch", "producer_version": "2.1", "model_version": 3, "doc_string": "x" * 99999},
    "brace": {"producer_name": "abcd{e"},
}.items():
    onnx.save(onnx.helper.make_model(graph, **fields), path("ONNX", f"{name}.onnx"))

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, kernel_initializer="zeros")])
model.save(path("Keras", "model.keras"))
model.save(path("Keras", "model.h5"))
model.save_weights(path("Keras", "model.weights.h5"))

for number, (size, start) in enumerate([(0, b""), (512, b""), (1 << 17, b""), (512, b'{"a": 1}'), (1024, b"<a></a>")]):
    with h5py.File(path("HDF5", f"{number}.h5"), "w", userblock_size=size) as file:
        file["w"] = weight
    with path("HDF5", f"{number}.h5").open("r+b") as file:
        file.write(start)

for name, state in {
    "params": {"params": {"Dense_0": {"kernel": weight}}},
    "train": {"step": 70000, "rate": 0.1, "name": "n" * 40, "empty": {}, "none": None, "loss": np.float32(1)},
    "wide": {str(number): weight for number in range(20)},
}.items():
    path("Flax", f"{name}.msgpack").write_bytes(flax.serialization.to_bytes(state))

orbax.checkpoint.PyTreeCheckpointer().save(path("Orbax", "step").absolute(), {"w": weight})
