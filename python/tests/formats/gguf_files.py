"""GGUF and GGML files built from the formats' descriptions, for what the gguf package cannot write."""

import struct

CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
U8, I8, U16, I16, U32, I32, F32, BOOL, TEXT, ARRAY, U64, I64, F64 = range(13)


def gguf_bytes(pairs=(), tensors=(), version=3, order="<", alignment=32):
    """`pairs` are (key, type, value), an array's value being (type, elements). `tensors` are (name, dims, type, data),
    with the dims in the file's order, and then maybe the offset to claim."""

    def pack(code, *numbers):
        return struct.pack(order + code.replace("L", "I" if version == 1 else "Q"), *numbers)

    def value(kind, given):
        if kind == TEXT:
            raw = given.encode() if isinstance(given, str) else given
            return pack("L", len(raw)) + raw
        if kind == ARRAY:
            return pack("IL", given[0], len(given[1])) + b"".join(value(given[0], each) for each in given[1])
        return pack(CODES[kind], given) if kind in CODES else b""

    def padded(raw):
        return raw + bytes(-len(raw) % alignment)

    header = b"GGUF" + pack("ILL", version, len(tensors), len(pairs))
    for key, kind, given in pairs:
        header += value(TEXT, key) + pack("I", kind) + value(kind, given)
    data = b""
    for name, dims, kind, raw, *offset in tensors:
        header += value(TEXT, name) + pack(f"I{len(dims)}LIQ", len(dims), *dims, kind, *(offset or [len(data)]))
        data += padded(raw)
    return padded(header) + data


def ggml_bytes(magic, version, tensors=(), tokens=(b"a", b"", b"\xff")):
    out = magic[::-1].encode() + (struct.pack("<I", version) if version else b"")
    out += struct.pack("<7I", len(tokens), 64, 256, 2, 1, 32, 1)
    for at, token in enumerate(tokens):
        out += struct.pack("<I", len(token)) + token + (struct.pack("<f", -at) if version else b"")
    for name, dims, kind, raw in tensors:
        out += struct.pack(f"<3I{len(dims)}I", len(dims), len(name), kind, *dims) + name.encode()
        out += bytes(-len(out) % 32 if magic == "ggjt" else 0) + raw
    return out
