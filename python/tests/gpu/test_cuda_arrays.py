"""The stand-in library, which the rest of the suite relies on."""

import cuda_arrays as xp
import numpy as np
import pytest
from cuda_calls import context, read


@pytest.fixture(autouse=True)
def _leave_nothing_pending():
    yield
    xp.synchronize()


@pytest.mark.parametrize("kind", ["alloc", "vmm"])
def test_values_survive_views_copies_and_dlpack(kind):
    array = xp.array([[1, 2, 3], [4, 5, 6]], "int16", kind=kind).add(10).clone()
    view = xp.from_dlpack(array.transpose()[1:])
    assert (view.address, view.tolist()) == (array.address + 2, [[12, 15], [13, 16]])
    assert (xp.array(7).tolist(), xp.empty(0).tolist()) == (7, [])


def test_a_capsule_holds_the_memory_until_it_is_dropped():
    before = xp.live_arrays()
    array = xp.array([1], "uint8")
    address, capsule = array.address, array.__dlpack__()
    del array
    assert xp.live_arrays() == before + 1
    del capsule
    assert xp.live_arrays() == before
    with context():
        assert read(address, 1, xp.stream(0))[0] == xp.FREED_BYTE


def test_only_a_consumer_that_names_its_stream_is_ordered(driver):
    array = xp.array([1, 2], "uint8")
    with context():
        array.__dlpack__()
        assert read(array.address, 2) != bytes([1, 2])
        assert "races" in driver.take_violations()[0]
        array.__dlpack__(stream=1)
        assert read(array.address, 2) == bytes([1, 2])


@pytest.mark.parametrize("kind", ["alloc", "vmm"])
def test_empty_cache_returns_unused_blocks(driver, kind):
    xp.empty_cache()
    before = driver.counters()["deviceBytes"]
    xp.array(np.ones(1 << 20), kind=kind)
    assert driver.counters()["deviceBytes"] == before + (4 << 20)
    xp.empty_cache()
    assert driver.counters()["deviceBytes"] == before
