"""Asks an object for its rich representations, by Jupyter's conventions but without IPython."""

import json
from base64 import b64encode
from io import BytesIO
from typing import Any

from ..._errors import TensorspanError
from ..._values.libraries import is_instance

_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}


def mime_bundle(value: object) -> dict[str, Any]:
    """Returns what a notebook file would hold: text, JSON values, and base64 for what is binary."""
    found = _ask(value, "_repr_mimebundle_", include=None, exclude=None) or {}
    if not isinstance(found, dict) or not all(isinstance(kind, str) for kind in found):
        raise TensorspanError("ERR_VALUE", f"{type(value).__name__}._repr_mimebundle_ gave no dict of MIME types.")
    bundle = {kind: data for kind, data in found.items() if data is not None}
    for kind, method in _METHODS.items():
        if kind not in bundle and (data := _ask(value, method)) is not None:
            bundle[kind] = data
    if "image/png" not in bundle and (image := _draw(value)):
        bundle["image/png"] = image
    if "text/plain" not in bundle:
        bundle["text/plain"] = repr(value)
    return {kind: _for_notebook(kind, data, value) for kind, data in bundle.items()}


def _ask(value: object, name: str, **options: None) -> Any:
    # A class has its instances' methods, and a mock or a proxy claims to have every method.
    if isinstance(value, type) or hasattr(value, "_repr_of_no_known_kind_"):
        return None
    method = getattr(value, name, None)
    try:
        data = method(**options) if callable(method) else None
    except NotImplementedError:
        return None
    # The second of a pair is metadata.
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data


def _draw(value: Any) -> bytes | None:
    """matplotlib has no `_repr_png_`: in a notebook, its backend registers a formatter instead."""
    if is_instance(value, "matplotlib.axes", "Axes"):
        # `figure` is taken twice, since axes may be in a subfigure.
        value = value.figure.figure
    if not is_instance(value, "matplotlib.figure", "Figure"):
        return None
    image = BytesIO()
    value.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()


def _for_notebook(kind: str, data: object, owner: object) -> Any:
    try:
        if kind.endswith(("/json", "+json")):
            return json.loads(json.dumps(data, default=_plain), parse_int=_json_number)
        if isinstance(data, bytes | bytearray | memoryview):
            is_text = kind.startswith("text/") or kind.endswith(("+xml", "/javascript"))
            return bytes(data).decode() if is_text else b64encode(data).decode()
        if not isinstance(data, str):
            raise TypeError(f"it is a {type(data).__name__}, not text or bytes")
    except (TypeError, ValueError) as error:
        raise TensorspanError("ERR_VALUE", f"Cannot use the {kind} of a {type(owner).__name__}: {error}.") from None
    return data


def _json_number(digits: str) -> int | float:
    """Reads an integer as a front end does. A larger one would arrive as a bigint, which `JSON.stringify` refuses."""
    number = float(digits)
    return int(digits) if abs(number) < 2**53 else number


def _plain(value: Any) -> Any:
    """Charting libraries leave arrays and dates in their JSON, as a kernel lets them."""
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a {type(value).__name__} is not JSON")
