"""GGUF and GGML files that are wrong in one way each, or at random."""

import random
import struct

import pytest
from gguf_files import ARRAY, F32, TEXT, U8, U16, U32, ggml_bytes, gguf_bytes

import tensorspan
from tensorspan import FormatError, TensorspanError

W = ("w", [8], 0, bytes(32))


def with_count(raw, count):
    """In place of the last count of 1."""
    before, _, after = raw.rpartition(struct.pack("<Q", 1))
    return before + struct.pack("<Q", count) + after


def nested(depth):
    return (ARRAY, [nested(depth - 1)]) if depth else (U8, [])


DAMAGED = {
    "needs 4 bytes": b"GGUF\3",
    "version 4": gguf_bytes(version=4),
    "claims 4611686018427387904 tensors": b"GGUF" + struct.pack("<IQQ", 3, 2**62, 0),
    "claims 4611686018427387904 metadata keys": b"GGUF" + struct.pack("<IQQ", 3, 0, 2**62),
    '"key", it claims 1099511627776 elements': with_count(gguf_bytes([("key", ARRAY, (U8, [9]))]), 2**40),
    '"key", it needs 18446744073709551615 bytes': with_count(gguf_bytes([("key", TEXT, "x")]), 2**64 - 1),
    '"a", it has the unknown type 13': gguf_bytes([("a", 13, 0)]),
    "nested over 64 deep": gguf_bytes([("a", ARRAY, nested(64))]),
    'key "a" twice': gguf_bytes([("a", U8, 1)] * 2),
    "key .* is not UTF-8": gguf_bytes([(b"\xff", U8, 1)]),
    "general.alignment is 0": gguf_bytes([("general.alignment", U32, 0)]),
    "general.alignment is not": gguf_bytes([("general.alignment", F32, 32)]),
    "split 3 of 2": gguf_bytes([("split.no", U16, 2), ("split.count", U16, 2)]),
    '"w" .*two tensors': gguf_bytes([], [W, W]),
    "name is not UTF-8": gguf_bytes([], [(b"\xff", *W[1:])]),
    '"w" .*65 dims': gguf_bytes([], [("w", [1] * 65, 0, bytes(4))]),
    '"w" .*a dim of': gguf_bytes([], [("w", [2**63], 0, b"")]),
    '"huge" ': gguf_bytes([], [("huge", [2**40, 2**40], 0, b"")]),
    '"w" .*33 elements.*q4_0': gguf_bytes([], [("w", [33], 2, bytes(36))]),
    '"w" .*cut off': gguf_bytes([], [W])[:-1],
    '"w" .*no multiple of 32': gguf_bytes([], [(*W, 4)]),
    '"w" .*its offset is': gguf_bytes([], [(*W, 2**64 - 32)]),
    '"v" .*overlaps that of "w"': gguf_bytes([], [W, ("v", *W[1:], 0)]),
    "ggjt 4": ggml_bytes("ggjt", 4),
    "claims 4294967295 tokens": b"lmgg" + b"\xff" * 28,
    '"w" .*unknown id 99': ggml_bytes("ggjt", 3, [("w", [8], 99, b"")]),
    '"w" .*32 bytes from': ggml_bytes("ggmf", 1, [W])[:-1],
    '"w" .*have that name': ggml_bytes("ggjt", 3, [W, W]),
    "LoRA": b"algg\1\0\0\0" + bytes(16),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named_with_the_file(tmp_path, cause):
    (tmp_path / "x.bin").write_bytes(DAMAGED[cause])
    with pytest.raises(FormatError, match=cause) as raised:
        tensorspan.open(tmp_path / "x.bin")
    assert "x.bin" in str(raised.value)


@pytest.mark.parametrize(
    "header",
    [with_count(gguf_bytes([("key", kind, value)]), 2**31) for kind, value in [(TEXT, "x"), (ARRAY, (U8, [9]))]],
)
def test_a_large_file_cannot_ask_for_a_large_allocation(tmp_path, header):
    with open(tmp_path / "x.gguf", "wb") as file:
        file.write(header)
        file.truncate(2**32)
    with pytest.raises(FormatError, match="over the limit"):
        tensorspan.open(tmp_path / "x.gguf")


PAIRS = [("t", ARRAY, (TEXT, ["a", "é"])), ("n", ARRAY, (ARRAY, [(F32, [1])])), ("general.alignment", U32, 32)]
TENSORS = [W, ("q", [32, 2], 8, bytes(68))]


@pytest.mark.parametrize(
    "whole",
    [gguf_bytes(PAIRS, TENSORS), gguf_bytes(PAIRS, TENSORS, 1, ">"), ggml_bytes("ggjt", 3, TENSORS)],
    ids=["gguf 3", "big-endian gguf 1", "ggjt"],
)
def test_a_mutated_file_loads_or_is_refused(tmp_path, whole):
    chance = random.Random(1)
    refused = 0
    with open(tmp_path / "x.bin", "wb", buffering=0) as file:
        for _ in range(1500):
            raw = bytearray(whole)
            for _ in range(chance.randint(1, 3)):
                raw[chance.randrange(len(raw))] = chance.choice([0, 1, 9, 0x80, 0xFF, chance.randrange(256)])
            file.seek(0)
            file.write(raw)
            file.truncate(len(raw) if chance.random() < 0.9 else chance.randrange(len(raw)))
            try:
                tensorspan.open(file.name).get_many()
            except TensorspanError as error:
                assert error.code in ("ERR_FORMAT", "ERR_UNSUPPORTED") and "x.bin" in str(error), raw
                refused += 1
    assert 300 < refused < 1400
