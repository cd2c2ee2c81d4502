"""Our declarations of the driver against NVIDIA's cuda.h, which PyTorch's packages for Linux bring along."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def header():
    packages = Path(torch.__file__).parents[1]
    found = [*packages.glob("nvidia/*/include/cuda.h"), *packages.glob("triton/backends/nvidia/include/cuda.h")]
    if not found and not os.environ.get("CI"):
        pytest.skip("needs a build of PyTorch for CUDA")
    return found[0]


def compile_check(header, *folders):
    includes = [f"-I{folder}" for folder in (*folders, ROOT / "native", header.parent)]
    command = [os.environ.get("CXX") or "c++", "-std=c++20", "-fsyntax-only", *includes, ROOT / "test/gpu/abi.cpp"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_signatures_layouts_and_constants_agree(header):
    result = compile_check(header)
    assert result.returncode == 0, result.stderr


def test_a_wrong_argument_and_a_missing_suffix_are_caught(header, tmp_path):
    ours = (ROOT / "native/core/cuda/driver.h").read_text()
    (tmp_path / "core/cuda").mkdir(parents=True)
    wrong = ours.replace("X(cuMemFree_v2,", "X(cuMemFree,").replace("X(cuInit, unsigned)", "X(cuInit, size_t)")
    (tmp_path / "core/cuda/driver.h").write_text(wrong)
    errors = "\n".join(line for line in compile_check(header, tmp_path).stderr.splitlines() if "error:" in line)
    assert "cuMemFree" in errors
    assert "cuInit" in errors


def test_every_status_that_needs_a_restart_poisons(header):
    statuses = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*=\s*(\d+)", header.read_text(), re.DOTALL)
    fatal = {number for comment, number in statuses if "relaunched" in comment}
    ours = re.search(r"kPoisons\[\] = \{(.*?)\}", (ROOT / "native/core/cuda/constants.h").read_text(), re.DOTALL)
    assert "700" in fatal
    assert fatal <= set(re.findall(r"\d+", ours[1]))
