"""The part of ggml's C interface that the benchmark uses."""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPE_IDS = {"f32": 0, "q4_0": 2, "q8_0": 8, "q4_k": 12, "q6_k": 14}
WARNING_LEVEL = 3


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# Each function's result, and then its arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "log_set": (None, c_void_p, c_void_p),
    "init": (c_void_p, InitParams),
    "row_size": (c_size_t, c_int, c_int64),
    "quantize_chunk": (c_size_t, c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "threadpool_params_init": (None, c_void_p, c_int),
    "threadpool_new": (c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_cpu_set_threadpool": (None, c_void_p, c_void_p),
    "backend_get_device": (c_void_p, c_void_p),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p, c_void_p, c_void_p),
    "backend_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_plan_create": (c_void_p, c_void_p, c_void_p),
    "backend_graph_plan_compute": (c_int, c_void_p, c_void_p),
}


def write_warning(level: int, text: bytes, _: object) -> None:
    if level >= WARNING_LEVEL:
        sys.stderr.buffer.write(text)


log = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(write_warning)


class Ggml:
    """Has each of those functions as an attribute."""

    def __init__(self, folder: str) -> None:
        self.library = ctypes.CDLL(f"{folder}/libggml-cpu.so")
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(self.library, f"ggml_{name}")
            function.restype, function.argtypes = result, arguments
        self.log_set(log, None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, f"ggml_{name}")

    def quantize(self, values: NDArray[np.float32], type_name: str) -> NDArray[np.uint8]:
        """On this thread."""
        rows, length = values.shape
        blocks = np.empty((rows, self.row_size(TYPE_IDS[type_name], length)), np.uint8)
        self.quantize_chunk(TYPE_IDS[type_name], values.ctypes.data, blocks.ctypes.data, 0, rows, length, None)
        return blocks

    def dequantize(self, blocks: NDArray[np.uint8], type_name: str, length: int) -> NDArray[np.float32]:
        values = np.empty((len(blocks), length), np.float32)
        function = getattr(self.library, f"dequantize_row_{type_name.replace('k', 'K')}")
        function(c_void_p(blocks.ctypes.data), c_void_p(values.ctypes.data), c_int64(values.size))
        return values

    def repacking_buffer_types(self, backend: int) -> list[int]:
        """In llama.cpp's order of preference."""
        address = self.backend_reg_get_proc_address(self.backend_cpu_reg(), b"ggml_backend_dev_get_extra_bufts")
        listed = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)(self.backend_get_device(backend))
        types: list[int] = []
        while listed[len(types)]:
            types.append(listed[len(types)])
        return types


class Product:
    """A planned graph of x [m, k] times the transpose of weights [n, k]."""

    def __init__(self, ggml: Ggml, type_name: str, m: int, n: int, k: int, threads: int) -> None:
        self.ggml, self.type_id, self.m, self.n, self.k = ggml, TYPE_IDS[type_name], m, n, k
        self.backend = ggml.backend_cpu_init()
        # Larger than the struct.
        settings = ctypes.create_string_buffer(4096)
        ggml.threadpool_params_init(settings, threads)
        ggml.backend_cpu_set_n_threads(self.backend, threads)
        ggml.backend_cpu_set_threadpool(self.backend, ggml.threadpool_new(settings))

    def allocate(self, repacked: bool) -> bool:
        """Whether ggml has such a buffer for the type."""
        ggml, ordinary = self.ggml, self.ggml.backend_cpu_buffer_type()
        for buffer_type in ggml.repacking_buffer_types(self.backend) if repacked else [ordinary]:
            model, self.context = (ggml.init(InitParams(1 << 20, None, True)) for _ in range(2))
            self.weights = ggml.new_tensor_2d(model, self.type_id, self.k, self.n)
            self.x = ggml.new_tensor_2d(self.context, TYPE_IDS["f32"], self.k, self.m)
            self.result = ggml.mul_mat(self.context, self.weights, self.x)
            ggml.backend_alloc_ctx_tensors_from_buft(model, buffer_type)
            ggml.backend_alloc_ctx_tensors_from_buft(self.context, ordinary)
            if ggml.backend_supports_op(self.backend, self.result):
                return True
        return False

    def prepare(self, blocks: NDArray[np.uint8], x: NDArray[np.float32]) -> None:
        self.ggml.backend_tensor_set(self.weights, blocks.ctypes.data, 0, blocks.nbytes)
        self.ggml.backend_tensor_set(self.x, x.ctypes.data, 0, x.nbytes)
        graph = self.ggml.new_graph(self.context)
        self.ggml.build_forward_expand(graph, self.result)
        self.plan = self.ggml.backend_graph_plan_create(self.backend, graph)
        self.compute = self.ggml.backend_graph_plan_compute

    def run(self) -> None:
        status = self.compute(self.backend, self.plan)
        assert status == 0, f"ggml failed with status {status}"

    def read(self) -> NDArray[np.float32]:
        values = np.empty(self.m * self.n, np.float32)
        self.ggml.backend_tensor_get(self.result, values.ctypes.data, 0, values.nbytes)
        return values
