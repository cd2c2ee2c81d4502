"""Judges elementwise results. Each function gives None, or a description of what is wrong."""

import math
import operator

import mpmath
import numpy as np
import torch
from torch.nn import functional

np.seterr(all="ignore")
torch.set_num_threads(1)

OPERATIONS = {
    **{name: getattr(torch, name) for name in ["neg", "abs", "sqrt", "exp", "log", "sin", "cos", "tanh"]},
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "pow", "eq", "ne", "lt", "le", "gt", "ge"]},
    "sqr": torch.square,
    "recip": torch.reciprocal,
    "relu": torch.relu,
    "silu": functional.silu,
    # PyTorch's own function gives NaN for infinity on some processors.
    "gelu": lambda x: torch.where(x > 1e30, x, functional.gelu(x)),
    "geluTanh": lambda x: functional.gelu(x, approximate="tanh"),
    "div": torch.div,
    "floorDiv": torch.floor_divide,
    "where": torch.where,
}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
EXACT = {"neg", "abs", "relu", "where", *COMPARISONS}


def to_torch(value):
    if not isinstance(value, np.ndarray):
        return value
    raw = torch.from_numpy(np.array(value, order="C").reshape(-1).view("u1").copy())
    dtype = getattr(torch, value.dtype.name)
    return raw.view(dtype).reshape(value.shape) if value.size else torch.empty(value.shape, dtype=dtype)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def expect_torch(name, operands):
    if name in ("gelu", "geluTanh", "silu") and not is_float(operands[0]):
        operands = [operands[0].float()]
    if len(operands) == 1:
        (x,) = operands
        return OPERATIONS[name](x.float()).to(x.dtype) if is_float(x) and x.itemsize < 4 else OPERATIONS[name](x)
    if name == "where":
        return torch.where(*operands)
    dtype = torch.result_type(*operands)
    if name == "div" and not (dtype.is_floating_point or dtype.is_complex):
        return torch.div(*operands)
    if name in COMPARISONS:
        return OPERATIONS[name](*(torch.as_tensor(each, dtype=dtype) for each in operands))
    # Whether PyTorch rounds a number to a narrow dtype first depends on the operation.
    wide = torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype
    a, b = (each.to(dtype).to(wide) if isinstance(each, torch.Tensor) else each for each in operands)
    return OPERATIONS[name](a, b).to(dtype)


def describe(actual, expected, wrong, operands):
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0])
    inputs = [np.broadcast_to(each, wrong.shape)[at] for each in operands]
    return f"{inputs} gave {actual[at]}, not {expected[at]}"


def check(name, operands, result):
    """Against PyTorch: the dtype, the shape and the values."""
    actual, expected = to_torch(result), expect_torch(name, [to_torch(each) for each in operands])
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"got {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if name in EXACT and not (name == "abs" and operands[0].dtype.kind == "c"):
        rtol = atol = 0.0
    elif actual.is_floating_point() or actual.is_complex():
        limits = torch.finfo(actual.dtype)
        rtol = limits.eps * (1 if actual.itemsize < 4 else 64 if actual.is_complex() else 4)
        # PyTorch's forms of gelu cancel for negative inputs, and its silu reaches zero early.
        atol = min(limits.eps, 2e-7) * 16 if "gelu" in name else 1e-36 if name == "silu" else limits.tiny
    else:
        return describe(result, expected.numpy(), result != expected.numpy(), operands)
    if actual.is_floating_point():
        actual, expected = actual.double(), expected.double()
    actual, expected = actual.numpy(), expected.numpy()
    close = np.isclose(actual, expected, rtol, atol, equal_nan=True) if rtol else actual == expected
    return describe(actual, expected, ~(close | ((actual != actual) & (expected != expected))), operands)


def check_integers(name, operands, result):
    """Against Python's own integers, wrapped: PyTorch lacks the wide unsigned types, and traps on a division."""
    exact = {
        "floorDiv": operator.floordiv,
        "pow": lambda a, b: pow(a, b, 2**64),
        "sqr": lambda x: x * x,
        "relu": lambda x: max(x, 0),
    }.get(name) or getattr(operator, name)
    dtype = np.dtype(bool) if name in COMPARISONS else np.result_type(*operands)
    inputs = np.broadcast_arrays(*operands)
    if (result.dtype, result.shape) != (dtype, inputs[0].shape):
        return f"got {result.dtype}{result.shape}, not {dtype}{inputs[0].shape}"
    values = [exact(*each) % 2**64 for each in zip(*(x.ravel().tolist() for x in inputs), strict=True)]
    expected = np.array(values, "u8").astype(dtype).reshape(result.shape)
    return describe(result, expected, result != expected, operands)


def check_all(judge, cases):
    problems = ((case, globals()[judge](*case)) for case in cases)
    return [
        f"{name} of {[f'{x.dtype}{x.shape}' if isinstance(x, np.ndarray) else x for x in operands]}: {problem}"
        for (name, operands, _), problem in problems
        if problem
    ]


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


def precise(name, *inputs):
    """With at least eleven bits more than the inputs have."""
    wide = np.float64 if inputs[0].itemsize == 4 else np.longdouble
    x, *rest = (each.astype(wide) for each in inputs)
    if name == "gelu" and wide is np.float64:
        return x / 2 * torch.erfc(torch.from_numpy(-x / math.sqrt(2))).numpy()
    if name in ("gelu", "geluTanh") and wide is np.longdouble:
        with mpmath.workprec(100):
            return np.array([precise_gelu(name, value) for value in inputs[0].tolist()], wide)
    if name in ("silu", "geluTanh"):
        return x / (1 + np.exp(-x if name == "silu" else -math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))
    return getattr(np, {"recip": "reciprocal", "pow": "power"}.get(name, name))(x, *rest)


def precise_gelu(name, value):
    if not 0 < abs(value) < 50:
        return np.longdouble(value) * (value > 0)
    x = mpmath.mpf(value)
    z = mpmath.sqrt(8 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3)
    return np.longdouble(str(x * mpmath.ncdf(x) if name == "gelu" else x / (1 + mpmath.exp(-z))))


def worst_error(name, inputs, result):
    """The largest error in units of the last place, and its inputs. A wrong NaN, infinity or sign is infinite."""
    exact = precise(name, *inputs)
    nearest = exact.astype(result.dtype)
    errors = np.abs(result - exact) / np.spacing(np.minimum(np.abs(nearest), np.finfo(result.dtype).max * 0.75))
    errors = np.where(np.isfinite(nearest) & (errors == errors), errors, np.where(result == nearest, 0, np.inf))
    errors[np.signbit(result) != np.signbit(nearest)] = np.inf
    errors[np.isnan(result) & np.isnan(nearest)] = 0
    at = np.argmax(errors)
    return float(errors[at]), f"{[float(x[at]) for x in inputs]} gave {result[at]}, not {nearest[at]}"
