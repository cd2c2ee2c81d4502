"""Recognises the classes of libraries that may never have been imported."""

import sys
from functools import lru_cache

ARRAY_CLASSES = {"numpy": "ndarray", "torch": "Tensor", "jax": "Array", "tensorspan": "Tensor"}


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, _find(module, name))


def is_subclass(kind: type, module: str, name: str) -> bool:
    return getattr(sys.modules.get(module), name, None) in kind.__mro__


@lru_cache(maxsize=64)
def library_of_class(kind: type) -> str | None:
    """Gives the library whose array class this is."""
    return next((library for library, name in ARRAY_CLASSES.items() if issubclass(kind, _find(library, name))), None)


def _find(module: str, name: str) -> type | tuple[()]:
    return getattr(sys.modules.get(module), name, ())
