import gzip
import io
import os
import threading
from urllib.parse import urlsplit

import fsspec
import numpy
import pytest

import tensorspan
from tensorspan import TensorspanError

VALUE = {"large": numpy.arange(1_200_000, dtype="float32"), "nested": [numpy.eye(3).T, 1.5]}


@pytest.mark.parametrize("format", ["safetensors", "ztensor", "mega", "gguf", "pytorch", "npz"])
def test_bytes_and_a_file_object_equal_a_file(tmp_path, format):
    tensorspan.save(tmp_path / "file", VALUE, format=format, sync=False)
    file = io.BytesIO()
    file.write(b"before")
    tensorspan.save(file, VALUE, format=format)
    assert file.getvalue() == b"before" + (tmp_path / "file").read_bytes()
    assert tensorspan.serialize(VALUE, format=format) == file.getvalue()[6:]


def test_mega_pads_a_tensor_that_ends_like_an_overlay_in_bytes_as_in_a_file(tmp_path):
    value = {"a": numpy.frombuffer(b"MGTF".ljust(68, b"\0"), "uint8")}
    tensorspan.save(tmp_path / "a.mega", value)
    data = tensorspan.serialize(value, format="mega")
    assert (data, data[-69:-1]) == ((tmp_path / "a.mega").read_bytes(), value["a"].tobytes())


def test_the_name_of_a_file_object_may_tell_the_format(tmp_path):
    with open(tmp_path / "a.pt", "wb") as file:
        tensorspan.save(file, VALUE)
        assert tensorspan.open(tmp_path / "a.pt").format == "pytorch"
    for url in ("memory://a.npz", f"file://{tmp_path}/a.npz"):
        with fsspec.open(url, "wb") as file:
            tensorspan.save(file, VALUE)
        with fsspec.open(url) as file:
            assert tensorspan.open(file).format == "npz"
    with gzip.open(tmp_path / "a.gz", "wb", 1) as file:
        tensorspan.save(file, {"a": numpy.ones(1)})
    assert tensorspan.open(gzip.decompress((tmp_path / "a.gz").read_bytes())).format == "safetensors"


def test_a_pipe_and_a_file_that_takes_a_part_of_each_write_get_every_byte():
    class Sipping(io.BytesIO):
        def write(self, data):
            return super().write(data[:700_001])

    sipping, received = Sipping(), []
    tensorspan.save(sipping, VALUE)
    ends = os.pipe()
    with open(ends[0], "rb") as source, open(ends[1], "wb", buffering=0) as pipe:
        reader = threading.Thread(target=lambda: received.append(source.read()))
        reader.start()
        tensorspan.save(pipe, VALUE)
        pipe.close()
        reader.join()
    assert received == [sipping.getvalue()] == [tensorspan.serialize(VALUE)]


def test_progress_ends_at_the_size_of_the_file():
    file, reports, others = io.BytesIO(), [], []
    tensorspan.save(file, VALUE, progress=lambda *report: reports.append(report))
    tensorspan.serialize(VALUE, progress=lambda *report: others.append(report))
    assert reports[-1] == others[-1] == (file.tell(), file.tell())


def test_a_refusal_comes_before_any_byte():
    file = io.BytesIO()
    for value, options in (({**VALUE, "z": numpy.ones(1, "complex128")}, {}), (VALUE, {"max_shard_size": 10})):
        with pytest.raises(TensorspanError, match=r"no dtype|need a path"):
            tensorspan.save(file, value, **options)
    assert file.tell() == 0
    with pytest.raises(TensorspanError, match="binary file"):
        tensorspan.save(io.StringIO(), VALUE)


def test_what_a_file_raises_stops_the_save_and_its_thread():
    threads = len(os.listdir("/proc/self/task"))
    ends = os.pipe()
    os.close(ends[0])
    with open(ends[1], "wb", buffering=0) as pipe:
        for _ in range(10):
            with pytest.raises(BrokenPipeError):
                tensorspan.save(pipe, VALUE)
    assert len(os.listdir("/proc/self/task")) < threads + 5


def test_a_url_is_refused_with_none_of_its_credentials():
    url = "https://me:secret@127.0.0.1/a.safetensors?token=secret"
    source = tensorspan.serialize(VALUE)
    for attempt in (
        lambda: tensorspan.save(url, {}),
        lambda: tensorspan.Writer(url),
        lambda: tensorspan.convert(source, url),
    ):
        with pytest.raises(TensorspanError, match=r"^(?!.*secret).*127.0.0.1/a.safetensors"):
            attempt()
    with pytest.raises(TensorspanError, match=r"^(?!.*secret).*to be a path"):
        tensorspan.save(urlsplit(url), {})


@pytest.mark.slow
def test_a_tensor_of_over_2_gib_reaches_a_file_object_in_small_chunks():
    class Counter:
        def write(self, data):
            sizes.append(len(data))
            self.last = data[-1]

    sizes, counter, array = [], Counter(), numpy.zeros(2**31 + 5, "uint8")
    array[-1] = 7
    tensorspan.save(counter, array, format="npy")
    assert (sum(sizes), max(sizes), counter.last) == (128 + array.size, 4 << 20, 7)
