import os
import unicodedata
from pathlib import Path

import ml_dtypes
import numpy
import pytest
import scipy.sparse
import xxhash
import zstandard
from ztensor_files import MAGIC, assert_all_same, assert_same, footer, manifest_of, older, paged, u64, version2

import tensorspan
from tensorspan import FormatError, RawTensor, TensorspanError

VERSIONS = ["1.1", "1.2", "2"]
MATRIX = numpy.array([[1, 0, 2], [0, 3, 0]], "float32")
RELEASED = {
    "bias": numpy.arange(4, dtype="int16"),
    "mask": numpy.array([True, False]),
    "sparse": scipy.sparse.csr_array(MATRIX),
    "weight": MATRIX,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zt"


def bytes_of(size, value=0xAB):
    return numpy.full(size, value, "uint8")


def canonical_tensors(*, is_tied):
    weight = bytes_of(16, 2).view(ml_dtypes.bfloat16).reshape(2, 4)
    return {"a.bias": bytes_of(16, 1).view("float32"), "a.weight": weight, "tied": weight if is_tied else weight.copy()}


SPARSE_SAMPLE = scipy.sparse.csr_array((bytes_of(12).view("float32"), [0, 2, 1], [0, 2, 3]), shape=(2, 3))
READABLE_SAMPLES = {
    "minimal": {"t": bytes_of(8)},
    "nonzero-reserved-ignored": {"t": bytes_of(8)},
    "verify-ok": {"t": bytes_of(8)},
    "scalar": {"s": bytes_of(4).view("float32").reshape(())},
    "zero-size-tensor": {"z": numpy.zeros((0, 4), "float32")},
    "empty-objects": {},
    "attributes-kitchen-sink": {},
    "aliased-identical-blobs": {"a": bytes_of(8), "b": bytes_of(8)},
    "canonical-basic": canonical_tensors(is_tied=False),
    "csr-data-valid": {"m": SPARSE_SAMPLE},
    "csr-metadata-valid": {"m": SPARSE_SAMPLE},
}


@pytest.fixture
def sample(samples):
    return lambda name: samples / "ztensor" / "valid" / f"{name}.zt"


@pytest.mark.parametrize("name", READABLE_SAMPLES)
def test_reads_the_sample(sample, name):
    assert_all_same(tensorspan.load(sample(name)), READABLE_SAMPLES[name])


def test_samples_give_their_attributes_and_digests(sample):
    metadata = tensorspan.open(sample("attributes-kitchen-sink")).metadata
    assert metadata == {"float": 1.25, "neg": -42, "nested": [None, True], "raw": b"\0\1\2"}
    checkpoint = tensorspan.open(sample("verify-ok"))
    assert (checkpoint.format, checkpoint.version) == ("ztensor", "2")
    assert (checkpoint.info("t").offset, checkpoint.info("t").checksum) == (4096, "xxh3:f88e5e79bd7c033d")
    assert checkpoint.verify() == (1, 0)


def test_a_stray_nibble_fails_only_verification(sample):
    checkpoint = tensorspan.open(sample("f4-packed-odd-count"))
    packed = checkpoint.get("t")
    assert (packed.dtype, packed.shape, packed.parts["data"].size) == ("float4_e2m1fn", (5,), 3)
    with pytest.raises(FormatError, match="spare half"):
        checkpoint.verify()


def test_a_data_shard_says_to_open_its_root(sample):
    with pytest.raises(FormatError, match="data shard"):
        tensorspan.open(sample("data-shard"))


@pytest.mark.parametrize(
    ("name", "absent"),
    [("shards-table", "t"), ("shard-reference-is-a-valid-image", "t"), ("local-and-foreign-parts-together", "there")],
)
def test_a_missing_shard_fails_only_its_own_tensors(sample, name, absent):
    checkpoint = tensorspan.open(sample(name))
    assert checkpoint.info(absent).shape == (8,)
    with pytest.raises(FormatError, match=f'"{absent}".*{name}-base.zt is missing'):
        checkpoint.get(absent)
    for present in set(checkpoint.names) - {absent}:
        assert_same(checkpoint.get(present), bytes_of(8))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("unknown-layout-structural", {"data": 32, "scales": 104}),
        ("unknown-ltype-structural", {"data": 8}),
    ],
)
def test_what_is_unknown_gives_raw_parts_that_can_be_saved_again(sample, path, name, sizes):
    def facts(file):
        (described,) = manifest_of(file)["objects"].values()
        for part in described["parts"].values():
            part["blob"] = part["blob"][1]
            part.pop("digest", None)
        return described

    loaded = tensorspan.load(sample(name))
    tensorspan.save(path, loaded)
    for (raw,) in (loaded.values(), tensorspan.load(path).values()):
        assert isinstance(raw, RawTensor)
        assert_all_same(raw.parts, {role: bytes_of(size) for role, size in sizes.items()})
    assert facts(path) == facts(sample(name))


@pytest.mark.parametrize("version", ["1.2", "2"])
def test_an_unknown_encoding_is_listed_but_its_bytes_never_pass_for_values(request, path, version):
    if version == "2":
        path.write_bytes(request.getfixturevalue("sample")("view-unknown-encoding-refused").read_bytes())
    else:
        data = {"dtype": "u8", "offset": 128, "length": 8, "encoding": "x.z/1"}
        objects = {"t": {"shape": [8], "format": "dense", "components": {"data": data}}}
        path.write_bytes(older(version, {"version": "1.2.0", "objects": objects}, bytes(8)))
    checkpoint = tensorspan.open(path)
    info = checkpoint.info("t")
    assert (info.dtype, info.shape, info.encoding, checkpoint.verify()) == ("uint8", (8,), "x.z/1", (0, 1))
    for read in (lambda: checkpoint.get("t"), lambda: tensorspan.load(path), lambda: tensorspan.convert(path, path)):
        with pytest.raises(TensorspanError, match=r'"t".*model\.zt: its encoding "x\.z/1" is unsupported') as caught:
            read()
        assert caught.value.code == "ERR_UNSUPPORTED"


@pytest.mark.parametrize("is_tied", [True, False])
def test_the_default_is_the_canonical_form(sample, path, is_tied):
    tensors = canonical_tensors(is_tied=is_tied)
    tensorspan.save(path, dict(reversed(tensors.items())))
    assert path.read_bytes() == sample("canonical-basic").read_bytes()
    with tensorspan.Writer(path) as writer:
        for name, array in tensors.items():
            writer.add(name, array)
    assert path.read_bytes() == sample("canonical-basic").read_bytes()


def test_equal_tensors_share_a_blob_but_no_write(path):
    large = numpy.arange(400_000, dtype="int32").reshape(500, 800).T
    almost = large.copy()
    almost[-1, -1] = -1
    tensors = {"a": large, "b": almost, "c": large.copy().view("float32"), "d": almost.copy()}
    tensorspan.save(path, tensors)
    a, b, c, d = (tensorspan.open(path).info(name).offset for name in tensors)
    assert a == c != b == d
    loaded = tensorspan.load(path)
    assert_all_same(loaded, tensors)
    loaded["b"][:] = 0
    assert_same(loaded["d"], almost)


def test_padding_takes_no_disk_space_and_a_smaller_alignment_has_less(path):
    tensors = {f"t{index}": numpy.full(8, index) for index in range(200)}
    tensorspan.save(path, tensors)
    assert path.stat().st_blocks * 512 < path.stat().st_size / 4
    tensorspan.save(path, tensors, alignment=4096)
    assert path.stat().st_size < 210 * 4096
    assert_all_same(tensorspan.load(path), tensors)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("options", [{}, {"compress": 1, "checksum": "sha256"}, {"checksum": False}])
def test_a_nested_value_with_any_strides_comes_back(path, version, options):
    wide = numpy.arange(5_000_000, dtype="float32").reshape(1000, -1)
    tensors = {"wide": wide.T, "empty": numpy.zeros((0, 2)), "scalar": numpy.array(1.5), **RELEASED}
    tensorspan.save(path, {"model": tensors, "step": (1, 2.0)}, version=version, sync=False, **options)
    loaded = tensorspan.load(path)
    assert_all_same(loaded["model"], tensors)
    assert (loaded["step"], tensorspan.open(path).version) == ((1, 2.0), version)


@pytest.mark.parametrize("version", VERSIONS)
def test_metadata_and_attributes_come_back(path, version):
    floats = [0.0, -0.0, 1.25, 6e-8, 2.0**-24, 65504.0, 65505.0, 0.1, 1e300, float("inf"), float("nan")]
    values = {"floats": floats, "ints": [2**64 - 1, -(2**64), -1], "ids": {3: None}, "raw": b"\0", "text": "é"}
    raw = RawTensor("x.mine/1", None, (3,), {"q": bytes_of(3), "scales": numpy.ones(1, "float16")}, values)
    metadata = values if version != "1.1" else {"text": "é", "floats": floats}
    tensorspan.save(path, {"q": raw}, version=version, metadata=metadata)
    checkpoint = tensorspan.open(path)
    assert repr(sorted(checkpoint.metadata.items())) == repr(sorted(metadata.items()))
    assert repr(sorted(checkpoint.get("q").attributes.items())) == repr(sorted(values.items()))
    assert_all_same(checkpoint.get("q").parts, raw.parts)


@pytest.mark.parametrize("arrays", ["numpy", "torch", "jax"])
def test_a_loaded_arrays_attributes_are_saved_with_it_or_refused(path, arrays):
    def attributes():
        with tensorspan.open(path) as checkpoint:
            return {name: checkpoint.info(name).attributes for name in checkpoint}

    noted = {"unit": "m"}
    parts = {"values": numpy.ones(1, "float32"), "coords": numpy.zeros((2, 1), "int64")}
    dense = RawTensor("dense", "float32", MATRIX.shape, {"data": MATRIX}, noted)
    tensorspan.save(path, {"dense": dense, "sparse": RawTensor("sparse_coo", "float32", (2, 2), parts, noted)})
    loaded = tensorspan.load(path, arrays)
    assert loaded["dense"].tolist() == MATRIX.tolist()
    tensorspan.save(path, {"dense": loaded["dense"], "view": loaded["dense"][:1]})
    assert attributes() == {"dense": noted, "view": {}}
    tensorspan.save(path, {"in": loaded})
    assert attributes() == {"in.dense": noted, "in.sparse": noted}
    with tensorspan.Writer(path) as writer:
        writer.add("dense", loaded["dense"])
    assert attributes() == {"dense": noted}
    with pytest.raises(TensorspanError, match=r'"dense".*attributes'):
        tensorspan.save(path.with_suffix(".mega"), loaded)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_tensor_has_its_own_level(path, version):
    array = numpy.sort(numpy.random.default_rng(0).integers(0, 9999, 20_000))
    with tensorspan.Writer(path, version=version) as writer:
        for name, level in {"raw": False, "fast": -5, "small": 12}.items():
            writer.add(name, array, compress=level)
    raw, fast, small = (tensorspan.open(path).info(name).stored_size for name in ("raw", "fast", "small"))
    assert array.nbytes == raw > fast > small
    assert_all_same(tensorspan.load(path), dict.fromkeys(("raw", "fast", "small"), array))


def test_version_2_sorts_and_merges_sparse_values(path):
    values = numpy.array([1, 2, 4, -0.0], "float32")
    csr = {"values": values, "indices": numpy.array([2, 0, 2, 1]), "indptr": numpy.array([0, 3, 4])}
    coo = {"values": values, "coords": numpy.array([[0, 0, 0, 1], [2, 0, 2, 1]])}
    tensorspan.save(
        path,
        {
            "csr": RawTensor("sparse_csr", "float32", (2, 3), csr),
            "coo": RawTensor("sparse_coo", "float32", (2, 3), coo),
        },
    )
    loaded = tensorspan.load(path)
    for matrix in loaded.values():
        assert_same(matrix.data, numpy.array([2, 5, -0.0], "float32"))
    assert (loaded["csr"].indices.tolist(), loaded["csr"].indptr.tolist()) == ([0, 2, 1], [0, 2, 3])
    assert numpy.array(loaded["coo"].coords).tolist() == [[0, 0, 1], [0, 2, 1]]


def test_a_true_that_is_not_1_is_stored_as_1(path):
    tensorspan.save(path, {"mask": numpy.array([0, 7], "uint8").view(bool)})
    assert tensorspan.load(path)["mask"].tobytes() == b"\0\1"


def test_a_name_keeps_its_own_unicode_form(path):
    tensors = {unicodedata.normalize(form, "é"): numpy.full(1, len(form)) for form in ("NFC", "NFKD")}
    tensorspan.save(path, tensors)
    assert_all_same(tensorspan.load(path), tensors)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ({"w": MATRIX}, {"version": "1.0"}, "must be 1.1, 1.2 or 2"),
        ({"w": MATRIX}, {"checksum": "crc32c"}, "must be xxh3, sha256 or none"),
        ({"w": MATRIX}, {"version": "1.2", "checksum": "xxh3"}, "must be crc32c"),
        ({"w": MATRIX}, {"alignment": 64}, "power of two from 4096"),
        ({"w": MATRIX}, {"compress": True, "shuffle": True}, "no shuffle"),
        ({"w": MATRIX}, {"compress": True, "chunk_size": 2**25}, "at most 16 MiB"),
        ({"w": MATRIX}, {"metadata": {"": 1}}, "1 to 1024 bytes"),
        ({"w" * 1025: MATRIX}, {}, "1 to 1024 bytes"),
        ({"w": MATRIX.astype("complex64")}, {"version": "1.1"}, '"w".*1.1 has no complex64'),
        ({"w": MATRIX.astype(ml_dtypes.float8_e3m4)}, {}, '"w".*has no float8_e3m4'),
        ({"w": RawTensor("dense", "float4_e2m1fn", (1,), {"data": bytes_of(1)})}, {}, "spare half"),
        ({"w": RawTensor("zt.sparse_csr/1", None, (1, 1), {"data": MATRIX})}, {}, "has no values"),
        ({"w": RawTensor("x", None, (1,), {"data": MATRIX}, {"a": (1,)})}, {}, 'attribute "a"'),
    ],
)
def test_refuses_what_it_cannot_store(path, value, options, message):
    with pytest.raises(TensorspanError, match=message):
        tensorspan.save(path, value, **options)
    assert not os.listdir(path.parent)


def test_a_new_set_of_shards_replaces_the_old_only_when_it_is_whole(path):
    def tensors(seed):
        return {f"t{index}": numpy.full(1000, seed + index) for index in range(70)}

    options = {"max_shard_size": 16_000, "alignment": 4096, "sync": False}
    tensorspan.save(path, tensors(0), **options)
    first = set(os.listdir(path.parent))
    assert len(first) == 70
    assert tensorspan.open(path).verify() == (70, 0)

    writer = tensorspan.Writer(path, **options)
    for name, array in tensors(100).items():
        writer.add(name, array)
    writer.abort()
    assert set(os.listdir(path.parent)) == first
    assert_all_same(tensorspan.load(path), tensors(0))

    tensorspan.save(path, tensors(200), **options)
    assert first & set(os.listdir(path.parent)) == {path.name}
    assert_all_same(tensorspan.load(path), tensors(200))
    tensorspan.save(path, tensors(300), sync=False)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_a_version_without_shards_refuses_a_shard_size_and_replaces_a_whole_set(path, version):
    tensorspan.save(path, {"a": MATRIX, "b": MATRIX.T}, max_shard_size=1)
    with pytest.raises(TensorspanError, match="has no shards"):
        tensorspan.save(path, {"a": MATRIX, "b": MATRIX.T}, version=version, max_shard_size=1)
    assert len(os.listdir(path.parent)) == 2
    tensorspan.convert(path, path, version=version)
    assert os.listdir(path.parent) == [path.name]
    assert_same(tensorspan.load(path)["b"], MATRIX.T)


def test_a_shard_is_checked_by_size_at_open_and_by_digest_when_verifying(path):
    data = paged([b"abcd"]) + footer()
    part = {"dtype": "u8", "blob": [4096, 4], "shard": "base"}
    manifest = {
        "shards": {"base": {"size": len(data), "digest": f"xxh3:{xxhash.xxh3_64_hexdigest(data)}"}},
        "objects": {"t": {"shape": [4], "layout": "dense", "parts": {"data": part}}},
    }
    path.write_bytes(version2(manifest))
    base = path.with_name("model-base.zt")
    base.write_bytes(data)
    assert tensorspan.load(path)["t"].tobytes() == b"abcd"
    assert tensorspan.open(path).verify() == (0, 1)
    base.write_bytes(data.replace(MAGIC + b"\0", MAGIC + b"\1", 1))
    with pytest.raises(FormatError, match=r"model-base\.zt: its xxh3"):
        tensorspan.open(path).verify()
    base.write_bytes(data[:-1])
    with pytest.raises(FormatError, match=f"has {len(data) - 1} bytes, not {len(data)}"):
        tensorspan.open(path)
    tensorspan.save(path, {"w": MATRIX})
    assert base.exists()


def test_reads_big_endian_sparse_and_user_data_of_version_0_1(path):
    values = numpy.array([1, 2, 3], "float32")
    places = [(0, 0), (0, 2), (1, 1)]
    blobs = {
        "big": MATRIX.astype(">f4").tobytes(),
        "csr": u64(0, 2, 3, 0, 2, 1) + values.tobytes(),
        "coo": zstandard.compress(
            b"".join(u64(*at) + value.tobytes() for at, value in zip(places, values, strict=True))
        ),
    }
    extras = [
        {"data_endianness": "big", "note": [1]},
        {"layout": "sparsecsr"},
        {"layout": "sparsecoo", "encoding": "zstd"},
    ]
    common = {"dtype": "float32", "shape": [2, 3], "encoding": "raw"}
    records = [
        {"name": name, "offset": 128 * (index + 1), "size": len(blob), **common, **extras[index]}
        for index, (name, blob) in enumerate(blobs.items())
    ]
    path.write_bytes(older("0.1", records, *blobs.values()))
    expected = {"big": MATRIX, "csr": scipy.sparse.csr_array(MATRIX), "coo": scipy.sparse.coo_array(MATRIX)}
    assert_all_same(tensorspan.load(path), expected)
    assert tensorspan.open(path).info("big").attributes == {"note": [1]}


def test_reads_narrow_indices_of_unknown_length_in_version_1_1(path):
    blobs = [zstandard.compress(part) for part in (bytes([1, 2, 3]), bytes([0, 0, 1, 0, 2, 1]))]
    components = {
        role: {"dtype": "u8", "offset": 128 * (index + 1), "length": len(blobs[index]), "encoding": "zstd"}
        for index, role in enumerate(("values", "coords"))
    }
    objects = {"m": {"shape": [2, 3], "format": "sparse_coo", "components": components}}
    path.write_bytes(older("1.1", {"version": "1.1.0", "objects": objects}, *blobs))
    assert_same(tensorspan.load(path)["m"], scipy.sparse.coo_array(MATRIX.astype("uint8")))


@pytest.mark.parametrize("version", VERSIONS)
def test_reads_the_file_that_was_released(version):
    file = Path(__file__).with_name("released") / f"ztensor-{version}.zt"
    assert_all_same(tensorspan.load(file), RELEASED)
    checkpoint = tensorspan.open(file)
    assert (checkpoint.version, checkpoint.metadata, checkpoint.verify()) == (version, {"epoch": 3}, (4, 0))
