"""What the fast path asks of Python about arrays, in native/python/values/plain.cpp."""

from collections.abc import Callable
from typing import Any

from .._arrays import for_message, importers
from .._values import images
from .._values.hints import NO_HINT, Hint
from .._values.plain_arrays import library_for, plain_tensor
from .messages.codec import ValueCodec

_VIEWING = ("numpy", "torch")
"""These libraries view a tensor, where JAX may copy it."""


class PlainRules:
    NO_HINT = NO_HINT

    def __init__(self, codec: ValueCodec) -> None:
        self._codec = codec

    def importer_for(self, wire: list[Any], hint: Hint, asked: Any, callee: Any) -> Callable[[Any], Any] | None:
        """Gives the function that makes an argument of a tensor, or None if the decoder has more to do."""
        if hint.takes_image or hint.takes_bytes or (len(wire) > 2 and wire[2] == images.LIBRARY):
            return None
        library = library_for(wire, hint, self._codec.default_arrays, asked, callee)
        return importers.get(library) if library in _VIEWING else None

    def plain_tensor(self, array: Any) -> tuple[Any, ...] | None:
        return plain_tensor(array, for_message, self._codec.default_arrays)
