import base64
import io
import json
import re
import struct
import weakref
from html.parser import HTMLParser

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import torch
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import tensorspan
from tensorspan import TensorspanError, show

RED, BLUE, NEUTRAL, BLACK = (165, 20, 40, 255), (24, 72, 150, 255), (245, 243, 240, 255), (0, 0, 0, 255)


class Page(HTMLParser):
    """What IPython makes of a value, after a check that it has only inert markup."""

    def __init__(self, value):
        super().__init__()
        bundle, _ = DisplayFormatter().format(value)
        assert bundle.keys() == {"text/html", "text/plain"}
        self.html, self.plain = bundle["text/html"], bundle["text/plain"]
        self.text, self.rows, self.images, self.inside = "", [], [], []
        self.feed(self.html)
        assert self.inside == []

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in {"div", "span", "b", "code", "table", "thead", "tbody", "tr", "th", "td", "img"}
        assert attributes.keys() <= {"class", "style", "dir", "alt", "src"}
        if tag == "img":
            kind, data = attributes["src"].split(",")
            assert kind == "data:image/png;base64"
            self.images.append(Image.open(io.BytesIO(base64.b64decode(data, validate=True))).convert("RGBA"))
            return
        self.inside.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("th", "td"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.inside.pop() == tag

    def handle_data(self, data):
        # MathJax reads all text but that of <code>.
        assert "code" in self.inside or not re.search(r"[$\\]", data)
        self.text += data
        if "tr" in self.inside:
            self.rows[-1][-1] += data

    def corners(self):
        """Of the first picture, inside its frame."""
        image = self.images[0]
        return [image.getpixel((x, y)) for y in (1, image.height - 2) for x in (1, image.width - 2)]


def test_a_small_tensor_is_a_table_whose_rows_are_headed_by_their_index():
    page = Page(tensorspan.from_dlpack(np.arange(8, dtype="int8").reshape(2, 2, 2).T[::-1]))
    assert page.rows == [["", "0", "1"], ["0, 0", "1", "5"], ["0, 1", "3", "7"], ["1, 0", "0", "4"], ["1, 1", "2", "6"]]
    assert page.plain.splitlines()[:3] == ["Tensor int8[2, 2, 2] · 8 B", "      0  1", "0, 0  1  5"]


@pytest.mark.parametrize(
    ("array", "cells"),
    [
        (np.array([2**63 - 1, -(2**63)]), ["9223372036854775807", "-9223372036854775808"]),
        (np.array([2**64 - 1], "uint64"), ["18446744073709551615"]),
        (np.array([True, False]), ["true", "false"]),
        (np.array([1 - 2j, 0.5j]), ["1-2i", "0+0.5i"]),
        (np.array([np.nan, np.inf, -np.inf, -0.0, 1 / 3, 1e308]), ["NaN", "inf", "-inf", "-0", "0.33333", "1e+308"]),
        (np.array([1.5], ml_dtypes.float8_e4m3fn), ["1.5"]),
        (np.array([258], ">i2"), ["258"]),
        (torch.tensor([0.25], dtype=torch.bfloat16, requires_grad=True), ["0.25"]),
    ],
)
def test_cells_have_the_values(array, cells):
    assert Page(show(array)).rows[1] == cells


def test_shows_a_jax_array():
    import jax.numpy as jnp

    assert Page(show(jnp.arange(3))).rows[1] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("array", "ending"),
    [
        (np.array(2.5), "\n2.5"),
        (np.zeros((3, 0)), "No elements."),
        (np.full(100, np.nan), "no finite value · 100 NaN"),
        (np.zeros((2,) * 20, "int8"), "min 0 · max 0 · mean 0"),
        (np.array(["a"]), "Use astype() or tolist() first."),
        (torch.empty(2, 3, device="meta"), "float32[2, 3]\nValues are not shown: a meta tensor has none."),
        (tensorspan.RawTensor("dense", "<i>", (2,), {"data": np.zeros(1, "uint8")}), "carried, but not decoded."),
        (tensorspan.QuantizedTensor("iq2_xxs", (256,), np.zeros(66, "uint8")), "carried, but not decoded."),
    ],
)
def test_says_what_there_is_where_there_is_no_table(array, ending):
    assert Page(show(array)).plain.endswith(ending)


def test_a_heat_map_has_the_corners_and_the_statistics_have_every_element():
    array = np.zeros((500, 700))
    array[0, 0], array[0, -1], array[-1, 0], array[1, 1] = 1.7e308, -1.7e308, np.nan, np.nan
    page = Page(show(array))
    assert page.corners() == [RED, BLUE, BLACK, NEUTRAL]
    assert re.search("sampled at 96 . 96 positions", page.text)
    assert page.plain.endswith(" · 2 NaN")


def test_a_quantized_tensor_looks_like_its_values():
    quantized = tensorspan.quantize(np.random.default_rng(0).normal(size=(200, 256)).astype("float32"), "q4_k")
    assert Page(quantized).images[0].tobytes() == Page(show(quantized.dequantize())).images[0].tobytes()


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_tensor_shows_values_that_a_sample_would_miss(layout):
    matrix = scipy.sparse.coo_array(([-2.0, 2.0], ([3, 9998], [9997, 5])), shape=(10_000, 10_000))
    page = Page(show(matrix.asformat(layout)))
    assert page.corners()[1:3] == [BLUE, RED]
    assert page.rows[1:] == [["3, 9997", "-2"], ["9998, 5", "2"]]


def test_names_and_metadata_stay_text(any_path):
    names = {"<script>alert(1)</script>&amp;\"'": None, r"$a$ \(b\)": None, "a\u202eb\x1b\n": r"a\u202eb\u001b\n"}
    arrays = {name: np.ones(2) for name in names}
    tensorspan.save(any_path, arrays, metadata={"<b>": "</table>$x$"})
    with tensorspan.open(any_path) as checkpoint:
        pages = Page(checkpoint), Page(show(arrays))
    for page in pages:
        assert {row[0] for row in page.rows[1:4]} == {shown or name for name, shown in names.items()}
        assert not re.search("[\u202e\x1b]", page.html + page.plain)
        assert len(page.images) == 3
    assert ["<b>", "</table>$x$"] in pages[0].rows
    assert Page(checkpoint).plain == f"Checkpoint {any_path} · closed"


def test_a_checkpoint_with_a_huge_tensor_and_many_names_gives_a_short_page(tmp_path):
    size = 5 << 30
    header = {"huge": {"dtype": "F32", "shape": [40960, 32768], "data_offsets": [0, size]}}
    header |= {f"t{i}": {"dtype": "U8", "shape": [1], "data_offsets": [size + i, size + i + 1]} for i in range(99_999)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path = tmp_path / "huge.safetensors"
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + size + 99_999)
    with tensorspan.open(path) as checkpoint:
        page = Page(checkpoint)
    with tensorspan.open(path, mmap=True) as checkpoint:
        huge = Page(show(checkpoint.get("huge")))
    assert page.rows[1][:4] == ["huge", "float32", "[40960, 32768]", "5.00 GiB"]
    assert page.plain.endswith("… and 99,950 more tensors")
    assert len(page.images) == 50
    assert huge.corners() == [NEUTRAL] * 4
    assert max(len(page.html), len(huge.html)) < 100_000


def test_a_nested_dict_is_listed_by_path_and_not_kept_alive():
    array = np.ones(3)
    state = {"model": {"layers": [array], 5: torch.tensor(7)}, "betas": (0.9, 0.99), "\ud800": None}
    state["self"] = state
    alive, shown = weakref.ref(array), show(state)
    state.clear()
    del array
    assert alive() is None
    rows = Page(shown).rows
    assert rows[1:3] == [["model.layers.0", "float64", "[3]", "24 B", ""], ["model.5", "int64", "[]", "8 B", "7"]]
    assert rows[4:6] == [["betas", "(0.9, 0.99)"], [r"\ud800", "None"]]
    assert rows[6][0] == "self"


def test_gives_up_counting_a_dict_that_repeats_itself():
    state = {"w": np.ones(1)}
    for _ in range(60):
        state = {"a": state, "b": state}
    assert repr(show(state)).startswith("At least ")


def test_leaves_the_display_of_other_libraries_alone():
    array = np.ones(2)
    show(array)
    assert DisplayFormatter().format(array)[0] == {"text/plain": "array([1., 1.])"}


def test_refuses_what_is_no_array():
    with pytest.raises(TensorspanError, match="an array, a checkpoint"):
        show("model.safetensors")
