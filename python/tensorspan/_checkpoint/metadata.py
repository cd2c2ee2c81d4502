"""The types that GGUF and MEGA give the numbers in their metadata.

They travel beside the values: a dtype's name, None, or for a list of lists a list of these.
"""

import sys
from typing import Any

from .._protocol import MAX_DEPTH


class _Typed:
    """A value from a file, in a type that saving would not choose by itself. It keeps that type in any dict."""

    stored_as: Any


class TypedInt(_Typed, int):
    pass


class TypedFloat(_Typed, float):
    pass


class TypedList(_Typed, list[Any]):
    pass


_CLASSES: dict[type, Any] = {int: TypedInt, float: TypedFloat, list: TypedList}


def with_types(metadata: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    for key, stored_as in types.items():
        metadata[key] = _CLASSES[type(metadata[key])](metadata[key])
        metadata[key].stored_as = stored_as
    return metadata


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufU"


def _split(value: Any, parents: tuple[int, ...]) -> tuple[Any, Any]:
    if isinstance(value, _Typed):
        return value, value.stored_as
    if _is_numpy(value):
        return value.tolist(), value.dtype.name
    # A cycle, or nesting that is too deep, is left for the encoder to report.
    if not isinstance(value, list) or not value or id(value) in parents or len(parents) == MAX_DEPTH:
        return value, None
    first = value[0]
    if not isinstance(first, list) and not (_is_numpy(first) and first.ndim > 0):
        return value, _split(first, parents)[1]
    pairs = [_split(child, (*parents, id(value))) for child in value]
    return [plain for plain, _ in pairs], [stored_as for _, stored_as in pairs]


def without_types(metadata: dict[Any, Any]) -> tuple[dict[Any, Any], list[Any]]:
    """The metadata with lists for NumPy's arrays, and the type of each value."""
    pairs = {key: _split(value, ()) for key, value in metadata.items()}
    return {key: plain for key, (plain, _) in pairs.items()}, [stored_as for _, stored_as in pairs.values()]
