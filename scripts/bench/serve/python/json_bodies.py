"""Reads requests and writes answers with orjson, as the peers do. `MODEL` names the model's module."""

import importlib
import os

import orjson

model = importlib.import_module(os.environ["MODEL"])


def predict(bodies: list[bytes]) -> list[bytes]:
    outputs = model.predict(model.from_json([orjson.loads(body)["input"] for body in bodies]))
    return [orjson.dumps({"output": row}, option=orjson.OPT_SERIALIZE_NUMPY) for row in outputs.numpy()]
