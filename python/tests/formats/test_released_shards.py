"""Sharded checkpoints as a release wrote them. Each format's own tests read its single files."""

from pathlib import Path

import numpy as np
import pytest

import tensorspan


@pytest.mark.parametrize("name", ["safetensors", "pytorch", "mega", "gguf", "ztensor"])
def test_reads_the_released_shards(name):
    folder = Path(__file__).with_name("released") / f"{name}-shards"
    loaded = tensorspan.load(folder)
    np.testing.assert_equal(loaded, {"model": {"w": [[0, 1, 2], [3, 4, 5]], "b": [6, 7], "tied": [6, 7]}, "step": 7})
    assert loaded["model"]["tied"] is loaded["model"]["b"]
    with tensorspan.open(folder) as checkpoint:
        assert (checkpoint.format, checkpoint.metadata) == (name, {"note": "released"})
        assert checkpoint.info("model.w").file != checkpoint.info("model.b").file
