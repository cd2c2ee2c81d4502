"""Tensors that Python and Node hold at the same time."""

import sys as _sys
from typing import TYPE_CHECKING, Any

from ._errors import Cancelled, FormatError, JavaScriptError, TensorspanError

# `npm version` rewrites this line from package.json.
__version__ = "0.1.0"

# Such a build would load the extension, which assumes the standard build's object structs, and crash.
if "t" in getattr(_sys, "abiflags", ""):
    raise ImportError(
        f"tensorspan cannot run on {_sys.executable}, a free-threaded build of Python {_sys.version.split()[0]}, "
        "because its extension uses the standard build's stable ABI. Use a standard build of Python 3.11 or later."
    )

if TYPE_CHECKING:
    from ._arrays import from_dlpack
    from ._bridge.cancel.owners import cancelled
    from ._checkpoint import Checkpoint, Writer, convert, load, open, save, serialize
    from ._items import QuantizedTensor, RawTensor, quantize
    from ._jupyter import load_ipython_extension as load_ipython_extension
    from ._jupyter import unload_ipython_extension as unload_ipython_extension
    from ._memory import empty, share, zeros
    from ._native import Tensor
    from ._serve import Server, serve
    from ._show import show
    from ._values.python_object import PythonObject
    from ._values.registry import register

__all__ = [
    "Cancelled",
    "Checkpoint",
    "FormatError",
    "JavaScriptError",
    "PythonObject",
    "QuantizedTensor",
    "RawTensor",
    "Server",
    "Tensor",
    "TensorspanError",
    "Writer",
    "cancelled",
    "convert",
    "empty",
    "from_dlpack",
    "load",
    "open",
    "quantize",
    "register",
    "save",
    "serialize",
    "serve",
    "share",
    "show",
    "zeros",
]

# Imported on use, so that the value codec can run where the extension cannot.
_HOMES = {
    "PythonObject": "_values.python_object",
    "Tensor": "_native",
    "cancelled": "_bridge.cancel.owners",
    "from_dlpack": "_arrays",
    "register": "_values.registry",
    "show": "_show",
    **dict.fromkeys(("QuantizedTensor", "RawTensor", "quantize"), "_items"),
    **dict.fromkeys(("Server", "serve"), "_serve"),
    **dict.fromkeys(("load_ipython_extension", "unload_ipython_extension"), "_jupyter"),
    **dict.fromkeys(("empty", "zeros", "share"), "_memory"),
    **dict.fromkeys(("Checkpoint", "Writer", "convert", "load", "open", "save", "serialize"), "_checkpoint"),
}
if _sys.platform == "emscripten":
    # Pyodide cannot load the extension. Its own module stands in for each name that needs it, and for `_native` itself.
    _PORTABLE = ("PythonObject", "QuantizedTensor", "RawTensor", "cancelled", "register")
    _HOMES = {name: _HOMES[name] if name in _PORTABLE else "_pyodide.public" for name in (*_HOMES, "_native")}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        from importlib import import_module

        if name == "torch":
            return import_module(".torch", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*(name for name in globals() if name.startswith("_")), *__all__})
