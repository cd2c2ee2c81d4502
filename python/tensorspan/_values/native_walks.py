"""The extension's walks over plain data, in native/python/values/. Pyodide has none, and walks everything in Python.

They give what the Python walks give, and hand back to those every part that is not plain.
"""

import sys

if sys.platform == "emscripten":
    Packed = pack_plain = decode_plain = None
else:
    from msgspec import Raw as Packed

    from .._native import decode_plain, pack_plain

__all__ = ["Packed", "decode_plain", "pack_plain"]
