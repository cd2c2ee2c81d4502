import contextlib
import io
import struct
import zipfile

import numpy as np
import pytest

import tensorspan
from tensorspan import FormatError, TensorspanError

VALUES = np.arange(6, dtype="float32")


def npy_of(text, data=b"", version=b"\1\0"):
    return b"\x93NUMPY" + version + struct.pack("<H", len(text)) + text.encode() + data


def with_shape(shape, data=b""):
    return npy_of(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


GOOD = with_shape((6,), VALUES.tobytes())


def zip_of(members, method=zipfile.ZIP_STORED, **changes):
    """`changes` go to the directory's record of the first member."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
        for field, value in changes.items():
            setattr(archive.infolist()[0], field, value)
    return buffer.getvalue()


def deflated(data, **changes):
    return zip_of({"a.npy": data}, zipfile.ZIP_DEFLATED, **changes)


LONG = with_shape((100,), bytes(400))
DAMAGED = {
    "version is 4.0": npy_of("{}", version=b"\4\0"),
    "limit is 1048576": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "ends within its header": GOOD[:30],
    'lacks "descr"': npy_of("{}"),
    "repeated key": npy_of("{'descr': '<f4', 'descr': '<f4'}"),
    "closing quote": npy_of("{'descr': '<f4\\"),
    "True or False": npy_of("{'fortran_order': 0}"),
    "needs text": npy_of("{'descr': __import__('os')}"),
    "malformed": npy_of("{'descr': " + "[" * 60000),
    "needs a dim": with_shape((-1,)),
    "a dim from": with_shape((2**70,)),
    "too large": with_shape((2**40, 2**40)),
    "over 64 dims": with_shape((1,) * 65, bytes(4)),
    "cut off": with_shape((2**40,)),
    "several arrays": GOOD + GOOD,
    "no directory at its end": zip_of({"a.npy": GOOD})[:-5],
    "neither a PyTorch nor a NumPy": zip_of({"readme.txt": b"hello"}),
    "does not start as an .npy": zip_of({"a.npy": b"hello, world"}),
    "two members named": zip_of({"a.npy": GOOD, "b.npy": GOOD}, filename="b.npy"),
    "both an array and another": zip_of({"a.npy": GOOD, "a": b""}),
    "not where the zip directory says": zip_of({"a.npy": GOOD}, header_offset=1),
    "overlaps": zip_of({"a.npy": GOOD, "b.npy": GOOD}, file_size=120, compress_size=120),
    "runs past the end": zip_of({"a.npy": GOOD}, file_size=2**40, compress_size=2**40),
    "cannot decode to": deflated(with_shape((2**38,)), file_size=2**40),
    "decodes to more than": deflated(LONG + bytes(10**5), file_size=len(LONG)),
    "but .* are needed": deflated(LONG[:-4], file_size=len(LONG)),
    "ends early": deflated(LONG, compress_size=20),
    "crc32": zip_of({"a.npy": GOOD}).replace(VALUES.tobytes(), VALUES[::-1].tobytes()),
    "its crc32": zip_of({"a.npy": GOOD}).replace(b"<f4", b"<i4"),
    "The file is damaged": deflated(GOOD, CRC=1),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named(tmp_path, cause):
    (tmp_path / "x").write_bytes(DAMAGED[cause])
    with pytest.raises(FormatError, match=f"/x: .*{cause}"):
        tensorspan.load(tmp_path / "x")


@pytest.mark.parametrize("first", [VALUES, np.array(["a"]), np.array(["a"], object)])
def test_arrays_in_a_row_are_neither_taken_for_the_first_nor_called_damaged(tmp_path, first):
    with (tmp_path / "x").open("wb") as file:
        np.save(file, first)
        np.save(file, VALUES)
    with pytest.raises(FormatError, match="several arrays") as raised:
        tensorspan.load(tmp_path / "x")
    assert "is damaged" not in str(raised.value)


@pytest.mark.parametrize("descr", [*"?bhiqBHIQefdFD", ">d", "float32", "uint16"])
def test_another_spelling_of_a_dtype_means_what_it_does_to_numpy(tmp_path, descr):
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (6,)}}"
    (tmp_path / "x").write_bytes(npy_of(text, VALUES.astype(descr).tobytes()))
    expected = np.load(tmp_path / "x")
    found = tensorspan.load(tmp_path / "x")
    assert (found.dtype.name, found.tolist()) == (expected.dtype.name, expected.tolist())


UNSUPPORTED = {
    "encrypted": zip_of({"a.npy": GOOD, "b.npy": GOOD}, flag_bits=1),
    "zip method 12": zip_of({"a.npy": GOOD, "b.npy": GOOD}, compress_type=12),
    "not an .npy array": zip_of({"a": b"{}", "b.npy": GOOD}),
}


@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_a_member_that_cannot_be_read_leaves_the_others(tmp_path, cause):
    (tmp_path / "x").write_bytes(UNSUPPORTED[cause])
    checkpoint = tensorspan.open(tmp_path / "x")
    with pytest.raises(TensorspanError, match=f'"a" from .*{cause}'):
        checkpoint.get("a")
    np.testing.assert_equal(checkpoint.get("b"), VALUES)


@pytest.mark.parametrize("compress", [False, True])
def test_no_changed_byte_of_an_npz_changes_a_value(tmp_path, compress):
    path = tmp_path / "x.npz"
    tensorspan.save(path, {"a": VALUES}, compress=compress, sync=False)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for mask in (1, 0xFF):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :])
            with contextlib.suppress(TensorspanError):
                np.testing.assert_equal(tensorspan.load(path), {"a": VALUES})


@pytest.mark.parametrize("whole", [GOOD, deflated(GOOD)], ids=["npy", "npz"])
def test_a_file_cut_off_anywhere_is_refused(tmp_path, whole):
    for length in range(len(whole)):
        (tmp_path / "x").write_bytes(whole[:length])
        with pytest.raises(FormatError):
            tensorspan.load(tmp_path / "x")
