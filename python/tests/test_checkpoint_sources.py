import errno
import gc
import gzip
import io
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit

import fsspec
import numpy
import pytest
import torch
import urllib3

import tensorspan
from tensorspan._checkpoint import sources

ARRAYS = {
    name: numpy.random.default_rng(size).random(size) for name, size in {"a": 700_000, "b": 3, "c": 99_000}.items()
}


def assert_whole(arrays):
    assert arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        numpy.testing.assert_array_equal(arrays[name], array)


class Counted(io.BytesIO):
    given = 0
    reads = 0

    def read(self, size=-1):
        self.reads += 1
        data = super().read(min(size, 50_000))
        self.given += len(data)
        return data


class OnlyRead:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def after_a_prefix(data):
    file = Counted(b"prefix" + data)
    file.seek(6)
    return file


def in_fsspec(data):
    system = fsspec.filesystem("memory")
    system.pipe("/model", data)
    return system.open("/model")


SOURCES = [bytes, bytearray, memoryview, io.BytesIO, Counted, OnlyRead, after_a_prefix, in_fsspec]


@pytest.fixture
def path(tmp_path):
    tensorspan.save(tmp_path / "a.safetensors", ARRAYS, sync=False)
    return tmp_path / "a.safetensors"


@pytest.mark.parametrize("extension", ["safetensors", "pt", "npz", "gguf", "zt", "mega"])
def test_each_source_loads_opens_and_converts(tmp_path, extension):
    tensorspan.save(tmp_path / f"a.{extension}", ARRAYS, sync=False)
    data = (tmp_path / f"a.{extension}").read_bytes()
    for source_of in SOURCES:
        assert_whole(tensorspan.load(source_of(data)))
        assert_whole(tensorspan.open(source_of(data), mmap=True).get_many(verify=True))
        tensorspan.convert(source_of(data), tmp_path / "b.zt", sync=False)
        assert_whole(tensorspan.load(tmp_path / "b.zt"))
        for size in (0, 3, 20, 100_000):
            with pytest.raises(tensorspan.FormatError):
                tensorspan.load(source_of(data[:size]))


def test_a_seekable_file_is_read_only_where_needed(path):
    file = Counted(path.read_bytes())
    checkpoint = tensorspan.open(file)
    repr(checkpoint._repr_mimebundle_())
    assert file.given < 4096
    file.given = 0
    checkpoint.get("c")
    assert file.given == ARRAYS["c"].nbytes
    with ThreadPoolExecutor(4) as threads:
        for arrays in threads.map(lambda _: checkpoint.get_many(), range(8)):
            assert_whole(arrays)

    alive = weakref.ref(file)
    del file
    checkpoint.close()
    gc.collect()
    assert alive() is None


def test_a_pytorch_file_opens_without_a_read_for_each_tensor(tmp_path):
    state = {f"t{size}": torch.arange(size, dtype=torch.uint8) for size in range(5000, 5200)}
    torch.save(state, tmp_path / "theirs.pt")
    torch.save(state, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    tensorspan.save(tmp_path / "ours.pt", state, sync=False)
    with zipfile.ZipFile(tmp_path / "theirs.pt") as source, zipfile.ZipFile(tmp_path / "unaligned.pt", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name))

    for name in ("theirs.pt", "ours.pt", "unaligned.pt", "legacy.pt"):
        file = Counted((tmp_path / name).read_bytes())
        checkpoint, local = tensorspan.open(file), tensorspan.open(tmp_path / name)
        assert [checkpoint.info(each).offset for each in state] == [local.info(each).offset for each in state]
        assert file.reads < 30 or name in ("unaligned.pt", "legacy.pt")


def test_a_real_file_and_memory_may_be_closed_or_reused(path):
    data = bytearray(path.read_bytes())
    with path.open("rb") as file, io.BytesIO(data) as memory:
        checkpoints = [tensorspan.open(source) for source in (file, memory, data)]
    data[:] = bytes(len(data))
    for checkpoint in checkpoints:
        assert_whole(checkpoint.get_many())
    path.write_bytes(b"other")
    with pytest.raises(tensorspan.FormatError, match="changed"):
        checkpoints[0].get("a")


def test_a_long_stream_goes_to_a_file_that_is_closed(path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_IN_MEMORY", 2 << 20)
    before = len(os.listdir("/dev/fd"))
    with tensorspan.open(OnlyRead(path.read_bytes())) as checkpoint:
        assert len(os.listdir("/dev/fd")) == before + 1
        assert_whole(checkpoint.get_many())
    assert len(os.listdir("/dev/fd")) == before


def test_a_compressed_stream_loads_unless_it_is_cut_off(path):
    packed = gzip.compress(path.read_bytes(), 1)
    assert_whole(tensorspan.load(gzip.open(io.BytesIO(packed))))  # noqa: SIM115
    with pytest.raises(tensorspan.FormatError, match="cut off"):
        tensorspan.load(gzip.open(io.BytesIO(packed[:-5000])))  # noqa: SIM115


def test_shards_are_found_through_fsspec_and_no_other_file_object(tmp_path, monkeypatch):
    tensorspan.save(tmp_path / "m.safetensors", ARRAYS, max_shard_size=1000, sync=False)
    system = fsspec.filesystem("dir", path=str(tmp_path), target_protocol="file")
    memory = fsspec.filesystem("memory")
    for name in os.listdir(tmp_path):
        memory.pipe(f"/sharded/{name}", system.cat(name))
    assert_whole(tensorspan.load(memory.open("/sharded/m.safetensors.index.json")))
    memory.rm("/sharded/m-00001-of-00003.safetensors")
    with pytest.raises(tensorspan.FormatError, match="is missing"):
        tensorspan.load(memory.open("/sharded/m.safetensors.index.json"))

    monkeypatch.chdir(tmp_path)
    with open("m.safetensors.index.json", "rb") as file:
        for source in (file, (tmp_path / file.name).read_bytes()):
            with pytest.raises(tensorspan.TensorspanError, match="must be given by its path"):
                tensorspan.load(source)


@pytest.mark.parametrize("raised", [OSError(errno.EACCES, "denied"), KeyboardInterrupt()])
def test_what_a_file_object_raises_comes_out_as_it_is(path, raised):
    file = Counted(path.read_bytes())
    checkpoint = tensorspan.open(file)

    def fail(size):
        raise raised

    file.read = fail
    for name in ARRAYS:
        with pytest.raises(type(raised)) as caught:
            checkpoint.get(name)
        assert caught.value is raised


def test_a_file_object_is_used_only_by_the_calling_thread(path, tmp_path):
    database = sqlite3.connect(":memory:")
    database.execute("create table models as select ? as data", [path.read_bytes()])
    assert_whole(tensorspan.load(database.blobopen("models", "data", 1)))
    tensorspan.convert(database.blobopen("models", "data", 1), tmp_path / "b.zt", compress=True, sync=False)
    assert_whole(tensorspan.load(tmp_path / "b.zt"))
    database.close()


def test_a_signal_interrupts_a_read_that_waits(path):
    file = Counted(path.read_bytes())
    checkpoint = tensorspan.open(file)
    has_waited_in_vain = []

    def wait(size):
        os.kill(os.getpid(), signal.SIGINT)
        has_waited_in_vain.append(not threading.Event().wait(5))

    file.read = wait
    with pytest.raises(KeyboardInterrupt):
        checkpoint.get("a")
    assert not has_waited_in_vain


def test_a_program_ends_while_its_daemon_threads_read_and_write_file_objects(path):
    script = """
import io, sys, threading, time, tensorspan
data = open(sys.argv[1], "rb").read()
arrays = tensorspan.load(data)
class File(io.BytesIO): pass
def repeat(work):
    while True: work()
load, save = tensorspan.load, tensorspan.save
for work in (lambda: load(File(data)), lambda: load(data), lambda: save(File(), arrays)):
    threading.Thread(target=repeat, args=[work], daemon=True).start()
time.sleep(0.1)
"""
    ended = subprocess.run([sys.executable, "-c", script, path], capture_output=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_body_that_ends_early_is_cut_off():
    body = urllib3.HTTPResponse(io.BytesIO(bytes(9)), {"content-length": "99"}, 200, preload_content=False)
    with pytest.raises(tensorspan.FormatError, match=r"cut off .* 90 more expected"):
        tensorspan.load(body)


def test_an_async_file_is_refused():
    class File:
        async def read(self, size): ...
        async def write(self, data): ...

    for use in (tensorspan.load, lambda file: tensorspan.save(file, ARRAYS)):
        with pytest.raises(tensorspan.TensorspanError, match="not async"):
            use(File())


@pytest.mark.parametrize("query", ["?folder-token", "?signature"])
def test_shards_are_found_beside_a_url_that_cannot_seek(tmp_path, query):
    tensorspan.save(tmp_path / "m#1.safetensors", ARRAYS, max_shard_size=1000, sync=False)

    class Server(fsspec.AbstractFileSystem):
        def open(self, path, *_, **__):
            url = urlsplit(path)
            if url.query != ("folder-token" if "token" in query else "signature" * ("index" in path)):
                raise FileNotFoundError(path)
            file = OnlyRead((tmp_path / unquote(url.path[1:])).read_bytes())
            file.fs, file.path, file.close = self, path, lambda: None
            return file

    assert_whole(tensorspan.load(Server().open(f"https://host/m%231.safetensors.index.json{query}")))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_real_file_but_no_other_file_object(path):
    with path.open("rb") as file:
        real, other = tensorspan.open(file), tensorspan.open(Counted(path.read_bytes()))
    if (pid := os.fork()) == 0:
        try:
            assert_whole(real.get_many())
            other.get("b")
        except tensorspan.TensorspanError as error:
            os._exit(0 if error.code == "ERR_UNSUPPORTED" else 1)
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0


def test_mistakes_are_named(path):
    with pytest.raises(tensorspan.FormatError, match=r"os\.fsdecode"):
        tensorspan.load(os.fsencode(path))
    with path.open() as text, pytest.raises(tensorspan.TensorspanError, match='mode "rb"'):
        tensorspan.load(text)
    with path.open("rb") as file, pytest.raises(tensorspan.FormatError, match=r"seek\(0\)"):
        file.read()
        tensorspan.load(file)
    with pytest.raises(tensorspan.TensorspanError, match="has been closed"):
        tensorspan.load(file)
    with pytest.raises(FileNotFoundError, match="fsspec") as caught:
        tensorspan.load("s3://user:SECRET@bucket/a.pt?sig=SECRET")
    assert "SECRET" not in repr(caught.value)

    named = Counted(b"nothing of use")
    named.path = "https://user:SECRET@host/a.pt?sig=SECRET"
    with pytest.raises(tensorspan.FormatError, match=r"Cannot read https://host/a\.pt: "):
        tensorspan.load(named)


def test_a_checkpoint_hides_no_value_of_a_nested_file(tmp_path):
    state = {"epoch": 3, "state_dict": torch.nn.Linear(1, 1).state_dict(keep_vars=True), "table": numpy.ones(1)}
    torch.save(state, tmp_path / "a.pt")
    checkpoint = tensorspan.open(tmp_path / "a.pt")
    assert checkpoint.get("absent", 0) == 0
    for key in ("epoch", "state_dict"):
        with pytest.raises(KeyError, match=r"tensorspan\.load gives"):
            checkpoint.get(key, 0)
    copy = tensorspan.load(tensorspan.serialize(checkpoint))
    assert (copy["epoch"], list(copy["state_dict"])) == (3, ["weight", "bias"])
