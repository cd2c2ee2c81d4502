import hashlib
import struct
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mega_files import (
    ARRAY,
    CHUNKED,
    DATA,
    VALUES,
    array,
    assert_same,
    build,
    chunk,
    crc,
    number,
    record,
    with_overlay,
)

import tensorspan


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.mega"


def test_reads_the_released_file():
    path = Path(__file__).parent / "released" / "mega-1.mega"
    loaded = tensorspan.load(path)
    assert_same(
        loaded,
        {
            "model": {"w": VALUES, "tied": VALUES, "long": np.arange(40, dtype="int16")},
            "state": {0: (1.0, None, b"\x00\xff", {7})},
        },
    )
    assert loaded["model"]["w"] is loaded["model"]["tied"]
    assert_same(tensorspan.open(path).metadata, {"step": -3, "general.alignment": "mine", "notes": {"a": None}})


def test_training_state_keeps_its_keys_and_types(path):
    state = {
        "state": {0: {"step": 1.0, "exp_avg": VALUES}, 1: {"exp_avg": VALUES + 1}, "1": {"exp_avg": VALUES + 2}},
        "keys": {None: 1, True: 2, 2.5: 3, (1, "a"): VALUES + 3, b"\xff": 5, 10**30: 6},
        "bytes": [b"", bytes(range(256))],
        "sets": [set(), {1, "a", (2, b"b")}],
        "lookalikes": [{"__bytes__": "00"}, {"__set__": [1]}, {"__dict__": [["__bytes__", "00"]]}],
    }
    tensorspan.save(path, state)
    assert_same(tensorspan.load(path), state)
    assert tensorspan.open(path).names == ["state.0.exp_avg", "state.1.exp_avg", "state.1.exp_avg#1", "keys.(1,a)"]


def test_a_suffix_never_takes_a_name_that_is_in_use(path):
    value = {"a.b#1": VALUES, "a.b": VALUES + 1, "a": {"b": VALUES + 2, "b#2": VALUES + 3}}
    tensorspan.save(path, value)
    assert tensorspan.open(path).names == ["a.b#1", "a.b", "a.b#2", "a.b#2#1"]
    assert_same(tensorspan.load(path), value)


def test_thousands_of_paths_may_collide(path):
    def splits(length):
        return {".".join("a" * used): splits(length - used) for used in range(1, length + 1)} or VALUES.copy()

    tensorspan.save(path, splits(13), sync=False)
    base = ".".join("a" * 13)
    assert tensorspan.open(path).names == [base, *(f"{base}#{suffix}" for suffix in range(1, 4096))]


def test_refuses_nesting_that_could_not_be_read_back(path):
    value = VALUES
    for _ in range(80):
        value = {0: value}
    with pytest.raises(tensorspan.TensorspanError, match=r'at "deep\.0\.0.* is nested too deeply'):
        tensorspan.save(path, {"deep": value})
    assert not path.exists()


def test_lists_the_tied_names_of_a_flat_dict(path):
    tensorspan.save(path, {"wte": VALUES, "head": VALUES, "bias": VALUES + 10})
    file = tensorspan.open(path)
    assert [(name, file.info(name).alias_of) for name in file] == [("wte", None), ("head", "wte"), ("bias", None)]
    assert_same(file.get("head"), VALUES)
    assert path.read_bytes().count(DATA) == 1


def test_conversion_keeps_the_stored_types_of_metadata(path, tmp_path):
    values = dict(zip("BbHhIiQqfd?", [255, -1, 2, -3, 4, -5, 2**64 - 1, 7, 0.5, 0.1, True], strict=True))
    stored = {f"one {code}": number(code, value) for code, value in values.items()}
    stored |= {f"two {code}": array(code, [value] * 2) for code, value in values.items()}
    stored["nested"] = struct.pack("<IIQ", ARRAY, ARRAY, 2) + array("h", [])[4:] + array("f", [1.5])[4:]
    path.write_bytes(build(metadata=stored))
    wanted = {f"one {code}": value for code, value in values.items()}
    wanted |= {f"two {code}": [value] * 2 for code, value in values.items()} | {"nested": [[], [1.5]]}
    assert_same(tensorspan.open(path).metadata, wanted)
    tensorspan.convert(path, tmp_path / "y.mega")
    converted = (tmp_path / "y.mega").read_bytes()
    assert [key for key, value in stored.items() if key.encode() + value not in converted] == []


def test_holds_a_large_vocabulary(path):
    metadata = {"tokenizer.tokens": [f"t{id}" for id in range(250_000)], "tokenizer.token_type": [0] * 250_000}
    tensorspan.save(path, {}, metadata=metadata, sync=False)
    assert tensorspan.open(path).metadata == metadata


@pytest.mark.parametrize(("alignment", "wanted"), [(None, 64), (8, 8), (65536, 65536)])
def test_aligns_each_tensor(path, alignment, wanted):
    value = {"a": np.ones(3, "uint8"), "b": VALUES, "c": np.ones(1, "float64")}
    tensorspan.save(path, value, alignment=alignment)
    file = tensorspan.open(path)
    assert [file.info(name).offset % wanted for name in file] == [0, 0, 0]
    assert_same(tensorspan.load(path), value)


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        (VALUES.astype("complex64"), {}, r'"w".*no dtype "complex64"'),
        (VALUES.astype(ml_dtypes.float8_e4m3fnuz), {}, r'"w".*no dtype "float8_e4m3fnuz"'),
        (tensorspan.RawTensor("blocks", None, (6,), {"data": VALUES}), {}, r'"w".*not "blocks"'),
        (VALUES, {"checksum": "xxh3"}, "checksum must be"),
        (VALUES, {"version": 2}, "version must be 1"),
        (VALUES, {"alignment": 2**25}, "alignment must be"),
        (VALUES, {"chunk_size": 2**25}, "chunk size"),
        (np.zeros(2**22, "uint8"), {"chunk_size": 1}, "too many chunks"),
    ],
)
def test_refuses_by_name_what_it_cannot_store(path, value, options, cause):
    with pytest.raises(tensorspan.TensorspanError, match=cause):
        tensorspan.save(path, {"w": value}, **options)
    assert not path.exists()


@pytest.mark.parametrize("options", [{}, {"compress": True, "shuffle": True}, {"chunk_size": 1001, "compress": 1}])
@pytest.mark.parametrize("checksum", ["crc32", "sha256"])
def test_checks_large_tensors_of_any_strides(path, options, checksum):
    large = np.arange(3_500_000 if "chunk_size" not in options else 100_000, dtype="int32").reshape(-1, 500)
    value = {"contiguous": large, "transposed": large.T}
    tensorspan.save(path, value, checksum=checksum, sync=False, **options)
    assert_same(tensorspan.load(path), value)
    assert tensorspan.open(path).verify() == (2, 0)
    with path.open("r+b") as file:
        file.seek(-5, 2)
        byte = file.read(1)[0]
        file.seek(-5, 2)
        file.write(bytes([byte ^ 1]))
    with pytest.raises(tensorspan.FormatError, match=f'"transposed".*its {checksum} is'):
        tensorspan.load(path)


def test_reads_big_endian_payloads_after_checking_them(path):
    data = VALUES.astype(">f4").tobytes()
    shuffled = np.frombuffer(data, "uint8").reshape(-1, 4).T.tobytes()
    records = [record(checksum=crc(data)), record("s", offset=24, flags=2, shuffle=4, checksum=crc(shuffled))]
    path.write_bytes(build(records, data + shuffled, {"tensorplay.byteorder": "big"}))
    assert_same(tensorspan.load(path), {"w": VALUES, "s": VALUES})


def test_reads_an_odd_count_of_packed_floats(path, tmp_path):
    path.write_bytes(build([record(shape=(3,), dtype="F4")], b"\x21\x03"))
    tensorspan.convert(path, tmp_path / "y.mega")
    raw = tensorspan.load(tmp_path / "y.mega")["w"]
    assert (raw.dtype, raw.shape, raw.parts["data"].tobytes()) == ("float4_e2m1fn", (3,), b"\x21\x03")


def test_reports_keeps_and_remaps_saved_devices(path, tmp_path):
    path.write_bytes(build(metadata={"tensorplay.tensor_devices": '{"w":"cuda:1"}'}))
    tensorspan.convert(path, tmp_path / "y.mega")
    assert tensorspan.open(tmp_path / "y.mega").info("w").device == "cuda:1"
    assert_same(tensorspan.load(path, map_location={"cuda:1": "cpu"}), {"w": VALUES})
    with pytest.raises(tensorspan.TensorspanError, match="cuda:0"):
        tensorspan.load(path, map_location={"cuda:1": "cuda:0"})


def test_a_list_follows_the_records_and_not_their_names(path):
    records = [record("1", (3,)), record("0", (3,), offset=12)]
    path.write_bytes(build(records, metadata={"tensorplay.container": "list"}))
    assert_same(tensorspan.load(path), list(VALUES))


LISTED = {"tensorplay.checksum": "crc32", "tensorplay.tensor_checksums": '{"w":"91E79017"}'}


@pytest.mark.parametrize(
    ("checksum", "metadata", "is_checked"),
    [
        (crc(DATA), {"tensorplay.tensor_checksums": ""}, True),
        (crc(DATA, "big"), LISTED, True),
        ((0, b""), LISTED, True),
        ((1, b""), LISTED, True),
        ((1, b""), {}, False),
        ((2, b""), {}, False),
    ],
)
def test_takes_checksums_as_each_upstream_writer_leaves_them(path, checksum, metadata, is_checked):
    path.write_bytes(build([record(checksum=checksum)], DATA, metadata))
    assert tensorspan.open(path).verify() == (is_checked, not is_checked)
    if is_checked:
        path.write_bytes(build([record(checksum=checksum)], DATA[::-1], metadata))
        with pytest.raises(tensorspan.FormatError, match="crc32"):
            tensorspan.load(path)


@pytest.mark.parametrize(("checksum", "metadata"), [(crc(DATA, "big"), {}), (crc(b"other"), LISTED)])
def test_a_wrong_record_fails_only_when_verifying(path, checksum, metadata):
    path.write_bytes(build([record(checksum=checksum)], DATA, metadata))
    assert_same(tensorspan.load(path, verify=False), {"w": VALUES})
    with pytest.raises(tensorspan.FormatError, match=r'"w".*crc32'):
        tensorspan.load(path)


PAYLOAD = DATA + b"gap"


@pytest.mark.parametrize(
    ("algorithm", "value"),
    [
        ("crc32", zlib.crc32(PAYLOAD)),
        ("crc32", str(zlib.crc32(PAYLOAD))),
        ("crc32", hex(zlib.crc32(PAYLOAD))),
        ("sha256", hashlib.sha256(PAYLOAD).hexdigest().upper()),
    ],
)
def test_verify_checks_the_whole_payload_without_its_overlay(path, algorithm, value):
    overlay = {f"mega.hash.payload.{algorithm}": value}
    path.write_bytes(with_overlay(build(payload=PAYLOAD), overlay))
    assert tensorspan.open(path).verify() == (0, 1)
    path.write_bytes(with_overlay(build(payload=DATA + b"GAP"), overlay))
    assert_same(tensorspan.load(path), {"w": VALUES})
    with pytest.raises(tensorspan.FormatError, match=f"payload's {algorithm} is"):
        tensorspan.open(path).verify()


def test_lists_a_tensor_of_unknown_storage_but_does_not_decode_it(path):
    path.write_bytes(build([record(), record("q", offset=24, storage="blocks", stored=2)], DATA + b"qq"))
    file = tensorspan.open(path)
    assert file.info("q").encoding == "blocks"
    assert_same(file.get("w"), VALUES)
    with pytest.raises(tensorspan.TensorspanError, match=r'"q".*"blocks", is not supported'):
        file.get("q")


def test_reads_chunks_in_any_order_and_each_by_its_own_flags(path):
    shuffled = np.frombuffer(DATA[8:], "uint8").reshape(-1, 4).T.tobytes()
    chunks = [chunk(0, 8, 16, 0, flags=2, checksum=crc(shuffled)), chunk(5, 0, 8, 17)]
    records = [record(shuffle=4, **CHUNKED), record("empty", (0,), **CHUNKED)]
    path.write_bytes(build(records, shuffled + b"-" + DATA[:8], chunks=chunks))
    assert_same(tensorspan.load(path), {"w": VALUES, "empty": np.zeros(0, "float32")})


def test_refuses_a_sidecar_by_name(path):
    path.write_bytes(b"MGKV" + build([], b"")[4:])
    with pytest.raises(tensorspan.TensorspanError, match="KV-cache sidecar") as raised:
        tensorspan.open(path)
    assert raised.value.code == "ERR_UNSUPPORTED"
