"""Times a model with no server and no JSON. The time is for one item of a batch."""

import importlib
import itertools
import sys

from timed_script import answer_harness, time_calls

model, size = importlib.import_module(sys.argv[1]), int(sys.argv[2])
inputs = model.make_inputs(4 * size)
batches = itertools.cycle([model.from_json(inputs[start : start + size]) for start in range(0, len(inputs), size)])
answer_harness(
    check=lambda: None,
    sample=lambda seconds: [time / size for time in time_calls(lambda: model.predict(next(batches)), seconds)],
)
