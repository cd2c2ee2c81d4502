"""Frames to and from Node's main thread, with their tensors as copies.

Bytes enter and leave the heap only by `assign` and `assign_to`, which look it up afresh: a JavaScript view of it that
was kept would be empty once it has grown.
"""

import json
from collections.abc import Callable
from math import inf
from typing import Any

from .._bridge.channel import Frame
from .._errors import TensorspanError
from .arrays import count_copy
from .host import Host
from .tensor import Tensor


class ThreadChannel:
    def __init__(self, host: Host, read_control: Callable[[], None]) -> None:
        self._host = host
        self._read_control = read_control

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        descriptions = json.dumps([(tensor.dtype, tensor.shape) for tensor in tensors]) if tensors else "[]"
        buffers = [self._copy_out(tensor.data.cast("B")) for tensor in tensors]
        for tensor in tensors:
            count_copy(tensor.nbytes)
        tensors.clear()
        self._host.send(self._copy_out(body), descriptions, *buffers)

    def receive(self, timeout: float | None, /) -> Frame | None:
        if timeout != 0:
            self._host.wait(inf if timeout is None else timeout, True)
        self._read_control()
        frame = self._host.take_frame()
        if frame is None:
            return None
        return self._tensors_of(frame), frame.body.to_bytes()

    def arm(self) -> bool:
        return not self._host.has_frame()

    def fileno(self) -> int:
        """There is no descriptor. Pyodide's event loop knows this channel by its class."""
        return -1

    def _copy_out(self, data: bytes | memoryview) -> Any:
        buffer = self._host.allocate(len(data))
        if data:
            buffer.assign(data)
        return buffer

    def _tensors_of(self, frame: Any) -> list[Tensor] | TensorspanError:
        if (descriptions := frame.descriptions) == "[]":
            return []
        tensors = []
        for (dtype, shape), buffer in zip(json.loads(descriptions), frame.buffers, strict=True):
            try:
                data = bytearray(len(buffer))
            except MemoryError:
                return TensorspanError("ERR_OUT_OF_MEMORY", f"Pyodide's heap has no room for {dtype}{shape}.")
            if data:
                buffer.assign_to(data)
            count_copy(len(data))
            tensors.append(Tensor(shape, dtype, data))
        return tensors
