"""With "make", writes a case's files. With "ordinary" or "repacked", is that contender."""

import json
import sys

import numpy as np
from ggml import Ggml, Product
from timed_script import answer_harness, time_calls

TOLERANCE = 0.02
# The weights repeat after this many rows, which spares quantizing them all and makes no product faster.
DISTINCT_ROWS = 251

role, job = sys.argv[1], json.loads(sys.argv[2])
type_name, m, n, k, files = job["type"], job["m"], job["n"], job["k"], job["files"]
ggml = Ggml(job["ggml"])
product = Product(ggml, type_name, m, n, k, job["threads"])


def make() -> None:
    random = np.random.default_rng(0)
    blocks = ggml.quantize(random.standard_normal((DISTINCT_ROWS, k), np.float32), type_name)
    x = random.standard_normal((m, k), np.float32)
    expected = x.astype(np.float64) @ ggml.dequantize(blocks, type_name, k).T
    rows = np.arange(n) % DISTINCT_ROWS
    blocks[rows].tofile(f"{files}.weights")
    x.tofile(f"{files}.x")
    expected[:, rows].astype(np.float32, order="C").tofile(f"{files}.expected")
    print(json.dumps({"canRepack": product.allocate(repacked=True)}))


def check() -> None:
    product.run()
    expected = np.fromfile(f"{files}.expected", np.float32)
    # Not NumPy's norm, which would leave the threads of its BLAS spinning.
    error = np.sqrt(np.square(product.read() - expected).sum() / np.square(expected).sum())
    assert error < TOLERANCE, f"the product is off by {error}"


def play() -> None:
    if not product.allocate(repacked=role == "repacked"):
        sys.exit(f"ggml has no {role} buffer for {type_name}")
    product.prepare(np.fromfile(f"{files}.weights", np.uint8), np.fromfile(f"{files}.x", np.float32))
    answer_harness(check, lambda seconds: time_calls(product.run, seconds))


if role == "make":
    make()
else:
    play()
