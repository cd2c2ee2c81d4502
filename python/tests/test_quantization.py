import functools
import hashlib
import os
import subprocess
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import tensorspan
from tensorspan import QuantizedTensor, RawTensor, TensorspanError, quantize

SIMPLE = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
SEARCHED = ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
BLOCKED = [*SIMPLE, "q8_1", *SEARCHED, "q8_k"]
ONLY_DECODED = ["iq4_nl", "iq4_xs", "mxfp4", "tq1_0", "tq2_0"]
SHAPE = (256, 1024)

# The same data as in scripts/bench/compute/quantize/reference.py, whose `errors` gives ggml's root mean square errors.
# These are from the ggml of llama-cpp-python 0.3.38, in the order of SEARCHED.
DISTRIBUTIONS = {
    "normal": lambda random: random.standard_normal(SHAPE),
    "small": lambda random: 0.002 * random.standard_normal(SHAPE),
    "heavy-tailed": lambda random: random.standard_t(3, SHAPE),
    "positive": lambda random: random.uniform(1, 2, SHAPE),
    "constant": lambda random: np.repeat(random.uniform(-2, 2, (16384, 1)), 256, axis=1),
}
GGML_ERRORS = {
    "normal": [0.2961, 0.1507, 0.07129, 0.03613, 0.01774],
    "small": [0.0005921, 0.0003015, 0.0001427, 7.276e-05, 3.863e-05],
    "heavy-tailed": [0.6084, 0.3273, 0.1599, 0.08206, 0.04507],
    "positive": [0.1466, 0.1304, 0.03378, 0.01688, 0.01507],
    "constant": [0.0002413, 0.0002131, 0.0002302, 0.0002258, 0.00022],
}


def ggml_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def normal(*shape):
    return np.random.RandomState(1).standard_normal(shape).astype(np.float32)


def awkward():
    """An odd number of blocks, of every size from subnormal up, with ties, zeros of both signs and constants."""
    random = np.random.RandomState(2)
    scaled = normal(201, 256) * np.float32(10) ** random.randint(-30, 4, (201, 1))
    ties = random.randint(-16, 17, (40, 256)) / 2
    ties[20:, ::32] = 127
    constant = np.repeat([[0], [-0.0], [1], [-3.25]], 256, axis=1)
    return np.vstack([scaled, ties, constant]).astype(np.float32)


def random_blocks(name, rows=301):
    length, size = gguf.GGML_QUANT_SIZES[ggml_type(name)]
    return QuantizedTensor(name, (rows, 3 * length), np.random.RandomState(3).randint(0, 256, (rows, 3 * size), "u1"))


def bits(values):
    return np.where(np.isnan(values), np.float32("nan"), values).view(np.uint32)


@pytest.mark.parametrize("name", [*SIMPLE, *SEARCHED, *ONLY_DECODED, "f16", "f32"])
def test_random_blocks_decode_as_in_the_gguf_package(name):
    packed = random_blocks(name)
    with np.errstate(all="ignore"):
        wanted = gguf.dequantize(packed.blocks, ggml_type(name))
    np.testing.assert_array_equal(bits(packed.dequantize()), bits(wanted))


@pytest.mark.parametrize("name", [*SIMPLE, "f16", "f32"])
def test_simple_types_have_the_bytes_of_the_gguf_package(name):
    for values in (normal(257, 1056), awkward()):
        wanted = gguf.quantize(values, ggml_type(name)).view(np.uint8)
        np.testing.assert_array_equal(quantize(values, name).blocks, wanted)


def test_f16_rounds_every_boundary_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    exact = QuantizedTensor("f16", halves.shape, halves.view(np.uint8)).dequantize()
    np.testing.assert_array_equal(bits(exact), bits(halves.astype(np.float32)))
    finite = np.append(exact[:0x7C00], np.float32(65536))
    middles = (finite[1:] + finite[:-1]) / 2
    values = np.concatenate(
        [middles, np.nextafter(middles, 0), -np.nextafter(middles, np.inf), np.float32(["inf", "nan"])]
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(quantize(values, "f16").blocks, values.astype(np.float16).view(np.uint8))


def test_q8_1_is_q8_0_with_sums():
    values = normal(64, 32)
    packed, plain = quantize(values, "q8_1"), quantize(values, "q8_0")
    np.testing.assert_array_equal(np.delete(packed.blocks, [2, 3], axis=1), plain.blocks)
    sums = np.abs(values).max(1) / np.float32(127) * plain.blocks[:, 2:].view(np.int8).sum(1).astype(np.float32)
    np.testing.assert_array_equal(packed.blocks.view(np.float16)[:, 1], sums.astype(np.float16))
    np.testing.assert_array_equal(packed.dequantize(), plain.dequantize())


def test_q8_k_follows_its_formula():
    values = normal(33, 256)
    packed = quantize(values, "q8_k")
    block = packed.blocks.view([("d", "<f4"), ("qs", "i1", 256), ("sums", "<i2", 16)])[:, 0]
    factor = np.float32(-127) / np.take_along_axis(values, np.abs(values).argmax(1)[:, None], 1)
    np.testing.assert_array_equal(block["d"], 1 / factor[:, 0])
    np.testing.assert_array_equal(block["qs"], np.rint(values * factor))
    np.testing.assert_array_equal(block["sums"], block["qs"].reshape(-1, 16, 16).sum(2))
    np.testing.assert_array_equal(packed.dequantize(), block["d"][:, None] * block["qs"])


@pytest.mark.parametrize("distribution", GGML_ERRORS)
def test_searched_types_are_within_two_percent_of_ggml(distribution):
    values = DISTRIBUTIONS[distribution](np.random.RandomState(0)).astype(np.float32)
    for name, theirs in zip(SEARCHED, GGML_ERRORS[distribution], strict=True):
        restored = gguf.dequantize(quantize(values, name).blocks, ggml_type(name))
        assert np.sqrt(np.mean(np.square(restored - values), dtype=np.float64)) <= 1.02 * theirs, name


@pytest.mark.parametrize("name", BLOCKED)
def test_extreme_magnitudes_stay_finite_and_close(name):
    largest = normal(4, 256) / np.abs(normal(4, 256)).max() * 65504
    values = np.vstack([awkward(), normal(4, 256) * 1e-40, largest])
    miss = np.abs(quantize(values, name).dequantize() - values).max(1)
    assert (miss <= (0.6 if name in ("q2_k", "q3_k") else 0.15) * np.abs(values).max(1) + 2e-5).all()
    assert not quantize(np.zeros(256, np.float32), name).dequantize().any()


def digest():
    hashed = hashlib.sha256()
    for name in [*BLOCKED, "f16"]:
        packed = quantize(awkward(), name)
        hashed.update(packed.blocks.tobytes() + packed.dequantize().tobytes())
    for name in [*SIMPLE, *SEARCHED, *ONLY_DECODED, "f16"]:
        hashed.update(bits(random_blocks(name).dequantize()).tobytes())
    return hashed.hexdigest()


@functools.cache
def digest_with(isa):
    program = f"import runpy; print(runpy.run_path({__file__!r})['digest']())"
    return subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "TENSORSPAN_ISA": isa})


@pytest.mark.parametrize(("isa", "features"), [("avx2", ["AVX2", "FMA3"]), ("avx512", ["AVX512_SKX", "AVX512VNNI"])])
@pytest.mark.slow
def test_every_instruction_set_gives_the_bytes_of_the_portable_kernels(isa, features):
    if not all(__cpu_features__.get(feature) for feature in features):
        pytest.skip(f"This processor lacks {isa}.")
    assert digest_with(isa) == digest_with("portable")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.bfloat16])
def test_any_float_type_and_strides_give_the_same_blocks(dtype):
    base = normal(768, 7, 23).astype(dtype)
    for view in (base.transpose(2, 1, 0), base[::-1, 1:].T, base.reshape(-1)[::3][: 130 * 256]):
        wanted = quantize(np.ascontiguousarray(view, np.float32), "q4_k")
        np.testing.assert_array_equal(quantize(view, "q4_k").blocks, wanted.blocks)


@pytest.mark.parametrize("bad", ["nan", "inf", "-inf", "3e38"])
@pytest.mark.parametrize("name", BLOCKED)
def test_a_value_that_the_type_cannot_hold_is_named(name, bad):
    values = normal(300, 256)
    values[200, 7] = values[290, 0] = float(bad)
    with pytest.raises(TensorspanError, match=rf"float32\[300, 256\]: its element \[200, 7\] is .*{name} holds"):
        quantize(values, name)


@pytest.mark.parametrize(
    ("action", "code", "message"),
    [
        (lambda: quantize(normal(2, 100), "q4_0"), "ERR_SHAPE", "100 elements.* 32 in a block of q4_0"),
        (lambda: quantize(np.zeros((), np.float32), "f16"), "ERR_SHAPE", "no dims"),
        (lambda: quantize(np.zeros(32, np.int32), "q4_0"), "ERR_DTYPE", r"int32\[32\]"),
        (lambda: quantize(normal(256), "Q4_K_M"), "ERR_DTYPE", "Q4_K_M.*q4_k"),
        (lambda: quantize(normal(256), "iq4_xs"), "ERR_UNSUPPORTED", "iq4_xs"),
        (lambda: quantize(normal(256), 4), "ERR_INVALID_ARGUMENT", "type"),
        (lambda: random_blocks("iq2_xxs").dequantize(), "ERR_UNSUPPORTED", "iq2_xxs"),
        (lambda: QuantizedTensor("q8_0", (2, 32), np.zeros((2, 33), "u1")), "ERR_SHAPE", r"\[2, 34\], not"),
        (lambda: QuantizedTensor("q8_0", (2, 32), np.zeros((34, 2), "u1").T), "ERR_SHAPE", "contiguous"),
        (lambda: random_blocks("q4_0").dequantize_rows([301]), "ERR_SHAPE", "301 is out of range"),
        (lambda: random_blocks("q4_0").dequantize_rows([0.5]), "ERR_DTYPE", "not integers"),
    ],
)
def test_bad_input_is_refused_with_its_values(action, code, message):
    with pytest.raises(TensorspanError, match=message) as caught:
        action()
    assert caught.value.code == code


def test_every_block_type_of_the_gguf_package_is_known_with_its_size():
    # The package still has the size that q8_1 had when its two factors were float32.
    for kind, (length, _) in gguf.GGML_QUANT_SIZES.items():
        if length > 1 and kind.name != "Q8_1":
            assert random_blocks(kind.name.lower(), 1).shape == (1, 3 * length)


@pytest.mark.parametrize("shape", [(0, 256), (3, 0), (0,)])
def test_empty_tensors_keep_their_shape(shape):
    assert quantize(np.zeros(shape, np.float32), "q4_k").dequantize().shape == shape


def test_rows_are_those_of_the_whole():
    packed = quantize(normal(50, 2, 256), "q6_k")
    for indices in ([3, -1, 3], 7, np.arange(200, dtype=np.uint8).reshape(4, 50) % 50, []):
        np.testing.assert_array_equal(packed.dequantize_rows(indices), packed.dequantize()[indices], strict=True)


def test_results_belong_to_the_library_of_the_input():
    import torch

    weights, x = torch.from_numpy(normal(8, 64)), torch.from_numpy(normal(3, 64))
    packed = quantize(weights, "q8_0")
    assert repr(packed) == "tensorspan.QuantizedTensor(q8_0[8, 64])"
    assert isinstance(packed.dequantize(arrays="numpy"), np.ndarray)
    torch.testing.assert_close(packed.dequantize(), weights, atol=0.02, rtol=0)
    torch.testing.assert_close(packed.matmul_t(x), x @ weights.T, atol=0.5, rtol=0)


@pytest.mark.parametrize("options", [{}, {"compress": True}])
def test_ztensor_keeps_the_blocks_in_its_gguf_profile(tmp_path, options):
    saved = {"w": quantize(normal(3, 2, 256), "q4_k"), "carried": random_blocks("iq2_xxs", 2)}
    saved["w"].attributes["unit"] = "m"
    tensorspan.save(tmp_path / "a.zt", saved, **options)
    assert b"gguf.q4_k/1" in (tmp_path / "a.zt").read_bytes()
    tensorspan.convert(tmp_path / "a.zt", tmp_path / "b.zt")
    for name, loaded in tensorspan.load(tmp_path / "b.zt").items():
        wanted = saved[name]
        assert (loaded.dtype, loaded.shape, loaded.attributes) == (wanted.dtype, wanted.shape, wanted.attributes)
        np.testing.assert_array_equal(loaded.blocks, wanted.blocks)


def test_a_profile_is_quantized_only_if_its_blocks_are_ggmls(tmp_path):
    def through_file(size, stored):
        attributes = {"elems_per_block": 32, "block_bytes": size}
        tensorspan.save(
            path, {"w": RawTensor("gguf.q8_1/1", None, (32,), {"data": np.zeros(stored, "u1")}, attributes)}
        )
        return tensorspan.load(path)["w"]

    path = tmp_path / "a.zt"
    assert isinstance(through_file(36, 36), QuantizedTensor)
    assert isinstance(through_file(40, 40), RawTensor)
    with pytest.raises(TensorspanError, match="35 bytes"):
        through_file(36, 35)


@pytest.mark.parametrize(("name", "options"), [("a.safetensors", {}), ("a.mega", {}), ("a.zt", {"version": "1.2"})])
def test_other_formats_refuse_it(tmp_path, name, options):
    with pytest.raises(TensorspanError, match=r'"w".*quantized') as caught:
        tensorspan.save(tmp_path / name, {"w": quantize(normal(32), "q4_0")}, **options)
    assert caught.value.code == "ERR_UNSUPPORTED"
    assert not list(tmp_path.iterdir())
