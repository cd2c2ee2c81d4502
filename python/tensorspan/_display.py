"""The core renders what notebooks show, so that Python and JavaScript kernels show the same.

The extension is imported on use, because Pyodide has the classes that derive from `Displayed` but no extension.
"""

from collections.abc import Callable
from typing import Any

from ._text import printable

# This byte is MessagePack's nil.
_NO_ATTRIBUTES = b"\xc0"
_MAX_FETCHED_BYTES = 1 << 22


class Displayed:
    """A subclass defines `_repr_mimebundle_`, and so has both of the methods that IPython looks for."""

    __slots__ = ()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]


def render_tensor(tensor: Any, take_apart: Callable[[Any], Any]) -> dict[str, str]:
    from . import _native

    return _native.display_item(*to_subject(tensor, take_apart))


def to_subject(tensor: Any, take_apart: Callable[[Any], Any]) -> tuple[Any, str]:
    """Gives the core's item, or only its description and why its values are out of reach.

    `take_apart` gives the tensor as a `RawTensor`, or None if it is dense.
    """
    from ._arrays import from_dlpack

    try:
        is_elsewhere = not getattr(tensor, "is_cpu", True)
        if is_elsewhere and not tensor.is_meta and tensor.nbytes <= _MAX_FETCHED_BYTES:
            tensor = tensor.detach().cpu()
        if getattr(tensor, "is_meta", False):
            return _describe(tensor), "a meta tensor has none."
        item = take_apart(tensor)
        if item is None:
            return from_dlpack(tensor), ""
        parts = [(printable(role), "", from_dlpack(part)) for role, part in item.parts.items()]
        return (printable(item.layout), printable(item.dtype or ""), item.shape, _NO_ATTRIBUTES, parts), ""
    except Exception as error:
        return _describe(tensor), printable(str(error)) or type(error).__name__


def _describe(tensor: Any) -> tuple[Any, ...]:
    try:
        shape = tuple(map(int, tensor.shape))
    except Exception:
        # A nested tensor has no shape, and nor has the parameter of a lazy module.
        shape = ()
    return "dense", printable(str(getattr(tensor, "dtype", "")).removeprefix("torch.")), shape, _NO_ATTRIBUTES, ()
