"""Shard indexes and model folders."""

import itertools
import json
import os

import numpy as np
import pytest
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import tensorspan
from tensorspan import FormatError

INDEX = "model.safetensors.index.json"
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


def weights(value=0, count=4):
    """1000 bytes each."""
    return {f"層.{count - at}.𝔀": np.full(250, value + at, np.float32) for at in range(count)}  # noqa: RUF001


def lists(tensors):
    return [(name, tensor.tolist()) for name, tensor in tensors.items()]


@pytest.fixture
def index(tmp_path):
    """A set of two shards, written as Hugging Face's tools do."""
    tensors = weights()
    split = split_state_dict_into_shards_factory(
        tensors,
        get_storage_size=lambda tensor: tensor.nbytes,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size="2KB",
    )
    for file, names in split.filename_to_tensors.items():
        save_file({name: tensors[name] for name in names}, tmp_path / file, {"format": "pt"})
    text = json.dumps(
        {"metadata": split.metadata, "weight_map": split.tensor_to_filename}, indent=2, ensure_ascii=False
    )
    (tmp_path / INDEX).write_text(text, "utf-8")
    return tmp_path / INDEX


def edit(index, **weight_map):
    content = json.loads(index.read_bytes())
    content["weight_map"].update(weight_map)
    index.write_text(json.dumps(content))


@pytest.mark.parametrize("name", [INDEX, "model.safetensors", ""])
def test_a_set_loads_by_its_index_its_name_or_its_folder(index, name):
    assert lists(tensorspan.load(index.parent / name)) == lists(weights())
    with tensorspan.open(index.parent / name) as checkpoint:
        assert (checkpoint.format, checkpoint.metadata) == ("safetensors", {"format": "pt"})
        assert checkpoint.info(checkpoint.names[-1]).file == str(index.parent / SECOND)


def test_our_set_is_the_one_that_huggingface_hub_would_write(index):
    ours = index.parent / "ours"
    for _ in range(2):
        tensorspan.save(ours, weights(), max_shard_size="2KB", metadata={"format": "pt"})
        assert sorted(os.listdir(ours)) == [FIRST, SECOND, INDEX]
        assert json.loads((ours / INDEX).read_bytes()) == json.loads(index.read_bytes())
        for shard in (FIRST, SECOND):
            assert sorted(lists(load_file(ours / shard))) == sorted(lists(load_file(index.parent / shard)))
            assert safe_open(ours / shard, "numpy").metadata() == {"format": "pt"}


def test_a_tied_model_goes_both_ways_with_huggingface_hub(tmp_path):
    import torch
    from huggingface_hub import load_torch_model, save_torch_model

    def build():
        model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(3)))
        model[2].weight = model[0].weight
        return model

    model, theirs, ours = build(), build(), build()
    save_torch_model(model, tmp_path, max_shard_size=1200)
    assert (tmp_path / INDEX).exists()
    ours.load_state_dict(tensorspan.load(tmp_path, "torch"))
    assert tensorspan.open(tmp_path).metadata == {"format": "pt"}
    tensorspan.save(tmp_path / "ours", ours.state_dict(), max_shard_size=1200, metadata={"format": "pt"})
    load_torch_model(theirs, tmp_path / "ours")
    torch.testing.assert_close(theirs.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_mega_index_has_both_tables_with_bare_names(tmp_path):
    tensorspan.save(tmp_path / "m.mega", weights(), max_shard_size="2KiB", metadata={"general.name": "x"})
    content = json.loads((tmp_path / "m.mega.index.json").read_bytes())
    shards = ["m-00001-of-00002.mega", "m-00002-of-00002.mega"]
    assert content["shards"] == {shard: shard for shard in shards}
    assert list(content["weight_map"].values()) == sorted(shards * 2)
    assert content["metadata"] == {
        "general.name": "x",
        "general.alignment": 4096,
        "mega.tensor_info.format": "self_describing",
        "mega.tensor.count": 4,
        "mega.payload.nbytes": 4000,
        "format": "mega-sharded-index-v1",
        "basename": "m",
        "max_shard_size": 2048,
        "total_size": 4000,
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_an_index_loads_as_windows_saves_it(index, encoding):
    index.write_bytes(("\r\n" + index.read_text("utf-8").replace("\n", "\r\n")).encode(encoding))
    assert lists(tensorspan.load(index)) == lists(weights())


@pytest.mark.parametrize("mark", ["", "\ufeff", "\ufeff\ufeff"], ids=["no mark", "a mark", "two marks"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_an_index_loads_in_any_encoding_wherever_its_brace_falls(index, encoding, mark):
    """A brace at byte 8, after bytes that are not all letters, is also how a safetensors file starts."""
    text = index.read_text("utf-8")
    for spaces in range(9):
        index.write_bytes((mark + " " * spaces + text).encode(encoding))
        assert lists(tensorspan.load(index)) == lists(weights())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("bad", ["\ud800", "\udc00", "\0"])
def test_an_index_with_a_broken_character_is_refused(index, encoding, bad):
    text = index.read_text("utf-8")
    index.write_bytes(text.replace("total_size", f"total{bad}size").encode(encoding, "surrogatepass"))
    with pytest.raises(FormatError, match=r"index\.json: it starts as (UTF-16 or UTF-32 text|a shard index)"):
        tensorspan.load(index)


def test_a_hub_cache_loads_and_saving_into_it_leaves_its_blobs(index):
    snapshot = index.parent / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    blobs = {}
    for number, name in enumerate([INDEX, FIRST, SECOND]):
        blob = (index.parent / name).rename(index.parent / f"blob{number}")
        blobs[blob] = blob.read_bytes()
        (snapshot / name).symlink_to(f"../../{blob.name}")
    assert lists(tensorspan.load(snapshot)) == lists(weights())
    tensorspan.save(snapshot, weights(9), max_shard_size=2000)
    assert lists(tensorspan.load(snapshot)) == lists(weights(9))
    assert {blob: blob.read_bytes() for blob in blobs} == blobs


def test_an_index_of_15_megabytes_loads_with_a_descriptor_for_each_shard(tmp_path):
    rows = np.arange(60_000, dtype=np.int32)[:, None]
    tensors = {f"{'model.layers.mlp.experts.' * 9}{at}": row for at, row in enumerate(rows)}
    tensorspan.save(tmp_path, tensors, max_shard_size=4 * 600, sync=False)
    assert (tmp_path / INDEX).stat().st_size > 15e6
    before = len(os.listdir("/dev/fd"))
    with tensorspan.open(tmp_path) as checkpoint:
        assert len(os.listdir("/dev/fd")) <= before + 100
        assert checkpoint.names == list(tensors)
        assert checkpoint.get(checkpoint.names[-1]).tolist() == [59_999]


@pytest.mark.parametrize("name", ["{folder}/" + FIRST, "../{name}/" + FIRST, "a/../" + FIRST, "..\\x", "C:\\x"])
def test_a_shard_outside_the_folder_is_refused_by_its_text(index, name):
    edit(index, bad=name.format(folder=index.parent, name=index.parent.name))
    with pytest.raises(FormatError, match=r'"bad".*outside the index\'s folder'):
        tensorspan.open(index)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        ("gone.safetensors", '"gone.safetensors" is missing'),
        (FIRST, f'"bad".*puts it in "{FIRST}", which has no such tensor'),
        (INDEX, "names it as a shard"),
        ("other.mega", 'is safetensors, but "other.mega" is mega'),
        ("pointer", "pointer: it is a Git LFS pointer"),
        ("", "not a file's name"),
        ("a\0b", "not a file's name"),
        (None, "its shard is null"),
    ],
)
def test_a_shard_that_disagrees_with_the_index_is_named(index, shard, cause):
    tensorspan.save(index.parent / "other.mega", {"bad": np.ones(1)}, sync=False)
    (index.parent / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    edit(index, bad=shard)
    with pytest.raises(FormatError, match=cause):
        tensorspan.open(index)


def test_a_tensor_that_the_index_leaves_out_is_loaded_unless_two_shards_have_it(index):
    def add_to(shard):
        save_file({**load_file(index.parent / shard), "extra": np.ones(1)}, index.parent / shard)

    add_to(FIRST)
    assert list(tensorspan.load(index)) == [*weights(), "extra"]
    add_to(SECOND)
    with pytest.raises(FormatError, match=f'"extra".*both "{FIRST}" and "{SECOND}"'):
        tensorspan.load(index)


def test_a_damaged_index_is_refused_or_read_but_never_crashes(index):
    whole = index.read_bytes()
    random = np.random.default_rng(1)
    for length in range(len(whole)):
        index.write_bytes(whole[:length])
        with pytest.raises(FormatError, match="index"):
            tensorspan.load(index)
        changed = bytearray(whole)
        changed[length] = random.integers(256)
        index.write_bytes(changed)
        try:
            loaded = tensorspan.load(index)
        except FormatError:
            continue
        assert sorted(lists(loaded)) == sorted(lists(weights()))


@pytest.mark.parametrize("extension", ["safetensors", "mega", "zt"])
def test_each_save_replaces_the_last_whatever_form_either_has(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    bystander = tmp_path / f"a-b-00001-of-00002.{extension}"
    bystander.touch()
    sizes = itertools.chain.from_iterable(itertools.product([None, 1000, 2000], repeat=2))
    for value, size in enumerate(sizes):
        tensorspan.save(path, weights(value), max_shard_size=size, sync=False)
        assert sorted(lists(tensorspan.load(path))) == sorted(lists(weights(value)))
        with tensorspan.open(path) as checkpoint:
            used = {checkpoint.info(name).file for name in checkpoint.names}
        indexes = {f"{path}.index.json"} if size and extension != "zt" else set()
        assert {str(file) for file in tmp_path.iterdir()} == {*used, *indexes, str(bystander)}


@pytest.mark.parametrize("extension", ["safetensors", "mega", "zt"])
def test_a_save_spares_what_is_only_named_like_its_index(tmp_path, extension):
    mine = [tmp_path / f"a.{extension}.index.json", tmp_path / f"a-00001-of-00002.{extension}"]
    for file in mine:
        file.write_text('{"labels": []}')
    tensorspan.save(tmp_path / f"a.{extension}", weights())
    assert [file.read_text() for file in mine] == ['{"labels": []}'] * 2


def test_saving_to_an_index_spares_a_file_of_another_kind(tmp_path):
    (tmp_path / "data.csv").write_text("mine")
    tensorspan.save(tmp_path / "data.csv.index.json", weights(), format="safetensors")
    assert (tmp_path / "data.csv").read_text() == "mine"
    assert lists(tensorspan.load(tmp_path / "data.csv.index.json")) == lists(weights())


def test_what_fits_in_one_shard_is_one_file_unless_the_index_is_named(tmp_path):
    tensorspan.save(tmp_path, weights(), max_shard_size=5e9)
    assert os.listdir(tmp_path) == ["model.safetensors"]
    tensorspan.save(tmp_path / INDEX, weights(1))
    assert sorted(os.listdir(tmp_path)) == ["model-00001-of-00001.safetensors", INDEX]


def test_a_folder_loads_what_was_last_saved_to_it(tmp_path):
    folder = f"{tmp_path}/new/folder/"
    for value, name in enumerate([None, "mega", "ztensor", "safetensors", "mega"] * 10):
        tensorspan.save(folder, weights(value), format=name, sync=False)
        assert sorted(lists(tensorspan.load(folder))) == sorted(lists(weights(value)))


def test_a_refused_save_makes_no_folder(tmp_path):
    with pytest.raises(tensorspan.TensorspanError, match="compress"):
        tensorspan.save(f"{tmp_path}/new/folder/", weights(), compress=True)
    assert os.listdir(tmp_path) == []


def test_a_folder_without_a_model_file_needs_to_have_just_one_checkpoint(tmp_path):
    def refuses(cause):
        with pytest.raises(FormatError, match=cause):
            tensorspan.load(tmp_path)

    (tmp_path / "config.json").write_text("{}")
    refuses("no checkpoint in it")
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4" + b"\1" * 60)
    refuses("pytorch_model.bin: it starts as a zip archive")
    (tmp_path / "pytorch_model.bin").unlink()
    tensorspan.save(tmp_path / "unet.safetensors", weights(), max_shard_size=2000)
    assert lists(tensorspan.load(tmp_path)) == lists(weights())
    tensorspan.save(tmp_path / "vae.zt", weights(), max_shard_size=2000)
    refuses('2 checkpoints in it \\("unet.safetensors", "vae.zt"\\)')
    for file in [*tmp_path.glob("vae*"), tmp_path / "unet.safetensors.index.json"]:
        file.unlink()
    refuses('"unet.safetensors.index.json" is missing')
