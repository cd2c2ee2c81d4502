"""Writes into a folder the inputs of every cast, and what NumPy, ml_dtypes and PyTorch make of them."""

from pathlib import Path

import ml_dtypes
import numpy as np
import torch

random = np.random.default_rng(0)
np.seterr(all="ignore")

PARTS = {"complex32": "float16", "bcomplex32": "bfloat16"}


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def is_narrow(name):
    return "float" in name and dtype_of(name).itemsize <= 2


def every_value(dtype):
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def ladder(name):
    """The format's non-negative finite values, by bit pattern, and then the one that would come next."""
    values = every_value(dtype_of(name)).astype("f8")
    values = values[: np.argmax(~np.isfinite(values))]
    return np.append(values, 2 * values[-1] if name == "float8_e8m0fnu" else 2 * values[-1] - values[-2])


def inputs(name, narrow):
    dtype = dtype_of(name)
    if name == "bool":
        return np.array([False, True])
    if dtype.itemsize <= 2:
        return every_value(dtype)
    if name in PARTS:
        parts = every_value(dtype_of(PARTS[name]))
        return np.append(np.stack([parts, random.permutation(parts)], -1), parts[[0, 0]]).view(dtype)
    noise = np.frombuffer(random.bytes(4096 * dtype.itemsize), dtype)
    if dtype.kind in "iu":
        # Powers of two, and the ties of bfloat16 and float32 above them, each with its neighbours.
        ties = [2**top + (2**top >> shift) for top in range(65) for shift in (99, 8, 24)]
        edges = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
        limits = np.iinfo(dtype)
        return np.append(np.array([edge for edge in edges if limits.min <= edge <= limits.max], dtype), noise)
    if dtype.kind == "c":
        return np.append(noise, np.array([0, 1j, -1.5 + 2j, 300.25], dtype))
    ties = [(steps[1:] + steps[:-1]) / 2 for steps in map(ladder, narrow)]
    points = np.concatenate([*ties, 2.0 ** np.arange(66), [0, np.inf, np.nan]]).astype(dtype)
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    # NaNs whose payload is one bit, or one run of bits, which rounding could turn into infinity or carry out of.
    word = f"u{dtype.itemsize}"
    payloads = np.array([2**bit + low for bit in range(np.finfo(dtype).nmant) for low in (0, 2**bit - 1)], word)
    points = np.append(points, (np.array(np.inf, dtype).view(word) | payloads).view(dtype))
    return np.concatenate([points, -points, noise])


def to_float32_odd(exact):
    """Some releases of both libraries round a double twice, by way of float32. Rounding to odd makes that harmless."""
    near = exact.astype("f4")
    bits = near.view("u4").copy()
    inexact = np.isfinite(exact) & (near != exact)
    bits[inexact & (abs(near) > abs(exact))] -= 1
    bits[inexact] |= 1
    return bits.view("f4")


def to_narrow(real, name):
    single = to_float32_odd(real)
    result = single.astype(dtype_of(name))
    if hasattr(torch, name):
        # Beyond the finite values PyTorch has rules of its own, such as saturating float8_e4m3fn.
        inside = np.isfinite(result.astype("f4")) & (abs(single) >= 2.0**-126)
        theirs = torch.from_numpy(single[inside]).to(getattr(torch, name)).float().numpy()
        assert np.array_equal(theirs, result[inside].astype("f4")), name
    return result


def expected(values, real, name):
    dtype = dtype_of(name)
    is_exact = values.dtype.kind in "biu"
    if name == "bool":
        return (values if values.dtype.kind == "c" else real) != 0
    if is_narrow(name):
        return to_narrow(real, name)
    if name in PARTS:
        imaginary = values.imag.astype("f8") if values.dtype.kind == "c" else np.zeros_like(real)
        return np.stack([to_narrow(part, PARTS[name]) for part in (real, imaginary)], -1)
    if dtype.kind in "iu" and not is_exact:
        # The libraries leave these undefined, so the documented rule stands in for them.
        limits = np.iinfo(dtype)
        result = np.where(np.isnan(real), 0, real).astype(dtype)
        result[real >= float(limits.max)] = limits.max
        result[real <= limits.min] = limits.min
        return result
    return (values if is_exact or values.dtype.kind == dtype.kind == "c" else real).astype(dtype)


def as_real(values):
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # Low bits that a double cannot hold are kept as one mark, far below any narrow format's precision.
        def mark(n):
            return n if n < 2**53 else n >> 11 << 11 | (n % 2048 > 0) << 11

        return np.array([mark(n) if n >= 0 else -mark(-n) for n in values.tolist()], "f8")
    return (values.real if values.dtype.kind == "c" else values).astype("f8")


def write_cases(folder, names):
    folder = Path(folder)
    narrow = list(filter(is_narrow, names))
    for source in names:
        values = inputs(source, narrow)
        values.tofile(folder / source)
        if source in PARTS:
            values = values.view(dtype_of(PARTS[source])).astype("f4").view("c8")
        real = as_real(values)
        for target in names:
            if target != source:
                expected(values, real, target).tofile(folder / f"{source}-{target}")
