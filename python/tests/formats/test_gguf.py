"""GGUF both ways against the gguf package, its typed metadata and its splits."""

import os
import pickle
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as ValueType
from gguf_files import ARRAY, BOOL, F32, F64, I8, I16, I32, I64, TEXT, U8, U16, U32, U64, gguf_bytes

import tensorspan
from tensorspan import FormatError, QuantizedTensor, TensorspanError
from tensorspan._native import stats

PLAIN = {name: np.arange(6).reshape(2, 3).astype(name) for name in ("f2", "f4", "f8", "i1", "i2", "i4", "i8")}
# The package sizes q8_1 as ggml did before March 2024.
BLOCK_TYPES = [kind for kind, (length, _) in gguf.GGML_QUANT_SIZES.items() if length > 1 and kind != Type.Q8_1]
PAIRS = [
    *[(f"int.{kind}", kind, 7) for kind in (U8, I8, U16, I16, U32, I32, U64, I64)],
    *[(f"list.{kind}", ARRAY, (kind, [1, 0, 1])) for kind in (U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, BOOL)],
    *[(f"empty.{kind}", ARRAY, (kind, [])) for kind in (U8, I32, F32, BOOL, TEXT)],
    ("single", F32, 2.0),
    ("double", F64, 2.0),
    ("least", I64, -(2**63)),
    ("most", U64, 2**64 - 1),
    ("flag", BOOL, True),
    ("text", TEXT, "\ufeffé\0"),
    ("binary", TEXT, b"\xff"),
    ("texts", ARRAY, (TEXT, ["", "▁a", b"\xc3", "😀" * 20])),
    ("nested", ARRAY, (ARRAY, [(U8, [1]), (TEXT, ["a"]), (ARRAY, [(F64, [0.5]), (I16, [])])])),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.gguf"


def blocks_of(kind, rows=3):
    return np.random.default_rng(int(kind)).integers(0, 256, (rows, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fields_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in fields.items() if not key.startswith("GGUF.")}


def values_of(kind, value):
    return [values_of(value[0], each) for each in value[1]] if kind == ARRAY else value


def test_every_type_is_read_mapped_and_copied_as_the_package_writes_it(path, tmp_path):
    writer = gguf.GGUFWriter(path, "llama")
    for name, array in PLAIN.items():
        writer.add_tensor(name, array)
    writer.add_tensor("bf16", PLAIN["f4"].astype(ml_dtypes.bfloat16).view(np.uint8), raw_dtype=Type.BF16)
    for kind in BLOCK_TYPES:
        writer.add_tensor(kind.name, blocks_of(kind), raw_dtype=kind)
    finish(writer)

    copies = stats()["copies"]
    loaded = tensorspan.load(path, mmap=True)
    assert stats()["copies"] == copies
    for name, array in {**PLAIN, "bf16": PLAIN["f4"].astype(ml_dtypes.bfloat16)}.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
    for kind in BLOCK_TYPES:
        tensor = loaded[kind.name]
        assert (tensor.dtype, tensor.shape) == (kind.name.lower(), (3, 2 * gguf.GGML_QUANT_SIZES[kind][0]))
        np.testing.assert_array_equal(tensor.blocks, blocks_of(kind))

    tensorspan.save(tmp_path / "saved.gguf", loaded, metadata=tensorspan.open(path).metadata)
    tensorspan.convert(path, tmp_path / "converted.gguf")
    with tensorspan.Writer(tmp_path / "streamed.gguf", metadata={"general.architecture": "llama"}) as streaming:
        for name, tensor in loaded.items():
            streaming.add(name, tensor)
    for name in ("saved", "converted", "streamed"):
        assert (tmp_path / f"{name}.gguf").read_bytes() == path.read_bytes(), name


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_the_package_reads_what_is_saved(path, alignment):
    weights = tensorspan.quantize(np.random.default_rng(0).standard_normal((2, 3, 256), np.float32), "q4_k")
    tensorspan.save(path, {"t": PLAIN["f4"].T, "q": weights, "odd": np.ones(3, np.int8)}, alignment=alignment)
    transposed, quantized, odd = gguf.GGUFReader(path).tensors
    np.testing.assert_array_equal(transposed.data, PLAIN["f4"].T)
    np.testing.assert_array_equal(gguf.dequantize(quantized.data, quantized.tensor_type), weights.dequantize())
    assert odd.data.tolist() == [1, 1, 1]
    assert odd.data_offset % (alignment or 32) == 0
    assert path.stat().st_size == odd.data_offset + (alignment or 32)


@pytest.mark.parametrize("count", [1, 1500])
def test_a_large_streamed_file_is_whole_whether_or_not_its_header_fits_the_room(path, count):
    with tensorspan.Writer(path, sync=False) as writer:
        writer.add("large", np.full(2**22, 3, np.float32))
        for number in range(count):
            writer.add(f"a.rather.long.name.{number}", np.array([number], np.int32))
    tensors = gguf.GGUFReader(path).tensors
    assert (tensors[0].data[-1], tensors[-1].data[0]) == (3, count - 1)
    assert tensorspan.open(path).metadata == {}


@pytest.mark.parametrize(("version", "order"), [(1, "<"), (2, "<"), (3, "<"), (3, ">")])
def test_metadata_keeps_its_types(path, tmp_path, version, order):
    path.write_bytes(gguf_bytes(PAIRS, [("w", [3, 2], 0, PLAIN["f4"].astype(order + "f4").tobytes())], version, order))
    wanted = gguf_bytes(PAIRS, [("w", [3, 2], 0, PLAIN["f4"].tobytes())])
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.format, checkpoint.version) == ("gguf", str(version))
        metadata = checkpoint.metadata
    assert metadata == {key: values_of(kind, value) for key, kind, value in PAIRS}
    copy = tmp_path / "copy.gguf"
    for given in (metadata, {**metadata}, pickle.loads(pickle.dumps(metadata))):
        tensorspan.save(copy, tensorspan.load(path), metadata=given, sync=False)
        assert copy.read_bytes() == wanted
    tensorspan.convert(path, copy)
    assert copy.read_bytes() == wanted


@pytest.mark.parametrize(
    ("key", "value", "types", "stored"),
    [
        ("a", 5, "UINT32", 5),
        ("a", -5, "INT32", -5),
        ("a", 2**40, "INT64", 2**40),
        ("a", 2**63, "UINT64", 2**63),
        ("a", 0.5, "FLOAT32", 0.5),
        ("a", 0.1, "FLOAT64", 0.1),
        ("a", [1, 2], "ARRAY INT32", [1, 2]),
        ("a", [1, 2.5], "ARRAY FLOAT32", [1, 2.5]),
        ("a", np.int8(-3), "INT8", -3),
        ("a", np.float64(1), "FLOAT64", 1),
        ("a", np.arange(2, dtype=np.uint16), "ARRAY UINT16", [0, 1]),
        ("a", [np.uint8(1), np.uint8(2)], "ARRAY UINT8", [1, 2]),
        ("llama.rope.freq_base", 10000, "FLOAT32", 10000),
        ("llama.attention.layer_norm_rms_epsilon", 1e-5, "FLOAT32", float(np.float32(1e-5))),
        ("tokenizer.ggml.scores", [0, -1], "ARRAY FLOAT32", [0, -1]),
        ("tokenizer.ggml.tokens", [b"a", "b"], "ARRAY STRING", ["a", "b"]),
    ],
)
def test_a_new_value_gets_the_type_that_was_chosen_or_that_llama_cpp_expects(path, key, value, types, stored):
    tensorspan.save(path, {}, metadata={key: value}, sync=False)
    assert fields_of(path) == {key: ([ValueType[name] for name in types.split()], stored)}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("q4_0", "f2,16u1"),
        ("q5_1", "2f2,u4,16u1"),
        ("q8_0", "f2,32u1"),
        ("q2_k", "80u1,2f2"),
        ("q4_k", "2f2,140u1"),
        ("q6_k", "208u1,f2"),
        ("q8_k", "f4,256u1,16i2"),
        ("iq4_xs", "f2,u2,132u1"),
    ],
)
def test_big_endian_blocks_are_swapped(path, name, fields):
    kind = Type[name.upper()]
    swapped = blocks_of(kind).view(np.dtype(fields)).byteswap().tobytes()
    path.write_bytes(gguf_bytes([], [("w", [2 * gguf.GGML_QUANT_SIZES[kind][0], 3], kind, swapped)], order=">"))
    np.testing.assert_array_equal(tensorspan.load(path)["w"].blocks, blocks_of(kind))


def test_a_big_endian_file_of_the_package_is_read(path):
    writer = gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian.BIG)
    writer.add_context_length(4096)
    writer.add_tensor("w", PLAIN["f4"].copy())
    finish(writer)
    assert tensorspan.open(path).metadata["llama.context_length"] == 4096
    np.testing.assert_array_equal(tensorspan.load(path)["w"], PLAIN["f4"])


@pytest.mark.parametrize(
    ("kind", "order", "dtype", "cause"), [(999, "<", "ggml_type_999", "id 999"), (16, ">", "iq2_xxs", "big-endian")]
)
def test_a_tensor_that_cannot_be_read_is_listed_and_spares_the_others(path, kind, order, dtype, cause):
    path.write_bytes(gguf_bytes([], [("odd", [256, 1], kind, bytes(66)), ("w", [1], 24, b"\7")], order=order))
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.info("odd").dtype, checkpoint.info("odd").shape) == (dtype, (1, 256))
        assert checkpoint.get("w").tolist() == [7]
        with pytest.raises(TensorspanError, match=f'"odd" from .*x.gguf.*{cause}') as raised:
            checkpoint.get("odd")
    assert raised.value.code == "ERR_UNSUPPORTED"


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ({"n" * 64: np.ones(1)}, {}, "64 bytes, and ggml allows 63"),
        ({"w": np.ones((1,) * 5)}, {}, '"w".*5 dims'),
        ({"w": np.ones(1, np.uint8)}, {}, '"w".*no dtype for "uint8"'),
        ({}, {"alignment": 24}, "power of two.*got 24"),
        ({}, {"metadata": {"general.alignment": 0}}, "general.alignment"),
        ({}, {"metadata": {"split.count": 2}}, '"split.count" is reserved'),
        ({}, {"metadata": {"": 1}}, "1 to 65535 bytes"),
        ({}, {"compress": True}, "no compress option"),
        ({}, {"checksum": True}, "no checksum option"),
        ({}, {"version": 2}, 'got "2"'),
        ({}, {"format": "ggml"}, "only read"),
    ],
)
def test_what_ggml_would_refuse_is_not_saved(path, value, options, cause):
    with pytest.raises(TensorspanError, match=cause):
        tensorspan.save(path, value, **options)
    assert os.listdir(path.parent) == []


def numbered(count, first=0):
    return {f"w{number}": np.full(8, first + number, np.float32) for number in range(count)}


def split_names(count):
    return [f"x-{number + 1:05}-of-{count:05}.gguf" for number in range(count)]


@pytest.mark.parametrize("alignment", [8, 256])
def test_the_splits_of_the_package_load_from_any_of_their_names(path, alignment):
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=2, small_first_shard=True)
    writer.add_custom_alignment(alignment)
    for name, array in numbered(4).items():
        writer.add_tensor(name, array)
    finish(writer)
    for name in [*split_names(3), "x.gguf", "."]:
        np.testing.assert_equal(tensorspan.load(path.parent / name), numbered(4))
        metadata = tensorspan.open(path.parent / name).metadata
        assert metadata == {"general.architecture": "llama", "general.alignment": alignment}


@pytest.mark.parametrize("streams", [False, True])
def test_the_package_reads_each_split(path, streams):
    options = {"max_shard_size": 64, "alignment": 64, "metadata": {"name": "x"}}
    if streams:
        with tensorspan.Writer(path, **options) as writer:
            for name, array in numbered(5).items():
                writer.add(name, array)
    else:
        tensorspan.save(path, numbered(5), **options)
    assert sorted(os.listdir(path.parent)) == split_names(3)
    found = {}
    for number, name in enumerate(split_names(3)):
        assert fields_of(path.parent / name) == {
            **({"name": ([ValueType.STRING], "x")} if number == 0 else {}),
            "general.alignment": ([ValueType.UINT32], 64),
            "split.no": ([ValueType.UINT16], number),
            "split.count": ([ValueType.UINT16], 3),
            "split.tensors.count": ([ValueType.INT32], 5),
        }
        found |= {tensor.name: tensor.data for tensor in gguf.GGUFReader(path.parent / name).tensors}
    np.testing.assert_equal(found, numbered(5))


def test_each_save_replaces_the_last_in_either_form(path):
    for first, count in enumerate([3, 3, 2, 1, 3]):
        tensorspan.save(path, numbered(count, first), max_shard_size=32, sync=False)
        assert sorted(os.listdir(path.parent)) == (split_names(count) if count > 1 else ["x.gguf"])
        np.testing.assert_equal(tensorspan.load(path), numbered(count, first))


def test_a_save_that_fails_leaves_the_old_splits(path):
    tensorspan.save(path, numbered(3), max_shard_size=32)
    with pytest.raises(ZeroDivisionError), tensorspan.Writer(path, max_shard_size=32) as writer:
        for name, array in numbered(3, 10).items():
            writer.add(name, array)
        raise ZeroDivisionError
    assert sorted(os.listdir(path.parent)) == split_names(3)
    np.testing.assert_equal(tensorspan.load(path), numbered(3))


def test_a_set_that_a_kill_left_under_its_first_names_loads(path):
    tensorspan.save(path, numbered(2), max_shard_size=32)
    for name in split_names(2):
        os.rename(path.parent / name, path.parent / name.replace(".gguf", "-new7.gguf"))
    np.testing.assert_equal(tensorspan.load(path), numbered(2))


def test_a_split_that_is_missing_renamed_or_misplaced_is_named(path):
    tensorspan.save(path, numbered(3), max_shard_size=32)
    first, second, third = (path.parent / name for name in split_names(3))
    moved = second.rename(path.parent / "moved.gguf")
    with pytest.raises(FormatError, match=f'"{second.name}" is missing'):
        tensorspan.open(third)
    with pytest.raises(FormatError, match="split 2 of 3, but its name"):
        tensorspan.open(moved)
    second.write_bytes(third.read_bytes())
    with pytest.raises(FormatError, match=f"{second.name}: it says that it is split 3 of 3"):
        tensorspan.open(first)


@pytest.mark.parametrize("name", ["ggml-vocab-llama-spm.gguf", "ggml-vocab-bert-bge.gguf"])
def test_a_sample_is_saved_again_byte_for_byte(samples, path, name):
    source = samples / "gguf" / name
    tensorspan.save(path, {}, metadata={**tensorspan.open(source).metadata})
    assert path.read_bytes() == source.read_bytes() + bytes(-source.stat().st_size % 32)


@pytest.mark.parametrize(
    ("name", "version", "keys", "count", "position", "token", "score"),
    [
        ("vocab-llama-v1.gguf", "1", 13, 32000, 1000, "ied", -741),
        ("ggml-vocab-llama-spm.gguf", "3", 22, 32000, -1, "\u7ed9", -31740),
        ("ggml-vocab-bert-bge.gguf", "3", 20, 30522, -1, "\uff5e", None),
    ],
)
def test_reads_the_samples(samples, name, version, keys, count, position, token, score):
    checkpoint = tensorspan.open(samples / "gguf" / name)
    tokens = checkpoint.metadata["tokenizer.ggml.tokens"]
    assert (checkpoint.version, len(checkpoint.metadata), len(tokens), tokens[position]) == (
        version,
        keys,
        count,
        token,
    )
    assert score is None or checkpoint.metadata["tokenizer.ggml.scores"][position] == score


def test_reads_the_released_file():
    path = Path(__file__).parent / "released" / "gguf-3.gguf"
    loaded = tensorspan.load(path)
    assert isinstance(loaded["model"]["q"], QuantizedTensor)
    assert loaded["model"]["q"].dequantize().tolist() == [[*range(96, 128)]]
    assert loaded["model"]["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert loaded["model"]["tied"] is loaded["model"]["w"]
    assert loaded["step"] == 7
    assert tensorspan.open(path).metadata == {"tokens": ["a", b"\xff"], "small": 3, "notes": {"a": None}}
