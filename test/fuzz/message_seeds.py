"""The protocol's vectors, with messages and structs from our own encoders."""

import struct

import numpy as np
from msgspec.msgpack import encode
from vectors import VECTORS

import tensorspan
from tensorspan import _protocol as protocol
from tensorspan._remote import frame_sender

# The steps of native/fuzz/wire.cpp. The other targets take a body as VALUE, and the kinds of chunk as they are.
VALUE, COPIED_TENSORS, FRAME, NOTICES, ANNOUNCEMENT, LEND, RETURN, DROP, LOSE_PEER = range(9)
OWN = int.from_bytes(b"OUR-SEGM", "little")

NO_ATTRIBUTES, UINT8, INT64 = None, [protocol.TAG_TENSOR, 0], [protocol.TAG_TENSOR, 1]
REFERRING = [
    [
        protocol.TAG_LIST,
        UINT8,
        INT64,
        [protocol.TAG_HANDLE, 0, "real", 2],
        [protocol.TAG_HANDLE, 0],
        [protocol.TAG_FUNCTION, 1, 7, "f"],
    ],
    [protocol.TAG_COMPOSITE, "dense", "q4_0", [1, 32], NO_ATTRIBUTES, "data", "", UINT8],
    [protocol.TAG_COMPOSITE, "dense", "float4_e2m1fn", [36], [protocol.TAG_DICT, "a", 1], "data", "kind", UINT8],
    [
        protocol.TAG_COMPOSITE,
        "sparse_csr",
        "int64",
        [1, 3],
        None,
        "values",
        "",
        INT64,
        "indices",
        "",
        INT64,
        "indptr",
        "",
        INT64,
    ],
    [
        protocol.TAG_COMPOSITE,
        "sparse_coo",
        "int64",
        [3],
        NO_ATTRIBUTES,
        "values",
        "",
        INT64,
        "coords",
        "",
        [protocol.TAG_TENSOR, 2],
    ],
]

CLASSES = [
    [":Box", ["size"], None],
    [":Point", ["x", "y"], None],
    [":How", None, None],
    ["collections:defaultdict", None, None],
    ["datetime:time", None, None],
    ["numpy:float32", None, None],
    ["", None, 0],
]
FACTORY = [protocol.TAG_DICT, "default_factory", [protocol.TAG_INSTANCE, 0, None, 1]]
STATE = [
    protocol.TAG_CLASSES,
    [["builtins:type", None, None], ["builtins:list", None, None]],
    [protocol.TAG_TUPLE, FACTORY, [protocol.TAG_LIST]],
]
RETURNED = [
    [protocol.TAG_RECORD, 0, None, [protocol.TAG_TENSOR, 0, "numpy"]],
    [protocol.TAG_INSTANCE, 0, None, [protocol.TAG_DICT, "size", [protocol.TAG_LIST, "sum", "a/b"]], []],
    [protocol.TAG_INSTANCE, 0, 0, [protocol.TAG_DICT, "size", [protocol.TAG_UNDEFINED]], ["size"]],
    [protocol.TAG_INSTANCE, 1, None, [protocol.TAG_TUPLE, [protocol.TAG_INSTANCE, 2, None, "sum"], 2]],
    [protocol.TAG_INSTANCE, 3, encode(STATE), [protocol.TAG_DICT, "a", [protocol.TAG_INSTANCE, 5, None, 0.5]]],
    [protocol.TAG_INSTANCE, 4, encode([protocol.TAG_TUPLE, 1, "UTC", None]), [protocol.TAG_TEXT, "time", "01:02"]],
    [protocol.TAG_INSTANCE, 6, None, [protocol.TAG_KEPT, 0, UINT8]],
    [protocol.TAG_DICT, "size", [protocol.TAG_DICT, "1", [protocol.TAG_LIST, 1, 2]]],
    [protocol.TAG_LIST, [protocol.TAG_ITERATOR, 1, "Generator", False], [protocol.TAG_TABLE, 0, None]],
]
"""The classes that are not a library's are in messages.py."""


def step(kind, payload=b""):
    return struct.pack("<BH", kind, len(payload)) + payload


def vectors(section, field="hex"):
    return [bytes.fromhex(vector[field]) for vector in VECTORS[section] if len(vector[field]) < 2**12]


def values():
    returned = ([protocol.TAG_CLASSES, CLASSES, each] for each in RETURNED)
    return [*vectors("values"), *vectors("invalidValues"), *map(encode, [*REFERRING, *returned])]


def tensors():
    indices = np.array([0, 2], "int64")
    return [tensorspan.from_dlpack(array) for array in (np.zeros(18, "uint8"), indices, indices[None])]


def notice(kind, segment=1, offset=0, amount=0, extra=0):
    return struct.pack("<5Q", kind, segment, offset, amount, extra)


def frame(segment, source, size=64, notices=b""):
    record = struct.pack("<3Qq4BI2q", segment, 0, size, 0, 5, 1, source, 0, 0, size, 1) + bytes(96 * (source >= 3))
    return step(FRAME, struct.pack("<II", 8 + len(record + notices), 1) + record + notices)


def wire_seeds():
    yield from (step(VALUE, value) for value in values())
    yield step(COPIED_TENSORS, struct.pack("<14q", 1, 8, 11, 2, 2, 2, 2, -1, 0, 0, 5, 1, 0, 1))
    announce = [step(ANNOUNCEMENT, notice(1, amount=4096, extra=origin)) for origin in range(5)]
    yield from (announce[1] + step(FRAME, head) for head in vectors("frames", "head"))
    for origin, source in enumerate((0, 0, 2, 3, 3)):
        yield announce[origin] + frame(1, source) * 2 + step(RETURN) + step(LOSE_PEER) + step(DROP)
    for kind in range(2, 9):
        told = notice(kind, OWN, amount=1, extra=1)
        yield step(LEND) + step(NOTICES, told[:9]) + step(NOTICES, told[9:]) + frame(OWN, 1, 256, told)


def message_seeds():
    """For both languages, each of which refuses the other's messages."""
    bodies = vectors("messages")
    for value in values():
        bodies.append(b"\x94" + encode([protocol.KIND_RESULT, 1, [1, -1]])[1:] + value)
    bodies += [
        encode([protocol.KIND_ERROR, 1, [-1], "ERR_PYTHON", "text", "ImportError", "traceback", "sklearn"]),
        encode([protocol.KIND_CALLBACK, 1, [1], -1, [UINT8, 2]]),
        encode([protocol.KIND_RELEASE, 0, None, [1, -1]]),
        encode([protocol.KIND_DONE, 1, None, None]),
    ]
    yield from (step(VALUE, body) for body in bodies)
    for sent in ([], tensors()):
        chunks = frame_sender.FrameSender()
        chunks.frames.append(frame_sender.pack(sent, encode([protocol.KIND_RESULT, 1, None, REFERRING[1]]), 2**16))
        first, *rest = parts = [(kind[0], bytes(piece)) for kind, piece in chunks.due()]
        for variant in (parts, [(1, first[1][:40]), (2, first[1][40:]), *rest], [first, (4, b"")]):
            yield b"".join(step(*part) for part in variant)


def dlpack_seeds():
    views = [[], [(2, 3), (3, 1)], [(4, -2), (2, 0)], [(0, 1), (2**40, 2**40)], [(1, 1)] * 64]
    for at, dtype in enumerate([(2, 32, 1), (0, 8, 1), (5, 128, 1), (4, 16, 1), (6, 8, 1)]):
        for view in views:
            fields = (at, 4 * (at == 1), 512 + at % 2, 1, at % 2, 1, 0, len(view), *dtype, 16)
            yield struct.pack("<BBHIQiiiBBHQ", *fields) + b"".join(struct.pack("<2q", *dim) for dim in view)


SEEDS = {"wire": wire_seeds, "dlpack": dlpack_seeds, "python": message_seeds, "typescript": message_seeds}
