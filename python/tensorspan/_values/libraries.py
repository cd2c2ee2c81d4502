"""Recognises the classes of libraries that may never have been imported."""

import sys

ARRAY_CLASSES = {"numpy": "ndarray", "torch": "Tensor", "jax": "Array", "tensorspan": "Tensor"}


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_subclass(kind: type, module: str, name: str) -> bool:
    return getattr(sys.modules.get(module), name, None) in kind.__mro__
