"""A save that fails, is aborted or is killed leaves the old checkpoint whole, and any save takes little memory."""

import os
import stat
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from safetensors import safe_open

import tensorspan
from tensorspan import _native

EXTENSIONS = ["safetensors", "zt", "mega", "gguf"]
PRELUDE = """
import errno, os, random, resource, signal, sys, time
import numpy as np
import tensorspan

folder = sys.argv[1]
paths = [f"{folder}/model.{extension}" for extension in ("safetensors", "zt", "mega", "gguf")]

def save(path, value, length=1000, shards=1, **options):
    tensors = {name: np.full(length - at, value, np.int32) for at, name in enumerate("abcdef")}
    size = 24 * length // shards if shards > 1 else None
    tensorspan.save(path, tensors, metadata={"value": value}, max_shard_size=size, **options)

def peak():
    # Unlike ru_maxrss, this does not start from the parent's peak.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

def value_in(path):
    with tensorspan.open(path) as checkpoint:
        assert sorted(checkpoint.names) == list("abcdef")
        for tensor in checkpoint.get_many(checkpoint.names, verify=True).values():
            assert (tensor == checkpoint.metadata["value"]).all(), "a mix of two saves"
        return checkpoint.metadata["value"]

def fails_and_keeps_the_old(cause):
    for path in paths:
        for old_shards in (1, 2):
            for new_shards in (1, 2):
                save(path, 1, shards=old_shards)
                before = sorted(os.listdir(folder))
                loaded = tensorspan.load(path)
                try:
                    save(path, 2, length=2**19, shards=new_shards)
                    raise AssertionError("saved")
                except OSError as error:
                    assert error.errno == cause and "model" in str(error), error
                assert value_in(path) == 1 and sorted(os.listdir(folder)) == before
                assert all((tensor == 1).all() for tensor in loaded.values())
"""


def run(folder, script, mount=None):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), str(folder)]
    if mount:
        as_root = ["--map-root-user"] if os.getuid() != 0 else []
        private = ["unshare", *as_root, "--mount", "sh", "-c", f'{mount} && exec "$@"', str(folder)]
        probe = subprocess.run(["sh", "-c", '"$@"', "sh", *private, "true"], capture_output=True, text=True)
        if probe.returncode != 0:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"This system gives no mount namespace: {probe.stderr}")
        command = private + command
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("size", [None, 2**16])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_saving_over_a_loaded_file_leaves_the_loaded_tensors(tmp_path, extension, size):
    path = tmp_path / f"a.{extension}"
    tensorspan.save(path, {"a": np.full(2**14, 1), "b": np.full(2**14, 2)}, max_shard_size=size)
    old = tensorspan.load(path)
    tensorspan.save(path, {"a": old["b"], "b": old["a"][::2]}, max_shard_size=size)
    new = tensorspan.load(path)
    assert [np.unique(each).tolist() for each in (old["a"], old["b"], new["a"], new["b"])] == [[1], [2], [2], [1]]


@pytest.mark.slow
def test_a_reader_and_a_kill_at_any_moment_find_one_whole_checkpoint(tmp_path):
    script = """
    random.seed(1)
    for path in paths:
        save(path, 0)
        loaded = tensorspan.load(path)
        seen = set()
        for round in range(25):
            if (child := os.fork()) == 0:
                for value in range(round * 10_000, round * 10_000 + 5000):
                    save(path, value, shards=random.choice([1, 2, 2, 3]), sync=False)
                os._exit(1)
            try:
                until = time.monotonic() + random.uniform(0.002, 0.03)
                while time.monotonic() < until or value_in(path) < round * 10_000:
                    seen.add(value_in(path))
                    assert os.waitpid(child, os.WNOHANG)[0] == 0
            finally:
                os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            seen.add(value_in(path))
        assert len(seen) >= 25 and not any(tensor.any() for tensor in loaded.values())
    """
    run(tmp_path, script)


@pytest.mark.skipif(not _native.system_features()["unnamedFiles"], reason="each new file has a hidden name here")
def test_a_kill_while_the_data_is_written_leaves_no_litter(tmp_path):
    script = """
    for path in paths:
        save(path, 1)
    before = sorted(os.listdir(folder))
    for path in paths:
        for size in (None, 2**20):
            if (child := os.fork()) == 0:
                writer = tensorspan.Writer(path, max_shard_size=size, sync=False)
                for name in "abc":
                    writer.add(name, np.ones(2**17))
                os.kill(os.getpid(), signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            assert value_in(path) == 1 and sorted(os.listdir(folder)) == before, os.listdir(folder)
    """
    run(tmp_path, script)


def test_the_next_save_removes_the_temporary_files_of_a_killed_one_and_of_no_running_one(tmp_path):
    script = """
    def start(path):
        writer = tensorspan.Writer(path, max_shard_size=1, sync=False)
        for at in range(40):
            writer.add(str(at), np.ones(1))
        return writer

    def hidden():
        return [name for name in os.listdir(folder) if name.startswith(".")]

    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    open(f"{folder}/.notes.123.tmp", "w").close()
    if (child := os.fork()) == 0:
        writer = start(paths[0])
        os.kill(os.getpid(), signal.SIGSTOP)
    os.waitpid(child, os.WUNTRACED)
    try:
        running = hidden()
        save(paths[1], 1)
        save(paths[1], 2)
        assert len(running) > 20 and sorted(hidden()) == sorted(running)
    finally:
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    save(paths[2], 1)
    assert hidden() == [".notes.123.tmp"]
    """
    run(tmp_path, script)


def test_two_processes_saving_shards_to_one_path_leave_one_whole_set(tmp_path):
    script = """
    child = os.fork()
    for value in range(60):
        save(paths[0], 2 * value + (child == 0), shards=1 + value % 3, sync=False)
        value_in(paths[0])
    if child == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0 and value_in(paths[0]) >= 118 and len(os.listdir(folder)) == 4
    """
    run(tmp_path, script)


def test_a_full_disk_is_an_error_that_keeps_the_old_checkpoint(tmp_path):
    run(tmp_path, "fails_and_keeps_the_old(errno.ENOSPC)", mount='mount -t tmpfs -o size=8m none "$0"')


def test_a_limit_on_file_size_is_an_error_also_where_files_need_temporary_names(tmp_path):
    script = """
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    fails_and_keeps_the_old(errno.EFBIG)
    writer = tensorspan.Writer(paths[0])
    assert any(name.endswith(".tmp") for name in os.listdir(folder))
    """
    run(tmp_path, script, mount="mount -t tmpfs none /proc")


def test_more_shards_than_descriptors_can_be_saved(tmp_path):
    script = """
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    tensorspan.save(folder, {str(at): np.full(1, at) for at in range(200)}, max_shard_size=1, sync=False)
    """
    run(tmp_path, script)
    assert len(os.listdir(tmp_path)) == 201
    assert [tensor.item() for tensor in tensorspan.load(tmp_path).values()] == list(range(200))


@pytest.mark.parametrize("size", [None, 64])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_aborted_writer_leaves_the_old_checkpoint(tmp_path, extension, size):
    path = tmp_path / f"a.{extension}"
    tensorspan.save(path, {"a": np.ones(8), "b": np.ones(8)}, max_shard_size=size, sync=False)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    writer = tensorspan.Writer(path, max_shard_size=size, sync=False)
    for name in "abc":
        writer.add(name, np.zeros(8))
    writer.abort()
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_new_files_have_the_mode_of_the_old(tmp_path):
    path = tmp_path / "a.safetensors"
    path.touch(0o600)
    for size in (None, 8, 8, None):
        tensorspan.save(path, {"a": np.ones(1), "b": np.ones(1)}, max_shard_size=size)
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


def test_a_link_is_replaced_and_its_target_kept(tmp_path):
    (tmp_path / "blob").write_bytes(b"old")
    (tmp_path / "a.zt").symlink_to("blob")
    tensorspan.save(tmp_path / "a.zt", {"a": np.ones(1)})
    assert (tmp_path / "blob").read_bytes() == b"old"
    assert list(tensorspan.load(tmp_path / "a.zt")) == ["a"]


def test_a_writer_keeps_its_place_when_the_working_folder_changes(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path)
    with tensorspan.Writer("a.mega", max_shard_size=8) as writer:
        monkeypatch.chdir("other")
        writer.add("a", np.ones(1))
        writer.add("b", np.ones(1))
    assert list(tensorspan.load(tmp_path / "a.mega")) == ["a", "b"]


def test_a_missing_folder_is_reported(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone/a\.zt"):
        tensorspan.save(tmp_path / "gone" / "a.zt", {})


@pytest.mark.slow
def test_two_gibibytes_with_a_tie_and_a_transpose_are_saved_in_bounded_memory(tmp_path):
    script = """
    embeddings = np.arange(2**25, dtype=np.int32).reshape(2**13, 2**12)
    state = {"wte.weight": embeddings, "transposed": embeddings.T, "lm_head.weight": embeddings}
    state |= {f"layer.{at}": embeddings[at * 64 :][: 2**10] for at in range(112)}
    before = peak()
    tensorspan.save(paths[0], state, sync=False)
    assert peak() - before < 64 * 2**20, peak() - before
    assert 2**31 < os.path.getsize(paths[0]) < 2**31 + 2**20
    """
    try:
        run(tmp_path, script)
        with safe_open(tmp_path / "model.safetensors", "numpy") as file:
            assert np.array_equal(file.get_slice("transposed")[7:8], file.get_slice("wte.weight")[:, 7:8].T)
    finally:
        for file in tmp_path.iterdir():
            file.unlink()


def test_a_tebibyte_of_chunks_starts_and_stops_without_its_header_being_built(tmp_path):
    script = """
    def stop(done, total):
        if done > 0:
            raise InterruptedError

    before = peak()
    try:
        tensorspan.save(paths[2], {"x": np.broadcast_to(np.ones(2**10), (2**27, 2**10))}, compress=1, progress=stop)
    except InterruptedError:
        pass
    # A million chunks take 64 MiB, and their header 88 more.
    assert peak() - before < 128 * 2**20 and os.listdir(folder) == [], peak() - before
    """
    run(tmp_path, script)


def test_converting_takes_bounded_memory(tmp_path):
    script = """
    with tensorspan.Writer(paths[0], sync=False) as writer:
        for at in range(40):
            writer.add(str(at), np.full(2**20, at, np.int32))
    before = peak()
    for name, compress in [("ztensor", 1), ("mega", None), ("safetensors", None)]:
        tensorspan.convert(paths[0], paths[0], format=name, compress=compress, sync=False)
        assert peak() - before < 64 * 2**20, (name, peak() - before)
    assert tensorspan.open(paths[0]).get("39")[-1] == 39
    os.remove(paths[0])
    """
    run(tmp_path, script)
