"""A file of several checkpoints in a row is refused as that, and never taken for one of them."""

import io
import pickle

import numpy as np
import pytest
import torch

import tensorspan
from tensorspan import FormatError

SAVERS = {
    "torch": lambda file, array: torch.save({"w": torch.from_numpy(array)}, file),
    "npz": lambda file, array: np.savez(file, w=array),
    "deflated": lambda file, array: np.savez_compressed(file, w=array),
    "empty npz": lambda file, array: np.savez(file),
    "npy": np.save,
    "text": lambda file, array: np.save(file, array.astype(str)),
    "objects": lambda file, array: np.save(file, array.astype(str).astype(object)),
    "pickle": lambda file, array: pickle.dump(array.tolist(), file),
}
SIZES = [(4, 4), (4, 4, 4), (3000, 4), (4, 3000)]


def assert_refused(path):
    with pytest.raises(FormatError, match=r"several .*in a row") as caught:
        tensorspan.load(path)
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("name", [name for name in SAVERS if name != "pickle"])
def test_saving_repeatedly_to_one_handle_is_refused_by_name(tmp_path, name, sizes):
    with (tmp_path / "one").open("wb") as one, (tmp_path / "joined").open("wb") as joined:
        for value, size in enumerate(sizes):
            SAVERS[name](one, np.full(size, value))
            SAVERS[name](apart := io.BytesIO(), np.full(size, value))
            joined.write(apart.getvalue())
    assert_refused(tmp_path / "one")
    assert_refused(tmp_path / "joined")


@pytest.mark.parametrize(
    "names",
    [("torch", "npz"), ("npz", "torch"), ("torch", "npy"), ("torch", "pickle"), ("npy", "npz"), ("npz", "empty npz")],
)
def test_different_kinds_in_a_row_are_refused_too(tmp_path, names):
    with (tmp_path / "a").open("wb") as file:
        for name in names:
            SAVERS[name](file, np.ones(4))
    assert_refused(tmp_path / "a")


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(
    ("extension", "version"),
    [("safetensors", None), ("gguf", None), ("mega", None), ("zt", "2"), ("zt", "1.2"), ("zt", "1.1")],
)
def test_joined_files_of_the_other_formats_are_refused_by_name(tmp_path, extension, version, sizes):
    with (tmp_path / "joined").open("wb") as joined:
        for value, size in enumerate(sizes):
            tensorspan.save(
                path := tmp_path / f"a.{extension}", {"w": np.full(size, value)}, version=version, sync=False
            )
            joined.write(path.read_bytes())
    assert_refused(tmp_path / "joined")


def test_an_archive_with_another_inside_or_with_padding_after_it_loads(tmp_path):
    np.savez(inner := io.BytesIO(), w=np.ones(2))
    np.savez(tmp_path / "a.npz", inner=np.frombuffer(inner.getvalue(), "uint8"))
    with (tmp_path / "a.npz").open("ab") as file:
        file.write(bytes(100))
    assert tensorspan.load(tmp_path / "a.npz")["inner"].tobytes() == inner.getvalue()
