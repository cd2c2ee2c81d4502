import json
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import scipy.sparse
import torch

import tensorspan
from tensorspan._native import stats

TORCH_DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.float8_e5m2, torch.float8_e4m3fn, torch.float8_e8m0fnu),
    *(torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.int16, torch.uint16, torch.float16, torch.bfloat16),
    *(torch.int32, torch.uint32, torch.float32, torch.complex64, torch.float64, torch.int64, torch.uint64),
    torch.float4_e2m1fn_x2,
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def split(path):
    """The header's text, and the data."""
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return content[8:end], content[end:]


def write(path, header, data):
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


def bits(tensors):
    return {
        name: (tensor.dtype, tuple(tensor.shape), tensor.flatten().view(torch.uint8).tolist() if tensor.numel() else [])
        for name, tensor in tensors.items()
    }


def every_dtype():
    generator = torch.Generator().manual_seed(1)
    tensors = {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 3)}
    for dtype in TORCH_DTYPES:
        limit = 2 if dtype == torch.bool else 256
        raw = torch.randint(limit, (3, 5 * dtype.itemsize), dtype=torch.uint8, generator=generator)
        tensors[str(dtype)] = raw.view(dtype)
    return tensors


def reference_metadata(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def test_reads_every_dtype_that_the_reference_writes(path):
    tensors = every_dtype()
    safetensors.torch.save_file(tensors, path, {"format": "pt", "é\n": '"\\'})
    assert bits(tensorspan.load(path, "torch")) == bits(tensors)
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.format, checkpoint.version) == ("safetensors", None)
        assert checkpoint.metadata == {"format": "pt", "é\n": '"\\'}
        assert checkpoint.info("torch.float4_e2m1fn_x2").shape == (3, 10)
        assert str(checkpoint.get("torch.bfloat16").dtype) == "bfloat16"


def test_lays_out_the_data_as_the_reference_does_and_keeps_the_saved_order(path, tmp_path):
    tensors = every_dtype()
    tensorspan.save(path, tensors, metadata={"format": "pt"})
    safetensors.torch.save_file(tensors, tmp_path / "theirs", {"format": "pt"})
    (header, data), (their_header, their_data) = split(path), split(tmp_path / "theirs")
    assert (json.loads(header), len(header), data) == (json.loads(their_header), len(their_header), their_data)
    assert bits(safetensors.torch.load_file(path)) == bits(tensors)
    assert list(tensorspan.load(path, "torch")) == list(tensors)


@pytest.mark.parametrize(("dtype", "code"), [("float6_e2m3fn", "F6_E2M3"), ("float6_e3m2fn", "F6_E3M2")])
def test_carries_six_bit_floats(path, dtype, code):
    tensorspan.save(path, {"x": tensorspan.RawTensor("dense", dtype, (4, 2), {"data": np.arange(6, dtype="u1")})})
    [(name, theirs)] = safetensors.deserialize(path.read_bytes())
    assert (name, theirs["dtype"], theirs["shape"], bytes(theirs["data"])) == ("x", code, [4, 2], bytes(range(6)))
    ours = tensorspan.load(path)["x"]
    assert (ours.dtype, tuple(ours.shape), ours.parts["data"].tolist()) == (dtype, (4, 2), list(range(6)))


def test_writes_strided_arrays_and_odd_names(path):
    grid = np.arange(24, dtype="f4").reshape(4, 6)
    arrays = {"": grid.T, "__proto__": grid[::-1, ::2], '0"\\\n\0': np.broadcast_to(grid[0], (2, 6)), "é😀": grid[:0]}
    tensorspan.save(path, arrays)
    np.testing.assert_equal(safetensors.numpy.load_file(path), arrays)
    np.testing.assert_equal(tensorspan.load(path), arrays)


def test_writes_a_file_with_no_tensors(path):
    tensorspan.save(path, {})
    assert path.read_bytes() == safetensors.numpy.save({})
    assert tensorspan.load(path) == {}


def test_reads_the_public_sample(samples):
    codes = tensorspan.load(samples / "safetensors" / "jfk-codes.safetensors")["codes"]
    assert (codes.dtype, codes.shape, codes.sum()) == (np.int64, (1, 2, 828), 960640)
    assert codes[0, 0, :4].tolist() == [865, 62, 408, 408]


def test_reads_the_released_file():
    path = Path(__file__).parent / "released" / "safetensors.safetensors"
    loaded = tensorspan.load(path)
    assert list(loaded) == ["mask", "embedding", "head", "step"]
    np.testing.assert_equal(
        loaded, {"mask": [1, 0, 1], "embedding": [[0, 1], [2, 3]], "head": [[0, 1], [2, 3]], "step": 7}
    )
    assert loaded["head"] is loaded["embedding"]
    assert tensorspan.open(path).metadata == {"note": "released"}


@pytest.mark.parametrize(("header_size", "copied"), [(160, 8), (161, 0), (163, 8)])
def test_copies_only_the_misaligned_tensors(path, header_size, copied):
    header = b'{"a":{"dtype":"U8","shape":[3],"data_offsets":[0,3]},'
    header += b'"b":{"dtype":"F32","shape":[2],"data_offsets":[3,11]}}'
    write(path, header.ljust(header_size), b"\1\2\3" + struct.pack("<2f", 1.5, -2))
    before = stats()
    loaded = tensorspan.load(path, mmap=True)
    np.testing.assert_equal(loaded, {"a": [1, 2, 3], "b": [1.5, -2]})
    assert loaded["b"].flags.aligned
    assert stats()["copied_bytes"] - before["copied_bytes"] == copied


@pytest.mark.parametrize(("count", "length"), [(0, 1), (4, 3), (4, 100_001), (2000, 301)])
def test_a_writer_keeps_tensors_aligned_without_knowing_what_follows(path, count, length):
    dtypes = ["u1", "f8", "i2", "f4"]
    arrays = {f"t{count - index}": (np.arange(length) + index).astype(dtypes[index % 4]) for index in range(count)}
    with tensorspan.Writer(path, metadata={"by": "writer"}) as writer:
        for name, array in arrays.items():
            writer.add(name, array)
    np.testing.assert_equal(safetensors.numpy.load_file(path), arrays)
    assert reference_metadata(path) == {"by": "writer"}
    with tensorspan.open(path) as checkpoint:
        assert checkpoint.names == list(arrays)
        assert all(checkpoint.info(name).offset % array.itemsize == 0 for name, array in arrays.items())


def test_a_writer_streams_an_odd_tensor_that_is_too_large_to_hold_back(path):
    arrays = {"small": np.ones(3, "u1"), "large": np.broadcast_to(np.uint8(7), 2**24 + 1), "after": np.arange(3.0)}
    with tensorspan.Writer(path) as writer:
        for name, array in arrays.items():
            writer.add(name, array)
    np.testing.assert_equal(safetensors.numpy.load_file(path), arrays)
    np.testing.assert_equal(tensorspan.load(path), arrays)


def tied_model():
    model = torch.nn.ModuleDict({"embed": torch.nn.Embedding(5, 3), "head": torch.nn.Linear(3, 5, bias=False)})
    model["head"].weight = model["embed"].weight
    return model


def test_restores_the_ties_of_save_model(path):
    model = tied_model()
    safetensors.torch.save_model(model, str(path), {"format": "pt"})
    loaded = tensorspan.load(path, "torch")
    assert bits(loaded) == bits(model.state_dict())
    assert loaded["head.weight"].data_ptr() == loaded["embed.weight"].data_ptr()
    with tensorspan.open(path) as checkpoint:
        assert checkpoint.metadata == {"format": "pt"}
        assert checkpoint.info("head.weight").alias_of == "embed.weight"


def test_records_ties_as_save_model_does(path):
    model, other = tied_model(), tied_model()
    tensorspan.save(path, model.state_dict())
    assert reference_metadata(path) == {"head.weight": "embed.weight"}
    safetensors.torch.load_model(other, path)
    assert bits(other.state_dict()) == bits(model.state_dict())


def test_does_not_take_ordinary_metadata_for_a_tie(path):
    metadata = {"best": "a.weight", "model.output": "a.weight", "b.weight": "gone.weight", "a.weight": "a.weight"}
    safetensors.numpy.save_file({"a.weight": np.ones(2)}, path, metadata)
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.names, checkpoint.metadata) == (["a.weight"], metadata)


@pytest.mark.parametrize(
    ("tied", "metadata"),
    [
        ([], {"b.weight": "a.weight"}),
        (["b.weight"], {}),
        (["x", "y"], {"z.weight": "a.weight"}),
        (["x"], {"x": "something else"}),
        (["x"], {"x": "a.weight"}),
    ],
)
def test_ties_and_metadata_come_back_exactly(path, tied, metadata):
    weight = np.arange(3.0)
    arrays = {"a.weight": weight, **dict.fromkeys(tied, weight), "last": np.ones(1)}
    tensorspan.save(path, arrays, metadata=metadata)
    assert sorted(safetensors.numpy.load_file(path)) == ["a.weight", "last"]
    with tensorspan.open(path) as checkpoint:
        assert (checkpoint.names, checkpoint.metadata) == (list(arrays), metadata)
        assert [name for name in arrays if checkpoint.info(name).alias_of == "a.weight"] == tied
    np.testing.assert_equal(tensorspan.load(path), arrays)


def test_ignores_a_tie_that_another_program_has_undone(path):
    weight = np.arange(3.0)
    tensorspan.save(path, {"a": weight, "b": weight})
    safetensors.numpy.save_file({"a": weight, "b": weight + 1}, path, reference_metadata(path))
    np.testing.assert_equal(tensorspan.load(path), {"a": weight, "b": weight + 1})


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ({"z": np.ones(1, "c16")}, {}, "complex128"),
        ({"__metadata__": np.ones(1)}, {}, "name for its metadata"),
        ({"s": scipy.sparse.csr_array(np.eye(2))}, {}, "sparse_csr"),
        ({"p": tensorspan.RawTensor("dense", "float4_e2m1fn", (3,), {"data": np.ones(2, "u1")})}, {}, "whole bytes"),
        ({}, {"compress": True}, "compress"),
        ({}, {"checksum": "crc32"}, "checksum"),
        ({}, {"alignment": 64}, "alignment"),
        ({}, {"version": 2}, "version"),
        ({}, {"metadata": {"tensorspan.ties": "{}"}}, "reserved"),
    ],
)
def test_refuses_by_name_what_it_cannot_hold(path, value, options, cause):
    with pytest.raises(tensorspan.TensorspanError, match=cause):
        tensorspan.save(path, value, **options)
    assert list(path.parent.iterdir()) == []
