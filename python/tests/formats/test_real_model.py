"""The weights of a published model, through every format and version that can be written."""

import os

import huggingface_hub
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import tensorspan

# The download is 350 MB.
pytestmark = [pytest.mark.network, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def published():
    try:
        return huggingface_hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"Cannot download distilbert/distilgpt2: {error}")


@pytest.fixture(scope="module")
def weights(published):
    arrays = safetensors.numpy.load_file(published)
    assert sum(array.size for array in arrays.values()) > 80_000_000
    return arrays


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        assert np.array_equal(found[name].reshape(-1).view("u1"), array.reshape(-1).view("u1")), name


def test_loads_the_published_file(published, weights):
    assert_same_bits(tensorspan.load(published), weights)


def test_survives_a_chain_of_every_format_and_version(published, weights, tmp_path):
    source = published
    for name, options in [
        ("1.1.zt", {"version": "1.1"}),
        ("1.2.zt", {"version": "1.2", "compress": 1}),
        ("2.zt", {"version": "2"}),
        ("plain.mega", {}),
        ("packed.mega", {"compress": 1, "shuffle": True}),
        ("last.safetensors", {}),
    ]:
        target = tmp_path / name
        tensorspan.convert(source, target, sync=False, **options)
        assert_same_bits(tensorspan.load(target), weights)
        if source != published:
            source.unlink()
        source = target
    with safetensors.safe_open(source, "numpy") as ours, safetensors.safe_open(published, "numpy") as theirs:
        assert ours.metadata() == theirs.metadata()
    assert_same_bits(safetensors.numpy.load_file(source), weights)
    source.unlink()
