import numpy as np

import tensorspan

array = np.ones((4, 256), "float32")
x = np.ones((2, 256), "float32")
