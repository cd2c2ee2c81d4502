import fsspec
import numpy

import tensorspan

tensorspan.save("model.safetensors", {"wte.weight": numpy.ones((4, 32))})
