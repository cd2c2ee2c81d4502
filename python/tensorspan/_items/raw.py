from collections.abc import Iterable, Mapping
from operator import index
from typing import Any

from .._display import Displayed, render_tensor
from .._errors import bad_argument

CSR = "sparse_csr"
COO = "sparse_coo"


class RawTensor(Displayed):
    """A tensor that no array library can hold, such as a packed dtype or a format's own layout, as its stored parts.

    `shape` counts elements. `parts` has an array for each role, and `part_types` the format's own name for what a
    part's elements mean, where it has one. It can be saved again, and passed to Node.

    >>> tensorspan.RawTensor("dense", "float4_e2m1fn", (2, 4), {"data": numpy.zeros(4, "uint8")})
    tensorspan.RawTensor(dense, float4_e2m1fn[2, 4], parts: data)
    """

    __module__ = "tensorspan"
    __slots__ = ("attributes", "dtype", "layout", "part_types", "parts", "shape")

    def __init__(
        self,
        layout: str,
        dtype: str | None,
        shape: Iterable[int],
        parts: Mapping[str, Any],
        attributes: Mapping[Any, Any] | None = None,
        part_types: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(layout, str) or not layout:
            raise bad_argument("layout", "a name", layout)
        if not isinstance(dtype, str | None):
            raise bad_argument("dtype", "a name or None", dtype)
        try:
            self.shape = tuple(map(index, shape))
        except TypeError:
            raise bad_argument("shape", "integers", shape) from None
        if not all(0 <= dim < 2**53 for dim in self.shape):
            raise bad_argument("shape", "integers from 0 to 2**53 - 1", shape)
        if not isinstance(parts, Mapping) or not all(isinstance(role, str) for role in parts):
            raise bad_argument("parts", "a dict from roles to arrays", parts)
        if not isinstance(attributes, Mapping | None):
            raise bad_argument("attributes", "a dict", attributes)
        types = part_types or {}
        if not isinstance(types, Mapping) or not all(role in parts and isinstance(types[role], str) for role in types):
            raise bad_argument("part_types", "a dict from the roles of parts to names", part_types)
        self.layout = layout
        self.dtype = dtype or None
        self.parts = dict(parts)
        self.attributes = dict(attributes or {})
        self.part_types = {role: name for role, name in types.items() if name}

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return render_tensor(self, lambda raw: raw)

    def __repr__(self) -> str:
        return (
            f"tensorspan.RawTensor({self.layout}, {self.dtype or ''}{list(self.shape)}, parts: {', '.join(self.parts)})"
        )
