import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import tensorspan
from tensorspan import FormatError, TensorspanError

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse .*:UserWarning")

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.integers(1, 100, (6, 8)) * (RANDOM.random((6, 8)) < 0.4)
FORMATS = ["csr", "csc", "coo", "bsr", "dia"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.npz"


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(found.toarray(), expected.toarray())


def members_of(path, matrix):
    sp.save_npz(path, matrix)
    with np.load(path) as archive:
        return dict(archive)


def sample(name):
    return sp.bsr_array(DENSE, blocksize=(3, 2)) if name == "bsr" else sp.csr_array(DENSE).asformat(name)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", FORMATS)
def test_loads_what_load_npz_does(path, name, kind):
    dtypes = ["bool", "int8", "uint64", "float32", "complex128"]
    for dtype, compressed in zip(dtypes, itertools.cycle([False, True])):
        matrix = getattr(sp, f"{name}_{kind}")(sample(name)).astype(dtype)
        # A transpose has its arrays in Fortran order, in some formats.
        for each in matrix, matrix.T, type(matrix)((3, 4), dtype=dtype), type(matrix)((0, 0), dtype=dtype):
            sp.save_npz(path, each, compressed)
            expected, found = sp.load_npz(path), tensorspan.load(path, mmap=not compressed)
            assert type(found) is (sp.coo_array if name == "coo" else sp.csr_array)
            assert_same(found, expected)
            assert found.nnz == expected.asformat(found.format).nnz
            assert found.tocoo().row.dtype == np.int32
    sp.save_npz(path, matrix)
    np.testing.assert_array_equal(tensorspan.load(path, "torch").to_dense(), DENSE)
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.names, checkpoint.info("0").shape, checkpoint.verify().checked) == (["0"], (6, 8), 1)


@pytest.mark.parametrize("shape", [(48,), (2, 3, 8), (1, 2, 3, 8)])
def test_other_ranks_load_and_save(path, shape):
    array = sp.coo_array(DENSE.reshape(shape))
    for each in [array, array.tocsr()] if len(shape) == 1 else [array]:
        sp.save_npz(path, each)
        assert_same(found := tensorspan.load(path), array)
        tensorspan.save(path, found, sync=False)
        assert_same(sp.load_npz(path), array)


@pytest.mark.parametrize("name", FORMATS)
def test_loads_files_of_old_releases_and_other_machines(path, name):
    members = members_of(path, sample(name))
    del members["_is_array"]
    members = {key: array.astype(array.dtype.newbyteorder(">"), order="F") for key, array in members.items()}
    np.savez(path, **{**members, "format": name, "shape": members["shape"].astype(">i4")})
    np.testing.assert_array_equal(tensorspan.load(path).toarray(), DENSE)


UNUSUAL = {
    "spare values": {"format": "csr", "shape": (2, 3), "data": [1, 2, 3], "indices": [2, 0, 99], "indptr": [0, 1, 2]},
    "repeats": {"format": "csc", "shape": (2, 2), "data": [1, 2, 3], "indices": [1, 0, 1], "indptr": [0, 3, 3]},
    "long diagonals": {
        "format": "dia",
        "shape": (3, 2),
        "data": np.arange(1, 16).reshape(3, 5),
        "offsets": [1, -2, 70],
    },
    "short diagonals": {"format": "dia", "shape": (3, 4), "data": [[1, 2], [0, 4]], "offsets": [0, -1]},
    "coords of a matrix": {"format": "coo", "shape": (2, 3), "data": [1, 2], "coords": [[1, 1], [2, 2]]},
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_arrays_mean_what_they_do_to_scipy(path, case):
    np.savez(path, **UNUSUAL[case])
    assert_same(tensorspan.load(path), sp.load_npz(path))


def test_a_tall_matrix_takes_no_memory_for_its_rows(path):
    sp.save_npz(path, sp.csc_array(([5.0], [2**40], [0, 0, 1]), shape=(2**41, 2)))
    for load in tensorspan.load, sp.load_npz:
        found = load(path)
        assert (found.format, found.shape, found.data.tolist()) == ("coo", (2**41, 2), [5])
        assert (found.row.tolist(), found.col.tolist()) == ([2**40], [1])
        tensorspan.save(path, found, sync=False)


@pytest.mark.parametrize(
    "change", [{"labels": [1, 2]}, {"format": "rgb"}, {"format": 3}, {"indices": [0.5]}, {"shape": [[6, 8]]}]
)
def test_another_archive_loads_as_its_members(path, change):
    np.savez(path, **(members := {**members_of(path, sample("csr")), **change}))
    np.testing.assert_equal(tensorspan.load(path), {key: np.asarray(value) for key, value in members.items()})


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("csr", {"shape": [6, 2]}, "in a dim of 2"),
        ("csr", {"shape": [2**50, 8]}, "an indptr of"),
        ("csr", {"shape": [-1, 8]}, r"is \[-1, 8\]"),
        ("csc", {"indptr": [0, 9, 3, 3, 3, 3, 3, 3, 3]}, "does not rise"),
        ("csc", {"indptr": [0] * 8 + [2**40]}, "does not rise"),
        ("csc", {"indices": [0]}, "but has 1 and 9"),
        ("bsr", {"shape": [7, 8]}, "do not fill"),
        ("bsr", {"data": np.empty((2**30, 0, 2))}, "do not fill"),
        ("dia", {"offsets": [0]}, "but 1 offsets"),
        ("coo", {"row": [0]}, "but 1 rows"),
        ("coo", {"shape": [2, 8]}, "in dim 0"),
    ],
)
def test_arrays_that_disagree_are_refused(path, name, change, cause):
    np.savez(path, **{**members_of(path, sample(name)), **change})
    with pytest.raises(FormatError, match=f"x.npz: .*{cause}"):
        tensorspan.load(path)


def test_a_changed_shape_fails_its_checksum(path):
    sp.save_npz(path, sample("coo"), compressed=False)
    path.write_bytes(path.read_bytes().replace(np.array([6, 8]).tobytes(), np.array([6, 9]).tobytes()))
    with pytest.raises(FormatError, match=r'x\.npz: the crc32 of its member "shape.npy"'):
        tensorspan.open(path)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", ["csr", "coo"])
def test_scipy_loads_a_lone_sparse_tensor(path, name, compress):
    for matrix in sample(name), sp.csr_array((2, 3)).asformat(name):
        tensorspan.save(path, matrix, compress=compress, metadata={"step": 3}, sync=False)
        found = sp.load_npz(path)
        assert (type(found), found.tocoo().row.dtype) == (type(matrix), np.int32)
        assert_same(found, matrix)
        assert_same(tensorspan.load(path), matrix)
        assert tensorspan.open(path).metadata == {"step": 3}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([sample("csr")], "by itself"),
        ({"0": sample("csr")}, "by itself"),
        ({"a": sample("csr")}, '"a".*by itself'),
        (torch.eye(2).half().to_sparse(), 'no dtype for "float16"'),
        (torch.tensor(1.0).to_sparse(), "needs a dim"),
    ],
)
def test_what_scipy_could_not_load_is_refused(path, value, cause):
    with pytest.raises(TensorspanError, match=cause) as raised:
        tensorspan.save(path, value)
    assert raised.value.code == "ERR_UNSUPPORTED"
    assert not path.exists()


def test_a_writer_refuses_a_sparse_tensor(path):
    with tensorspan.Writer(path) as writer, pytest.raises(TensorspanError, match="by itself"):
        writer.add("0", sample("csr"))


@pytest.mark.parametrize("name", FORMATS)
def test_converts_to_other_formats_and_back(path, name):
    sp.save_npz(path, sample(name).astype("float64"))
    tensorspan.convert(path, path.with_suffix(".pt"), sync=False)
    np.testing.assert_array_equal(torch.load(path.with_suffix(".pt")).to_dense(), DENSE)
    tensorspan.convert(path, path.with_suffix(".zt"), dtype="float32", sync=False)
    tensorspan.convert(path.with_suffix(".zt"), path, sync=False)
    assert_same(sp.load_npz(path), sample(name).astype("float32"))


def test_unsorted_columns_are_sorted_for_pytorch(path):
    matrix = sp.csr_array(([1.0, 2, 3, 4, 5, 6], [0, 3, 0, 2, 2, 1], [0, 1, 1, 4, 6]), shape=(4, 4))
    sp.save_npz(path, matrix)
    tensorspan.convert(path, path.with_suffix(".pt"), dtype="float32", sync=False)
    found = torch.load(path.with_suffix(".pt"))
    assert found.col_indices().tolist() == [0, 0, 2, 3, 1, 2]
    np.testing.assert_array_equal(found.to_dense(), matrix.toarray())


def test_reads_the_released_files():
    for name in "csr", "coo":
        found = tensorspan.load(Path(__file__).parent / f"released/npz-{name}.npz")
        assert (found.format, found.toarray().tolist()) == (name, [[0, 0, 5], [7, 0, 0]])
