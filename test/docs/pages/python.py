import ml_dtypes
import numpy
import torch
from training import adam

model = torch.nn.Linear(3, 2)
batches = [torch.ones(4, 3)] * 2
