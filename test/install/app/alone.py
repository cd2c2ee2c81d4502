"""What a program does with the wheel where there is no Node."""

import shutil

import numpy

import tensorspan

assert shutil.which("node") is None
shared = tensorspan.zeros(3, "int32")
numpy.from_dlpack(tensorspan.from_dlpack(shared))[1] = 5
print(shared.tolist())
for name, is_packed in (("a.safetensors", False), ("a.zt", True), ("a.mega", True)):
    tensorspan.save(name, {"model": {"w": numpy.arange(3)}, "step": 7}, compress=is_packed, checksum=is_packed)
    loaded = tensorspan.load(name)
    print(loaded["model"]["w"].tolist(), loaded["step"])
