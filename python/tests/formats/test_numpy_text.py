"""Arrays of text in .npy and .npz, both ways against NumPy, and as lists in the other formats."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tensorspan
from tensorspan import FormatError, TensorspanError

WORDS = np.array(["cat", "", "a\0b", "\U0001f600é", "\ufeffx", "\U0010ffff€"])
CUBE = np.arange(24).astype("U5").reshape(2, 3, 4)
ARRAYS = {
    "words": WORDS,
    "wide": WORDS.astype("U20"),
    "big_endian": WORDS.astype(">U3"),
    "cube": CUBE,
    "fortran": np.asfortranarray(CUBE),
    "strided": CUBE[::-1, :, ::2],
    "scalar": np.array("one"),
    "empty": np.empty((0, 3), "U2"),
    "empty_rows": np.empty((2, 0), "S2"),
    "no_width": np.ndarray((2,), "U0"),
    "bytes": np.array([[b"\xff\0a", b""], [b"\0b", b"c"]]).T,
    "deep": np.array(["a"]).reshape((1,) * 64),
}
OTHER_FORMATS = ["safetensors", "zt", "mega", "gguf", "pt"]


def assert_same(actual, expected):
    assert (actual.dtype.str[1:], actual.shape) == (expected.dtype.str[1:], expected.shape)
    assert actual.tolist() == expected.tolist()


def write_npy(path, descr, shape, data=b""):
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
        file.write(data)


@pytest.mark.parametrize("name", ARRAYS)
def test_an_npy_of_text_goes_both_ways(tmp_path, name):
    path = tmp_path / "x.npy"
    np.save(path, ARRAYS[name])
    for options in ({}, {"mmap": True}, {"arrays": "tensorspan"}):
        assert_same(tensorspan.load(path, **options), ARRAYS[name])
    assert tensorspan.open(path).verify() == (0, 1)
    tensorspan.save(path, ARRAYS[name], sync=False)
    assert_same(np.load(path), ARRAYS[name])


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_an_npz_of_text_is_loaded_saved_streamed_and_converted(tmp_path, savez):
    savez(source := tmp_path / "source.npz", **ARRAYS)
    with tensorspan.open(source) as checkpoint:
        assert checkpoint.verify() == (len(ARRAYS), 0)
        assert checkpoint.info("cube")[1:4] == ((2, 3, 4), "str", "text")
        assert "cube" in checkpoint._repr_mimebundle_()["text/html"]
        assert_same(checkpoint.get("fortran"), CUBE)
    loaded = tensorspan.load(source)
    tensorspan.save(tmp_path / "saved.npz", loaded, compress=True, sync=False)
    assert tensorspan.convert(source, tmp_path / "converted.npz", dtype="float16", sync=False)["tensors"] == len(ARRAYS)
    with tensorspan.Writer(tmp_path / "streamed.npz", sync=False) as writer:
        for name, array in loaded.items():
            writer.add(name, array)
    for target in ("saved", "converted", "streamed"):
        with np.load(tmp_path / f"{target}.npz") as found:
            assert found.files == list(ARRAYS)
            for name, array in ARRAYS.items():
                assert_same(found[name], array)


@pytest.mark.parametrize("extension", OTHER_FORMATS)
def test_other_formats_keep_text_as_lists(tmp_path, extension):
    arrays = {name: array for name, array in ARRAYS.items() if name != "deep"} | {"w": np.ones(2, "f4")}
    np.savez(tmp_path / "x.npz", **arrays)
    tensorspan.save(tmp_path / f"saved.{extension}", arrays, sync=False)
    tensorspan.convert(tmp_path / "x.npz", tmp_path / f"converted.{extension}", sync=False)
    for target in ("saved", "converted"):
        loaded = tensorspan.load(tmp_path / f"{target}.{extension}")
        assert loaded.pop("w").tolist() == [1, 1]
        assert loaded == {name: array.tolist() for name, array in arrays.items() if name != "w"}
    with pytest.raises(TensorspanError, match="no arrays of text"), tensorspan.Writer(tmp_path / f"x.{extension}") as w:
        w.add("words", WORDS)


def test_lists_are_arrays_to_numpy_and_come_back_as_lists(tmp_path):
    arrays = {"names": ["a", "\U0001f600"], "raw": [b"\xff"], "config.grid": [["a"], ["b"]]}
    rest = {"ragged": [["a"], []], "mixed": ["a", 1], "nul": ["a\0"], "pair": ("a", "b"), "none": [], "one": "a"}
    state = {"names": arrays["names"], "raw": arrays["raw"], "config": {"grid": arrays["config.grid"]}, **rest}
    tensorspan.save(path := tmp_path / "x.npz", state, sync=False)
    tensorspan.convert(path, copy := tmp_path / "copy.npz", sync=False)
    for each in (path, copy):
        assert (tensorspan.load(each), tensorspan.open(each).metadata) == (state, {})
        with np.load(each) as found:
            assert {name: found[name].tolist() for name in found} == arrays
    with tensorspan.Writer(path, sync=False) as writer:
        writer.add("names", [["a"], ["b"]])
    assert tensorspan.load(path) == {"names": [["a"], ["b"]]}


def test_one_long_string_does_not_make_a_huge_file(tmp_path):
    texts = ["x" * 100_000, *["y"] * 10_000]
    tensorspan.save(path := tmp_path / "x.npz", {"texts": texts}, sync=False)
    assert tensorspan.load(path) == {"texts": texts}
    assert path.stat().st_size < 1_000_000
    with pytest.raises(TensorspanError, match="256 times as large"):
        tensorspan.save(tmp_path / "x.npy", texts)
    with pytest.raises(TensorspanError, match="element 1 ends with a NUL"):
        tensorspan.save(tmp_path / "x.npy", ["a", "b\0"])


@pytest.mark.filterwarnings("ignore:Custom dtypes")
@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_pickled_strings_load_and_are_saved_with_no_pickle(tmp_path, dtype):
    array = np.asfortranarray(np.array([*WORDS.tolist(), *WORDS.tolist()], dtype).reshape(3, 4))
    np.savez_compressed(path := tmp_path / "x.npz", a=array)
    loaded = tensorspan.load(path)["a"]
    assert (loaded.dtype, loaded.tolist(), tensorspan.open(path).verify()) == (object, array.tolist(), (1, 0))
    tensorspan.convert(path, tmp_path / "converted.npy", sync=False)
    tensorspan.save(tmp_path / "saved.npy", array, sync=False)
    for target in ("converted", "saved"):
        assert np.load(tmp_path / f"{target}.npy").tolist() == array.tolist()


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(inner := tmp_path / "inner.npy", np.array(["a", Trap()], object))
    write_npy(outer := tmp_path / "outer.npy", "|O", (1,), pickle.dumps(Trap()))
    for path in (inner, outer):
        for use in (tensorspan.load, lambda path: tensorspan.open(path).verify()):
            with pytest.raises(TensorspanError, match="more than plain strings") as caught:
                use(path)
            assert caught.value.code == "ERR_UNSUPPORTED"
    assert not (tmp_path / "ran").exists()


def test_a_lone_surrogate_is_kept_where_the_format_can(tmp_path):
    np.save(path := tmp_path / "x.npy", array := np.array(["a\udc80"]))
    tensorspan.save(path, tensorspan.load(path), sync=False)
    assert_same(np.load(path), array)
    with pytest.raises(TensorspanError, match=r'"names" to .*lone surrogate'):
        tensorspan.save(tmp_path / "x.pt", {"names": array})


@pytest.mark.parametrize(
    ("descr", "shape", "data", "cause"),
    [
        ("<U1", (1,), b"\0\0\x11\0", "code point 1114112"),
        ("<U2", (2,), bytes(12), "takes 16 bytes, but 12"),
        ("<U", (1,), b"", "no valid length"),
        ("<U-1", (1,), b"", "no valid length"),
        ("<U99999999999", (0,), b"", "no valid length"),
        ("<U500000000", (2**40,), b"", "too large"),
        ("|O", (3,), pickle.dumps(np.array(["a"], object), 3), "has 1 elements"),
        ("|O", (1,), b"\x80\x03]", "pickle"),
    ],
)
def test_damage_is_named(tmp_path, descr, shape, data, cause):
    write_npy(path := tmp_path / "x.npy", descr, shape, data)
    for use in (tensorspan.load, lambda path: tensorspan.open(path).verify()):
        with pytest.raises(FormatError, match=cause):
            use(path)


@pytest.mark.parametrize(("descr", "shape"), [("<U0", (2**40,)), ("|S0", (2**20, 2**20)), ("<U1", (2**40, 0))])
def test_a_tiny_file_cannot_stand_for_a_huge_array(tmp_path, descr, shape):
    write_npy(path := tmp_path / "x.npy", descr, shape)
    with pytest.raises(TensorspanError, match=r"x\.npy: .*takes no bytes"):
        tensorspan.load(path)


def test_reads_the_released_file():
    loaded = tensorspan.load(Path(__file__).parent / "released/npz-text.npz")
    assert_same(loaded.pop("words"), WORDS)
    assert_same(loaded.pop("bytes"), ARRAYS["bytes"])
    assert loaded == {"config": {"classes": ["cat", "dog"]}}
