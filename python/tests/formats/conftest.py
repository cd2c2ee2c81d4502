import ctypes
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy
import pytest

# Where the development packages are, which for a checkout's .venv is not its own folder.
MAIN_PACKAGES = Path(numpy.__file__).parents[1]


def cache_folder():
    if chosen := os.environ.get("TENSORSPAN_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorspan"


@functools.cache
def make_oracle(*requirements):
    key = hashlib.sha256(repr([sys.version, str(MAIN_PACKAGES), sorted(requirements)]).encode()).hexdigest()[:16]
    folder = cache_folder() / "oracles" / key
    python = folder / "bin" / "python"
    finished = folder / "requirements.txt"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if finished.exists():
            return python
        shutil.rmtree(folder, ignore_errors=True)
        venv.create(folder, symlinks=True)
        # The environment's own packages come first on the path, and pip counts the others as installed.
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (packages / "main-environment.pth").write_text(f"{MAIN_PACKAGES}\n")
        command = [python, "-I", "-m", "pip", "install", "--disable-pip-version-check", *requirements]
        result = subprocess.run(command, capture_output=True, text=True, cwd=folder)
        if result.returncode != 0:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"Cannot install {' '.join(requirements)}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
        finished.write_text("\n".join(requirements))
    return python


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "oracle_python" in item.fixturenames:
            item.add_marker("network")


@pytest.fixture(scope="session")
def oracle_python():
    """`oracle_python("ztensor==1.2.3")` is an interpreter that has it, on top of the development packages."""
    return make_oracle


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files, which are not part of the project."""
    if not (folder := os.environ.get("TENSORSPAN_SAMPLES")):
        pytest.skip("TENSORSPAN_SAMPLES is not set")
    return Path(folder)


def peak_memory():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@pytest.fixture(autouse=True)
def damage_takes_little_memory(request):
    """Holds for every test of damaged files, whatever sizes and counts they claim."""
    # A sanitizer's allocator keeps what is freed.
    if not request.path.stem.endswith(("_damage", "_detection")) or hasattr(ctypes.CDLL(None), "__asan_init"):
        yield
        return
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    yield
    # These two really hold more values than a reader's budget, and are refused once that is spent.
    spends_budget = "expands to over" in request.node.name or "over 4000000 values" in request.node.name
    assert peak_memory() - before < (512 if spends_budget else 64) * 2**20
