import reprlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from . import _native
from ._display import Displayed, render_tensor, to_subject
from ._errors import bad_argument
from ._items import QuantizedTensor, RawTensor, take_apart
from ._protocol import MAX_DEPTH
from ._text import printable

_MAX_VISITED = 200_000
_MAX_NAME = 1000


class _Shown(Displayed):
    """The result of `show` holds only text, so that a notebook's history keeps no tensor alive."""

    def __init__(self, bundle: dict[str, str]) -> None:
        self._bundle = bundle

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return dict(self._bundle)

    def __repr__(self) -> str:
        return self._bundle["text/plain"]


def show(value: Any) -> Displayed:
    """An array of any library, or a dict or list that holds some, as a table or a heat map.

    End a notebook's cell with the result, pass it to `display`, or print it.

    >>> tensorspan.show(model.state_dict())
    """
    if isinstance(value, Displayed):
        return _Shown(value._repr_mimebundle_())
    if _is_tensor(value):
        return _Shown(render_tensor(value, take_apart))
    if isinstance(value, Mapping | list | tuple):
        return _Shown(_render_collection(value))
    raise bad_argument("value", "an array, a checkpoint, or a dict or list of arrays", value)


def _is_tensor(value: object) -> bool:
    kind = type(value)
    # SciPy's sparse arrays have no DLPack.
    return hasattr(kind, "__dlpack__") or hasattr(kind, "tocoo") or isinstance(value, QuantizedTensor | RawTensor)


def _walk(container: Any, path: str, around: tuple[int, ...]) -> Iterator[tuple[str, Any, bool]]:
    """Yields each value with its path, and whether it is a leaf."""
    around = (*around, id(container))
    for key, value in container.items() if isinstance(container, Mapping) else enumerate(container):
        name = (path + (key if isinstance(key, str) else _abbreviate(key)))[:_MAX_NAME]
        is_branch = _is_branch(value) and id(value) not in around and len(around) < MAX_DEPTH
        yield name, value, not is_branch
        if is_branch:
            yield from _walk(value, f"{name}.", around)


def _is_branch(value: object) -> bool:
    """A list of numbers or words reads better as one value."""
    if isinstance(value, list | tuple):
        return any(_is_tensor(each) or isinstance(each, Mapping | list | tuple) for each in value[:8])
    # A checkpoint is a mapping, but walking it would read every tensor.
    return isinstance(value, Mapping) and not isinstance(value, Displayed) and len(value) > 0


def _abbreviate(value: object) -> str:
    try:
        return value[:_MAX_NAME] if isinstance(value, str) else reprlib.repr(value)
    except ValueError:
        # An integer of more digits than Python will print.
        return type(value).__name__


def _render_collection(container: Any) -> dict[str, str]:
    tensors: list[tuple[str, Any, str]] = []
    values: list[tuple[str, str]] = []
    tensor_count = value_count = 0
    walk = _walk(container, "", ())
    for name, value, is_leaf in islice(walk, _MAX_VISITED):
        if _is_tensor(value):
            tensor_count += 1
            if tensor_count <= _native.LISTED_TENSORS:
                tensors.append((printable(name), *to_subject(value, take_apart)))
        elif is_leaf:
            value_count += 1
            if value_count <= _native.LISTED_VALUES:
                values.append((printable(name), printable(_abbreviate(value))))
    return _native.display_collection(tensors, tensor_count, values, value_count, next(walk, None) is None)
