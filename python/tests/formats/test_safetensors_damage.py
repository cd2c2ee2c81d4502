import random
import struct

import numpy as np
import pytest
import safetensors

import tensorspan


def entry(dtype='"U8"', shape="[2]", offsets="[0,2]", more=""):
    return f'{{"dtype":{dtype},"shape":{shape},"data_offsets":{offsets}{more}}}'


def content(header, data_size=2):
    encoded = header.encode(errors="surrogateescape")
    return struct.pack("<Q", len(encoded)) + encoded + bytes(range(data_size))


def one(data_size=2, **fields):
    return content(f'{{"w":{entry(**fields)}}}', data_size)


def with_metadata(text):
    return content(f'{{"__metadata__":{text},"w":{entry()}}}')


ACCEPTED = {
    "no tensors": content("{}", 0),
    "whitespace around the header": content(f' \n{{"w":{entry()}}}\t\r\n '),
    "long whitespace before the header": content(" " * 100 + "{}", 0),
    "an empty name": content(f'{{"":{entry()}}}'),
    "null metadata": with_metadata("null"),
    "extra fields": one(more=',"note":{"shape":[1.5,null,{"dtype":true}]},"n":1'),
    "fields in another order": content('{"w":{"data_offsets":[0,2],"shape":[2],"dtype":"U8"}}'),
    "entries in another order": content(f'{{"b":{entry(offsets="[2,4]")},"a":{entry()}}}', 4),
    "a scalar": one(dtype='"I16"', shape="[]"),
    "empty tensors at one offset": content(
        f'{{"w":{entry()},"a":{entry(shape="[0]", offsets="[0,0]")},"b":{entry(shape="[7,0]", offsets="[0,0]")}}}'
    ),
    "a length that starts like a pickle": content(f'{{"w":{entry()}}}'.ljust(640)),
    "a length that starts like JSON": content(f'{{"w":{entry()}}}'.ljust(ord("{"))),
}

REFUSED = {
    "a gap": (one(3, offsets="[1,3]"), '"w".*gap of 1 bytes'),
    "two names on one span": (content(f'{{"a":{entry()},"b":{entry()}}}'), '"b".*overlaps that of "a"'),
    "trailing bytes": (one(5), "3 bytes after its last tensor"),
    "cut-off data": (one(1), '"w".*cut off'),
    "a cut-off header": (one()[:30], "its header"),
    "NUL padding": (content("{}\0\0", 0), "NUL at byte 2"),
    "text after the header": (content("{}x", 0), "malformed at byte 2"),
    "a float as a dim": (one(shape="[2.0]"), '"w".*"2.0".*not an integer'),
    "a negative dim": (one(shape="[-2]"), '"w".*"-2".*not an integer'),
    "text as a dim": (one(shape='["2"]'), '"w".*text in place of an integer'),
    "a shape that is no list": (one(shape="2"), '"w".*shape is a number'),
    "a dim past 64 bits": (one(shape=f"[{2**64}]"), '"w".*not an integer'),
    "a shape that overflows": (one(0, shape=f"[{2**32},{2**32}]", offsets="[0,0]"), '"w".*too large'),
    "a huge tensor": (one(shape=f"[{2**50}]", offsets=f"[0,{2**50}]"), '"w".*cut off'),
    "the wrong size": (one(dtype='"F32"'), '"w".*takes 8 bytes'),
    "an end before the start": (one(offsets="[2,0]"), r'"w".*\[2, 0\]'),
    "three offsets": (one(offsets="[0,1,2]"), '"w".*not a start and an end'),
    "half a byte": (one(dtype='"F4"', shape="[3]"), '"w".*whole bytes'),
    "an unknown dtype": (one(dtype='"C128"'), '"w".*"C128", is unknown'),
    "a missing field": (content('{"w":{"dtype":"U8","shape":[2]}}'), '"w".*no data_offsets'),
    "a repeated field": (one(more=',"shape":[2]'), '"w".*shape twice'),
    "an entry that is no dict": (content('{"w":1}'), '"w".*a number, not a dict'),
    "a number as metadata": (with_metadata('{"step":1}'), '"step" is a number, not text'),
    "metadata that is no dict": (with_metadata('"pt"'), "metadata is text"),
    "metadata twice": (with_metadata('{},"__metadata__":{}'), "__metadata__ twice"),
    "a name that is not UTF-8": (content(f'{{"\udcff":{entry()}}}'), "not UTF-8"),
    "a huge header": (struct.pack("<Q", 2**63) + b"{}", "limit is 100000000"),
    "deep nesting": (content('{"w":{"x":' + "[" * 1_000_000), "nested more than 200"),
}

STRICTER = {
    "a repeated name": (content(f'{{"w":{entry()},"w":{entry()}}}'), '"w".*name twice'),
    "a repeated metadata key": (with_metadata('{"a":"1","a":"2"}'), '"a" twice'),
    "65 dims": (one(shape=str([2] + [1] * 64)), '"w".*more than 64'),
    "damaged ties": (with_metadata('{"tensorspan.ties":"[1]"}'), "tensorspan.ties.*damaged"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reference(data):
    try:
        return {name: (tuple(found["shape"]), bytes(found["data"])) for name, found in safetensors.deserialize(data)}
    except safetensors.SafetensorError:
        return None


def ours(path):
    return {name: (array.shape, array.tobytes()) for name, array in tensorspan.load(path).items()}


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepts_what_the_reference_accepts(path, case):
    path.write_bytes(ACCEPTED[case])
    assert ours(path) == reference(ACCEPTED[case])


@pytest.mark.parametrize("case", REFUSED | STRICTER)
def test_refuses_a_damaged_file_and_names_the_cause(path, case):
    data, cause = (REFUSED | STRICTER)[case]
    path.write_bytes(data)
    with pytest.raises(tensorspan.FormatError, match=cause) as caught:
        tensorspan.open(path)
    assert str(path) in str(caught.value)
    assert (reference(data) is None) == (case in REFUSED)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 352824413\n", "LFS"),
        (b"<!DOCTYPE html><html><body>404</body></html>", "HTML"),
        (b"", "empty"),
    ],
)
def test_says_what_a_failed_download_left(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(tensorspan.FormatError) as caught:
        tensorspan.load(path)
    assert cause in str(caught.value).replace(str(path), "")


def test_agrees_with_the_reference_on_truncated_and_mutated_files(path):
    arrays = {"a": np.arange(6, dtype="f4").reshape(2, 3), "bé": np.arange(3, dtype="u1"), "none": np.zeros((0, 2))}
    tensorspan.save(path, arrays, metadata={"format": "pt"})
    whole = path.read_bytes()
    variants = [whole[:size] for size in range(len(whole))]
    generator = random.Random(1)
    for _ in range(3000):
        mutated = bytearray(whole)
        for _ in range(generator.choice([1, 1, 2, 4])):
            byte = generator.choice([generator.randrange(256), generator.choice(b'0123456789{}[]",:\\-.e ')])
            mutated[generator.randrange(len(whole))] = byte
        variants.append(bytes(mutated))
    accepted = 0
    for data in variants:
        path.unlink()
        path.write_bytes(data)
        try:
            found = ours(path)
            accepted += 1
        except tensorspan.FormatError:
            found = None
        assert found == reference(data), data
    assert 100 < accepted < 3000
