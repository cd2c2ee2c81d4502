"""The annotations of arrays."""

import ast
from collections.abc import Callable

from . import known
from .sources import Meaning, last_name, split
from .syntax import ANY, VALUE, array, literal


def dtype_in(nodes: list[ast.expr], meaning_of: Callable[[ast.expr], Meaning]) -> str | None:
    """The first dtype that one of `nodes` names."""
    for node in nodes:
        head, parts = split(node)
        if last_name(head) == "dtype":
            return dtype_in(parts, meaning_of)
        meaning = meaning_of(head)
        module, _, name = meaning.rpartition(".") if isinstance(meaning, str) else ("", "", last_name(head))
        if name in known.TEXT_DTYPES or name in ("object_", "object"):
            return name
        names = known.DTYPES | (known.TORCH_DTYPES if module == "torch" else {})
        if module and name in names:
            return names[name]
    return None


def array_type(dtype: str | None, shape: ast.expr | None, *, is_input: bool) -> str:
    if dtype in ("object_", "object"):
        return VALUE if is_input else ANY
    if dtype not in known.TEXT_DTYPES:
        return ("Py.Array" if is_input else "Tensor") + (f"<{literal(dtype)}>" if dtype else "")
    item = known.TEXT_DTYPES[dtype]
    head, sizes = split(shape) if shape else (None, [])
    if not (head and last_name(head) in ("tuple", "Tuple") and sizes) or isinstance(
        sizes[-1], ast.Constant | ast.Tuple
    ):
        return f"Py.{'ReadonlyNested' if is_input else 'Nested'}<{item}>"
    for _ in sizes:
        item = array(item, readonly=is_input)
    return item
