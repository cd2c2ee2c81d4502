import contextlib
import json
import random
import struct

import cbor2
import numpy
import pytest
import scipy.sparse
import zstandard
from ztensor_files import footer, manifest_range, older, paged, u64, version2

import tensorspan
from tensorspan import FormatError, TensorspanError


def one(shape=(8,), layout="dense", parts=None, name="t", blob=b"12345678", root=None, **fields):
    parts = {"data": {"dtype": "u8", "blob": [4096, len(blob)], **fields}} if parts is None else parts
    return version2({"objects": {name: {"shape": shape, "layout": layout, "parts": parts}}, **(root or {})}, blob)


def with_attribute(encoded):
    return version2(b"\xa2\x67objects\xa0\x6aattributes\xa1\x61a" + encoded)


def sparse(layout, **indices):
    blobs = {"values": b"ab", **{role: u64(*numbers) for role, numbers in indices.items()}}
    parts = {
        role: {"dtype": "u8" if role == "values" else "u64", "blob": [4096 * (index + 1), len(blob)]}
        for index, (role, blob) in enumerate(blobs.items())
    }
    return version2({"objects": {"t": {"shape": [1, 3], "layout": layout, "parts": parts}}}, *blobs.values())


def seekable(frame, stored=None, size=8, count=1, descriptor=0):
    table = struct.pack("<IIIIIBI", 0x184D2A5E, 17, stored or len(frame), size, count, descriptor, 0x8F92EAB1)
    return one(blob=frame + table, encoding="zt.zstd-seekable/1", decoded_length=8)


def one_older(shape=(8,), blob=b"12345678", **fields):
    data = {"dtype": "u8", "offset": 128, "length": len(blob), **fields}
    return older("1.2", {"objects": {"t": {"shape": shape, "format": "dense", "components": {"data": data}}}}, blob)


FRAME = zstandard.compress(b"12345678")
RECORD = {"name": "t", "offset": 128, "size": 1, "dtype": "uint8", "shape": [1], "encoding": "raw"}
EMPTY = cbor2.dumps({"objects": {}})
OVERLAPPING = {role: {"dtype": "u8", "blob": [4096, size]} for role, size in (("a", 8), ("b", 4))}
MANY_TIES = {
    "attributes": {"tensorspan.layout": json.dumps({name: {"__tensor__": "0"} for name in map(str, range(1000))})},
    "objects": {
        "0": {
            "shape": [1],
            "format": "dense",
            "attributes": {"a": [0] * 10_000},
            "components": {"data": {"dtype": "u8", "offset": 128, "length": 1}},
        }
    },
}
DAMAGED = {
    "its tied names take over": older("1.2", MANY_TIES, b"1"),
    "cut off": one()[:-1],
    "no zTensor version": b"ZTEN2000" + bytes(64),
    "footer has version 3": paged([]) + EMPTY + footer(4096, EMPTY, version=3),
    "manifest of 0 bytes": paged([]) + footer(4096),
    "manifest's xxh3": one().replace(b"dense", b"dence"),
    "manifest takes": paged([]) + footer(4096, bytes(5000)),
    "has no objects": version2({}),
    "after its root": version2(EMPTY + b"\0"),
    "indefinite length": with_attribute(b"\x9f\xff"),
    "number not in its shortest": with_attribute(b"\x18\x01"),
    "float not in its shortest": with_attribute(b"\xfa\x3f\x80\0\0"),
    "keys out of order": with_attribute(b"\xa2\x61b\0\x61a\0"),
    "repeated key": with_attribute(b"\xa2\x61a\0\x61a\0"),
    "a tag": with_attribute(b"\xc1\0"),
    "simple value 23": with_attribute(b"\xf7"),
    "not UTF-8": with_attribute(b"\x61\xff"),
    "over 32 deep": with_attribute(b"\x81" * 31 + b"\0"),
    "cannot fit": with_attribute(b"\x9b" + b"\xff" * 8),
    "early end": with_attribute(b"\x7b" + b"\xff" * 8),
    "1 to 1024 bytes": one(name=""),
    '"t".*has 8 bytes, but its shape needs 9': one(shape=[9]),
    '"t".*too large': one(shape=[2**40, 2**40]),
    '"t".*over 64 dims': one(shape=[1] * 65),
    '"t".*is text, not an array': one(shape="8"),
    '"t".*no parts': one(parts={}),
    '"t".*not in zTensor 2': one(dtype="bool"),
    '"t".*needs the dtype f32': one(type="complex64"),
    '"t".*neither 0 nor 1': one(type="bool"),
    '"t".*multiple of 4096': one(parts={"data": {"dtype": "u8", "blob": [4100, 8]}}),
    '"t".*footer is at': one(parts={"data": {"dtype": "u8", "blob": [4096, 2**64 - 1]}}),
    '"t" overlap': one(layout="x", parts=OVERLAPPING),
    '"t".*lower-case': one(digest="xxh3:ABCDEF0123456789"),
    '"t".*its xxh3 is': one(digest="xxh3:0123456789abcdef"),
    '"t".*its sha256 is': one(digest="sha256:" + "0" * 64),
    '"t".*or neither': one(decoded_length=8),
    '"t".*not listed': one(shard="base"),
    "name of its shard": one(root={"shards": {"../a": {"size": 48, "digest": "x:0"}}}),
    '"t".*do not rise': sparse("zt.sparse_csr/1", indices=[2, 1], indptr=[0, 2]),
    '"t".*column 3 of 3': sparse("zt.sparse_csr/1", indices=[0, 3], indptr=[0, 2]),
    '"t".*number of rows': sparse("zt.sparse_csr/1", indices=[0, 1], indptr=[0, 1, 2]),
    '"t".*two values at one': sparse("zt.sparse_coo/1", coords=[0, 0, 1, 1]),
    '"t".*end with a seek table': one(blob=FRAME, encoding="zt.zstd-seekable/1", decoded_length=8),
    '"t".*reserved bits': seekable(FRAME, descriptor=1),
    '"t".*claims 4294967295 frames': seekable(FRAME, count=2**32 - 1),
    '"t".*seek table says 3': seekable(FRAME, stored=3),
    '"t".*over 16 MiB': seekable(FRAME, size=2**30),
    '"t".*zstd': seekable(zstandard.compress(b"1234")),
    "do not end with a zTensor manifest": one_older()[:-3],
    '"t".*data lies from': one_older(offset=2**63),
    '"t".*its crc32c is': one_older(digest="crc32c:0x00000000"),
    '"t".*not one that crc32c gives': one_older(digest="crc32c:0x1"),
    '"t".*cannot decode to': one_older(shape=[2**40], blob=FRAME, encoding="zstd"),
    "over 128 deep": older("1.2", b"\xa1\x61x" + b"\x81" * 100_000),
    "over 4000000 values": older("1.2", b"\xa1\x6aattributes\xa1\x61a\x9f" + bytes(4_000_001)),
    "two tensors named": older("0.1", [RECORD, RECORD], b"1"),
    '"t".*byte order': older("0.1", [{**RECORD, "data_endianness": "middle"}], b"1"),
    '"t".*whole number': older("0.1", [{**RECORD, "layout": "sparsecoo"}], b"1"),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_names_the_file_and_the_cause(tmp_path, message):
    path = tmp_path / "damaged.zt"
    path.write_bytes(DAMAGED[message])
    with pytest.raises(FormatError, match=message) as caught:
        tensorspan.load(path)
    assert str(caught.value).count(str(path)) == 1


def mutate(data, rng):
    """Changes bytes that mean something, and mends version 2's hash so that the parser sees them."""
    data = bytearray(data)
    manifest = manifest_range(data)
    for at in rng.choices([at for at, byte in enumerate(data) if byte], k=rng.randint(1, 3)):
        data[at] = rng.choice([0, 0x1B, 0x9F, 0xFF, data[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
    if data[0] == 0x89 and rng.random() < 0.9:
        data[-40:] = footer(manifest.start, bytes(data[manifest]))
    return data[: rng.randrange(len(data))] if rng.random() < 0.1 else data


@pytest.mark.parametrize("version", ["0.1", "1.1", "1.2", "2"])
def test_no_mutation_or_truncation_crashes(tmp_path, version):
    path = tmp_path / "mutated.zt"
    if version == "0.1":
        record = {**RECORD, "size": 25, "shape": [1, 3], "layout": "sparsecsr", "note": [1.5, {"a": None}]}
        path.write_bytes(older("0.1", [record, {**RECORD, "name": "u"}], u64(0, 1, 2) + b"x"))
    else:
        options = {"version": version, "alignment": 4096 if version == "2" else 64, "metadata": {"a": [1.5, {"b": 2}]}}
        with tensorspan.Writer(path, checksum=False, **options) as writer:
            writer.add("a", numpy.arange(40.0), compress=True)
            writer.add("b", scipy.sparse.csr_array(numpy.eye(2)))
            writer.add("c", scipy.sparse.coo_array(numpy.eye(2)), compress=True)
    whole = path.read_bytes()
    rng = random.Random(4)
    loaded = 0
    for _ in range(500):
        path.write_bytes(mutate(whole, rng))
        with contextlib.suppress(TensorspanError):
            tensorspan.load(path)
            loaded += 1
    assert 0 < loaded < 400
