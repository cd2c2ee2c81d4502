"""The folders of torch.distributed.checkpoint, against PyTorch's `dcp_to_torch_save`."""

import io
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from distributed_files import metadata_of, replace_chunk, save
from pytorch_files import members_of, write_archive
from torch.distributed.checkpoint import _nested_dict
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.metadata import TensorProperties

import tensorspan
from tensorspan import FormatError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HERE = Path(__file__).parent
QUARTERS = [((row, column), (2, 3)) for row in (0, 2) for column in (0, 3)]
MATRIX = torch.arange(24.0).reshape(4, 6)


def assert_same(found, expected):
    if isinstance(expected, torch.Tensor):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert torch.equal(*(each.reshape(-1).contiguous().view(torch.uint8) for each in (found, expected)))
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert (found, type(found)) == (expected, type(expected))


def as_pytorch_joins(folder):
    dcp_to_torch_save(folder, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def load(path, **options):
    return tensorspan.load(path, "torch", verify=True, **options)


def by_key(value):
    """How the ranks share the work decides the order of the keys."""
    if isinstance(value, dict):
        return {key: by_key(value[key]) for key in sorted(value)}
    return [by_key(each) for each in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    namespace = HERE.parents[2] / "scripts/isolation/namespace.py"
    command = [sys.executable, namespace, sys.executable, HERE / "distributed_ranks.py", folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "threads", "file-per-item", "zstd", "async"])
def test_what_four_ranks_saved_loads_as_pytorch_joins_it(ranks, name, tmp_path):
    expected = as_pytorch_joins(ranks / name)
    assert_same(load(ranks / name), expected)
    assert_same(tensorspan.load(ranks / name / ".metadata", "torch", mmap=True), expected)
    report = tensorspan.convert(ranks / name, tmp_path / "joined.pt", sync=False)
    assert_same(torch.load(tmp_path / "joined.pt"), expected)
    assert "files" not in str(report)
    with tensorspan.open(ranks / name, "torch") as checkpoint:
        assert (checkpoint.format, checkpoint.version) == ("pytorch-distributed", "1.0.0")
        assert_same(checkpoint.get("grid.both"), expected["grid"]["both"])
        assert checkpoint.verify().checked == len(checkpoint.names) - 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["safetensors", "safetensors-zstd"])
def test_the_safetensors_serialization_loads_as_the_usual_one_does(ranks, name):
    assert_same(load(ranks / name), as_pytorch_joins(ranks / "plain"))


@pytest.mark.slow
def test_each_ranks_own_metadata_is_joined_and_the_named_rank_comes_first(ranks, tmp_path):
    expected = as_pytorch_joins(ranks / "plain") | {f"only {rank}": rank for rank in range(4)}
    for path, rank in ((ranks / "per-rank", 0), (ranks / "per-rank/__2.metadata", 2)):
        assert_same(by_key(load(path)), by_key(expected | {"rank": rank}))
    for rank in (1, 3):
        copy = shutil.copytree(ranks / "per-rank", tmp_path / str(rank))
        (copy / f"__{rank}.metadata").unlink()
        with pytest.raises(FormatError, match=f'"__{rank}.metadata" is missing'):
            load(copy)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "zstd", "safetensors"])
def test_swapped_files_are_refused(ranks, name, tmp_path):
    copy = shutil.copytree(ranks / name, tmp_path / name)
    for old, new in (("__1_0", "spare"), ("__2_0", "__1_0"), ("spare", "__2_0")):
        (copy / f"{old}.distcp").rename(copy / f"{new}.distcp")
    with pytest.raises(FormatError, match=r"distcp.*swapped|distcp.*header"):
        load(copy)


@pytest.mark.parametrize("options", [{}, {"_extensions": [ZStandard()]}])
def test_chunks_of_several_slabs_are_joined_and_verified(tmp_path, options):
    whole = torch.arange(2050 * 1100, dtype=torch.int32).reshape(2050, 1100)
    state = {"rows": whole, "columns": whole, "transposed": whole.T}
    save(tmp_path, state, {"columns": [((0, 0), (2050, 1099)), ((0, 1099), (2050, 1))]}, **options)
    assert_same(load(tmp_path), state)


def test_boxes_need_not_form_a_grid(tmp_path):
    pinwheel = [((0, 0), (1, 4)), ((0, 4), (3, 2)), ((3, 1), (1, 5)), ((1, 0), (3, 1)), ((1, 1), (2, 3))]
    assert_same(load(save(tmp_path, {"w": MATRIX}, {"w": pinwheel})), {"w": MATRIX})


def test_dtypes_orders_and_lazy_signs_are_kept(tmp_path):
    dtypes = (torch.uint16, torch.float8_e4m3fn, torch.complex128, torch.float16)
    state = {str(dtype): MATRIX.to(dtype) for dtype in dtypes}
    state["packed"] = MATRIX.byte().view(torch.float4_e2m1fn_x2)
    boxes = dict.fromkeys(state, QUARTERS)
    state["channels last"] = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    state["permuted"] = torch.randn(70, 3, 50).permute(2, 1, 0)
    state["conjugated"] = torch.randn(3, dtype=torch.complex64).conj()
    tensorspan.convert(save(tmp_path / "a", state, boxes), tmp_path / "a.pt", sync=False)
    assert_same(torch.load(tmp_path / "a.pt"), as_pytorch_joins(tmp_path / "a"))


def test_a_chunk_may_be_a_view_big_endian_or_widely_aligned(tmp_path):
    folder = save(tmp_path / "a", {"w": MATRIX}, {"w": QUARTERS})
    replace_chunk(folder, "w", torch.cat([MATRIX, MATRIX])[4:6, :3])
    assert_same(load(folder), {"w": MATRIX})

    torch.save(MATRIX[:2, :3].clone(), tmp_path / "chunk.pt")
    members = members_of(tmp_path / "chunk.pt")
    members |= {"byteorder": b"big", "data/0": MATRIX[:2, :3].numpy().astype(">f4").tobytes()}
    replace_chunk(folder, "w", write_archive(tmp_path / "chunk.pt", members).read_bytes())
    assert_same(load(folder), {"w": MATRIX})

    with torch.utils.serialization.config.patch({"save.storage_alignment": 4096, "save.compute_crc32": False}):
        replace_chunk(folder, "w", MATRIX[:2, :3].clone())
    assert_same(load(folder), {"w": MATRIX})
    assert tensorspan.open(folder).verify().unchecked == 1


@pytest.mark.parametrize("options", [{}, {"_extensions": [ZStandard()]}])
def test_values_keep_their_nesting_and_the_tensors_inside_them(tmp_path, options):
    shared = [1, 2]
    state = {
        "a.b": {"c": [MATRIX, 1, {"d": None}, [MATRIX + 1]]},
        "tuples": [(MATRIX, MATRIX[1:], shared, shared), {"large": (torch.arange(1e5), shared, shared)}],
    }
    assert_same(load(save(tmp_path, state, **options)), as_pytorch_joins(tmp_path))
    assert list(tensorspan.open(tmp_path).names)[:3] == ["a.b.c.0", "a.b.c.3.0", "tuples.0.0"]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_metadata_of_older_releases_loads(tmp_path, monkeypatch, protocol):
    """Until 2.3 a dict without tensors was one value, and the classes had other modules and fewer fields."""
    monkeypatch.setattr(_nested_dict._version, "_derived_version", "2_3")
    state = {"model": {"w": MATRIX}, "groups": [{"lr": 0.1}]}
    save(tmp_path, state, {"model.w": QUARTERS})
    with metadata_of(tmp_path, protocol) as metadata:
        assert "groups" in metadata.state_dict_metadata
        del metadata.version, metadata.storage_meta
        old = torch.distributed._shard.sharded_tensor.TensorProperties(torch.float32)
        assert type(old) is not TensorProperties
        metadata.state_dict_metadata["model.w"].properties = old
    assert_same(load(tmp_path), state)
    assert tensorspan.open(tmp_path).version is None
    if protocol == 2:
        pickled = (tmp_path / ".metadata").read_bytes()
        (tmp_path / ".metadata").write_bytes(
            pickled.replace(b"distributed.checkpoint", b"distributed._shard.checkpoint")
        )
        assert_same(load(tmp_path), state)


def test_a_megatron_folder_loads_its_tensors_and_not_common_pt(tmp_path):
    state = {"layers.weight": MATRIX, "layers._extra_state/shard_0_2": [None]}
    save(tmp_path, state, planner=dcp.DefaultSavePlanner(flatten_state_dict=False))
    with metadata_of(tmp_path) as metadata:
        metadata.mcore_data = {"layers.weight": {"nd_reformulated_orig_global_shape": (4, 6)}}
    torch.save({"iteration": 10}, tmp_path / "common.pt")
    (tmp_path / "metadata.json").write_text('{"sharded_backend": "torch_dist"}')
    assert_same(load(tmp_path), state)
    (tmp_path / ".metadata").unlink()
    with pytest.raises(FormatError, match=r'".metadata" is missing'):
        load(tmp_path)


def test_a_save_to_the_folder_is_what_it_then_loads(tmp_path):
    tensorspan.save(save(tmp_path, {"w": MATRIX}), {"later": 1}, sync=False)
    assert load(tmp_path) == {"later": 1}


@pytest.mark.slow
def test_more_files_than_descriptors_load_and_a_later_save_is_noticed(tmp_path):
    state = {f"w{number}": torch.tensor(number) for number in range(300)}
    save(tmp_path, state, single_file_per_rank=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 200, limits[1]))
    try:
        assert_same(load(tmp_path), state)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with tensorspan.open(tmp_path) as checkpoint:
        save(tmp_path, state, single_file_per_rank=False)
        for name in ("w0", "w99"):
            with pytest.raises(FormatError, match=r"changed while it was being read"):
                checkpoint.get(name)


def test_what_the_writer_for_hugging_face_saved_loads_only_if_it_is_whole(tmp_path):
    state = {"w": MATRIX, "step": torch.tensor(3)}
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter(tmp_path / "whole", {"w": 1, "step": 2}))
    assert_same(load(tmp_path / "whole"), state)
    # The index counts the pieces of each rank, whose files have the same names.
    index = tmp_path / "whole" / "model.safetensors.index.json"
    index.write_text(index.read_text().replace(": 104", ": 200"))
    with pytest.raises(FormatError, match=r"104 bytes of tensors, but 200.*same files"):
        load(tmp_path / "whole")
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter(tmp_path / "pieces", save_distributed=True))
    with pytest.raises(FormatError, match="each rank's pieces"):
        load(tmp_path / "pieces")
