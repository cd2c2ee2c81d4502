"""NumPy's arrays of text, which cross as nested lists."""

from typing import Any

from .paths import BadValue

_TEXT = frozenset((str, type(None)))


def take_apart(array: Any) -> tuple[Any, Any] | None:
    """Gives the nested lists, and the dtype and shape, which they do not show. Gives None for any other array."""
    kind = array.dtype.kind
    if kind not in "USTO" or hasattr(array.dtype, "na_object"):
        return None
    if kind == "O":
        import numpy as np

        kinds = set(map(type, array.reshape(-1)))
        if array.size and not (kinds - _TEXT <= {np.str_} and kinds != {type(None)}):
            return None
    return array.tolist(), ("T" if kind == "T" else array.dtype.str, array.shape)


def put_together(contents: Any, state: Any) -> Any:
    import numpy as np

    code, shape = state
    dtype = np.dtype(code)
    if dtype.kind == "O":
        made = np.array(contents, dtype)
    else:
        items = np.array(contents, object)
        if not set(map(type, items.reshape(-1))) <= {bytes if dtype.kind == "S" else str}:
            raise BadValue("the rows of an array of text must be of one length, and hold text alone.")
        # Node may have written a longer text, which the first width would cut short.
        made = items.astype(dtype.kind)
        if dtype.kind != "T":
            made = made.astype(np.promote_types(made.dtype, dtype).newbyteorder(dtype.byteorder))
    # Nested lists have no dims after an empty one.
    return made.reshape(shape) if made.size == 0 and made.shape == shape[: made.ndim] else made


def is_text(lists: list[Any]) -> bool:
    import numpy as np

    first: Any = lists
    while type(first) is list and first:
        first = first[0]
    if type(first) not in (str, bytes):
        return False
    try:
        return set(map(type, np.array(lists, object).reshape(-1))) == {type(first)}
    except ValueError:
        # The lists hold arrays whose shapes NumPy cannot reconcile.
        return False


def from_lists(lists: list[Any]) -> Any:
    import numpy as np

    return np.array(lists)
