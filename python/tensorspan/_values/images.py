"""Pillow's images, to and from tensors."""

import sys
from typing import Any

from .paths import BadValue
from .tensor_bytes import bytes_of, tensor_of

LIBRARY = "PIL"
"""What a tensor inside an instance names as its library, if it was an image."""

# The modes whose bytes are a tensor's, by its dtype and the dims after its height and width.
_MODES: dict[tuple[str, tuple[int, ...]], str] = {
    ("uint8", ()): "L",
    ("uint8", (2,)): "LA",
    ("uint8", (3,)): "RGB",
    ("uint8", (4,)): "RGBA",
    ("uint16", ()): "I;16",
    ("int32", ()): "I",
    ("float32", ()): "F",
}
_FORMS = {mode: form for form, mode in _MODES.items()}
# Any other mode becomes RGB, since a tensor cannot say what else its channels mean.
_NEAREST_MODES = {"1": "L", "La": "LA", "PA": "RGBA", "RGBa": "RGBA"}


def _in_plain_mode(image: Any) -> Any:
    if image.mode in _FORMS:
        return image
    if image.mode.startswith("I;16"):
        # Pillow's `convert` clips these modes to 8 bits.
        return sys.modules["PIL.Image"].frombytes("I;16", image.size, image.tobytes(), "raw", image.mode.rstrip("L"))
    if image.mode == "P" and image.has_transparency_data:
        return image.convert("RGBA")
    return image.convert(_NEAREST_MODES.get(image.mode, "RGB"))


def from_image(image: Any) -> Any:
    try:
        image = _in_plain_mode(image)
        pixels = image.tobytes()
    except (OSError, ValueError) as error:
        # Pillow decodes a file only now.
        raise BadValue(f"its pixels cannot be read: {error}") from None
    dtype, channels = _FORMS[image.mode]
    return tensor_of(pixels, (image.height, image.width, *channels), dtype)


def to_image(tensor: Any) -> Any:
    """The image has a copy of the pixels."""
    from PIL import Image

    shape = tuple(tensor.shape)
    mode = _MODES.get((tensor.dtype, () if shape[2:] == (1,) else shape[2:]))
    if mode is None or len(shape) < 2:
        wanted = "a uint8 tensor of [height, width], or of [height, width, channels] with up to 4 channels"
        raise BadValue(f"an image takes {wanted}, but this is {tensor.dtype}{list(shape)}.")
    if tensor.device != "cpu":
        raise BadValue(
            f'an image takes a tensor on the CPU, but this is on {tensor.device}. Use to("cpu").', "ERR_DEVICE"
        )
    return Image.frombytes(mode, (shape[1], shape[0]), bytes_of(tensor) if all(shape) else b"")
