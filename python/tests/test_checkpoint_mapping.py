from collections.abc import Mapping

import numpy
import pytest
import torch

import tensorspan
from tensorspan import FormatError


@pytest.fixture
def path(tmp_path):
    tensorspan.save(
        tmp_path / "a.mega", {"weight": numpy.eye(2, dtype="f4"), "bias": numpy.full(2, 7, "f4")}, sync=False
    )
    return tmp_path / "a.mega"


def test_a_checkpoint_is_a_mapping(path):
    checkpoint = tensorspan.open(path)
    assert isinstance(checkpoint, Mapping)
    assert list(checkpoint.keys()) == list(dict(**checkpoint)) == ["weight", "bias"]
    assert [value.shape for value in checkpoint.values()] == [(2, 2), (2,)]
    assert checkpoint["bias"].tolist() == checkpoint.get("bias", numpy.ones(2)).tolist() == [7, 7]
    assert [checkpoint.get("other"), checkpoint.get("other", 3), checkpoint.get([], default=4)] == [None, 3, 4]
    assert list(tensorspan.load(tensorspan.serialize(checkpoint))) == ["weight", "bias"]


def test_a_module_loads_its_state_from_a_checkpoint(path):
    model = torch.nn.Linear(2, 2)
    model.load_state_dict(tensorspan.open(path, "torch"))
    assert model.bias.tolist() == [7, 7]


def test_get_verifies_when_asked_by_name_or_by_position(path):
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    checkpoint = tensorspan.open(path)
    assert checkpoint.get("bias").shape == (2,)
    for read in (lambda: checkpoint.get("bias", verify=True), lambda: checkpoint.get("bias", True)):
        with pytest.raises(FormatError, match="crc32"):
            read()


def test_comparing_hashing_and_showing_read_no_tensor(path):
    checkpoint, other = tensorspan.open(path), tensorspan.open(path)
    # From here on, any read fails.
    path.write_bytes(b"")
    assert checkpoint != other
    assert checkpoint in {checkpoint: 1}
    assert checkpoint in [other, {}, checkpoint]
    assert "bias" in checkpoint.keys()  # noqa: SIM118
    assert "2 tensors" in repr(checkpoint)
    assert "first" in repr(tensorspan.show({"first": checkpoint}))
