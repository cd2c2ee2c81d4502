"""Progress, interruption, threads and forks."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from forks import succeeds_in_a_fork

import tensorspan
from tensorspan import Cancelled, TensorspanError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork\\(\\)")

# A terabyte that takes no memory and little disk: saving it can only end by being stopped.
ENDLESS = {"x": np.broadcast_to(np.zeros(1 << 20, "uint8"), (1 << 20, 1 << 20))}


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.zt"
    tensorspan.save(path, {"old": np.arange(3)})
    yield path
    assert os.listdir(tmp_path) == [path.name]
    assert tensorspan.load(path)["old"].tolist() == [0, 1, 2]


def test_progress_rises_to_the_total_on_the_calling_thread(any_path):
    value = {f"t{index}": np.full(1 << 18, index) for index in range(4)}

    def write(progress):
        with tensorspan.Writer(any_path, sync=False, progress=progress) as writer:
            for name, array in value.items():
                writer.add(name, array)

    for run in (
        write,
        lambda progress: tensorspan.save(any_path, value, sync=False, progress=progress),
        lambda progress: tensorspan.load(any_path, progress=progress),
        lambda progress: tensorspan.open(any_path).verify(progress=progress),
        lambda progress: tensorspan.convert(any_path, any_path.with_name("b.zt"), sync=False, progress=progress),
    ):
        calls = []
        run(lambda done, total, calls=calls: calls.append((done, total, threading.get_ident())))
        assert [call[0] for call in calls] == sorted(call[0] for call in calls)
        assert all(done <= total and thread == threading.get_ident() for done, total, thread in calls)
        assert calls[-1][0] == calls[-1][1] >= 8 << 20


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Cancelled])
def test_a_signal_stops_a_save_while_other_threads_run(old, stop):
    def handler(*_):
        raise stop

    previous = signal.signal(signal.SIGUSR2, handler)
    # The timer can only fire if the save has let go of the GIL.
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR2))
    try:
        with pytest.raises(stop):
            timer.start()
            tensorspan.save(old, ENDLESS, version="1.2", compress=1)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR2, previous)


def test_what_progress_raises_stops_a_save(old):
    with pytest.raises(ZeroDivisionError):
        tensorspan.save(old, ENDLESS, version="1.2", compress=1, progress=lambda *_: 1 / 0)


def test_a_writer_that_was_interrupted_cannot_finish(old):
    writer = tensorspan.Writer(old, version="1.2", compress=1, progress=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        writer.add("x", ENDLESS["x"])
    with pytest.raises(TensorspanError, match="has failed"):
        writer.finish()


def test_a_writer_refuses_its_own_progress_function(old):
    writer = tensorspan.Writer(old, progress=lambda *_: writer.abort())
    with pytest.raises(TensorspanError, match="its own progress"), writer:
        writer.add("x", np.ones(1))


def test_threads_share_a_writer_and_a_checkpoint(any_path):
    with ThreadPoolExecutor(4) as pool:
        with tensorspan.Writer(any_path, sync=False) as writer:
            list(pool.map(lambda index: writer.add(str(index), np.full(100, index)), range(200)))
        with tensorspan.open(any_path) as checkpoint:
            assert list(pool.map(lambda index: checkpoint.get(str(index))[-1], range(200))) == list(range(200))


def test_a_read_survives_being_closed_under(old):
    checkpoint = tensorspan.open(old)
    assert checkpoint.get("old", progress=lambda *_: checkpoint.close()).tolist() == [0, 1, 2]


def test_a_forked_child_reads_while_its_parents_threads_do_and_keeps_its_writes(old):
    checkpoint, is_over = tensorspan.open(old), threading.Event()
    held = checkpoint.get("old")

    def read_on():
        while not is_over.is_set():
            checkpoint.get("old")

    def child():
        held[:] = 9
        return checkpoint.get("old").tolist() == [0, 1, 2]

    reader = threading.Thread(target=read_on)
    reader.start()
    try:
        assert all(succeeds_in_a_fork(child) for _ in range(5))
    finally:
        is_over.set()
        reader.join()
    assert held.tolist() == [0, 1, 2]


def test_a_forked_child_can_neither_use_nor_spoil_its_parents_writer(any_path):
    writers = [tensorspan.Writer(any_path)]
    writers[0].add("a", np.ones(2))

    def child():
        with pytest.raises(TensorspanError, match="forked"):
            writers[0].add("b", np.ones(2))
        writers.pop().abort()
        return True

    assert succeeds_in_a_fork(child)
    writers[0].finish()
    assert list(tensorspan.load(any_path)) == ["a"]
