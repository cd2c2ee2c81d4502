"""What the fast path asks of Python about arrays, in native/python/values/plain.cpp."""

from collections.abc import Callable
from typing import Any

from .._arrays import plain_sender, viewers
from .._values import images
from .._values.hints import NO_HINT, Hint
from .._values.kinds import plain_arrays
from .._values.message_decoder import library_for
from .messages.codec import ValueCodec


class PlainRules:
    NO_HINT = NO_HINT

    def __init__(self, codec: ValueCodec) -> None:
        self._codec = codec

    def importer_for(self, wire: list[Any], hint: Hint, asked: Any, callee: Any) -> Callable[[Any], Any] | None:
        """Gives the function that makes an argument of a tensor, or None if the decoder has more to do."""
        if hint.takes_image or hint.takes_bytes or (len(wire) > 2 and wire[2] == images.LIBRARY):
            return None
        library = library_for(wire, hint, self._codec.default_arrays, asked, callee)
        return viewers.get(library) if type(library) is str else None

    def exporter_for(self, cls: type) -> tuple[Callable[[Any], Any], str | None] | None:
        """For NumPy's or PyTorch's own class: the function that gives an array's tensor, and the library to name."""
        library = plain_arrays.get(id(cls))
        if library is None:
            return None
        return plain_sender(library), None if library == "numpy" or library == self._codec.default_arrays else library
