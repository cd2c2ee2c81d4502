"""The test driver shares memory between processes as CUDA does."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_calls import GRANULARITY, IpcHandle, call, context, create_vmm, get, map_vmm, read, status_of, unmap_vmm

SERVE = """
import sys
from cuda_calls import *
call("cuCtxSetCurrent", primary_context(0))
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


@pytest.fixture
def start(driver):
    """Starts a process, and returns a function that evaluates an expression in it."""
    processes = []

    def start(pass_fds=(), **env):
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent,
            env=os.environ | env,
            pass_fds=pass_fds,
            text=True,
        )
        processes.append(process)

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return eval(process.stdout.readline())

        evaluate.process = process
        return evaluate

    with context():
        yield start
    for process in processes:
        process.communicate()


def handle_of(symbol, subject):
    handle = IpcHandle()
    call(symbol, ctypes.byref(handle), subject)
    return f"IpcHandle.from_buffer_copy({bytes(handle)})"


def test_a_descriptor_keeps_memory_alive_and_orders_nothing(start):
    handle = create_vmm(GRANULARITY)
    descriptor = get("cuMemExportToShareableHandle", handle, 1, 0)
    address = map_vmm(handle, GRANULARITY)
    peer = start(pass_fds=[descriptor])
    os.close(descriptor)
    theirs = peer(f"map_vmm(get('cuMemImportFromShareableHandle', {descriptor}, 1), GRANULARITY)")
    call("cuMemsetD8Async", address, 7, 1, 1)
    assert peer(f"read({theirs}, 1)") == b"\xcd"
    call("cuCtxSynchronize")
    unmap_vmm(address, GRANULARITY)
    assert peer(f"read({theirs}, 1)") == b"\7"


def test_an_exporter_may_free_only_after_its_importer_has_closed(start, driver):
    peer = start()
    for closes, expected in [(2, 0), (1, 1)]:
        address = get("cuMemAlloc_v2", GRANULARITY)
        opening = f"get('cuIpcOpenMemHandle_v2', {handle_of('cuIpcGetMemHandle', address)}, 1)"
        theirs = peer(opening)
        assert peer(opening) == theirs
        peer(f"call('cuMemsetD8Async', {theirs}, 7, 1, 1), call('cuCtxSynchronize')")
        assert read(address, 1) == b"\7"
        peer(f"[call('cuIpcCloseMemHandle', {theirs}) for _ in range({closes})]")
        call("cuMemFree_v2", address)
        assert ["still has this open" in line for line in driver.take_violations()] == [True] * expected


def test_legacy_memory_opens_only_elsewhere_and_dies_with_its_exporter(start, driver):
    peer = start()
    peer("call('cuIpcGetMemHandle', ctypes.byref(handle := IpcHandle()), get('cuMemAlloc_v2', GRANULARITY))")
    assert peer("status_of('cuIpcOpenMemHandle_v2', ctypes.byref(ctypes.c_uint64()), handle, 1)") == 201
    assert "its own handle" in driver.take_violations()[0]
    address = get("cuIpcOpenMemHandle_v2", IpcHandle.from_buffer_copy(peer("bytes(handle)")), 1)
    peer.process.kill()
    peer.process.wait()
    assert status_of("cuMemsetD8Async", address, 0, 1, 1) == 1
    assert "died" in driver.take_violations()[0]
    call("cuIpcCloseMemHandle", address)


def test_an_interprocess_event_orders_two_processes(start, driver):
    peer = start()
    address, event = get("cuMemAlloc_v2", GRANULARITY), get("cuEventCreate", 6)
    theirs = peer(f"get('cuIpcOpenMemHandle_v2', {handle_of('cuIpcGetMemHandle', address)}, 1)")
    their_event = peer(f"get('cuIpcOpenEventHandle', {handle_of('cuIpcGetEventHandle', event)})")
    driver.control("hold")
    call("cuMemsetD8Async", address, 7, 1, 1)
    call("cuEventRecord", event, 1)
    assert peer(f"status_of('cuEventQuery', {their_event})") == 600
    peer(f"call('cuStreamWaitEvent', 1, {their_event}, 0)")
    driver.control("resume")
    assert peer(f"read({theirs}, 1)") == b"\7"
    peer(f"call('cuIpcCloseMemHandle', {theirs})")
    call("cuMemFree_v2", address)


def test_a_device_keeps_its_uuid_under_another_ordinal(start):
    uuid = "call('cuDeviceGetUuid_v2', uuid := ctypes.create_string_buffer(16), {}) or uuid.raw"
    both, second = start(), start(CUDA_VISIBLE_DEVICES="1")
    assert second("get('cuDeviceGetCount')") == 1
    assert both(uuid.format(0)) != both(uuid.format(1)) == second(uuid.format(0))


def test_a_poisoned_context_stays_poisoned(start, driver):
    peer = start(TEST_DRIVER_CONTROLS="fail cuCtxSynchronize 700 0 1")
    assert peer("status_of('cuCtxSynchronize'), status_of('cuStreamSynchronize', 1)") == (700, 700)
    driver.control("poison 719", peer.process.pid)
    driver.control("reset", "all")
    assert peer("status_of('cuStreamSynchronize', 1)") == 719
    assert status_of("cuCtxSynchronize") == 0
