"""Judges elementwise results. Each check gives None, or a description of what is wrong."""

import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import mpmath
import numpy as np
import torch
from torch.nn import functional

np.seterr(all="ignore")
torch.set_num_threads(1)


@dataclass
class Operation:
    """Each elementwise operation has a row of this kind in UNARY or BINARY, under its name in the core's table."""

    pytorch: Callable
    # A float function has a formula in NumPy, which gets wider floats, and a budget in units of the last place.
    precise: Callable | None = None
    ulps: float | None = None
    _: KW_ONLY
    # An operation that keeps integers whole has a function of Python's integers, whose result is then wrapped.
    integers: Callable | None = None
    is_exact: bool = False
    is_comparison: bool = False
    takes_complex: bool = True
    # These two say whether PyTorch judges every pair of bools and integers, and an operand that is a number.
    checks_bools: bool = False
    checks_numbers: bool = True
    # This gives the absolute difference from PyTorch that is allowed, from the dtype's finfo.
    atol: Callable = lambda limits: limits.tiny
    float64_samples: int = 4000
    portable_float64_ulps: float | None = None


def of_floats(function):
    return lambda x: function(x if x.is_floating_point() else x.float())


def comparison(function, takes_complex=False):
    return Operation(function, integers=function, is_exact=True, is_comparison=True, takes_complex=takes_complex)


def gelu_row(pytorch, in_float64, in_mpmath, ulps):
    def one(value):
        is_bent = 0 < abs(value) < 50
        return np.longdouble(str(in_mpmath(mpmath.mpf(value)))) if is_bent else np.longdouble(value) * (value > 0)

    def precise(x):
        if x.dtype == np.float64:
            return in_float64(x)
        with mpmath.workprec(100):
            return np.array([one(value) for value in x.astype(np.float64).tolist()], x.dtype)

    return Operation(
        of_floats(pytorch),
        precise,
        ulps,
        takes_complex=False,
        # PyTorch's forms cancel for negative inputs.
        atol=lambda limits: min(limits.eps, 2e-7) * 16,
        float64_samples=200,
        # Without wider arithmetic, the rounding of x^2 is magnified in the negative tail.
        portable_float64_ulps=4000,
    )


UNARY = {
    "neg": Operation(torch.neg, integers=operator.neg, is_exact=True),
    "abs": Operation(torch.abs, integers=abs, is_exact=True),
    "sqr": Operation(torch.square, integers=lambda x: x * x),
    "relu": Operation(torch.relu, integers=lambda x: max(x, 0), is_exact=True, takes_complex=False),
    "sqrt": Operation(torch.sqrt, np.sqrt, 0.501),
    "recip": Operation(torch.reciprocal, np.reciprocal, 0.501),
    "exp": Operation(torch.exp, np.exp, 2),
    "log": Operation(torch.log, np.log, 2),
    "sin": Operation(torch.sin, np.sin, 2),
    "cos": Operation(torch.cos, np.cos, 2),
    "tanh": Operation(torch.tanh, np.tanh, 3),
    # PyTorch's silu reaches zero early.
    "silu": Operation(
        of_floats(functional.silu), lambda x: x / (1 + np.exp(-x)), 4, takes_complex=False, atol=lambda _: 1e-36
    ),
    "gelu": gelu_row(
        # PyTorch's own function gives NaN for infinity on some processors.
        lambda x: torch.where(x > 1e30, x, functional.gelu(x)),
        lambda x: x / 2 * torch.erfc(torch.from_numpy(-x / math.sqrt(2))).numpy(),
        lambda x: x * mpmath.ncdf(x),
        6,
    ),
    "geluTanh": gelu_row(
        lambda x: functional.gelu(x, approximate="tanh"),
        lambda x: x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
        lambda x: x / (1 + mpmath.exp(-mpmath.sqrt(8 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3))),
        4,
    ),
}
BINARY = {
    "add": Operation(operator.add, integers=operator.add, checks_bools=True),
    "sub": Operation(operator.sub, integers=operator.sub),
    "mul": Operation(operator.mul, integers=operator.mul, checks_bools=True),
    "div": Operation(torch.div, checks_bools=True),
    "floorDiv": Operation(torch.floor_divide, integers=operator.floordiv, takes_complex=False, checks_numbers=False),
    "pow": Operation(operator.pow, np.power, 1, integers=lambda a, b: pow(a, b, 2**64)),
    "eq": comparison(operator.eq, takes_complex=True),
    "ne": comparison(operator.ne, takes_complex=True),
    "lt": comparison(operator.lt),
    "le": comparison(operator.le),
    "gt": comparison(operator.gt),
    "ge": comparison(operator.ge),
}
OPERATIONS = {**UNARY, **BINARY, "where": Operation(torch.where, is_exact=True)}


def names(arity, field=None):
    """Lists the operations of one or of two operands, or only those whose row has `field` set."""
    return [name for name, row in (UNARY if arity == 1 else BINARY).items() if field is None or getattr(row, field)]


def to_torch(value):
    if not isinstance(value, np.ndarray):
        return value
    raw = torch.from_numpy(np.array(value, order="C").reshape(-1).view("u1").copy())
    dtype = getattr(torch, value.dtype.name)
    return raw.view(dtype).reshape(value.shape) if value.size else torch.empty(value.shape, dtype=dtype)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def expect_torch(name, operands):
    row = OPERATIONS[name]
    if len(operands) == 1:
        (x,) = operands
        return row.pytorch(x.float()).to(x.dtype) if is_float(x) and x.itemsize < 4 else row.pytorch(x)
    if name == "where":
        return torch.where(*operands)
    dtype = torch.result_type(*operands)
    if name == "div" and not (dtype.is_floating_point or dtype.is_complex):
        return torch.div(*operands)
    if row.is_comparison:
        return row.pytorch(*(torch.as_tensor(each, dtype=dtype) for each in operands))
    # Whether PyTorch rounds a number to a narrow dtype first depends on the operation.
    wide = torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype
    a, b = (each.to(dtype).to(wide) if isinstance(each, torch.Tensor) else each for each in operands)
    return row.pytorch(a, b).to(dtype)


def describe(actual, expected, wrong, operands):
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0])
    inputs = [np.broadcast_to(each, wrong.shape)[at] for each in operands]
    return f"{inputs} gave {actual[at]}, not {expected[at]}"


def check(name, operands, result):
    """Compares the dtype, the shape and the values with PyTorch's."""
    row = OPERATIONS[name]
    actual, expected = to_torch(result), expect_torch(name, [to_torch(each) for each in operands])
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"got {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if row.is_exact and not (name == "abs" and operands[0].dtype.kind == "c"):
        rtol = atol = 0.0
    elif actual.is_floating_point() or actual.is_complex():
        limits = torch.finfo(actual.dtype)
        rtol = limits.eps * (1 if actual.itemsize < 4 else 64 if actual.is_complex() else 4)
        atol = row.atol(limits)
    else:
        return describe(result, expected.numpy(), result != expected.numpy(), operands)
    if actual.is_floating_point():
        actual, expected = actual.double(), expected.double()
    actual, expected = actual.numpy(), expected.numpy()
    close = np.isclose(actual, expected, rtol, atol, equal_nan=True) if rtol else actual == expected
    return describe(actual, expected, ~(close | ((actual != actual) & (expected != expected))), operands)


def check_integers(name, operands, result):
    """Compares with Python's integers, wrapped: PyTorch lacks the wide unsigned types, and traps on a division."""
    row = OPERATIONS[name]
    dtype = np.dtype(bool) if row.is_comparison else np.result_type(*operands)
    inputs = np.broadcast_arrays(*operands)
    if (result.dtype, result.shape) != (dtype, inputs[0].shape):
        return f"got {result.dtype}{result.shape}, not {dtype}{inputs[0].shape}"
    values = [row.integers(*each) % 2**64 for each in zip(*(x.ravel().tolist() for x in inputs), strict=True)]
    expected = np.array(values, "u8").astype(dtype).reshape(result.shape)
    return describe(result, expected, result != expected, operands)


def samples(name, dtype):
    return whole_range(dtype, 20_000 if dtype == "float32" else OPERATIONS[name].float64_samples)


def whole_range(dtype, count):
    """Any bits at all, the stretch where the functions bend and underflow, and neighbours of multiples of pi / 2."""
    random = np.random.default_rng(0)
    limits = np.finfo(dtype)
    reach = -math.log(limits.smallest_subnormal) + 20
    edges = np.array([0, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
    parts = [
        np.frombuffer(random.bytes(count * limits.bits // 8), dtype),
        *(random.uniform(-width, width, count) for width in (2, math.sqrt(2 * reach), reach)),
        np.round(2 ** random.uniform(0, 33, count)) * (math.pi / 2),
        random.uniform(0, 1, count // 10) * limits.tiny,
        edges,
        -edges,
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


def check_accuracy(name, inputs, outcome):
    """Holds the largest error, in units of the last place, to the budget. A wrong NaN, infinity or sign is infinite."""
    row = OPERATIONS[name]
    result, is_portable = outcome
    # Each of these has at least eleven bits more than the inputs have.
    wide = np.float64 if result.itemsize == 4 else np.longdouble
    exact = row.precise(*(each.astype(wide) for each in inputs))
    nearest = exact.astype(result.dtype)
    errors = np.abs(result - exact) / np.spacing(np.minimum(np.abs(nearest), np.finfo(result.dtype).max * 0.75))
    errors = np.where(np.isfinite(nearest) & (errors == errors), errors, np.where(result == nearest, 0, np.inf))
    errors[np.signbit(result) != np.signbit(nearest)] = np.inf
    errors[np.isnan(result) & np.isnan(nearest)] = 0
    at = np.argmax(errors)
    budget = (is_portable and result.itemsize == 8 and row.portable_float64_ulps) or row.ulps
    if errors[at] <= budget:
        return None
    return f"{[float(x[at]) for x in inputs]} gave {result[at]}, not {nearest[at]}, which is {errors[at]} ulps away"
