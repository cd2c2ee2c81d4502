"""Takes the place of `tensorspan._native`, which is built for the machine and not for WebAssembly."""

import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from .._errors import TensorspanError
from .arrays import to_array, to_tensor
from .tensor import Tensor


class _Missing(TensorspanError, AttributeError):
    pass


def _explain(name: str) -> str:
    return f"{name} needs tensorspan's native extension, which Pyodide cannot load."


def _refusing(name: str) -> type:
    """A class, so that code which only imports it, or names it in an annotation, still runs."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise TensorspanError("ERR_UNSUPPORTED", _explain(f"tensorspan.{name}"))

    return type(name, (), {"__new__": refuse})


class _Extension(ModuleType):
    Tensor = Tensor

    @staticmethod
    def empty(shape: Sequence[int], dtype: str, is_zeroed: bool) -> Any:
        return Tensor(shape, dtype)

    @staticmethod
    def share(tensor: Any) -> Any:
        return tensor

    def __getattr__(self, name: str) -> NoReturn:
        raise _Missing("ERR_UNSUPPORTED", _explain(name))


def replace_extension() -> None:
    """Enough for `tensorspan.Tensor`, `empty`, `zeros` and `share`."""
    extension = sys.modules["tensorspan._native"] = _Extension("tensorspan._native")
    package = vars(import_module("tensorspan"))
    package["_native"] = extension
    for name in ("Checkpoint", "Server", "Writer", "convert", "load", "open", "quantize", "save", "serve", "show"):
        package[name] = _refusing(name)
    vars(import_module("tensorspan._arrays")).update(to_array=to_array, from_dlpack=to_tensor)
