"""Seeded values for matmul's tests, and NumPy's verdict on each product."""

import ml_dtypes
import numpy as np


def values(name, count):
    random, dtype = np.random.default_rng(1), np.dtype(name)
    if dtype.kind in "iu":
        return np.frombuffer(random.bytes(count * dtype.itemsize), dtype).copy()
    real, imaginary = random.standard_normal((2, count))
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def check(a, b, product):
    operands = f"{a.shape} with byte strides {a.strides} times {b.shape} with {b.strides}"
    assert product.dtype == a.dtype
    if a.dtype.kind in "iu":
        return np.testing.assert_array_equal(product, np.asarray(a @ b), operands, strict=True)
    rounding = float(ml_dtypes.finfo(a.dtype).eps)
    summing = min(rounding, float(np.finfo(np.float32).eps))
    wide = np.complex128 if a.dtype.kind == "c" else np.float64
    a, b, product = (np.array(each, wide, order="C") for each in (a, b, product))
    with np.errstate(invalid="ignore"):
        expected = np.asarray(a @ b)
        # The last term is for float16's subnormals.
        allowed = 8 * summing * (abs(a) @ abs(b)) + rounding * (abs(expected) + 2**-14)
        is_close = np.isfinite(expected) & (abs(product - expected) <= allowed)
    assert product.shape == expected.shape, f"{operands} gave {product.shape}"
    is_right = is_close | (product == expected) | (np.isnan(product) & np.isnan(expected))
    assert is_right.all(), f"{operands}: {(~is_right).sum()} elements differ, first at {np.argwhere(~is_right)[0]}"


def check_equal(what, digests):
    assert len(set(digests)) == 1, f"{what} depends on the number of threads"
