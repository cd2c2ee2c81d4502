import atexit
import os

import numpy as np
from jobs import Model
from kernel import Kernel

import tensorspan

model = Model()
attention = np.ones((2, 32, 32), "float32")
tensorspan.save("model.safetensors", model.state_dict())

kernel = Kernel(os.environ["SAMPLE_UNIQUE"])
atexit.register(kernel.stop)
kernel.run("%load_ext tensorspan")
kernel.run("import torch; weights = torch.ones(2, 3)")
kernel.run("def evaluate(batch): return (batch @ weights.T.numpy()).mean()")
