"""A damaged distributed checkpoint is refused with the cause."""

import dataclasses
import shutil

import pytest
import torch
from distributed_files import metadata_of, replace_chunk, save
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat

import tensorspan
from tensorspan import FormatError

STATE = {"m": {"w": torch.arange(24.0).reshape(4, 6)}, "step": 3}
HALVES = {"m.w": [((0, 0), (4, 3)), ((0, 3), (4, 3))]}
DATA = "__0_0.distcp"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return save(tmp_path_factory.mktemp("sound"), STATE, HALVES)


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy")


def tensor(metadata):
    return metadata.state_dict_metadata["m.w"]


def last_place(metadata):
    return list(metadata.storage_data.values())[-1]


def changed(part, **fields):
    return lambda metadata: vars(part(metadata)).update(fields)


def last_chunk(metadata):
    return tensor(metadata).chunks[-1]


def path(*steps):
    return lambda metadata: metadata.planner_data.update(step=steps)


EDITS = [
    (lambda metadata: tensor(metadata).chunks.pop(), '"m.w" .*leave a gap: they cover only 12 of its 24'),
    (changed(last_chunk, offsets=(0, 2), sizes=(4, 4)), "chunks overlap: they have more than its 24"),
    (changed(last_chunk, offsets=(0, 2)), "chunks overlap, and leave a gap"),
    (changed(last_chunk, offsets=(0, 0)), "chunks overlap, and leave a gap"),
    (changed(last_chunk, offsets=(0, 4)), r"\[4, 3\] at \[0, 4\] reaches outside"),
    (changed(last_chunk, offsets=(0, -(2**63))), "reaches outside"),
    (changed(last_chunk, sizes=(12,)), "reaches outside"),
    (changed(tensor, size=(2**40, 2**40)), '"m.w"'),
    (changed(tensor, size="big"), "its shape is not a list"),
    (changed(tensor, properties=None), "no dtype"),
    (lambda metadata: metadata.storage_data.popitem(), r"does not say where its chunk at \[0, 3\] lies"),
    (changed(last_place, length=40), "needs 48 bytes, but has 40"),
    (changed(last_place, length=100), "ends before its data starts"),
    (changed(last_place, offset=0), "overlaps that of"),
    (changed(last_place, offset=2**50), "cut off"),
    (changed(last_place, relative_path="../a"), "outside the checkpoint's folder"),
    (changed(last_place, relative_path="/a"), "outside the checkpoint's folder"),
    (changed(last_place, transform_descriptors=["stream.rot13/1"]), 'extension "stream.rot13/1"'),
    (changed(last_place, transform_descriptors=["stream.zstd/1"]), "zstd data is damaged"),
    (changed(lambda metadata: metadata, storage_data=None), "does not say where its data lies"),
    (path("m"), "clashes"),
    (path("m", "w", "x"), "clashes"),
    (path("m", 0), "clashes"),
    (path("l", 2**40), "skip over"),
    (path(*"a" * 200), "from 1 to 199 steps"),
]


@pytest.mark.parametrize(("edit", "cause"), EDITS)
def test_metadata_that_does_not_fit_is_refused(folder, edit, cause):
    with metadata_of(folder) as metadata:
        edit(metadata)
    with pytest.raises(FormatError, match=cause):
        tensorspan.load(folder)


@pytest.mark.slow
def test_a_list_that_many_tensors_share_counts_each_time(folder):
    with metadata_of(folder) as metadata:
        empty = dataclasses.replace(last_chunk(metadata), sizes=(0, 0))
        tensor(metadata).chunks += [empty] * 3000
        metadata.state_dict_metadata |= dict.fromkeys(map(str, range(3000)), tensor(metadata))
    with pytest.raises(FormatError, match=r"expands to over"):
        tensorspan.open(folder)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.w", torch.zeros(3, 4), r"holds float32\[3, 4\], but the metadata says float32\[4, 3\].*swapped"),
        ("m.w", torch.zeros(4, 3).int(), "holds int32"),
        ("m.w", [torch.zeros(4, 3)], "holds no dense tensor"),
        ("m.w", bytes(2000), "no zip archive starts"),
        ("step", bytes(2000), '"step" .*nothing that torch.save wrote'),
    ],
    ids=["shape", "dtype", "list", "zeros", "value"],
)
def test_a_range_that_holds_something_else_is_refused(folder, name, content, cause):
    replace_chunk(folder, name, content)
    with pytest.raises(FormatError, match=cause):
        tensorspan.load(folder)


def test_missing_and_cut_off_files_are_named(folder):
    for name, cause in ((DATA, f'"{DATA}" has .* bytes, but needs'), (".metadata", "ends early")):
        whole = (folder / name).read_bytes()
        (folder / name).write_bytes(whole[:-1])
        with pytest.raises(FormatError, match=cause):
            tensorspan.open(folder)
        (folder / name).write_bytes(whole)
    (folder / DATA).unlink()
    with pytest.raises(FormatError, match=f'"{DATA}" is missing'):
        tensorspan.open(folder)


@pytest.mark.parametrize("count", [24, 3_000_000])
def test_verifying_finds_a_changed_element(tmp_path, count):
    save(tmp_path, {"w": torch.full((count,), 0x01020304, dtype=torch.int32)})
    with (tmp_path / DATA).open("r+b") as file:
        file.seek(file.read(4096).index(b"\4\3\2\1"))
        file.write(b"\5")
    with pytest.raises(FormatError, match=r'"w" .*crc32'):
        tensorspan.open(tmp_path).verify()


def test_an_unknown_dtype_leaves_the_other_values_readable(folder):
    with metadata_of(folder) as metadata:
        metadata.state_dict_metadata["q"] = dataclasses.replace(tensor(metadata))
        metadata.state_dict_metadata["q"].properties = dataclasses.replace(
            tensor(metadata).properties, dtype=torch.qint8
        )
    with tensorspan.open(folder) as checkpoint:
        assert checkpoint.get("m.w").tolist() == STATE["m"]["w"].tolist()
        with pytest.raises(tensorspan.TensorspanError, match=r"torch.qint8"):
            checkpoint.get("q")


@pytest.mark.parametrize(
    "options", [{}, {"_extensions": [ZStandard()]}, {"serialization_format": SerializationFormat.SAFETENSORS}]
)
def test_a_data_file_points_to_its_folder(tmp_path, options):
    with pytest.raises(FormatError, match=r"one data file of a distributed checkpoint"):
        tensorspan.load(save(tmp_path, STATE, **options) / DATA)
