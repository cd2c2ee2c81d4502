"""Makes the encoder or the decoder for the values of one message."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._values.function import Invoke
from ..._values.message_decoder import MessageDecoder
from ..._values.message_encoder import MessageEncoder


class ValueCodec:
    def __init__(
        self,
        to_tensor: Callable[[Any], Any],
        to_array: Callable[[Any, str], Any],
        invoke: Invoke,
        variables: Mapping[str, Any],
    ) -> None:
        """`invoke` is how the functions of this session's host are called. `variables` are the globals of `exec`."""
        self.default_arrays = "numpy"
        """The library whose arrays tensors become, unless a call names another."""
        self._to_tensor = to_tensor
        self._to_array = to_array
        self._invoke = invoke
        self._variables = variables

    def encoder(self, form: str | None = None) -> MessageEncoder:
        return MessageEncoder(self._to_tensor, self._variables, self._invoke, form, self.default_arrays)

    def decoder(self, tensors: Sequence[Any], objects: Sequence[Any], arrays: str | None) -> MessageDecoder:
        return MessageDecoder(tensors, objects, self._variables, arrays or self.default_arrays, self._to_array, arrays)
