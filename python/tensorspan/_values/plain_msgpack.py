"""The part of MessagePack that the protocol uses, since Pyodide starts with no package that has it."""

from struct import Struct, error
from typing import Any

_U8, _U16, _U32 = Struct(">B"), Struct(">H"), Struct(">I")
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = {0xCA + index: Struct(">" + code) for index, code in enumerate("fdBHIQbhiq")}
_SIZED: dict[int, tuple[type, Struct]] = {
    0xC4: (bytes, _U8),
    0xC5: (bytes, _U16),
    0xC6: (bytes, _U32),
    0xD9: (str, _U8),
    0xDA: (str, _U16),
    0xDB: (str, _U32),
    0xDC: (list, _U16),
    0xDD: (list, _U32),
}
_tagged_float = Struct(">Bd").pack
_tagged_int32 = Struct(">Bi").pack
_tagged_int64 = Struct(">Bq").pack
_tagged_size = Struct(">BI").pack


class DecodeError(ValueError):
    pass


def pack(value: Any) -> bytes:
    out = bytearray()
    _write(out, value)
    return bytes(out)


def _write(out: bytearray, value: Any) -> None:
    if value is None or type(value) is bool:
        out.append(0xC0 if value is None else 0xC2 + value)
    elif isinstance(value, int):
        if -32 <= value < 128:
            out.append(value & 0xFF)
        else:
            out += _tagged_int32(0xD2, value) if -(2**31) <= value < 2**31 else _tagged_int64(0xD3, value)
    elif isinstance(value, float):
        out += _tagged_float(0xCB, value)
    elif isinstance(value, str):
        text = value.encode()
        out += _tagged_size(0xDB, len(text))
        out += text
    elif isinstance(value, bytes):
        out += _tagged_size(0xC6, len(value))
        out += value
    else:
        out += _tagged_size(0xDD, len(value))
        for item in value:
            _write(out, item)


def unpack(body: bytes) -> Any:
    try:
        value, end = _read(body, 0)
    except (IndexError, error):
        raise DecodeError("it is truncated") from None
    if end != len(body):
        raise DecodeError("it does not end where its value does")
    return value


def _read(body: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends."""
    first = body[at]
    at += 1
    if first < 0x80 or first >= 0xE0:
        return first if first < 0x80 else first - 0x100, at
    if first in _CONSTANTS:
        return _CONSTANTS[first], at
    if number := _NUMBERS.get(first):
        return number.unpack_from(body, at)[0], at + number.size
    kind: type
    if 0x90 <= first < 0xC0:
        kind, size = (list, first - 0x90) if first < 0xA0 else (str, first - 0xA0)
    elif first in _SIZED:
        kind, length = _SIZED[first]
        size = length.unpack_from(body, at)[0]
        at += length.size
    else:
        raise DecodeError(f"no value starts with the byte {first:#x}")
    if kind is not list:
        data = body[at : at + size]
        return data.decode() if kind is str else data, at + size
    items = []
    for _ in range(size):
        item, at = _read(body, at)
        items.append(item)
    return items, at
