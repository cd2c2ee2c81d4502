"""Names the GPU that `npm run test:gpu` will use, or says why it cannot run."""

import sys

from cuda_calls import CudaError, get

try:
    count = get("cuDeviceGetCount")
except (OSError, CudaError) as error:
    sys.exit(f"npm run test:gpu needs an NVIDIA GPU and its driver: {error}.\nnpm test runs the suite without one.")

import torch

if not torch.cuda.is_available():
    sys.exit(f"npm run test:gpu needs PyTorch with CUDA, but PyTorch {torch.__version__} in .venv cannot use the GPU.")
print(f"Testing on {torch.cuda.get_device_name(0)} (devices: {count}) with PyTorch {torch.__version__}.")
