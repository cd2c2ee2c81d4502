"""Builds and takes apart zTensor files with general libraries, so that tests do not depend on our own reader."""

import struct

import cbor2
import numpy
import xxhash

MAGIC = b"\x89ZT2\r\n\x1a\n"
PAGE = 4096


def footer(offset=0, manifest=b"", version=2):
    digest = xxhash.xxh3_64_intdigest(manifest) if manifest else 0
    return struct.pack("<QQQII", offset, len(manifest), digest, version, 0) + MAGIC


def paged(blobs):
    """Blob n is at (n + 1) pages."""
    return b"".join(blob.ljust(PAGE, b"\0") for blob in (MAGIC, *blobs))


def version2(manifest, *blobs):
    encoded = manifest if isinstance(manifest, bytes) else cbor2.dumps(manifest, canonical=True)
    body = paged(blobs)
    return body + encoded + footer(len(body), encoded)


def manifest_range(data):
    if data.startswith(MAGIC):
        offset, length = struct.unpack_from("<QQ", data, len(data) - 40)
        return slice(offset, offset + length)
    end = len(data) - (16 if data.endswith(b"ZTEN1000") else 8)
    return slice(end - struct.unpack_from("<Q", data, end)[0], end)


def manifest_of(path):
    data = path.read_bytes()
    return cbor2.loads(data[manifest_range(data)])


def older(version, manifest, *blobs):
    """Blob n is at (n + 1) * 128."""
    encoded = manifest if isinstance(manifest, bytes) else cbor2.dumps(manifest)
    magic = b"ZTEN0001" if version == "0.1" else b"ZTEN1000"
    body = b"".join(blob.ljust(128, b"\0") for blob in (magic, *blobs))
    return body + encoded + struct.pack("<Q", len(encoded)) + (b"" if version in ("0.1", "1.0") else magic)


def u64(*numbers):
    return numpy.array(numbers, "<u8").tobytes()


def assert_same(found, expected):
    if hasattr(expected, "toarray"):
        assert found.format == expected.format
        found, expected = found.toarray(), expected.toarray()
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def assert_all_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert_same(found[name], array)
