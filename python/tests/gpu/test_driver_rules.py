"""Within one process, the test driver keeps the rules that its README lists."""

import ctypes
import mmap
import threading
import time

import pytest
from cuda_calls import GRANULARITY, call, context, create_vmm, get, map_vmm, read, status_of, unmap_vmm

POISON = b"\xcd"


@pytest.fixture(autouse=True)
def _in_a_context(driver):
    with context():
        yield
        driver.control("reset")
        call("cuCtxSynchronize")


@pytest.fixture
def memory(_in_a_context):
    address = get("cuMemAlloc_v2", 64)
    yield address
    call("cuCtxSynchronize")
    call("cuMemFree_v2", address)


@pytest.fixture
def violation(driver):
    def take(text):
        [line] = driver.take_violations()
        assert text in line

    return take


def address_of(buffer):
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def recorded(stream):
    event = get("cuEventCreate", 2)
    call("cuEventRecord", event, stream)
    return event


def test_only_a_blocking_stream_is_ordered_with_the_default_stream(memory, violation):
    blocking, non_blocking = get("cuStreamCreate", 0), get("cuStreamCreate", 1)
    call("cuMemsetD8Async", memory, 1, 1, 1)
    assert read(memory, 1, non_blocking) == POISON
    violation("races")
    assert read(memory, 1, blocking) == b"\1"
    call("cuMemsetD8Async", memory, 2, 1, blocking)
    assert read(memory, 1, 1) == b"\2"


def test_a_wait_follows_a_chain_of_events_and_covers_only_earlier_work(memory, driver):
    first, second, third = (get("cuStreamCreate", 1) for _ in range(3))
    call("cuMemsetD8Async", memory, 1, 1, first)
    call("cuStreamWaitEvent", second, recorded(first), 0)
    call("cuMemsetD8Async", memory + 1, 2, 1, first)
    call("cuStreamWaitEvent", third, recorded(second), 0)
    assert read(memory, 1, third) == b"\1"
    assert driver.counters()["pendingWork"] == 1


def test_polling_an_event_ends_unless_copies_are_held(memory, driver):
    call("cuMemsetD8Async", memory, 1, 1, 1)
    event = recorded(1)
    assert status_of("cuEventQuery", event) == 600
    driver.control("hold")
    assert status_of("cuEventQuery", event) == 600
    driver.control("resume")
    assert status_of("cuEventQuery", event) == 0


def test_a_slow_copy_blocks_its_waiter(memory, driver):
    driver.control("slow 30")
    start = time.monotonic()
    read(memory, 1)
    assert time.monotonic() - start > 0.028


def test_a_host_function_runs_unasked_and_may_not_call_the_driver(violation):
    ran = threading.Event()

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def function(_):
        status_of("cuCtxSynchronize")
        ran.set()

    call("cuLaunchHostFunc", 1, function, None)
    assert ran.wait(30)
    call("cuCtxSynchronize")
    violation("host function")


def test_memory_is_bounded_and_belongs_to_one_device(memory, violation):
    assert status_of("cuMemsetD8Async", memory + 1, 0, 64, 1) == 1
    violation("out of bounds")
    with context(1):
        assert status_of("cuMemsetD8Async", memory, 0, 1, 1) == 1
    violation("no such access")


def test_pointer_attributes_tell_the_kinds_of_memory_apart(memory):
    shareable = map_vmm(create_vmm(GRANULARITY, 1), GRANULARITY, 1)
    assert [get("cuPointerGetAttribute", which, memory + 8) for which in (2, 8, 9, 10, 14)] == [2, 0, 0, 1, 0]
    assert [get("cuPointerGetAttribute", which, shareable) for which in (2, 8, 9, 10, 14)] == [2, 0, 1, 0, 1]
    assert get("cuMemGetAddressRange_v2", None, memory + 8) == memory
    assert status_of("cuIpcGetMemHandle", ctypes.create_string_buffer(64), shareable) == 1
    unmap_vmm(shareable, GRANULARITY)


def test_a_freed_address_recurs_with_a_new_id_and_poisoned_bytes():
    old = get("cuMemAlloc_v2", 8)
    old_id = get("cuPointerGetAttribute", 7, old)
    call("cuMemsetD8Async", old, 0, 8, 1)
    call("cuCtxSynchronize")
    call("cuMemFree_v2", old)
    assert get("cuMemAlloc_v2", 8) == old
    assert (get("cuPointerGetAttribute", 7, old) != old_id, read(old, 8)) == (True, POISON * 8)
    call("cuMemFree_v2", old)


def test_registration_takes_whole_pages_once(memory, violation):
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    start = address_of(pages)
    assert status_of("cuMemHostRegister_v2", start, 100, 1) == 1
    violation("whole pages")
    call("cuMemHostRegister_v2", start, mmap.PAGESIZE, 1)
    assert status_of("cuMemHostRegister_v2", start, 2 * mmap.PAGESIZE, 1) == 712
    assert status_of("cuMemcpyHtoDAsync_v2", memory, start + mmap.PAGESIZE - 1, 2, 1) == 1
    violation("edge of pinned memory")
    call("cuMemcpyHtoDAsync_v2", memory, start, 2, 1)
    call("cuMemHostUnregister", start)
    violation("still pending")
    assert status_of("cuMemHostUnregister", start) == 713
    violation("registered range")


def test_host_memory_must_outlive_its_registration_and_its_copy(memory, violation):
    page = mmap.mmap(-1, mmap.PAGESIZE)
    start = address_of(page)
    call("cuMemHostRegister_v2", start, mmap.PAGESIZE, 1)
    call("cuMemcpyHtoDAsync_v2", memory, start, 2, 1)
    page.close()
    call("cuCtxSynchronize")
    violation("unmapped while a copy was pending")
    call("cuMemHostUnregister", start)
    violation("unmapped while it was registered")


@pytest.mark.parametrize(("access", "can_read"), [(0, False), (1, True)])
def test_a_mapping_has_only_the_access_that_it_was_given(violation, access, can_read):
    address = map_vmm(create_vmm(GRANULARITY), GRANULARITY, access=access)
    assert status_of("cuMemsetD8Async", address, 0, 1, 1) == 1
    violation("no such access")
    if can_read:
        assert read(address, 1) == POISON
    unmap_vmm(address, GRANULARITY)


def test_vmm_memory_is_undone_whole_idle_and_in_order(driver, violation):
    before, size = driver.counters()["deviceBytes"], 2 * GRANULARITY
    address = map_vmm(create_vmm(size), size)
    assert driver.counters()["deviceBytes"] == before + size
    assert status_of("cuMemUnmap", address, GRANULARITY) == 1
    violation("whole mappings")
    assert status_of("cuMemAddressFree", address, size) == 1
    violation("still mapped")
    call("cuMemsetD8Async", address, 0, 1, 1)
    unmap_vmm(address, size)
    violation("still pending")
    assert driver.counters()["deviceBytes"] == before


def test_the_nth_call_can_fail_and_memory_can_run_out(driver):
    driver.control("fail cuCtxSynchronize 999 1 2")
    assert [status_of("cuCtxSynchronize") for _ in range(4)] == [0, 999, 999, 0]
    driver.control("memory 100")
    assert status_of("cuMemAlloc_v2", ctypes.byref(ctypes.c_uint64()), 101) == 2
