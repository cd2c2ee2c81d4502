"""Where a cancel is raised. The bytecode differs in each version of Python, and these need only pytest."""

import contextlib
import itertools
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tensorspan import Cancelled
from tensorspan._bridge.cancel.call_stack import is_stop
from tensorspan._bridge.cancel.instruction_watch import InstructionWatch, this_thread
from tensorspan._bridge.cancel.interrupts import SIGNAL
from tensorspan._serve.interrupts import ClientInterrupts, on_signal

lock = threading.Lock()
flag = True


def nothing():
    pass


def bare_loop():
    with lock:
        while True:
            pass


def conditional_loop():
    with lock:
        count = 0
        while flag:
            count += 1


def loop_that_only_catches():
    with lock:
        while True:
            try:  # noqa: SIM105
                {}[flag]
            except KeyError:
                pass


def loop_that_continues():
    with lock:
        while True:
            try:
                1 / 0  # noqa: B018
            except ZeroDivisionError:
                continue


def loop_of_blocks():
    while True:
        with lock:
            try:
                nothing()
            finally:
                nothing()
        lock.acquire()
        try:
            nothing()
        finally:
            nothing()
            lock.release()


def ways_out_of_blocks():
    for index in itertools.count():
        with lock:
            if index % 3 == 0:
                continue
            try:
                raise KeyError
            except KeyError:
                nothing()
        lock.acquire()
        try:
            if index % 3 == 1:
                continue
            with contextlib.suppress(KeyError):
                raise KeyError
        finally:
            try:
                nothing()
            except KeyError:
                nothing()
            lock.release()


def loop_that_polls_the_lock():
    while True:
        while not lock.acquire(blocking=False):
            pass
        try:
            nothing()
        finally:
            lock.release()


def comprehension():
    with lock:
        return [each for each in itertools.count() if each < 0]


def generator_expression():
    with lock:
        return sum(each for each in itertools.count())


def native_loop_over_a_function():
    with lock:
        return sum(map(lambda each: each, itertools.count()))  # noqa: C417


def native_work_in_a_block():
    # The GIL is released in an operator, and the next Python to run is `__exit__`.
    class Slow:
        __matmul__ = staticmethod(time.sleep)

    condition = threading.Condition(lock)
    while True:
        with condition:
            Slow() @ 0.0001


def contended_lock():
    def compete():
        while is_wanted:
            with lock:
                time.sleep(0.0005)
            time.sleep(0.0001)

    is_wanted = True
    rival = threading.Thread(target=compete, daemon=True)
    try:
        rival.start()
        while True:
            lock.acquire()
            try:
                time.sleep(0.0001)
            finally:
                lock.release()
    finally:
        is_wanted = False
        if rival.ident:
            rival.join(5)


LOOPS = [
    bare_loop,
    conditional_loop,
    loop_that_only_catches,
    loop_that_continues,
    loop_of_blocks,
    ways_out_of_blocks,
    loop_that_polls_the_lock,
]


@pytest.fixture(autouse=True)
def _signal_handler():
    before = signal.signal(SIGNAL, on_signal)
    yield
    signal.signal(SIGNAL, before)
    if lock.locked():
        lock.release()


def cancel(function, *, after=0.0):
    """Runs it as a server does on this thread, and cancels it once it has started."""
    interrupts, ended = ClientInterrupts(), threading.Event()

    def control():
        while not interrupts.interruptible and not ended.is_set():
            time.sleep(0.0001)
        time.sleep(after)
        interrupts.cancelled.add(1)
        while not ended.wait(interrupts.try_to_interrupt() or 0.001):
            pass

    controller = threading.Thread(target=control)
    controller.start()
    try:
        with interrupts.running_calls_here(), pytest.raises(Cancelled):
            interrupts.run(1, function, ())
    finally:
        ended.set()
        controller.join()


@pytest.mark.parametrize("function", LOOPS)
def test_an_exception_at_any_stop_releases_the_lock(function):
    def report(frame, offset):
        if frame.f_code is function.__code__ and is_stop(frame.f_code, offset) and next(countdown, None) is None:
            watch.stop()
            raise Cancelled

    for stops_to_pass in range(25):
        countdown = iter(range(stops_to_pass))
        watch = InstructionWatch(this_thread(), report)
        watch.add([SimpleNamespace(f_code=function.__code__)])
        with pytest.raises(Cancelled):
            function()
        assert not lock.locked(), stops_to_pass


@pytest.mark.parametrize("is_on_main_thread", [True, False])
@pytest.mark.parametrize(
    "function",
    [*LOOPS, comprehension, generator_expression, native_loop_over_a_function, native_work_in_a_block, contended_lock],
)
def test_a_cancel_ends_a_loop_and_releases_the_lock(function, is_on_main_thread):
    for round in range(3):
        if is_on_main_thread:
            cancel(function, after=0.001 * round)
        else:
            with ThreadPoolExecutor(1) as elsewhere:
                elsewhere.submit(cancel, function, after=0.001 * round).result()
        assert not lock.locked()


def test_a_cancel_on_any_thread_ends_a_loop_of_the_standard_librarys_short_waits():
    chatty = ["sh", "-c", "while echo; do sleep 0.002; done"]
    with ThreadPoolExecutor(1) as elsewhere:
        elsewhere.submit(cancel, lambda: subprocess.run(chatty, capture_output=True, check=False), after=0.02).result()


def wait_to_enter():
    with lock, lock:
        pass


@pytest.mark.parametrize(
    "function",
    [
        lambda: time.sleep(600),
        lambda: queue.Queue().get(),
        lambda: queue.SimpleQueue().get(),
        lambda: threading.Event().wait(600),
        lambda: subprocess.run(["sleep", "600"], capture_output=True, check=False),
        lambda: subprocess.run(["sleep", "600"], timeout=600, check=False),
        wait_to_enter,
    ],
)
def test_a_cancel_ends_a_wait(function):
    cancel(function, after=0.02)
    assert not lock.locked()


def test_a_cancel_leaves_a_debuggers_trace_function_in_place():
    def tracer(*_):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        cancel(conditional_loop, after=0.001)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_a_thread_that_was_being_joined_is_still_known_to_be_alive():
    release = threading.Event()
    thread = threading.Thread(target=release.wait)
    thread.start()
    try:
        cancel(thread.join, after=0.01)
        assert thread.is_alive()
    finally:
        release.set()


def test_a_cancel_ends_a_function_whose_bytecode_takes_longer_to_read_than_a_signal_takes_to_repeat():
    namespace = {"lock": lock}
    exec("def long():\n with lock:\n  while lock: pass\n" + "  lock.a(1, 2)\n" * 3000, namespace)
    cancel(namespace["long"], after=0.001)
    assert not lock.locked()
