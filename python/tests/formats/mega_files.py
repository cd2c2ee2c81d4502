"""Makes MEGA files field by field, for what neither library writes and for damage."""

import hashlib
import struct
import zlib

import numpy as np

NUMBERS = "BbHhIiQqfd?"
TEXT, ARRAY = 11, 12
CHUNKED = {"storage": "chunked_raw_dense", "stored": 0}
VALUES = np.arange(6, dtype="float32").reshape(2, 3)
DATA = VALUES.tobytes()


def text(value, length="Q"):
    data = value if isinstance(value, bytes) else value.encode()
    return struct.pack("<" + length, len(data)) + data


def number(code, value):
    return struct.pack("<I" + code, NUMBERS.index(code), value)


def array(code, values):
    return struct.pack(f"<IIQ{len(values)}{code}", ARRAY, NUMBERS.index(code), len(values), *values)


def entries(metadata):
    """A value is text, a u32, or bytes that start with its type. Pairs may stand for a dict, to repeat a key."""
    pairs = list(metadata.items() if isinstance(metadata, dict) else metadata)
    out = struct.pack("<Q", len(pairs))
    for key, value in pairs:
        if isinstance(value, str):
            value = struct.pack("<I", TEXT) + text(value)
        out += text(key) + (number("I", value) if isinstance(value, int) else value)
    return out


def crc(data, order="little"):
    return 1, zlib.crc32(data).to_bytes(4, order)


def record(name="w", shape=(2, 3), dtype="F32", offset=0, *, extra_mask=0, **fields):
    encoders = {
        "storage": lambda value: text(value, "I"),
        "stored": struct.Struct("<Q").pack,
        "flags": struct.Struct("<I").pack,
        "codec": struct.Struct("<I").pack,
        "shuffle": struct.Struct("<I").pack,
        "checksum": lambda value: struct.pack("<I32s", *value),
    }
    mask = sum(1 << bit for bit, field in enumerate(encoders) if field in fields) | extra_mask
    head = text(name, "I") + struct.pack(f"<II{len(shape)}Q", mask, len(shape), *reversed(shape))
    tail = b"".join(encode(fields[field]) for field, encode in encoders.items() if field in fields)
    return head + text(dtype, "I") + struct.pack("<Q", offset) + tail


def chunk(id, start, size, offset, stored=None, *, tensor=0, codec=0, flags=0, checksum=(0, b"")):
    stored = size if stored is None else stored
    return struct.pack("<II4Q4I32s", tensor, id, start, size, offset, stored, codec, flags, checksum[0], 0, checksum[1])


def segment(id=0, layers=(0, 1), offset=0, size=24, tensors=(0, 1)):
    return struct.pack("<8I2Q6I", id, 0, 0, 0, *layers, 0, 0, offset, size, *tensors, 0, 0, 0, 0)


def expert(tensor=0, id=0, segment=0xFFFFFFFF):
    return struct.pack("<8I", tensor, 0, id, 0, segment, 0, 0, 0)


def build(records=None, payload=DATA, metadata=(), *, chunks=(), segments=(), experts=(), version=1, alignment=32):
    records = [record()] if records is None else records
    pairs = [("mega.tensor_info.format", "self_describing")]
    tables = {"mega.chunk_directory": chunks, "mega.segment_directory": segments, "mega.moe.expert_table": experts}
    for name, table in tables.items():
        if table:
            pairs += [(f"{name}.count", len(table)), (f"{name}.format", "v1")]
    pairs += metadata.items() if isinstance(metadata, dict) else metadata
    header = b"MEGA" + struct.pack("<IQ", version, len(records)) + entries(pairs)
    header += b"".join([*records, *chunks, *segments, *experts])
    return header + bytes(-len(header) % alignment) + payload


def with_overlay(file, metadata, *, generation=1, base=None, suffix=b""):
    body = b"MGTF" + entries(metadata) + suffix
    fields = struct.pack("<4Q", generation, len(file), len(body), len(file) if base is None else base)
    return file + body + b"MGTF" + fields + hashlib.sha256(body).digest()


def tree(layout):
    return build(metadata={"tensorplay.container": "tree", "tensorplay.layout": layout})


def assert_same(found, wanted):
    """Types, order and bits all count."""
    assert type(found) is type(wanted)
    if isinstance(wanted, np.ndarray):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        assert np.array_equal(np.frombuffer(found.tobytes(), "uint8"), np.frombuffer(wanted.tobytes(), "uint8"))
    elif isinstance(wanted, dict):
        assert_same(list(found.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, float):
        assert repr(found) == repr(wanted)
    else:
        assert found == wanted
