import random
import struct

import numpy as np
import pytest
from mega_files import ARRAY, CHUNKED, DATA, TEXT, VALUES, build, chunk, expert, record, segment, tree, with_overlay

import tensorspan


def chunked(*chunks):
    return build([record(**CHUNKED)], chunks=chunks)


def one(**fields):
    return build([record(**fields)])


def keyed(key, value):
    return build(metadata={key: value})


OVERLAID = with_overlay(build(), {"a": "b"})

DAMAGED = [
    (build(version=2), "version 2"),
    (build()[:40], "cut off"),
    (build()[:-1], '"w".*cut off'),
    (build()[:-25], "payload starts at"),
    (build()[:8] + struct.pack("<Q", 2**62) + build()[16:], f"{2**62} tensors"),
    (build()[:16] + struct.pack("<Q", 2**62) + build()[24:], f"{2**62} metadata entries"),
    (build(metadata=[("a", 1), ("a", 2)]), '"a" is there twice'),
    (keyed(b"\xff", 1), "not UTF-8"),
    (keyed("a", struct.pack("<I", 13)), '"a" has the unknown type 13'),
    (keyed("a", struct.pack("<IQ", TEXT, 2**63)), f"{2**63} bytes"),
    (keyed("a", struct.pack("<IIQ", ARRAY, 6, 2**61)), "array elements"),
    (keyed("a", struct.pack("<IIQ", ARRAY, 0, 4_000_000) + bytes(4_000_000)), "over 4000000 values"),
    (keyed("a", struct.pack("<I", ARRAY) + struct.pack("<IQ", ARRAY, 1) * 10_000), "nested over"),
    (keyed("general.alignment", 0), "alignment is 0"),
    (keyed("general.alignment", "64"), "general.alignment is not an integer"),
    (keyed("general.alignment", struct.pack("<IQ", 6, 2**64 - 1)), "payload starts at"),
    (keyed("mega.chunk_directory.count", 1), 'format is "", not "v1"'),
    (build([record(), record()]), '"w".*twice'),
    (build([record(), record("v")]), '"v".*overlaps that of "w"'),
    (one(name=b"\xff"), "not UTF-8"),
    (one(extra_mask=64), '"w".*unknown fields'),
    (one(shape=(1,) * 65), '"w".*65 dims'),
    (one(shape=(2**63, 0)), '"w".*too large'),
    (one(shape=(2**40, 2**40)), '"w".*too large'),
    (one(dtype="C64"), '"w".*"C64"'),
    (one(offset=2**64 - 8), '"w".*takes 24 bytes'),
    (one(storage=""), '"w".*storage format is empty'),
    (one(stored=20), '"w".*needs 24 bytes, but has 20'),
    (one(flags=4), '"w".*unknown flags'),
    (one(flags=1), '"w".*does not go with'),
    (one(codec=1), '"w".*does not go with'),
    (one(flags=1, codec=2), '"w".*codec, 2, is unknown'),
    (one(flags=1, codec=1), '"w".*zstd'),
    (one(shape=(2**40,), flags=1, codec=1, stored=24), '"w".*cannot decode to'),
    (one(flags=2), '"w".*shuffled by 0'),
    (one(flags=2, shuffle=5), '"w".*shuffled by 5'),
    (one(checksum=(3, b"")), '"w".*checksum type'),
    (one(checksum=(1, b"12345")), '"w".*more than 4 bytes'),
    (build(chunks=[chunk(0, 0, 24, 0)]), '"w".*has a chunk'),
    (chunked(), '"w".*cover 0 of'),
    (chunked(chunk(0, 0, 24, 0, tensor=1)), "of tensor 1"),
    (chunked(chunk(0, 0, 24, 0), chunk(1, 24, 0, 0)), '"w".*chunk 1 is empty'),
    (chunked(chunk(0, 0, 12, 0), chunk(0, 12, 12, 12)), '"w".*chunk 0 is there twice'),
    (chunked(chunk(0, 0, 8, 0), chunk(1, 12, 12, 12)), '"w".*do not tile'),
    (chunked(chunk(0, 0, 12, 0), chunk(1, 12, 12, 8)), '"w".*overlaps'),
    (chunked(chunk(0, 0, 24, 1)), '"w".*takes 24 bytes'),
    (build(segments=[segment(), segment()]), "segment 0 is there twice"),
    (build(segments=[segment(layers=(2, 1))]), "ends before it starts"),
    (build(segments=[segment(tensors=(1, 2**32 - 1))]), "tensors that the file lacks"),
    (build(segments=[segment(offset=2**64 - 1)]), "passes the end"),
    (build(segments=[segment(offset=1)]), "passes the end"),
    (build(experts=[expert(1)]), "has tensor 1"),
    (build(experts=[expert(), expert()]), '"w".*twice'),
    (build(experts=[expert(id=2)], metadata={"mega.moe.n_experts": 2}), '"w".*expert 2, of only 2'),
    (build(experts=[expert(segment=1)], segments=[segment()]), '"w".*missing segment 1'),
    (with_overlay(build(), {}, generation=0), "generation 0"),
    (with_overlay(build(), {}, base=10**6), "not between"),
    (with_overlay(build(), {}, base=len(build()) - 1), '"w".*takes 24 bytes'),
    (with_overlay(build(), {}, suffix=b"!"), "bytes after its entries"),
    (with_overlay(build(), {"general.alignment": 8}), "overlay sets general.alignment"),
    (OVERLAID[:-69] + b"c" + OVERLAID[-68:], "overlay does not match"),
    (keyed("tensorplay.byteorder", "middle"), '"middle"'),
    (keyed("tensorplay.checksum", "md5"), '"md5"'),
    (keyed("tensorplay.container", "heap"), '"heap"'),
    (keyed("tensorplay.container", 1), "not text"),
    (keyed("tensorplay.container", "tree"), "no tensorplay.layout"),
    (build([], b"", {"tensorplay.container": "tensor"}), "one tensor, but has 0"),
    (keyed("tensorplay.tensor_devices", "{"), "tensor_devices cannot be read"),
    (keyed("tensorplay.tensor_devices", '{"w":1}'), "from names to text"),
    (keyed("tensorplay.tensor_devices", '{"w":{"x":"cpu"}}'), "from names to text"),
    (keyed("tensorplay.tensor_devices", '"cpu"'), "from names to text"),
    (keyed("tensorplay.tensor_devices", '{"w":"cpu","w":"cpu"}'), 'the key "w" twice'),
    (build(metadata={"tensorplay.checksum": "crc32", "tensorplay.tensor_checksums": '{"w":"1"}'}), '"w".*no crc32'),
    (keyed("mega.hash.payload.crc32", "0xZ"), "crc32 is malformed"),
    (tree("[" * 100_000), "nesting cannot be read"),
    (tree('{"__tensor__":"v"}'), 'missing tensor, "v"'),
    (tree('{"__tensor__":1}'), "an integer in __tensor__"),
    (tree('{"__tuple__":"ab"}'), "text in __tuple__"),
    (tree('{"__dict__":[[1]]}'), "pairs"),
    (tree('{"__dict__":[[1,2],[1,3]]}'), "repeats the key"),
    (tree('{"__dict__":[[[],2]]}'), "as a key"),
    (tree('{"__dict__":[["__bytes__","0g"]]}'), "not in hex"),
]


@pytest.mark.parametrize(("data", "cause"), DAMAGED, ids=[cause for _, cause in DAMAGED])
def test_names_the_file_and_the_cause(tmp_path, data, cause):
    path = tmp_path / "bad.mega"
    path.write_bytes(data)
    with pytest.raises(tensorspan.FormatError, match=cause) as raised:
        tensorspan.open(path).verify()
    assert str(path) in str(raised.value)


def test_refuses_a_huge_string_in_a_huge_file_without_reading_it(tmp_path):
    path = tmp_path / "bad.mega"
    with path.open("wb") as file:
        file.write(keyed("a", struct.pack("<IQ", TEXT, 5 << 30)))
        file.truncate(6 << 30)
    with pytest.raises(tensorspan.FormatError, match="passes the limit"):
        tensorspan.open(path)


def test_reads_past_four_gibibytes(tmp_path):
    path = tmp_path / "far.mega"
    with path.open("wb") as file:
        file.write(build([record(offset=5 << 30)], b""))
        file.seek(5 << 30, 1)
        file.write(DATA)
    assert np.array_equal(tensorspan.load(path)["w"], VALUES)


def test_no_mutation_or_truncation_gives_anything_but_a_clear_error(tmp_path):
    path = tmp_path / "x.mega"
    value = {"a": (VALUES, {1: np.arange(50)}), "b": [b"x", {2}, 1.5]}
    tensorspan.save(path, value, metadata={"m": [[1], ["x"]]}, alignment=8, compress=1, shuffle=True, chunk_size=160)
    seeds = [path.read_bytes(), with_overlay(build(segments=[segment()], experts=[expert()]), {"a": 1})]
    generator = random.Random(4)
    refused = 0
    for seed in seeds:
        cases = [seed[:length] for length in range(0, len(seed), 3)]
        for _ in range(1000):
            data = bytearray(seed)
            for _ in range(generator.randint(1, 3)):
                data[generator.randrange(len(data))] = generator.choice([0, 1, 0x7F, 0xFF, generator.randrange(256)])
            cases.append(data)
        for data in cases:
            path.unlink()
            path.write_bytes(data)
            try:
                tensorspan.load(path, verify=generator.random() < 0.5)
            except tensorspan.TensorspanError as error:
                assert str(path) in str(error)
                assert error.code in ("ERR_FORMAT", "ERR_CHECKSUM", "ERR_UNSUPPORTED")
                refused += 1
    assert refused > 1500
