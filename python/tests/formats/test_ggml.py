"""The containers that came before GGUF."""

import numpy as np
import pytest
from gguf_files import ggml_bytes

import tensorspan
from tensorspan import TensorspanError

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
TENSORS = [("single", [3, 2], 0, VALUES.tobytes()), ("half", [3, 2], 1, VALUES.astype("f2").tobytes())]
HEADER = {"n_vocab": 3, "n_embd": 64, "n_mult": 256, "n_head": 2, "n_layer": 1, "n_rot": 32, "ftype": 1}


@pytest.mark.parametrize(("magic", "version"), [("ggml", 0), ("ggmf", 1), ("ggjt", 1), ("ggjt", 2), ("ggjt", 3)])
def test_each_container_is_read_and_converts_to_gguf(tmp_path, magic, version):
    (tmp_path / "x.bin").write_bytes(ggml_bytes(magic, version, TENSORS))
    checkpoint = tensorspan.open(tmp_path / "x.bin")
    assert (checkpoint.format, checkpoint.version) == ("ggml", f"{magic} {version}" if version else magic)
    tensorspan.convert(tmp_path / "x.bin", tmp_path / "x.gguf")
    scores = {"tokenizer.ggml.scores": [0, -1, -2]} if version else {}
    for name in ("x.bin", "x.gguf"):
        np.testing.assert_equal(tensorspan.load(tmp_path / name), {"single": VALUES, "half": VALUES})
        metadata = tensorspan.open(tmp_path / name).metadata
        assert metadata == {**HEADER, "tokenizer.ggml.tokens": ["a", "", b"\xff"], **scores}


@pytest.mark.parametrize(
    ("version", "name", "kind", "size", "is_read"),
    [(1, "q5_0", 6, 22, False), (2, "q5_0", 6, 22, True), (2, "q4_0", 2, 20, False), (3, "q4_0", 2, 18, True)],
)
def test_blocks_in_a_former_layout_are_listed_and_refused(tmp_path, version, name, kind, size, is_read):
    blocks = bytes(range(8 * size))
    (tmp_path / "x.bin").write_bytes(ggml_bytes("ggjt", version, [("q", [32, 8], kind, blocks), *TENSORS]))
    checkpoint = tensorspan.open(tmp_path / "x.bin")
    assert checkpoint.info("q").dtype == name
    np.testing.assert_array_equal(checkpoint.get("single"), VALUES)
    if is_read:
        assert checkpoint.get("q").blocks.tobytes() == blocks
    else:
        with pytest.raises(TensorspanError, match=f'"q" from .*ggjt {version} files, {name} has a former encoding'):
            checkpoint.get("q")


def test_reads_the_sample(samples):
    metadata = tensorspan.open(samples / "ggml" / "vocab-ggjt-v1.bin").metadata
    assert [metadata[key] for key in HEADER] == [32000, 4096, 256, 32, 32, 128, 1]
    assert [metadata["tokenizer.ggml.tokens"][at] for at in (1, 3, 258, 1000)] == ["", "\0", b"\xff", "ied"]
    assert metadata["tokenizer.ggml.scores"][1000] == -741
