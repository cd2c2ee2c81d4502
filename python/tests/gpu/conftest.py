"""Chooses the driver for the tests in this folder, and makes every violation fail a test."""

import os
import struct
from collections import Counter
from pathlib import Path

import pytest

ON_HARDWARE = os.environ.get("TENSORSPAN_TEST_GPU") == "1"
BUILD_DIR = Path(__file__).parents[3] / (os.environ.get("TENSORSPAN_BUILD_DIR") or "build")


class Driver:
    """The controls and counters of test/gpu/driver/README.md."""

    def __init__(self, folder):
        self.folder = folder
        self.taken = 0
        (folder / "controls").touch()
        (folder / "violations").touch()

    def control(self, command, pid=None):
        with open(self.folder / "controls", "a") as file:
            file.write(f"{pid or os.getpid()} {command}\n")

    def counters(self, pid=None):
        path = self.folder / str(pid or os.getpid())
        records = struct.iter_unpack("56sq", path.read_bytes() if path.exists() else b"")
        return Counter({name.rstrip(b"\0").decode(): value for name, value in records if name[0]})

    def take_violations(self):
        lines = (self.folder / "violations").read_text().splitlines()[self.taken :]
        self.taken += len(lines)
        return lines


@pytest.fixture(scope="session")
def _session_driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("gpu"))


@pytest.fixture(autouse=True)
def _checked_driver(_session_driver, monkeypatch):
    if not ON_HARDWARE:
        library = BUILD_DIR / "libtest_driver.so"
        assert library.exists(), "Run `npm run build:native -- test_driver`."
        monkeypatch.setenv("TENSORSPAN_CUDA_LIBRARY", str(library))
        monkeypatch.setenv("TEST_DRIVER_DIR", str(_session_driver.folder))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield
    _session_driver.control("reset", "all")
    assert _session_driver.take_violations() == []


@pytest.fixture
def driver(_session_driver):
    """For a test that needs the test driver's controls or counters."""
    if ON_HARDWARE:
        pytest.skip("needs the test driver")
    return _session_driver


@pytest.fixture
def hardware():
    """For a test that needs a real GPU, such as one with PyTorch."""
    if not ON_HARDWARE:
        pytest.skip("runs under `npm run test:gpu`")
