"""Makes the encoder or the decoder for the values of one message."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._values.decode import Decoder
from ..._values.encode import Encoder
from ..._values.function import Invoke


class ValueCodec:
    def __init__(self, to_tensor: Callable[[Any], Any], to_array: Callable[[Any, str], Any], invoke: Invoke) -> None:
        """`invoke` is how the functions of this session's host are called."""
        self.default_arrays = "numpy"
        """The library whose arrays tensors become, unless a call names another."""
        self._to_tensor = to_tensor
        self._to_array = to_array
        self._invoke = invoke

    def encoder(self, *, keeps_parameters: bool = True) -> Encoder:
        # A class that is called with keywords builds a dict for them.
        return Encoder(self._to_tensor, keeps_parameters, self._invoke)

    def decoder(self, tensors: Sequence[Any], objects: Sequence[Any], arrays: str | None) -> Decoder:
        return Decoder(tensors, objects, arrays or self.default_arrays, self._to_array, arrays)
