"""Makes inputs, and judges results by NumPy. Each check raises when its last arguments are wrong."""

import time
import warnings

import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

warnings.simplefilter("ignore", RuntimeWarning)


def make(name, shape, seed, flavour):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    size = int(np.prod(shape))
    if name == "bool":
        values = rng.random(size) < rng.choice([0.01, 0.5, 0.99])
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, size, dtype, endpoint=True)
        if flavour != "plain":
            values = rng.choice(np.array([limits.min, limits.max, 0, 1], dtype)[: rng.integers(1, 5)], size)
    else:
        values = rng.standard_normal(size) * (3 if dtype.itemsize > 1 else 1)
        if flavour == "ties":
            values = np.round(values)
        if flavour == "special" and size:
            for special in rng.choice([np.nan, np.inf, -np.inf], rng.integers(1, 3)):
                values[rng.integers(size, size=rng.choice([1, 3, size // 4 + 1, size * 4]))] = special
        if dtype.kind == "c":
            values = values + 1j * rng.standard_normal(size)
    return values.astype(dtype).reshape(shape)


def _wide(x):
    return x if x.dtype.kind in "biu" else x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual.dtype, actual.shape)
    assert_array_equal(_wide(actual), _wide(expected))


def _rounded(actual, exact, slack, dtype):
    """Asserts that `actual` is the rounding of something within `slack` of `exact`."""
    assert (actual.dtype, actual.shape) == (dtype, exact.shape), (actual.dtype, actual.shape)
    got, low, middle, high = (_wide(v.astype(dtype)) for v in (actual, exact - slack, exact, exact + slack))
    is_right = (got >= low) & (got <= high) | (got == middle) | np.isnan(got) & np.isnan(low + high)
    assert is_right.all(), (got[~is_right][:3], exact[~is_right][:3])


def _epsilon(dtype):
    return 2.0**-52 if dtype == np.float64 else 2.0**-23


def check_reduction(name, x, dims, keep, actual):
    dims = list(range(x.ndim)) if dims is None else sorted(dim % x.ndim for dim in np.atleast_1d(dims))
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    shape = [1 if dim in dims else n for dim, n in enumerate(x.shape) if keep or dim not in dims]
    length = int(np.prod([x.shape[dim] for dim in dims]))
    rows = np.ascontiguousarray(_wide(x).transpose(kept + dims)).reshape([*shape, length])
    if name in ("argmin", "argmax"):
        _same(actual, getattr(rows, name)(-1))
    elif name in ("min", "max"):
        _same(actual, getattr(rows, name)(-1).astype(x.dtype))
    elif name == "sum" and x.dtype.kind in "biu":
        _same(actual, rows.sum(-1, dtype=np.uint64 if x.dtype == np.uint64 else np.int64))
    else:
        parts = [(actual.real, rows.real), (actual.imag, rows.imag)] if x.dtype.kind == "c" else [(actual, rows)]
        dtype = np.dtype(np.float64) if x.dtype.kind in "biu" else x.real.dtype
        for got, part in parts:
            values = part.astype(np.float64) / (length if name == "mean" else 1)
            exact = values.sum(-1) + (np.nan if name == "mean" and length == 0 else 0)
            slack = np.nan_to_num(np.abs(values).sum(-1), posinf=0) * 16 * _epsilon(dtype)
            _rounded(got, exact, slack, dtype)


def check_softmax(x, dim, actual):
    wide = _wide(x)
    powers = np.exp(wide - wide.max(dim, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(dim, keepdims=True)
    # The subtraction is rounded before the exponential magnifies it.
    _rounded(actual, exact, exact * 40 * _epsilon(x.dtype), x.dtype)


def check_topk(x, k, dim, largest, values, indices):
    flipped = np.flip(_wide(x), dim)
    descending = x.shape[dim] - 1 - np.flip(np.argsort(flipped, dim, stable=True), dim)
    order = (descending if largest else np.argsort(_wide(x), dim, stable=True)).take(range(k), dim)
    _same(indices, order)
    _same(values, np.take_along_axis(x, order, dim))


def check_index_select(x, dim, indices, actual):
    _same(actual, np.asarray(x.take(np.asarray(indices, np.int64), dim)))


def check_join(name, parts, dim, actual):
    _same(actual, {"cat": np.concatenate, "stack": np.stack}[name](parts, dim))


def philox_uniform(seed, size):
    return np.random.Generator(np.random.Philox(key=seed)).random(size)


def philox_normal(seed, size):
    fractions = (np.random.Philox(key=seed + 2**64).random_raw(size) >> 12) * 2.0**-52
    radii, angles = np.sqrt(-2 * np.log(1 - fractions[::2])), (fractions[1::2] - 0.5) * 2 * np.pi
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1).ravel()


def p_values(distribution, x, other):
    """Of tests that `x` follows the distribution, and is independent of itself and of `other`."""
    from scipy import stats

    u, v = (getattr(stats, distribution).cdf(_wide(each)) for each in (x, other))
    pairs = [(u[::2], u[1::2]), (u[1:-1:2], u[2::2]), (u[:256000], u[256000:512000]), (u, v)]
    grids = [np.histogram2d(a, b, 16, [[0, 1], [0, 1]])[0].ravel() for a, b in pairs]
    tails = int((np.abs(u - 0.5) > 0.4999).sum())
    results = [stats.kstest(u, "uniform"), stats.binomtest(tails, u.size, 0.0002), *map(stats.chisquare, grids)]
    return [float(result.pvalue) for result in results]


def flip(indices, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        indices[0] ^= 2**40
