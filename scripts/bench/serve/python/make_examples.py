"""Prints inputs for a model, each with the model's own output. Importing the model also downloads it."""

import importlib
import json
import sys

model = importlib.import_module(sys.argv[1])
inputs = model.make_inputs(int(sys.argv[2]))
print(json.dumps([{"input": each, "output": model.predict_one(model.from_json(each)).tolist()} for each in inputs]))
