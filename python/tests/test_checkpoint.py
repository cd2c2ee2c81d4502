import errno
import gc
import json
import os
import pickle
import struct
from collections import namedtuple

import numpy as np
import pytest

import tensorspan
from tensorspan import FormatError, TensorspanError, _native

FORMATS = {".safetensors": "safetensors", ".zt": "ztensor", ".mega": "mega"}
WEIGHTS = {"a": np.arange(6, dtype="float32").reshape(2, 3), "b": np.arange(4, dtype="int64")}


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(found, wanted, strict=True)
    elif isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        for key in wanted:
            assert_same(found[key], wanted[key])
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(wanted)


@pytest.fixture
def saved(any_path):
    tensorspan.save(any_path, WEIGHTS, metadata={"author": "me"}, checksum=any_path.suffix != ".safetensors")
    return any_path


def damage(path, name):
    with tensorspan.open(path) as checkpoint:
        offset = checkpoint.info(name).offset
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff")


@pytest.mark.parametrize(
    "value",
    [
        WEIGHTS,
        {},
        WEIGHTS["a"],
        [WEIGHTS["a"], (WEIGHTS["b"], None)],
        {
            "model": WEIGHTS,
            "state": {0: {"lr": 1.0, "big": 10**30, "on": True}},
            "odd": (-0.0, float("nan"), "\ufeffé"),
        },
        {"scalar": np.array(3.5), "empty": np.zeros((0, 3), "int8"), "名前": np.ones(1, bool)},
    ],
    ids=["flat", "nothing", "lone", "list", "nested", "edges"],
)
@pytest.mark.parametrize("mmap", [True, False])
def test_loads_what_was_saved(any_path, value, mmap):
    tensorspan.save(any_path, value, sync=False)
    assert_same(tensorspan.load(any_path, mmap=mmap), value)


def test_numpy_scalars_and_named_tuples_load_as_plain_values(any_path):
    tensorspan.save(any_path, namedtuple("Best", "loss step done")(np.float32(0.5), np.int64(7), np.True_))
    assert_same(tensorspan.load(any_path), (0.5, 7, True))


def test_tied_arrays_load_as_one_and_are_stored_once(any_path):
    big = np.arange(100_000, dtype="float32")
    tensorspan.save(any_path, {"in": big, "out": big[:], "part": big[:4]})
    loaded = tensorspan.load(any_path)
    # A flat zTensor 2 file does not tell tied tensors from equal ones.
    assert (loaded["in"] is loaded["out"]) == (any_path.suffix != ".zt")
    assert_same(loaded, {"in": big, "out": big, "part": big[:4]})
    assert any_path.stat().st_size < 2 * big.nbytes
    tensorspan.save(any_path, [big, {"again": big[:]}])
    first, rest = tensorspan.load(any_path)
    assert first is rest["again"]


def test_strided_arrays_are_saved_and_loaded_with_no_copy(any_path):
    base = np.arange(24.0).reshape(4, 6)
    views = {"t": base.T, "reversed": base[::-1], "gaps": base[:, ::2], "broadcast": np.broadcast_to(base[0], (3, 6))}
    before = _native.stats()["copies"]
    tensorspan.save(any_path, views)
    assert_same(tensorspan.load(any_path), views)
    assert _native.stats()["copies"] == before


def test_byte_swapped_and_misaligned_arrays_keep_their_values(any_path):
    misaligned = np.frombuffer(b"\0" + np.arange(3.0).tobytes(), "float64", offset=1)
    for array in (np.arange(3.0).astype(">f8"), misaligned, np.array([(0, 1), (1, 1), (2, 1)], "f8,i1")["f0"]):
        tensorspan.save(any_path, {"x": array}, sync=False)
        assert_same(tensorspan.load(any_path), {"x": np.arange(3.0)})


def test_open_describes_the_file_whatever_its_name(saved):
    renamed = saved.rename(saved.with_suffix(".bin"))
    with tensorspan.open(renamed) as checkpoint:
        assert checkpoint.format == FORMATS[saved.suffix]
        assert (checkpoint.version is None) == (checkpoint.format == "safetensors")
        assert checkpoint.metadata["author"] == "me"
        assert sorted(checkpoint.names) == sorted(checkpoint) == ["a", "b"]
        assert "a" in checkpoint and "c" not in checkpoint
        info = checkpoint.info("a")
        assert (info.shape, info.dtype, info.layout, info.encoding) == ((2, 3), "float32", "dense", "raw")
        assert (info.device, info.file, info.parts[0].role) == ("cpu", str(renamed), "data")
        assert renamed.read_bytes()[info.offset :][: info.stored_size] == WEIGHTS["a"].tobytes()
        assert list(checkpoint.get_many(iter(["b", "a", "b"]))) == ["b", "a"]
        assert_same(checkpoint.get_many(), WEIGHTS)
        assert checkpoint.verify() == ((2, 0) if info.checksum else (0, 2))


@pytest.mark.parametrize("mmap", [True, False])
def test_an_array_is_private_writable_and_outlives_its_file(saved, mmap):
    content, shared = saved.read_bytes(), _native.stats()["live_bytes"]
    with tensorspan.open(saved, mmap=mmap) as checkpoint:
        first = checkpoint.get("a")
        first += 1
        second = checkpoint.get("a")
    assert saved.read_bytes() == content
    assert _native.stats()["live_bytes"] <= shared
    tensorspan.save(saved, {"a": first})
    saved.unlink()
    gc.collect()
    assert_same([first, second], [WEIGHTS["a"] + 1, WEIGHTS["a"]])


def test_closing_gives_the_descriptor_back_and_refuses_reads(saved):
    before = len(os.listdir("/proc/self/fd"))
    with tensorspan.open(saved) as checkpoint:
        kept = checkpoint.get("b")
    assert len(os.listdir("/proc/self/fd")) == before
    assert kept[3] == 3
    with pytest.raises(TensorspanError, match="is closed") as caught:
        checkpoint.get("a")
    assert caught.value.code == "ERR_DISPOSED"


@pytest.mark.parametrize("any_path", ["zt", "mega"], indirect=True)
def test_load_verifies_unless_told_not_to_and_get_only_when_asked(saved):
    damage(saved, "a")
    with tensorspan.open(saved) as checkpoint:
        assert checkpoint.get("a")[0, 0] == tensorspan.load(saved, verify=False)["a"][0, 0] != 0
        for read in (lambda: tensorspan.load(saved), lambda: checkpoint.get("a", verify=True), checkpoint.verify):
            with pytest.raises(FormatError, match=f'"a" from {saved}') as caught:
                read()
            assert caught.value.code == "ERR_CHECKSUM"


def test_a_path_may_be_text_or_an_object_and_need_not_be_utf8(tmp_path):
    raw = os.fsencode(tmp_path) + b"/\xff.zt"
    tensorspan.save(raw, WEIGHTS)
    for path in (os.fsdecode(raw), tmp_path / os.fsdecode(b"\xff.zt")):
        assert_same(tensorspan.load(path), WEIGHTS)


@pytest.mark.parametrize("target", ["safetensors", "zt", "mega"])
def test_convert_keeps_structure_and_metadata(any_path, target):
    value, converted = {"model": WEIGHTS, "epoch": 3}, any_path.with_name(f"converted.{target}")
    tensorspan.save(any_path, value, metadata={"author": "me"}, sync=False)
    tensorspan.convert(any_path, converted, metadata={"note": "new"}, sync=False)
    assert_same(tensorspan.load(converted), value)
    assert tensorspan.open(converted).metadata.items() >= {"author": "me", "note": "new"}.items()


def test_a_writer_takes_each_array_as_it_is_then_and_shows_the_file_at_the_end(any_path):
    buffer = np.zeros(3)
    with tensorspan.Writer(any_path, metadata={"k": "v"}) as writer:
        for step in range(3):
            buffer[:] = step
            writer.add(f"step{step}", buffer)
        for name, array in (("step0", buffer), ("list", [1]), (1, buffer)):
            with pytest.raises(TensorspanError):
                writer.add(name, array)
        assert not any_path.exists()
    assert_same(tensorspan.load(any_path), {f"step{step}": np.full(3, float(step)) for step in range(3)})
    with pytest.raises(TensorspanError, match="has finished"):
        writer.add("late", buffer)


def test_a_writer_compresses_one_array(tmp_path):
    with tensorspan.Writer(tmp_path / "x.zt", version="1.2") as writer:
        writer.add("small", np.zeros(10_000), compress=3)
        writer.add("raw", np.zeros(10_000))
    checkpoint = tensorspan.open(tmp_path / "x.zt")
    assert [checkpoint.info(name).encoding for name in ("small", "raw")] == ["zstd", "raw"]


def test_a_writer_that_fails_or_is_dropped_leaves_only_the_old_file(saved):
    with pytest.raises(ZeroDivisionError), tensorspan.Writer(saved) as writer:
        writer.add("new", np.ones(2))
        raise ZeroDivisionError
    tensorspan.Writer(saved).add("new", np.ones(2))
    assert os.listdir(saved.parent) == [saved.name]
    assert_same(tensorspan.load(saved), WEIGHTS)


def test_map_location_is_asked_about_saved_devices_and_numpy_has_only_the_cpu(saved):
    asked = []
    for where in ("cpu", {"cpu": "cpu", "cuda:0": "cuda:1"}, {}, asked.append):
        assert_same(tensorspan.load(saved, map_location=where), WEIGHTS)
    assert asked == ["cpu"]
    for options in ({"device": "cuda"}, {"map_location": {"cpu": "cuda"}}, {"map_location": lambda _: "cuda"}):
        with pytest.raises(TensorspanError, match="'cuda'") as caught:
            tensorspan.load(saved, **options)
        assert caught.value.code == "ERR_UNSUPPORTED"


def test_gets_a_5_gib_tensor_and_reads_past_4_gib(tmp_path):
    size = 5 << 30
    header = {
        "big": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]},
        "late": {"dtype": "F32", "shape": [1 << 28], "data_offsets": [size, 6 << 30]},
    }
    with (tmp_path / "big.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", 248) + json.dumps(header).encode().ljust(248))
        file.seek(256 + size - 1)
        file.write(b"\x07" + struct.pack("<f", 1.5))
        file.truncate(256 + (6 << 30))
    with tensorspan.open(file.name, mmap=True) as checkpoint:
        big, late = checkpoint.get("big"), checkpoint.get("late")
    assert (big.shape, big[-2:].tolist(), late[:2].tolist()) == ((size,), [0, 7], [1.5, 0])


def cyclic():
    value = {"a": []}
    value["a"].append(value)
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, object()]}, r"Cannot save value\['a'\]\[1\]: a file cannot hold a object"),
        ({"a": print}, r"value\['a'\]: a file cannot hold a builtin_function"),
        ({"a": np.zeros(1, "M8[s]")}, r"value\['a'\]: "),
        ({"a": np.ma.masked_array([1], [True])}, r"value\['a'\]: .*no mask"),
        ({"\ud800": np.ones(1)}, "lone surrogate"),
        (cyclic(), "a cycle"),
    ],
)
def test_what_a_file_cannot_hold_is_refused_with_its_path(tmp_path, value, message):
    with pytest.raises(TensorspanError, match=message):
        tensorspan.save(tmp_path / "x.mega", value)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: tensorspan.load(3), "source to be a path"),
        (lambda path: tensorspan.save(f"{path}\0.zt", {}), "NUL"),
        (lambda path: tensorspan.load(path, "pandas"), "one of numpy, torch, jax"),
        (lambda path: tensorspan.load(path, progress=True), "progress to be a function"),
        (lambda path: tensorspan.save(path, {}, maxShardSize=1), "no option 'maxShardSize'"),
        (lambda path: tensorspan.save(path, {}, format="pickle"), "pickle"),
        (lambda path: tensorspan.save(path, {}, metadata={"a": np.ones(1, complex)}), r"metadata\['a'\]"),
        (lambda path: tensorspan.open(path).get_many("a"), "a list of names"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, call, message):
    tensorspan.save(tmp_path / "x.zt", WEIGHTS, sync=False)
    with pytest.raises(TensorspanError, match=message):
        call(tmp_path / "x.zt")


def test_a_missing_name_is_a_key_error(saved):
    with pytest.raises(KeyError, match="no tensor named 'c'") as caught:
        tensorspan.open(saved)["c"]
    assert isinstance(caught.value, TensorspanError)


def test_a_file_error_is_an_os_error_and_errors_survive_pickling(tmp_path):
    with pytest.raises(FileNotFoundError) as missing:
        tensorspan.load(tmp_path / "absent")
    for error in (missing.value, pickle.loads(pickle.dumps(missing.value))):
        assert isinstance(error, TensorspanError) and isinstance(error, FileNotFoundError)
        assert (error.code, error.errno) == ("ERR_FILE", errno.ENOENT)
        assert str(tmp_path / "absent") in str(error)

    (tmp_path / "junk").write_bytes(b"\xfe" * 100)
    with pytest.raises(FormatError) as junk:
        tensorspan.load(tmp_path / "junk")
    copy = pickle.loads(pickle.dumps(junk.value))
    assert (type(copy), copy.code, str(copy)) == (FormatError, "ERR_FORMAT", str(junk.value))
