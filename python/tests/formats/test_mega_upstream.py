import json

import ml_dtypes
import numpy as np
import pytest
from mega_files import VALUES, assert_same, build, expert, segment
from mega_oracle import REQUIREMENTS, Oracle

import tensorspan

# The first test may have to install the libraries.
pytestmark = pytest.mark.timeout(600)

COMMON = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", "float32"]
EVERY_DTYPE = {
    str(np.dtype(dtype)): np.arange(15).reshape(3, 5).astype(dtype)
    for dtype in [*COMMON, "float64", ml_dtypes.bfloat16]
} | {"scalar": np.array(2.5, "float32")}
A, B, C = VALUES, VALUES + 1, VALUES + 2
STRUCTURES = {
    "tensor": ("tensor", A),
    "dict": ("dict", {"z": A, "": B, "é": C}),
    "sole marker": ("dict", {"__tensor__": A}),
    "empty dict": ("dict", {}),
    "list": ("list", [A, B]),
    "empty list": ("list", []),
    "tuple": ("tuple", (A,)),
    "primitive": ("tree", 1.0),
    "tie": ("tree", {"a": A, "b": B, "c": A}),
    "tied list": ("tree", [A, A]),
    "collision": ("tree", {"a.b": A, "a": {"b": B}, "": C}),
    "markers": ("tree", [{"__tensor__": "a"}, {"__tuple__": A}, {"__dict__": 1}, {"__tensor__": 1, "x": 2}]),
    "primitives": ("tree", {"2": (None, True, 1, 1.0, -0.0, 10**30, "\0😀"), "__proto__": [np.nan, -np.inf, 1e300]}),
}


@pytest.fixture(scope="module")
def upstream(oracle_python):
    oracle = Oracle(oracle_python(*REQUIREMENTS))
    yield oracle
    oracle.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.mega"


def by_name(tensors):
    return dict(sorted(tensors.items()))


@pytest.mark.parametrize(("container", "value"), STRUCTURES.values(), ids=STRUCTURES)
def test_structures_go_both_ways_with_the_same_names_and_layout(upstream, tmp_path, container, value):
    ours, theirs = tmp_path / "ours.mega", tmp_path / "theirs.mega"
    tensorspan.save(ours, value)
    upstream.tensorplay_save(theirs, value)
    assert_same(upstream.tensorplay_load(ours), value)
    assert_same(tensorspan.load(theirs), value)

    def summary(path):
        parsed = upstream.megatensors_parse(path)
        layout = json.dumps(json.loads(parsed["metadata"].get("tensorplay.layout", "null")))
        return parsed["metadata"]["tensorplay.container"], layout, [record[0] for record in parsed["tensor_records"]]

    assert summary(ours) == summary(theirs)
    assert summary(ours)[0] == container


def test_ties_stay_one_object(upstream, path):
    tensorspan.save(path, {"a": A, "b": [A]})
    loaded = upstream.tensorplay_load(path)
    assert loaded["a"] is loaded["b"][0]
    upstream.tensorplay_save(path, {"a": A, "b": A})
    loaded = tensorspan.load(path)
    assert loaded["a"] is loaded["b"]
    assert tensorspan.open(path).info("b").alias_of == "a"


def test_tensorplay_loads_what_it_could_not_have_saved(upstream, path):
    tensorspan.save(path, {"state": {0: {"exp_avg": A}}, "seed": b"\x01\xff", "seen": {3}})
    wanted = {"state": {"0": {"exp_avg": A}}, "seed": {"__bytes__": "01ff"}, "seen": {"__set__": [3]}}
    assert_same(upstream.tensorplay_load(path), wanted)


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("checksum", ["none", "crc32", "sha256"])
def test_reads_what_tensorplay_saves(upstream, path, checksum, staged):
    upstream.tensorplay_save(path, EVERY_DTYPE, staged, checksum=checksum, alignment=100, metadata={"step": 3})
    assert_same(tensorspan.load(path), EVERY_DTYPE)
    file = tensorspan.open(path)
    assert file.verify().checked == (0 if checksum == "none" else len(EVERY_DTYPE))
    assert (file.format, file.version) == ("mega", "1")
    assert file.metadata == {"step": 3, "general.architecture": "tensorplay"}


@pytest.mark.parametrize("checksum", ["none", None, "sha256"])
@pytest.mark.parametrize(
    ("options", "encoding"),
    [
        ({}, "raw"),
        ({"compress": True}, "zstd"),
        ({"shuffle": True}, "shuffle"),
        ({"chunk_size": 100_001}, "chunked"),
        ({"compress": 1, "shuffle": True}, "shuffle+zstd"),
    ],
)
def test_both_libraries_load_every_encoding(upstream, path, options, encoding, checksum):
    value = EVERY_DTYPE | {"large": np.arange(300_000, dtype="int32"), "empty": np.zeros((0, 3), "float32")}
    tensorspan.save(path, value, checksum=checksum, **options)
    assert tensorspan.open(path).info("large").encoding == encoding
    assert_same(tensorspan.load(path), value)
    assert_same(upstream.tensorplay_load(path), value)
    assert_same(by_name(upstream.megatensors_load(path)), by_name(value))


def test_tensorplay_notices_damage_by_our_default_checksum(upstream, path):
    tensorspan.save(path, {"w": VALUES})
    assert tensorspan.open(path).info("w").checksum == "crc32:91e79017"
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    with pytest.raises(RuntimeError, match="checksum verification failed"):
        upstream.tensorplay_load(path)


def test_megatensors_loads_small_floats(upstream, path):
    names = ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
    value = {name: np.arange(256, dtype="uint8").view(getattr(ml_dtypes, name)) for name in names}
    packed = np.arange(4, dtype="uint8")
    tensorspan.save(path, value | {"packed": tensorspan.RawTensor("dense", "float4_e2m1fn", (2, 4), {"data": packed})})
    assert_same(by_name(upstream.megatensors_load(path)), value | {"packed": packed.reshape(2, 2)})


def test_a_writer_takes_an_encoding_for_each_tensor(upstream, path):
    value = {f"layer.{index}": np.arange(100) + index for index in range(200)}
    with tensorspan.Writer(path, metadata={"a": 1}) as writer:
        for index, (name, array) in enumerate(value.items()):
            writer.add(name, array, compress=index % 2 == 0, chunk_size=256 if index % 3 == 0 else None)
    assert_same(tensorspan.load(path), value)
    assert_same(upstream.tensorplay_load(path), value)


def test_megatensors_sees_typed_metadata(upstream, path):
    typed = {
        "u": 1,
        "big": 2**64 - 1,
        "i": -1,
        "f": 1.0,
        "b": False,
        "s": "é",
        "l": [-1, 2**40],
        "n": [[0.5], [], ["a"]],
    }
    metadata = typed | {"none": None, "mixed": [1, 1.0], "dict": {"a": (1,)}, "wide": [-1, 2**63]}
    tensorspan.save(path, {"w": VALUES}, metadata=metadata)
    seen = upstream.megatensors_parse(path)["metadata"]
    assert_same({key: seen[key] for key in typed}, typed)
    assert_same(tensorspan.open(path).metadata, metadata)
    assert_same(upstream.tensorplay_load(path), {"w": VALUES})


def test_metadata_cannot_steer_a_reader(upstream, path):
    metadata = {
        "general.alignment": 8,
        "tensorspan.escaped.general.alignment": 16,
        "mega.tensor_info.format": "other",
        "mega.chunk_directory.count": 1,
        "mega.hash.payload.crc32": 1,
        "tensorplay.byteorder": "big",
        "tensorplay.container": "list",
        "tensorplay.tensor_checksums": '{"w":"00000001"}',
    }
    tensorspan.save(path, {"w": VALUES}, metadata=metadata)
    assert tensorspan.open(path).metadata == metadata
    assert tensorspan.open(path).verify() == (1, 0)
    for load in (tensorspan.load, upstream.tensorplay_load, upstream.megatensors_load):
        assert_same(load(path), {"w": VALUES})


def test_data_that_looks_like_an_overlay_is_not_taken_for_one(upstream, path):
    value = {"w": np.frombuffer(b"MGTF" + bytes(64), "uint8")}
    tensorspan.save(path, value)
    assert_same(tensorspan.load(path), value)
    assert_same(upstream.tensorplay_load(path), value)


def test_only_the_last_overlay_counts(upstream, path):
    tensorspan.save(path, {"w": VALUES}, metadata={"kept": 1, "replaced": 1})
    upstream.megatensors_overlay(path, {"discarded": 1})
    upstream.megatensors_overlay(path, {"replaced": "twice", "added": ["a"]}, 2)
    assert tensorspan.open(path).metadata == {"kept": 1, "replaced": "twice", "added": ["a"]}
    assert_same(tensorspan.load(path), {"w": VALUES})


def test_steps_over_the_advisory_tables_as_megatensors_does(upstream, path):
    tables = {"segments": [segment(3), segment(4)], "experts": [expert(id=1, segment=4)]}
    path.write_bytes(build(metadata={"mega.moe.n_experts": 2}, **tables))
    assert tensorspan.open(path).info("w").offset == upstream.megatensors_parse(path)["header_length"]
    assert_same(tensorspan.load(path), {"w": VALUES})


WEIGHTS = {f"h.{index}.weight": np.full((16, 16), index, "float32") for index in range(5)}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "tiny"
    folder.mkdir()
    tensorspan.save(folder / "model.safetensors", WEIGHTS, max_shard_size=3072, metadata={"format": "pt"})
    sizes = {"hidden_size": 16, "num_hidden_layers": 5, "vocab_size": 4, "head_dim": 8}
    files = {
        "config": {"model_type": "tiny", "architectures": ["TinyModel"], "text_config": sizes},
        "tokenizer": {
            "model": {"type": "BPE", "vocab": {"b": 1, "a": 0, "ab": 2}, "merges": [["a", "b"]]},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}]},
            "added_tokens": [{"id": 3, "content": "</s>"}],
        },
        "tokenizer_config": {"eos_token": {"content": "</s>"}, "bos_token": "a", "add_bos_token": True},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def test_both_libraries_load_our_shards_after_they_have_moved(upstream, tmp_path):
    (tmp_path / "old").mkdir()
    tensorspan.save(tmp_path / "old" / "model.mega", WEIGHTS, max_shard_size=2048, compress=True)
    folder = (tmp_path / "old").rename(tmp_path / "new")
    for load in (tensorspan.load, upstream.tensorplay_load, upstream.megatensors_load):
        assert_same(load(folder / "model.mega.index.json"), WEIGHTS)
    shards = sorted(folder.glob("model-*.mega"))
    assert len(shards) == 3
    for position, shard in enumerate(shards):
        parsed = upstream.megatensors_parse(shard)
        stored = sum(record[6] for record in parsed["tensor_records"])
        assert [parsed["metadata"][f"mega.shard.{key}"] for key in ("index", "count", "payload.nbytes")] == [
            position,
            3,
            stored,
        ]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_loads_the_shards_of_megatensors_after_they_have_moved(upstream, model, tmp_path, compression):
    upstream.megatensors_convert(model, tmp_path / "old", max_shard_size=2048, compression=compression)
    folder = (tmp_path / "old").rename(tmp_path / "new")
    assert_same(tensorspan.load(folder), WEIGHTS)
    file = tensorspan.open(folder / "model.mega.index.json")
    assert file.info("h.4.weight").encoding == compression.replace("none", "raw")
    assert file.metadata["tokenizer.tokens"] == ["a", "b", "ab"]


def test_converts_a_model_folder_as_megatensors_does(upstream, model, tmp_path):
    ours, theirs = (tmp_path / name / "model.mega.index.json" for name in ("ours", "theirs"))
    ours.parent.mkdir()
    tensorspan.convert(model, ours, max_shard_size=2048)
    upstream.megatensors_convert(model, theirs.parent, max_shard_size=2048)
    assert_same(upstream.tensorplay_load(ours), WEIGHTS)
    assert_same(upstream.megatensors_load(ours), WEIGHTS)
    assert upstream.megatensors_tokenizer(ours) == upstream.megatensors_tokenizer(theirs)

    found, wanted = json.loads(ours.read_text()), json.loads(theirs.read_text())
    assert found["weight_map"] == wanted["weight_map"]
    left_out = {"source", "mega.source.path", "mega.source.format", "mega.layout.tensor_order"}
    assert found["metadata"] == {key: value for key, value in wanted["metadata"].items() if key not in left_out}


def test_a_folder_converted_to_one_file_has_its_tokenizer(upstream, model, path):
    tensorspan.convert(model, path, metadata={"general.name": "mine"})
    assert upstream.megatensors_tokenizer(path)["eos_token_id"] == 3
    assert tensorspan.open(path).metadata["general.name"] == "mine"


def test_converts_a_safetensors_file_as_tensorplay_does(upstream, tmp_path):
    source, ours, theirs = tmp_path / "x.safetensors", tmp_path / "ours.mega", tmp_path / "theirs.mega"
    tensorspan.save(source, WEIGHTS, metadata={"format": "pt"})
    tensorspan.convert(source, ours)
    upstream.tensorplay_convert(source, theirs, checksum="crc32")
    assert_same(upstream.tensorplay_load(ours, mmap=True), WEIGHTS)
    assert upstream.megatensors_parse(ours)["metadata"]["format"] == "pt"
    assert_same(tensorspan.load(theirs), WEIGHTS)
    assert tensorspan.open(theirs).verify() == (5, 0)
