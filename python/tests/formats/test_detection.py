import gzip
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorspan
from tensorspan import FormatError

PAGE = "\n<!DOCTYPE html>\n<html><head><title>404</title></head></html>"

NOT_CHECKPOINTS = {
    "it is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 352824413\n",
    "HTML": PAGE.encode(),
    "HTML or": PAGE.encode("utf-16"),
    "XML": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "Entry not found": b"Entry not found",
    "weight_map.*Invalid username": b'{"error":"Invalid username or password."}',
    "legacy PyTorch": pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2),
    "pickle": pickle.dumps({"a": 1}),
    "gzip": gzip.compress(b"x" * 100, mtime=1),
    "zeros": bytes(4096),
    "none of the formats": bytes(range(200, 256)),
}


@pytest.mark.parametrize("cause", NOT_CHECKPOINTS)
def test_a_file_that_is_no_checkpoint_is_told_for_what_it_is(tmp_path, cause):
    path = tmp_path / "model.safetensors"
    path.write_bytes(NOT_CHECKPOINTS[cause])
    with pytest.raises(FormatError, match=rf"model\.safetensors: .*{cause}"):
        tensorspan.load(path)


@pytest.mark.parametrize("name", ["safetensors", "ztensor", "mega"])
@pytest.mark.parametrize("file", ["a.safetensors", "a.zt", "a.index.json", "a"])
def test_the_format_is_found_by_content(tmp_path, name, file):
    tensorspan.save(tmp_path / "saved", {"a": np.ones(3)}, format=name, sync=False)
    assert tensorspan.open((tmp_path / "saved").rename(tmp_path / file)).format == name


@pytest.mark.parametrize("start", [b"{\0", b"<\0", b"{\n", b"\x80\x02", b"\xff\xfe", b"\0\x01", b"\x1f\x8b", b" {"])
def test_a_header_length_that_spells_another_signature_is_still_safetensors(tmp_path, start):
    header = b'{"a>":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'.ljust(int.from_bytes(start, "little"))
    (tmp_path / "a").write_bytes(start + bytes(6) + header + b"\7")
    assert tensorspan.load(tmp_path / "a")["a>"].tolist() == [7]


@pytest.mark.parametrize("extension", ["safetensors", "zt", "mega"])
def test_a_file_cut_off_anywhere_is_refused(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    tensorspan.save(path, {"a": [np.ones(3)]}, sync=False)
    size = path.stat().st_size
    for length in sorted({*range(min(size, 100)), *range(max(size - 100, 0), size)}, reverse=True):
        os.truncate(path, length)
        with pytest.raises(FormatError, match=path.name):
            tensorspan.load(path)


def test_a_missing_file_and_a_pipe_fail_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.zt"):
        tensorspan.load(tmp_path / "gone.zt")
    os.mkfifo(tmp_path / "pipe.zt")
    with pytest.raises(FormatError, match="not a regular file"):
        tensorspan.load(tmp_path / "pipe.zt")
    with pytest.raises(OSError, match="not a regular file"):
        tensorspan.save(tmp_path / "pipe.zt", {})


@pytest.mark.slow
def test_the_files_of_other_libraries_are_refused_by_name(tmp_path, oracle_python):
    python = oracle_python("flax", "h5py", "keras", "onnx")
    subprocess.run([python, Path(__file__).with_name("foreign_files.py"), tmp_path], check=True)
    paths = [*tmp_path.glob("*/*"), tmp_path / "Orbax/step/manifest.ocdbt"]
    assert len(paths) == 16
    for path in paths:
        kind = path.relative_to(tmp_path).parts[0]
        # A file is told by its content alone.
        with pytest.raises(FormatError) as raised:
            tensorspan.load(path if path.is_dir() else path.read_bytes())
        verdict = str(raised.value).replace(str(path), "")
        assert kind in verdict and "not read" in verdict, path


def test_a_checkpoint_that_holds_the_signature_of_another_format_still_loads(tmp_path):
    signatures = np.frombuffer(b"\x89HDF\r\n\x1a\n" * 1024, "uint8")
    for extension in ("safetensors", "zt", "mega", "gguf", "pt", "npz"):
        tensorspan.save(tmp_path / f"a.{extension}", {"a": signatures.view("int8")}, sync=False)
        assert tensorspan.load(tmp_path / f"a.{extension}")["a"].tobytes() == signatures.tobytes()


@pytest.mark.parametrize(
    "header",
    [(51865, 1500, 384, 6, 4, 448, 384, 6, 4, 80, 1, 80, 201), (50257, 1024, 768, 12, 12, 1, 50257)],
    ids=["whisper", "gpt-2"],
)
def test_the_ggml_file_of_another_model_is_not_called_damaged(header):
    with pytest.raises(FormatError, match="another model than LLaMA") as raised:
        tensorspan.load(b"lmgg" + np.array(header, "<u4").tobytes() + np.ones(99, "<f4").tobytes())
    assert "cut off" not in str(raised.value)
