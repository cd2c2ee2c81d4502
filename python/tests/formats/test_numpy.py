import io
import json
import os
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import tensorspan
from tensorspan import TensorspanError
from tensorspan._native import stats

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]
VALUES = np.arange(6, dtype="float32").reshape(2, 3)


def filled(code, shape):
    values = np.arange(1, int(np.prod(shape)) + 1) % 7
    return (values + 2j if "c" in code else values).astype(code).reshape(shape)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


ARRAYS = {
    f"{order}{code} {shape} {layout}": filled(order + code, shape).copy(layout)
    for order in "<>"
    for code in CODES
    for shape in SHAPES
    for layout in "CF"
}


@pytest.fixture
def npy(tmp_path):
    return tmp_path / "x.npy"


@pytest.fixture
def npz(tmp_path):
    return tmp_path / "x.npz"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_reads_every_npy_that_numpy_writes(npy, version):
    for array in ARRAYS.values():
        npy.write_bytes(npy_bytes(array, (version, 0)))
        assert_same(tensorspan.load(npy), array)
    assert tensorspan.open(npy).version == f"{version}.0"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_numpy_reads_every_npy_that_is_written(npy, version):
    for array in [*(filled(code, shape) for code in CODES for shape in SHAPES), VALUES.T, VALUES[:, ::-2]]:
        tensorspan.save(npy, array, version=version, sync=False)
        assert_same(np.load(npy), array)
    assert npy.read_bytes()[6] == version
    assert np.load(npy, mmap_mode="r").offset % 64 == 0


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_reads_every_npz_that_numpy_writes(npz, savez, mmap):
    arrays = {**ARRAYS, "a/b/ü": VALUES, "": VALUES + 1}
    savez(npz, **arrays)
    loaded = tensorspan.load(npz, mmap=mmap)
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        assert_same(loaded[name], array)
    assert tensorspan.open(npz).verify() == (len(arrays), 0)


@pytest.mark.parametrize("compress", [False, True, 9])
def test_numpy_reads_every_npz_that_is_written(npz, compress):
    arrays = {name: array for name, array in ARRAYS.items() if name.startswith("<")} | {"a/ü": VALUES.T}
    tensorspan.save(npz, arrays, compress=compress, sync=False)
    with zipfile.ZipFile(npz) as archive:
        assert archive.testzip() is None
        assert {info.compress_type for info in archive.infolist()} == {8 if compress else 0}
    with np.load(npz) as loaded:
        assert loaded.files == list(arrays)
        for name, array in arrays.items():
            assert_same(loaded[name], array)


def test_fortran_order_and_written_members_are_mapped(npy, npz):
    np.save(npy, VALUES.T)
    tensorspan.save(npz, {"n" * size: np.arange(3.0) + size for size in range(1, 70)}, sync=False)
    before = stats()["copied_bytes"]
    assert tensorspan.load(npy, mmap=True).strides == VALUES.T.strides
    assert {array.ctypes.data % 64 for array in tensorspan.load(npz, mmap=True).values()} == {0}
    assert stats()["copied_bytes"] == before


def test_a_large_deflated_member_goes_both_ways(npz):
    array = np.repeat(np.arange(9000, dtype="int32"), 1000)
    tensorspan.save(npz, {"a": array}, compress=1, sync=False)
    assert npz.stat().st_size < array.nbytes / 20
    with np.load(npz) as loaded:
        assert np.array_equal(loaded["a"], array)
    assert np.array_equal(tensorspan.load(npz)["a"], array)
    assert tensorspan.open(npz).info("a").encoding == "deflate"


def test_more_members_than_a_plain_zip_can_count(npz):
    numbers = np.arange(65540, dtype="int32")
    tensorspan.save(npz, {str(at): numbers[at : at + 1] for at in range(len(numbers))}, sync=False)
    assert b"PK\x06\x06" in npz.read_bytes()[-100:]
    with np.load(npz) as loaded:
        assert (len(loaded.files), loaded["65539"].tolist()) == (65540, [65539])
    checkpoint = tensorspan.open(npz)
    assert (len(checkpoint), checkpoint.get("65539", verify=True).tolist()) == (65540, [65539])


def test_reads_sizes_and_offsets_past_4_gib(npz):
    size = 2**32 + 5
    with zipfile.ZipFile(npz, "w") as archive:
        with archive.open("big.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (size,)})
            # A hole stands for the data, which leaves this member's CRC wrong.
            archive.fp.seek(size - 1, os.SEEK_CUR)
            member._file_size += size - 1
            member.write(b"\7")
        archive.writestr("after.npy", npy_bytes(VALUES))
    checkpoint = tensorspan.open(npz, mmap=True)
    assert checkpoint.get("big")[size - 2 :].tolist() == [0, 7]
    assert_same(checkpoint.get("after", verify=True), VALUES)


def test_reads_a_folder_that_was_zipped_through_a_pipe(npz):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    pipe = Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"from elsewhere"
        archive.writestr("run/", b"")
        archive.writestr("run/a.npy", npy_bytes(VALUES))
        archive.writestr("__MACOSX/run/._a.npy", b"\0\5")
    npz.write_bytes(pipe.getvalue())
    np.testing.assert_equal(tensorspan.load(npz), {"run/a": VALUES})


def test_an_empty_npz_goes_both_ways(npz):
    np.savez(npz)
    assert tensorspan.load(npz) == {}
    tensorspan.save(npz, {}, sync=False)
    with np.load(npz) as loaded:
        assert loaded.files == []


@pytest.mark.parametrize(
    "text",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }",
        '{"shape":(2,3,),"fortran_order":False,"descr":"=f4"}',
        "{u'descr': u'<f4',\n 'fortran_order': False, 'shape': (2, 3)}" + " " * 500,
    ],
)
def test_reads_headers_as_other_writers_spell_them(npy, text):
    npy.write_bytes(b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + VALUES.tobytes())
    assert_same(tensorspan.load(npy), VALUES)


FOREIGN = {
    "object array": np.array([None, {}]),
    "structured": np.zeros(2, [("a]'", "f4", (2,)), ("ü€", [("c", "i1")])]),
    "datetime64": np.zeros(2, "M8[ns]"),
    "timedelta64": np.zeros(2, "m8[s]"),
    "long double": np.zeros(2, np.longdouble),
    "bfloat16": np.zeros(2, ml_dtypes.bfloat16),
    "8-bit floats": np.zeros(2, ml_dtypes.float8_e5m2),
}


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("kind", FOREIGN)
def test_an_array_that_is_no_tensor_is_refused_by_name(npy, npz, kind):
    np.save(npy, FOREIGN[kind])
    with pytest.raises(TensorspanError, match=rf"x\.npy: .*{kind}") as caught:
        tensorspan.load(npy)
    assert caught.value.code == "ERR_UNSUPPORTED"
    np.savez_compressed(npz, odd=FOREIGN[kind], good=VALUES)
    with pytest.raises(TensorspanError, match=rf'"odd" from .*{kind}') as caught:
        tensorspan.load(npz)
    assert caught.value.code == "ERR_UNSUPPORTED"
    checkpoint = tensorspan.open(npz)
    assert (list(checkpoint), checkpoint.info("odd").shape, checkpoint.verify()) == (["odd", "good"], (2,), (1, 1))
    assert_same(checkpoint.get("good"), VALUES)


def test_an_npy_is_one_named_entry_everywhere_but_in_load(npy, npz):
    tensorspan.save(npy, {"w": VALUES}, sync=False)
    assert_same(tensorspan.load(npy), VALUES)
    assert (tensorspan.open(npy).format, list(tensorspan.open(npy))) == ("npy", ["arr_0"])
    tensorspan.convert(npy, npz, sync=False)
    np.testing.assert_equal(tensorspan.load(npz), {"arr_0": VALUES})
    tensorspan.convert(npz, npy, sync=False)
    assert_same(np.load(npy), VALUES)
    with tensorspan.Writer(npy, sync=False) as writer:
        writer.add("a", VALUES + 1)
        with pytest.raises(TensorspanError, match="exactly one tensor"):
            writer.add("b", VALUES)
    assert_same(np.load(npy), VALUES + 1)


def test_a_writer_compresses_each_member_as_told(npz):
    with tensorspan.Writer(npz, metadata={"by": "writer"}, sync=False) as writer:
        writer.add("a", VALUES, compress=True)
        writer.add("b", VALUES)
    checkpoint = tensorspan.open(npz)
    assert [checkpoint.info(name).encoding for name in "ab"] == ["deflate", "raw"]
    assert checkpoint.metadata == {"by": "writer"}
    with np.load(npz) as loaded:
        np.testing.assert_equal(dict(loaded), {"a": VALUES, "b": VALUES})


@pytest.mark.parametrize(("length", "extra"), [(1, []), (65000, []), (70000, ["tensorspan.metadata"])])
def test_nesting_and_metadata_come_back_and_leave_numpy_only_arrays(npz, length, extra):
    state = {"model": {"w": VALUES, "tied": VALUES}, "betas": (0.9, 1.0)}
    metadata = {"step": 3, "note": "PK\x05\x06" + "x" * length}
    tensorspan.save(npz, state, metadata=metadata, sync=False)
    loaded = tensorspan.load(npz)
    np.testing.assert_equal(loaded, state)
    assert loaded["model"]["tied"] is loaded["model"]["w"]
    assert tensorspan.open(npz).metadata == metadata
    with np.load(npz) as arrays:
        assert arrays.files == ["model.w", *extra]
        assert all(json.loads(arrays[name].tobytes())["note"] == metadata["note"] for name in extra)


@pytest.mark.parametrize(
    ("name", "value", "options", "cause"),
    [
        ("x.npy", {"a": VALUES, "b": VALUES + 1}, {}, "cannot hold 2"),
        ("x.npy", {"a": VALUES, "b": VALUES}, {}, "cannot hold 2"),
        ("x.npy", {"a": VALUES, "step": 1}, {}, "nesting or other values"),
        ("x.npy", {}, {}, "there is none"),
        ("x.npy", VALUES, {"metadata": {"step": 1}}, 'metadata such as "step"'),
        ("x.npy", VALUES, {"compress": True}, "no compress"),
        ("x.npy", VALUES, {"checksum": "crc32"}, "no checksum"),
        ("x.npy", VALUES, {"version": 4}, "1.0, 2.0 or 3.0"),
        ("x.npy", VALUES.astype(ml_dtypes.bfloat16), {}, 'no dtype for "bfloat16"'),
        ("x.npz", {"a": VALUES.astype(ml_dtypes.float8_e5m2)}, {}, '"a" to .*no dtype for "float8_e5m2"'),
        ("x.npz", {"a": scipy.sparse.csr_array(VALUES)}, {}, "only dense"),
        ("x.npz", {"a\0b": VALUES}, {}, "NUL"),
        ("x.npz", {"a" * 65532: VALUES}, {}, "65531 bytes"),
        ("x.npz", {"tensorspan.metadata": VALUES}, {}, "keeps that name"),
        ("x.npz", {}, {"compress": 10}, "from 1 to 9"),
        ("x.npz", {}, {"checksum": "sha256"}, "always"),
        ("x.npz", {}, {"shuffle": True}, "no shuffle"),
        ("x.npz", {}, {"alignment": 128}, "no alignment"),
        ("x.npz", {}, {"max_shard_size": 100}, "no shards"),
    ],
)
def test_what_the_formats_cannot_hold_is_refused(tmp_path, name, value, options, cause):
    with pytest.raises(TensorspanError, match=cause):
        tensorspan.save(tmp_path / name, value, **options)
    assert list(tmp_path.iterdir()) == []


def test_reads_the_samples(samples):
    assert_same(tensorspan.load(samples / "npy/test.npy"), np.arange(10))
    assert_same(tensorspan.load(samples / "npy/win64python2.npy"), np.ones(2))
    np.testing.assert_equal(tensorspan.load(samples / "npz/test.npz"), {"x": range(10), "x_plus_one": range(1, 11)})
    with pytest.raises(TensorspanError, match="object array"):
        tensorspan.load(samples / "npy/py3-objarr.npy")


def test_reads_the_released_files():
    folder = Path(__file__).parent / "released"
    for version in "123":
        assert_same(tensorspan.load(folder / f"npy-{version}.0.npy"), VALUES)
    for name, length in [("npz.npz", 1), ("npz-long-metadata.npz", 65535)]:
        np.testing.assert_equal(tensorspan.load(folder / name), {"model": {"w": VALUES}, "step": 7})
        assert tensorspan.open(folder / name).metadata == {"epoch": 3, "note": "x" * length}
