"""What the Python samples assume: an optimizer and a model's folder."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tensorspan

# Making a real one imports PyTorch's compiler, which takes seconds.
state = {"state": {0: {"exp_avg": np.ones(3, "float32")}}, "param_groups": [{"betas": (0.9, 0.999), "params": [0]}]}
adam = SimpleNamespace(state_dict=lambda: state)

Path("models/gpt2").mkdir(parents=True)
tensorspan.save("models/gpt2", {"wte.weight": np.ones((4, 32), "float32")})
