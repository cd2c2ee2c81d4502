"""ggml's own quantizers, called in the library that the benchmark builds."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorspan

TYPE_IDS = {"q2_k": 10, "q3_k": 11, "q4_k": 12, "q5_k": 13, "q6_k": 14}
SHAPE = (256, 1024)

# python/tests/test_quantization.py has the same data, and ggml's errors on it.
DISTRIBUTIONS: dict[str, Callable[[np.random.RandomState], Any]] = {
    "normal": lambda random: random.standard_normal(SHAPE),
    "small": lambda random: 0.002 * random.standard_normal(SHAPE),
    "heavy-tailed": lambda random: random.standard_t(3, SHAPE),
    "positive": lambda random: random.uniform(1, 2, SHAPE),
    "constant": lambda random: np.repeat(random.uniform(-2, 2, (16384, 1)), 256, axis=1),
}


@functools.cache
def _library(folder: str) -> ctypes.CDLL:
    library = ctypes.CDLL(f"{folder}/libggml-base.so")
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    library.ggml_quantize_chunk.argtypes = [ctypes.c_int, pointer, pointer, size, size, size, pointer]
    library.ggml_quantize_chunk.restype = ctypes.c_size_t
    return library


def quantize_into(folder: str, values: Any, out: tensorspan.QuantizedTensor) -> None:
    source, target = values.ctypes.data, out.blocks.ctypes.data
    written = _library(folder).ggml_quantize_chunk(TYPE_IDS[out.dtype], source, target, 0, *values.shape, None)
    assert written == out.nbytes


def errors(folder: str) -> list[dict[str, Any]]:
    """The root mean square error of both quantizers, for each type and distribution."""
    rows = []
    for name, draw in DISTRIBUTIONS.items():
        values = draw(np.random.RandomState(0)).astype(np.float32)
        for dtype in TYPE_IDS:
            packed = tensorspan.quantize(values, dtype)
            ours = _error(packed, values)
            quantize_into(folder, values, packed)
            rows.append({"distribution": name, "dtype": dtype, "ours": ours, "ggml": _error(packed, values)})
    return rows


def _error(packed: tensorspan.QuantizedTensor, values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(packed.dequantize() - values), dtype=np.float64)))
