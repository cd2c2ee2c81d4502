"""MessagePack, from whichever implementation this interpreter has."""

import sys

if sys.platform == "emscripten":
    from .plain_msgpack import DecodeError, pack, unpack
else:
    from msgspec import DecodeError
    from msgspec.msgpack import decode as unpack
    from msgspec.msgpack import encode as pack

__all__ = ["DecodeError", "pack", "unpack"]
