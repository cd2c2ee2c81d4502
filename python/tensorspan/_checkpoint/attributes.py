"""What a file records about a tensor that arrives as a library's own array, kept so that saving it loses nothing."""

import weakref
from typing import Any

from .._arrays import from_dlpack
from .._items import RawTensor, take_apart
from .._items.quantized import QuantizedTensor

loaded: dict[int, dict[Any, Any]] = {}
"""By the id of a living array, since arrays are neither hashable nor all open to new fields."""


def remember(array: object, attributes: dict[Any, Any]) -> None:
    if attributes and not isinstance(array, RawTensor | QuantizedTensor):
        loaded[id(array)] = attributes
        weakref.finalize(array, loaded.pop, id(array))


def with_attributes(array: object) -> RawTensor:
    """For an array that is in `loaded`."""
    item = take_apart(array)
    if item is None:
        tensor = from_dlpack(array)
        item = RawTensor("dense", tensor.dtype, tensor.shape, {"data": tensor})
    item.attributes = loaded[id(array)]
    return item
