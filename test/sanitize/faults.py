import ctypes

import numpy as np

import tensorspan


def read_past_the_end():
    array = np.asarray(tensorspan.empty((10,), "uint8"))
    ctypes.memmove(ctypes.create_string_buffer(11), array.ctypes.data, 11)


def read_after_free():
    address = np.asarray(tensorspan.empty((64,), "uint8")).ctypes.data
    ctypes.memmove(ctypes.create_string_buffer(64), address, 64)
