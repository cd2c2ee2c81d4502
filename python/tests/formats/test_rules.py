"""What every format does alike: nesting, ties, metadata, options and conversion."""

import itertools
import json
import os

import numpy as np
import pytest
import safetensors
import scipy.sparse

import tensorspan
from tensorspan import FormatError, TensorspanError

FORMATS = {
    "safetensors": {"format": "safetensors"},
    "mega": {"format": "mega"},
    "ztensor 1.1": {"format": "ztensor", "version": "1.1"},
    "ztensor 1.2": {"format": "ztensor", "version": 1.2},
    "ztensor 2": {"format": "ztensor"},
    "gguf": {"format": "gguf"},
    "gguf splits": {"format": "gguf", "max_shard_size": 50},
    "safetensors shards": {"format": "safetensors", "max_shard_size": 50},
    "mega shards": {"format": "mega", "max_shard_size": 50},
    "ztensor shards": {"format": "ztensor", "max_shard_size": 50},
}
METADATA = {
    "text": "1",
    "int": -1,
    "float": 1.0,
    "big": 2**70,
    "none": None,
    "flag": True,
    "bytes": b"\xff\x00",
    "nested": {"a": [1, "b", (2.0, None)], "__tuple__": {3: 4}},
    "total_size": "mine",
    "format": "pt",
}


@pytest.fixture(params=FORMATS)
def options(request):
    return {**FORMATS[request.param], "sync": False}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.data"


def plain(value):
    """Equal only for values of the same types in the same order."""
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return dict, [(plain(key), plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return type(value), repr(value)


def training_state():
    weight = np.arange(12, dtype=np.float32).reshape(3, 4)
    return {
        "model": {"z": weight, "a.b": np.ones(5, np.int8), "a": {"b": weight.T}, "tied": weight},
        "optimizer": {"state": {0: {"step": np.array(3.0)}}, "betas": (0.9, 1.0), "none": None},
        "escapes": [{"__tensor__": "z"}, {}, [], (), float("nan"), -0.0, 10**30],
    }


def test_nesting_and_plain_values_come_back_with_their_types(path, options):
    tensorspan.save(path, training_state(), **options)
    loaded = tensorspan.load(path)
    assert plain(loaded) == plain(training_state())
    assert loaded["model"]["tied"] is loaded["model"]["z"]
    assert tensorspan.open(path).metadata == {}


@pytest.mark.parametrize("value", [np.arange(3), [np.arange(30), np.arange(2)], (np.arange(3),), {}, [], 7, None])
def test_any_value_can_be_the_root(path, options, value):
    tensorspan.save(path, value, **options)
    assert plain(tensorspan.load(path)) == plain(value)


def test_tied_names_are_stored_once_and_all_listed(path, options):
    weight = np.arange(2**16, dtype=np.float32).reshape(256, 256)
    tensorspan.save(path, {"wte": weight, "bias": np.ones(3), "head": weight[:]}, **options)
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 1.9 * weight.nbytes
    loaded = tensorspan.load(path)
    assert plain(loaded["head"]) == plain(loaded["wte"]) == plain(weight)
    with tensorspan.open(path) as checkpoint:
        assert sorted(checkpoint.names) == ["bias", "head", "wte"]
        # The canonical form of zTensor 2 does not tell tied tensors from equal ones.
        is_recorded = (checkpoint.format, checkpoint.version) != ("ztensor", "2")
        assert (loaded["head"] is loaded["wte"]) == is_recorded
        assert checkpoint.info("head").alias_of == ("wte" if is_recorded else None)
        assert np.array_equal(checkpoint.get("head"), weight)


def test_different_views_of_one_buffer_are_not_ties(path, options):
    base = np.arange(16, dtype=np.int32).reshape(4, 4)
    views = [base, base.T, base[:2], base.reshape(16), base.view(np.float32), base[::-1], base[:0], base[:0]]
    saved = {f"v{number}": view for number, view in enumerate(views)}
    tensorspan.save(path, saved, **options)
    loaded = tensorspan.load(path)
    assert plain(dict(sorted(loaded.items()))) == plain(saved)
    assert len({id(array) for array in loaded.values()}) == len(views)


def test_metadata_of_any_type_comes_back(path, options):
    tensorspan.save(path, {"a": np.ones(9), "b": np.ones(9)}, metadata=METADATA, **options)
    metadata = tensorspan.open(path).metadata
    assert {key: plain(metadata[key]) for key in metadata} == {key: plain(METADATA[key]) for key in METADATA}


@pytest.mark.parametrize("name", ["safetensors", "ztensor", "mega", "gguf"])
@pytest.mark.slow
def test_a_vocabulary_of_250_000_tokens_comes_back(path, name):
    metadata = {"tokens": [f"▁t{number}" for number in range(250_000)]}
    tensorspan.save(path, {"a": np.ones(1)}, metadata=metadata, format=name)
    assert tensorspan.open(path).metadata == metadata


def test_only_what_the_format_lacks_adds_a_key(path):
    def stored(value, **metadata):
        tensorspan.save(path, value, format="safetensors", metadata=metadata)
        return safetensors.safe_open(path, "numpy").metadata()

    assert stored({"b": np.ones(1), "a": np.ones(1)}) is None
    assert stored({}, name="x", step=[3]) == {"name": "x", "step": "[3]", "tensorspan.json": '["step"]'}
    assert json.loads(stored({"a": [np.ones(1)]})["tensorspan.layout"]) == {"a": [{"__tensor__": "a.0"}]}


def test_tensors_that_another_tool_added_beside_a_layout_are_loaded(path):
    from safetensors.numpy import save_file

    tensors = {"a.0": np.ones(1), "extra": np.zeros(2)}
    save_file(tensors, path, {"tensorspan.layout": '{"a": [{"__tensor__": "a.0"}]}'})
    assert plain(tensorspan.load(path)) == plain({"a": [np.ones(1)], "extra": np.zeros(2)})


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"tensorspan.layout": '[{"__tensor__": "gone"}]'}, '"gone"'),
        ({"tensorspan.layout": "[]"}, 'no place for the tensor "a"'),
        ({"tensorspan.layout": "[" * 100_000}, "tensorspan.layout"),
        ({"tensorspan.json": "{}"}, "not a list"),
        ({"tensorspan.json": '["step"]', "step": "{"}, '"step" is damaged'),
    ],
)
def test_damaged_reserved_keys_are_refused(path, metadata, cause):
    from safetensors.numpy import save_file

    save_file({"a": np.ones(1)}, path, metadata)
    with pytest.raises(FormatError, match=cause):
        tensorspan.open(path)


@pytest.mark.parametrize("key", ["tensorspan.layout", "tensorspan.json"])
def test_a_reserved_key_cannot_be_given(path, options, key):
    with pytest.raises(TensorspanError, match=f'"{key}" is reserved'):
        tensorspan.save(path, {}, metadata={key: "[]"}, **options)
    with pytest.raises(TensorspanError, match=f'"{key}" is reserved'):
        tensorspan.Writer(path, metadata={key: "[]"}, **options)


@pytest.mark.parametrize("name", ["safetensors", "mega", "gguf", "safetensors shards"])
def test_what_a_format_cannot_hold_is_refused_by_name_before_any_writing(path, name):
    progress = []
    value = {"first": np.ones(2**20), "graph": {"edges": scipy.sparse.eye_array(3, format="csr")}}
    with pytest.raises(TensorspanError, match=r'"graph.edges".*sparse_csr') as raised:
        tensorspan.save(path, value, progress=lambda done, total: progress.append(done), **FORMATS[name])
    assert raised.value.code == "ERR_UNSUPPORTED"
    assert not any(progress)
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"format": "onnx"}, 'format must be one of .*"mega"'),
        ({"format": None}, r"extension does not tell the format(?!.*ggml)"),
        ({"compress": 23}, "compress must be .*got 23"),
        ({"checksum": "md5"}, 'checksum must be .*got "md5"'),
        ({"max_shard_size": "5 bananas"}, "max_shard_size must be"),
        ({"max_shard_size": "nanGB"}, "max_shard_size must be"),
        ({"max_shard_size": 0}, "max_shard_size must be"),
        ({"alignment": 1.5}, "alignment must be .*got 1.5"),
        ({"sync": "no"}, "sync must be a boolean"),
        ({"metadata": {1: "a"}}, "metadata"),
    ],
)
def test_a_bad_option_is_named(path, bad, cause):
    with pytest.raises(TensorspanError, match=cause) as raised:
        tensorspan.save(path, {}, **{"format": "mega", **bad})
    assert raised.value.code == "ERR_INVALID_ARGUMENT"


def test_a_writer_goes_on_after_a_refusal(path, options):
    with tensorspan.Writer(path, metadata={"step": 3}, **options) as writer:
        buffer = np.zeros(8)
        for name in "abc":
            writer.add(name, buffer)
            buffer += 1
            with pytest.raises(TensorspanError, match=f'"{name}".*already'):
                writer.add(name, buffer)
    assert plain(tensorspan.load(path)) == plain({name: np.full(8, float(at)) for at, name in enumerate("abc")})
    assert tensorspan.open(path).metadata == {"step": 3}


@pytest.mark.parametrize("in_place", [False, True])
def test_converting_between_any_two_keeps_structure_ties_and_metadata(tmp_path, in_place):
    for number, (first, second) in enumerate(itertools.product(FORMATS.values(), repeat=2)):
        source = tmp_path / f"source{number}.data"
        target = source if in_place else tmp_path / f"target{number}.data"
        tensorspan.save(source, training_state(), metadata=METADATA, sync=False, **first)
        tensorspan.convert(source, target, metadata={"int": 5, "new": "x"}, sync=False, **second)
        loaded = tensorspan.load(target)
        assert plain(loaded) == plain(training_state()), (first, second)
        assert loaded["model"]["tied"] is loaded["model"]["z"]
        assert tensorspan.open(target).metadata == {**METADATA, "int": 5, "new": "x"}


def test_converting_keeps_the_order_and_ties_of_a_flat_dict(tmp_path):
    weight = np.ones(3)
    tensorspan.save(tmp_path / "0.safetensors", {"z": weight, "tied": weight, "a": np.ones(2, np.int8)})
    tensorspan.convert(tmp_path / "0.safetensors", tmp_path / "1.mega")
    tensorspan.convert(tmp_path / "1.mega", tmp_path / "2.safetensors")
    assert (tmp_path / "0.safetensors").read_bytes() == (tmp_path / "2.safetensors").read_bytes()


def test_converting_keeps_sparse_and_raw_items(tmp_path):
    matrix = scipy.sparse.csr_array(np.eye(3, dtype=np.float32))
    packed = tensorspan.RawTensor("dense", "float4_e2m1fn", (2, 4), {"data": np.arange(4, dtype=np.uint8)})
    tensorspan.save(tmp_path / "a.zt", {"matrix": matrix}, version="1.2", compress=True)
    tensorspan.convert(tmp_path / "a.zt", tmp_path / "a.zt")
    assert np.array_equal(tensorspan.load(tmp_path / "a.zt")["matrix"].toarray(), np.eye(3))
    tensorspan.save(tmp_path / "b.zt", {"packed": packed})
    tensorspan.convert(tmp_path / "b.zt", tmp_path / "b.safetensors")
    loaded = tensorspan.load(tmp_path / "b.safetensors")["packed"]
    assert (loaded.dtype, loaded.shape, loaded.parts["data"].tobytes()) == ("float4_e2m1fn", (2, 4), bytes(range(4)))


def test_converting_a_damaged_file_leaves_the_target(tmp_path):
    source, target = tmp_path / "a.mega", tmp_path / "b.safetensors"
    tensorspan.save(source, {"w": np.ones(100)})
    target.write_bytes(b"old")
    source.write_bytes(source.read_bytes()[:-1] + b"x")
    with pytest.raises(FormatError, match=r'"w" from .*a\.mega'):
        tensorspan.convert(source, target)
    assert target.read_bytes() == b"old"


def test_converting_casts_sparse_values_and_tensors_of_many_slabs(tmp_path):
    large = np.random.default_rng(0).normal(size=9_000_001)
    matrix = scipy.sparse.csr_array(np.eye(3) / 3)
    tensorspan.save(tmp_path / "a.zt", {"large": large, "matrix": matrix}, sync=False)
    report = tensorspan.convert(tmp_path / "a.zt", tmp_path / "b.zt", dtype="float32", sync=False)
    assert (report["cast"], report["notes"]) == (2, [])
    loaded = tensorspan.load(tmp_path / "b.zt")
    np.testing.assert_array_equal(loaded["large"], large.astype(np.float32), strict=True)
    np.testing.assert_array_equal(loaded["matrix"].toarray(), matrix.toarray().astype(np.float32), strict=True)


def test_converting_drops_attributes_only_when_it_is_not_strict(tmp_path):
    source, target = tmp_path / "a.zt", tmp_path / "b.safetensors"
    tensorspan.save(source, {"w": tensorspan.RawTensor("dense", "float32", (2,), {"data": np.ones(2, "f4")}, {"k": 1})})
    with pytest.raises(TensorspanError, match=r'"w".*attributes'):
        tensorspan.convert(source, target)
    notes = tensorspan.convert(source, target, strict=False)["notes"]
    assert [note["names"] for note in notes if note["code"] == "attributes"] == [["w"]]
    assert tensorspan.load(target)["w"].tolist() == [1, 1]
