import re
import threading
from contextlib import contextmanager
from pathlib import Path

import cuda_arrays
import numpy as np
import pytest
import torch

import tensorspan
from tensorspan import TensorspanError, _native

MIB = 1 << 20
VALUES = np.arange(24, dtype="float32").reshape(2, 3, 4)


def load(path, **options):
    return tensorspan.load(path, "tensorspan", device="cuda:0", **options)


def values_of(tensor):
    assert tensor.device == "cuda:0"
    return cuda_arrays.from_dlpack(tensor).numpy()


@contextmanager
def host_memory_under(limit):
    """The test driver's device memory is shared memory, so the pool's share of that is asked for apart."""

    def resident():
        kibibytes = re.findall(r"Rss(?:Anon|File):\s+(\d+)", Path("/proc/self/status").read_text())
        return (sum(map(int, kibibytes)) << 10) + _native.stats()["live_bytes"]

    def watch():
        while not is_done.wait(0.002):
            samples.append(resident())

    is_done, samples = threading.Event(), [resident()]
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
    assert len(samples) > 1
    assert max(samples) - samples[0] < limit


def test_get_takes_a_device_and_a_map_location(tmp_path):
    tensorspan.save(tmp_path / "a.mega", {"there": cuda_arrays.array([1, 2]), "here": VALUES})
    with tensorspan.open(tmp_path / "a.mega", "tensorspan") as checkpoint:
        assert np.array_equal(values_of(checkpoint.get("here", device="cuda")), VALUES)
        loaded = checkpoint.get_many(map_location={})
    assert (values_of(loaded["there"]).tolist(), loaded["here"].device) == ([1, 2], "cpu")


def test_numpy_and_unknown_devices_are_refused(tmp_path):
    tensorspan.save(tmp_path / "a.zt", {"w": VALUES})
    with pytest.raises(TensorspanError, match="NumPy has only the CPU"):
        tensorspan.load(tmp_path / "a.zt", device="cuda:0")
    with pytest.raises(TensorspanError, match="'mps'"):
        tensorspan.load(tmp_path / "a.zt", "torch", device="mps")


@pytest.mark.parametrize("is_zip", [True, False])
def test_pytorch_views_share_device_memory(tmp_path, is_zip):
    base = torch.arange(48.0).reshape(6, 8)
    state = {"base": base, "view": base[2:, 1::3].T, "conj": torch.tensor([1 + 2j, 3j]).conj()}
    torch.save({**state, "numpy": VALUES}, tmp_path / "a.pt", _use_new_zipfile_serialization=is_zip)
    loaded = load(tmp_path / "a.pt")
    for name, wanted in {**state, "numpy": torch.from_numpy(VALUES)}.items():
        assert values_of(loaded[name]).tolist() == wanted.tolist()
    base_there, view_there = (cuda_arrays.from_dlpack(loaded[name]) for name in ("base", "view"))
    assert view_there.address - base_there.address == 17 * 4


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_big_endian_and_fortran_arrays_load(tmp_path, write):
    arrays = {"big": (np.arange(MIB + 5) % 999).astype(">i4"), "fortran": np.asfortranarray(VALUES)}
    write(tmp_path / "a.npz", **arrays)
    for name, tensor in load(tmp_path / "a.npz").items():
        assert np.array_equal(values_of(tensor), arrays[name])


def test_saving_waits_for_queued_work_and_takes_any_strides(tmp_path):
    array = cuda_arrays.array(VALUES)
    views = {"all": np.s_[:], "reversed": np.s_[::-1, :, ::-2], "column": np.s_[:, :, 1]}
    tensorspan.save(tmp_path / "a.safetensors", {name: array[view] for name, view in views.items()})
    for name, found in tensorspan.load(tmp_path / "a.safetensors").items():
        assert np.array_equal(found, VALUES[views[name]])
    with tensorspan.Writer(tmp_path / "b.pt") as writer:
        writer.add("w", array.fill(VALUES + 1).transpose())
    locations = []
    found = torch.load(tmp_path / "b.pt", map_location=lambda storage, where: locations.append(where) or storage)
    assert (found["w"].tolist(), locations) == ((VALUES + 1).T.tolist(), ["cuda:0"])


def test_saving_our_own_tensor_waits_for_a_library_that_writes_to_it(tmp_path):
    tensorspan.save(tmp_path / "a.zt", {"w": VALUES})
    ours = load(tmp_path / "a.zt")["w"]
    theirs = cuda_arrays.from_dlpack(ours)
    theirs.fill(VALUES + 1)
    tensorspan.save(tmp_path / "b.zt", {"w": ours})
    assert np.array_equal(tensorspan.load(tmp_path / "b.zt")["w"], VALUES + 1)


@pytest.mark.parametrize(
    ("name", "options"), [("a.zt", {}), ("a.zt", {"version": "1.2", "compress": 1}), ("a.npz", {"compress": 1})]
)
@pytest.mark.slow
def test_one_large_tensor_goes_both_ways_in_bounded_host_memory(driver, tmp_path, name, options):
    path = tmp_path / name
    tensorspan.save(
        path, {"w": np.broadcast_to(np.arange(4096, dtype="int64") % 7, (5120, 4096))}, sync=False, **options
    )
    with host_memory_under(128 * MIB):
        there = load(path)["w"]
    if not options:
        strided = cuda_arrays.from_dlpack(there)[:, :-1]
        with host_memory_under(100 * MIB):
            tensorspan.save(tmp_path / "b.safetensors", {"w": there, "strided": strided}, sync=False)
    assert cuda_arrays.from_dlpack(there)[-1, :9].tolist() == [0, 1, 2, 3, 4, 5, 6, 0, 1]


def test_a_progress_function_that_raises_stops_the_load(driver, tmp_path):
    def stop(*_):
        raise KeyError("enough")

    tensorspan.save(tmp_path / "a.safetensors", {"w": np.zeros(32 * MIB, "int8")}, sync=False)
    cuda_arrays.synchronize()
    driver.control("slow 40")
    with pytest.raises(KeyError, match="enough"):
        load(tmp_path / "a.safetensors", progress=stop)
    assert driver.counters()["pendingWork"] == 0


@pytest.mark.parametrize("name", ["a.safetensors", "a.zt", "a.mega", "a.pt"])
def test_pytorch_state_goes_from_the_gpu_to_a_file_and_back(hardware, tmp_path, name):
    with torch.cuda.stream(torch.cuda.Stream()):
        weight = torch.zeros(1024, 1024, device="cuda", dtype=torch.bfloat16)
        torch.cuda._sleep(200_000_000)
        state = {"weight": weight.normal_(), "tied": weight, "view": weight.T[::3]}
        tensorspan.save(tmp_path / name, state)
    torch.cuda.synchronize()
    loaded = tensorspan.load(tmp_path / name, "torch", device="cuda")
    assert (loaded["tied"] is loaded["weight"]) == (name != "a.zt"), "only .zt records no ties"
    assert all(loaded[key].is_cuda and torch.equal(loaded[key], state[key]) for key in state)


def test_pytorch_sparse_tensors_are_saved_from_the_gpu_and_load_to_the_cpu(hardware, tmp_path):
    tensorspan.save(tmp_path / "a.zt", {"w": torch.eye(3, device="cuda").to_sparse()})
    assert torch.equal(tensorspan.load(tmp_path / "a.zt", "torch", device="cuda")["w"].to_dense(), torch.eye(3))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.slow
def test_a_distributed_checkpoint_loads_to_the_gpu(tmp_path):
    import torch.distributed.checkpoint as dcp

    dcp.save({"a": torch.from_numpy(VALUES), "b": torch.from_numpy(VALUES[0]).T}, checkpoint_id=tmp_path, no_dist=True)
    loaded = load(tmp_path, verify=True)
    np.testing.assert_array_equal(values_of(loaded["a"]), VALUES)
    np.testing.assert_array_equal(values_of(loaded["b"]), VALUES[0].T)
