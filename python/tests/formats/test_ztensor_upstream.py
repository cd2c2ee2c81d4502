"""Files go both ways between us and each release of the `ztensor` package."""

import pickle
import subprocess
import textwrap

import ml_dtypes
import numpy
import pytest
import scipy.sparse
from ztensor_files import assert_all_same, assert_same, manifest_of

import tensorspan

RNG = numpy.random.default_rng(4)
NUMERIC = ["float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8"]
DENSE = {name: RNG.integers(0, 100, (3, 5)).astype(name) for name in NUMERIC} | {
    "bool": numpy.array([True, False, True]),
    "bfloat16": numpy.arange(6).astype(ml_dtypes.bfloat16),
    # Several frames in every version.
    "large": RNG.integers(0, 50, 1_300_000).astype("float32"),
}
LOGICAL = {
    "f8_e4m3fn": numpy.arange(4).astype(ml_dtypes.float8_e4m3fn),
    "f8_e5m2": numpy.arange(4).astype(ml_dtypes.float8_e5m2),
    "f8_e4m3fnuz": numpy.arange(4).astype(ml_dtypes.float8_e4m3fnuz),
    "f8_e5m2fnuz": numpy.arange(4).astype(ml_dtypes.float8_e5m2fnuz),
    "complex64": numpy.array([1 + 2j, 3j], "complex64"),
    "complex128": numpy.array([1 + 2j, 3j]),
}
MATRIX = numpy.array([[1, 0, 2], [0, 3, 0]], "float32")
SPARSE = {"csr": scipy.sparse.csr_array(MATRIX), "coo": scipy.sparse.coo_array(MATRIX)}
PARTS = {
    "csr": {
        "values": numpy.array([1, 2, 3], "float32"),
        "indices": numpy.array([0, 2, 1], "uint64"),
        "indptr": numpy.array([0, 2, 3], "uint64"),
    },
    "coo": {"values": numpy.array([1, 2, 3], "float32"), "coords": numpy.array([0, 0, 1, 0, 2, 1], "uint64")},
}
METADATA = {"name": "é", "rate": 0.1, "half": 1.5, "sizes": [1, -2, 2**40], "nested": {"bb": None, "c": True}}

PROLOGUE = """
import pickle, sys
sys.modules["torch"] = None  # Optional for ztensor, and slow to import.
import numpy, ztensor
globals().update(pickle.load(sys.stdin.buffer))
result = {}
"""


@pytest.fixture
def upstream(oracle_python, tmp_path):
    """Runs `code` in the test's folder with the given variables, and returns the `result` that it sets."""

    def run(release, code, **given):
        script = f"{PROLOGUE}{textwrap.dedent(code)}\npickle.dump(result, sys.stdout.buffer)"
        command = [oracle_python(f"ztensor=={release}"), "-I", "-c", script]
        done = subprocess.run(command, input=pickle.dumps(given), capture_output=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(done.stdout)

    return run


def test_reads_what_0_1_4_writes(upstream, tmp_path):
    code = """
        with ztensor.Writer("theirs.zt") as writer:
            for name, array in dense.items():
                writer.add_tensor(name, array)
    """
    upstream("0.1.4", code, dense=DENSE)
    assert tensorspan.open(tmp_path / "theirs.zt").version == "0.1"
    assert_all_same(tensorspan.load(tmp_path / "theirs.zt"), DENSE)


@pytest.mark.parametrize("release", ["1.0.1", "1.1.1"])
def test_reads_what_1_0_and_1_1_write(upstream, tmp_path, release):
    code = """
        for compress in (False, True):
            with ztensor.Writer(f"{compress}.zt") as writer:
                for name, array in dense.items():
                    writer.add_tensor(name, array, compress=compress)
                writer.add_sparse_csr("csr", *parts["csr"].values(), (2, 3))
                writer.add_sparse_coo("coo", parts["coo"]["values"], parts["coo"]["coords"].reshape(2, 3), (2, 3))
    """
    upstream(release, code, dense=DENSE, parts=PARTS)
    for file, encoding in (("False.zt", "raw"), ("True.zt", "zstd")):
        checkpoint = tensorspan.open(tmp_path / file)
        assert (checkpoint.version, checkpoint.info("large").encoding) == (release[:3], encoding)
        assert checkpoint.names == [*DENSE, *SPARSE]
        assert_all_same(tensorspan.load(tmp_path / file), DENSE | SPARSE)


def save_variants(folder, tensors, **options):
    variants = {"plain.zt": {}, "zstd.zt": {"compress": True}, "sha256.zt": {"checksum": "sha256"}}
    for file, own in variants.items():
        tensorspan.save(folder / file, tensors, sync=False, **options, **own)
    return list(variants)


def test_1_1_1_reads_ours(upstream, tmp_path):
    files = save_variants(tmp_path, DENSE | SPARSE, version="1.1", metadata=METADATA)
    code = """
        for file in files:
            reader = ztensor.Reader(file)
            result[file] = dict(zip(dense, map(numpy.array, reader.read_tensors(dense, verify_checksum=True))))
            for name in ("csr", "coo"):
                result[file][name] = reader.read_tensor(name, verify_checksum=True).copy()
    """
    found = upstream("1.1.1", code, files=files, dense=list(DENSE))
    for file in files:
        assert_all_same(found[file], DENSE | SPARSE)


def test_files_go_both_ways_with_1_2_3(upstream, tmp_path):
    files = save_variants(tmp_path, DENSE | SPARSE | LOGICAL, version="1.2", metadata=METADATA)
    code = """
        for file in files:
            reader = ztensor.Reader(file)
            result[file] = {name: numpy.array(reader.read_numpy(name, copy=True)) for name in dense}
            for name in parts:
                components = reader.read(name, copy=True).components
                result[file, name] = {role: numpy.array(array) for role, array in components.items()}
            result[file, "types"] = {name: reader.metadata(name).type for name in logical}
        for compress, checksum in ((False, "crc32c"), (True, "crc32c"), (3, "sha256")):
            with ztensor.Writer(f"theirs-{compress}.zt") as writer:
                options = {"compress": compress, "checksum": checksum}
                for name, array in dense.items():
                    writer.add(name, array, **options)
                for name, components in parts.items():
                    tensor = ztensor.Tensor(components, shape=[2, 3], format=f"sparse_{name}", attributes={"bits": 4})
                    writer.write(name, tensor, **options)
    """
    found = upstream("1.2.3", code, files=files, dense=DENSE, parts=PARTS, logical=list(LOGICAL))
    for file in files:
        assert_all_same(found[file], DENSE)
        assert found[file, "types"] == {name: name for name in LOGICAL}
        assert_all_same(tensorspan.load(tmp_path / file), DENSE | SPARSE | LOGICAL)
        for name, parts in PARTS.items():
            assert_all_same(found[file, name], parts)
    for compress in (False, True, 3):
        file = tmp_path / f"theirs-{compress}.zt"
        assert_all_same(tensorspan.load(file), DENSE | SPARSE)
        assert tensorspan.open(file).verify() == (len(DENSE) + 2, 0)
        assert tensorspan.open(file).info("csr").attributes == {"bits": 4}


def part_for_version_2(array):
    name = array.dtype.name
    if name.startswith(("float8", "complex", "bool")):
        stored = {"complex64": "f32", "complex128": "f64"}.get(name, "u8")
        return {"dtype": stored, "logical": name.replace("float8", "f8").removesuffix("fnu"), "data": array.tobytes()}
    return {"dtype": "bf16" if name == "bfloat16" else f"{name[0]}{array.itemsize * 8}", "data": array.tobytes()}


def test_files_go_both_ways_with_2_1_2(upstream, tmp_path):
    dense = DENSE | LOGICAL
    dense |= {
        "e8m0": numpy.array([1, 2, 4]).astype(ml_dtypes.float8_e8m0fnu),
        "scalar": numpy.array(2.5),
        "empty": numpy.zeros((0, 3)),
        "void": numpy.zeros(0, "int8"),
        "large copy": DENSE["large"].copy(),
        "\uff5e": numpy.arange(3),
        "\U0001f600": numpy.arange(4),
    }
    objects = {name: ("dense", array.shape, {"data": part_for_version_2(array)}) for name, array in dense.items()}
    for name, parts in PARTS.items():
        objects[name] = (f"zt.sparse_{name}/1", (2, 3), {role: part_for_version_2(a) for role, a in parts.items()})
    files = save_variants(tmp_path, dense | SPARSE, metadata=METADATA)
    tensorspan.save(tmp_path / "root.zt", dense | SPARSE, metadata=METADATA, max_shard_size="1MB", sync=False)
    assert len(manifest_of(tmp_path / "root.zt")["shards"]) > 1
    files.append("root.zt")
    code = """
        for file in files:
            with ztensor.open(file) as source:
                data = {name: {role: t[role].tobytes() for role in t.parts} for name, t in source.items()}
                result[file] = (data, source.attributes, tuple(ztensor.verify(file, deep=True))[1])
        for file, encoding in (("canonical.zt", None), ("seekable.zt", "zt.zstd-seekable/1")):
            with ztensor.Writer(file, canonical=encoding is None) as writer:
                writer.set_attributes(metadata)
                for name, (layout, shape, parts) in sorted(objects.items()):
                    extra = {"encoding": encoding} if encoding else {}
                    writer.add_object(name, shape, {role: part | extra for role, part in parts.items()}, layout=layout)
    """
    found = upstream("2.1.2", code, files=files, objects=objects, metadata=METADATA)
    data = {name: {role: part["data"] for role, part in parts.items()} for name, (_, _, parts) in objects.items()}
    for file in files:
        assert found[file] == (data, METADATA, 0)
    assert manifest_of(tmp_path / "plain.zt") == manifest_of(tmp_path / "canonical.zt")
    assert (tmp_path / "plain.zt").read_bytes() == (tmp_path / "canonical.zt").read_bytes()
    for file in ("canonical.zt", "seekable.zt"):
        assert_all_same(tensorspan.load(tmp_path / file), dense | SPARSE)
        assert tensorspan.open(tmp_path / file).metadata == METADATA
    assert_same(tensorspan.open(tmp_path / "root.zt").get("large"), DENSE["large"])
