"""What was loaded does not depend on its file, and a file that changes while it is read is an error."""

import os
import threading

import numpy as np
import pytest

import tensorspan

FILES = [
    ("a.safetensors", {}),
    ("a.safetensors", {"max_shard_size": 1024}),
    ("a.zt", {}),
    ("a.zt", {"compress": True}),
    ("a.zt", {"version": "1.2"}),
    ("a.mega", {}),
    ("a.gguf", {}),
    ("a.gguf", {"max_shard_size": 1024}),
    ("a.pt", {}),
    ("a.npz", {}),
]
CHANGED = "changed while it was being read"


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"\7" * path.stat().st_size)


def truncate(path):
    os.truncate(path, 0)


@pytest.mark.parametrize("change", [overwrite, truncate])
@pytest.mark.parametrize(("name", "options"), FILES)
def test_a_change_reaches_no_array_and_fails_later_reads(tmp_path, name, options, change):
    path = tmp_path / name
    tensorspan.save(path, {"large": np.ones(2**17), "small": np.ones(4)}, sync=False, **options)
    with tensorspan.open(path) as checkpoint:
        arrays = [*tensorspan.load(path).values(), checkpoint.get("large"), *checkpoint.get_many().values()]
        for file in tmp_path.iterdir():
            change(file)
        assert all((array == 1).all() for array in arrays)
        for read in (lambda: checkpoint.get("small"), checkpoint.get_many, checkpoint.verify):
            with pytest.raises(tensorspan.FormatError, match=CHANGED):
                read()


def test_a_load_during_writes_in_place_is_never_a_mixture(tmp_path):
    path = tmp_path / "a.safetensors"
    versions = []
    for value in (1, 2):
        tensorspan.save(path, {"x": np.full(2**22, value, np.uint8)}, sync=False)
        versions.append(path.read_bytes())
    with path.open("r+b", buffering=0) as file:
        for turn in range(60):
            writer = threading.Thread(target=os.pwrite, args=(file.fileno(), versions[turn % 2], 0))
            writer.start()
            try:
                x = tensorspan.load(path)["x"]
                assert x.min() == x.max()
            except tensorspan.FormatError as error:
                assert CHANGED in str(error)
            writer.join()


def test_memory_that_a_load_reuses_is_not_a_forked_childs(tmp_path):
    for value in (1, 2):
        tensorspan.save(tmp_path / f"{value}.zt", {"x": np.full(2**20, value)}, sync=False)
    x = tensorspan.load(tmp_path / "1.zt")["x"]
    reloaded, signal = os.pipe()
    if (child := os.fork()) == 0:
        os.read(reloaded, 1)
        os._exit(0 if (x == 1).all() else 1)
    del x
    x = tensorspan.load(tmp_path / "2.zt")["x"]
    os.write(signal, b"x")
    assert os.waitpid(child, 0)[1] == 0 and (x == 2).all()


@pytest.mark.parametrize("options", [{}, {"dtype": "float16"}, {"quantize": "q8_0"}])
def test_converts_a_tensor_that_is_read_in_pieces(tmp_path, options):
    x = np.random.default_rng(0).random((4200, 1024), np.float32)
    tensorspan.save(tmp_path / "a.pt", {"x": x}, sync=False)
    tensorspan.convert(tmp_path / "a.pt", tmp_path / "b.zt", sync=False, **options)
    tensorspan.convert(tmp_path / "b.zt", tmp_path / "c.mega", sync=False, dequantize=True)
    found = tensorspan.load(tmp_path / "c.mega")["x"]
    assert np.abs(found - x).max() <= (0.005 if options else 0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.safetensors", {}),
        ("b.pt", {}),
        ("b.gguf", {}),
        ("b.npz", {}),
        ("b.npz", {"compress": 1}),
        ("b.zt", {}),
        ("b.zt", {"compress": 1}),
        ("b.zt", {"version": "1.2"}),
        ("b.zt", {"version": "1.2", "compress": 1}),
        ("b.mega", {}),
        ("b.mega", {"compress": 1}),
        ("b.mega", {"compress": 1, "shuffle": True}),
    ],
)
@pytest.mark.slow
def test_every_writer_keeps_the_values_of_tensors_that_are_read_in_pieces(tmp_path, name, options):
    x = np.arange(4200 * 1024, dtype=np.float32).reshape(4200, 1024)
    tensors = {"x": x, "same": x.copy(), "differs_at_the_end": np.where(x == x[-1, -1], 0, x)}
    tensorspan.save(tmp_path / "a.safetensors", tensors, sync=False)
    tensorspan.convert(tmp_path / "a.safetensors", tmp_path / name, sync=False, **options)
    found = tensorspan.load(tmp_path / name)
    assert [key for key in tensors if not np.array_equal(found[key], tensors[key])] == []
