"""What the bridge does with the types of the standard library and the array libraries."""

from .syntax import ANY, VALUE, union

_INT = (union(["number", "bigint"]), "number")
_FLOAT = (union(["number", "Float"]), "number")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_FLOATS = ["float16", "float32", "float64"]

SIMPLE: dict[str, tuple[str, str]] = {
    "typing.int": _INT,
    "typing.float": _FLOAT,
    "typing.bool": ("boolean", "boolean"),
    "numpy.bool_": ("boolean", "boolean"),
    "numpy.bool": ("boolean", "boolean"),
    "numpy.typing.ArrayLike": (VALUE, ANY),
    "typing.TypeGuard": ("boolean", "boolean"),
    "typing.TypeIs": ("boolean", "boolean"),
    **{f"numpy.{name}": _INT for name in (*_INTEGERS, "integer")},
    **{f"numpy.{name}": _FLOAT for name in (*_FLOATS, "floating")},
    **{f"typing.{name}": ("string", "string") for name in ("str", "LiteralString", "Text")},
    **{f"typing.{name}": ("Buffer", "Buffer") for name in ("bytes", "bytearray")},
    **{f"typing.{name}": (VALUE, ANY) for name in ("Any", "object", "Hashable")},
    **{f"typing.{name}": ("never", "never") for name in ("Never", "NoReturn")},
    **{f"tensorspan.{name}": (name, name) for name in ("QuantizedTensor", "RawTensor", "PythonObject")},
    **{
        f"scipy.sparse.{layout}_{kind}": ("SparseTensor", "SparseTensor")
        for layout in ("csr", "coo")
        for kind in ("array", "matrix")
    },
    **dict.fromkeys(("pathlib.Path", "os.PathLike", "torch.nn.Module", "torch.nn.Parameter"), ("Handle", ANY)),
}
"""As an argument, and as a result."""

DTYPES = {
    **{name: name for name in (*_INTEGERS, *_FLOATS, "bfloat16", "bool", "complex64", "complex128")},
    **{name: name for name in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")},
    **{"bool_": "bool", "half": "float16", "single": "float32", "double": "float64"},
}
TORCH_DTYPES = {"float": "float32", "long": "int64", "int": "int32", "short": "int16"}

ARRAYS: dict[str, str | None] = {
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray", "torch.Tensor", "tensorspan.Tensor")),
    **dict.fromkeys(("jax.Array", "jax.numpy.ndarray", "jaxtyping.Array")),
    "torch.FloatTensor": "float32",
    "torch.DoubleTensor": "float64",
    "torch.HalfTensor": "float16",
    "torch.BFloat16Tensor": "bfloat16",
    "torch.LongTensor": "int64",
    "torch.IntTensor": "int32",
    "torch.ShortTensor": "int16",
    "torch.CharTensor": "int8",
    "torch.ByteTensor": "uint8",
    "torch.BoolTensor": "bool",
}

LISTS = {"list", "List", "Sequence", "MutableSequence"}
SETS = {"set", "Set", "frozenset", "FrozenSet", "AbstractSet", "MutableSet"}
DICTS = {"dict", "Dict", "Mapping", "MutableMapping", "OrderedDict", "defaultdict", "DefaultDict"}
ITERATORS = {"Iterator", "Generator", "AsyncIterator", "AsyncGenerator", "AsyncIterable"}
ITERABLES = {"Iterable", "Collection"}
WRAPPERS = {"Final", "ClassVar", "Required", "NotRequired", "ReadOnly"}

VALUE_BASES = {f"typing.{name}" for name in ("list", "dict", "set", "frozenset", "tuple", "str", "int", "float")} | {
    f"typing.{name}" for name in ("List", "Dict", "OrderedDict", "defaultdict", "bytes")
}
"""An instance of a subclass crosses as a value."""

EMPTY_BASES = {"typing.object", "typing.Generic", "typing.Protocol", "typing.TypedDict", "typing.NamedTuple", "abc.ABC"}

PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "abstractmethod", "overload", "override", "final", "deprecated"),
    *("cache", "lru_cache", "no_grad", "enable_grad", "inference_mode", "autocast", "compile", "jit"),
}
"""They leave a function's signature as it is."""

TORCH_MODULE = """
from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch

class Module:
    training: bool
    def state_dict(self, *, prefix: str = "") -> dict[str, torch.Tensor]: ...
    def load_state_dict(
        self, state_dict: Mapping[str, torch.Tensor], strict: bool = True, assign: bool = False
    ) -> Any: ...
    def parameters(self, recurse: bool = True) -> Iterator[Any]: ...
    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Any]]: ...
    def train(self, mode: bool = True) -> Self: ...
    def eval(self) -> Self: ...
    def to(self, *args: Any, **kwargs: Any) -> Self: ...
    def requires_grad_(self, requires_grad: bool = True) -> Self: ...
    def zero_grad(self, set_to_none: bool = True) -> None: ...
"""
"""The members that a subclass of `nn.Module` is declared to inherit."""
