"""NumPy's arrays of text, to and from the items that native/core/item/text_array.h describes."""

import sys
from itertools import accumulate
from typing import Any

from .._items import RawTensor

_LAYOUT = "text"
_MAX_RANK = 64
_CODE_POINTS = ("utf-32-le", "surrogatepass")


def is_text(layout: str, dtype: str) -> bool:
    return layout == _LAYOUT and dtype in ("str", "bytes", "object")


def from_item(item: RawTensor) -> Any:
    """Gives what `numpy.load` would, or the lists that were saved. The parts are NumPy's arrays."""
    import numpy as np

    data = item.parts["data"]
    if "spans" in item.parts:
        text = data.tobytes() if item.dtype == "bytes" else data.tobytes().decode(*_CODE_POINTS)
        spans = list(map(tuple, item.parts["spans"].tolist()))
        # The elements may all be one long string.
        distinct = {(start, end): text[start:end] for start, end in set(spans)}
        array = np.array([distinct[span] for span in spans], object).reshape(item.shape)
    else:
        dtype = f"{'S' if item.dtype == 'bytes' else '<U'}{data.shape[1]}"
        array = np.ndarray(item.shape, dtype, data) if data.size else np.ndarray(item.shape, dtype)
    return array.tolist() if item.attributes.get("as_list") else array


def to_item(value: Any) -> RawTensor | None:
    """Gives None unless `value` is an array of NumPy's whose elements are text or bytes."""
    np = sys.modules.get("numpy")
    if np is None or not isinstance(value, np.ndarray) or value.dtype.kind not in "USTO":
        return None
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        return None
    array = np.asarray(value)
    if array.dtype.kind in "US":
        name, unit = ("str", np.dtype("<u4")) if array.dtype.kind == "U" else ("bytes", np.dtype("u1"))
        shape = (array.size, array.itemsize // unit.itemsize)
        if array.nbytes == 0:
            return RawTensor(_LAYOUT, name, array.shape, {"data": np.empty(shape, unit)})
        rows = np.require(array, array.dtype.newbyteorder("<"), "CA")
        return RawTensor(_LAYOUT, name, array.shape, {"data": np.ndarray(shape, unit, rows)})
    elements = array.ravel().tolist()
    if not all(isinstance(element, str) for element in elements):
        return None
    bounds = np.fromiter(accumulate(map(len, elements), initial=0), np.int64)
    data = np.frombuffer("".join(elements).encode(*_CODE_POINTS), "<u4")
    return RawTensor(_LAYOUT, "str", array.shape, {"data": data, "spans": np.stack([bounds[:-1], bounds[1:]], 1)})


def from_lists(value: object) -> RawTensor | None:
    """Gives None unless `value` is lists of text that have a shape."""
    first = value
    for _ in range(_MAX_RANK):
        first = first[0] if isinstance(first, list) and first else first
    if not isinstance(value, list) or not isinstance(first, str):
        return None
    import numpy as np

    if item := to_item(np.array(value, object)):
        item.attributes["as_list"] = True
    return item
