"""What the bridge does with the types of the standard library and the array libraries."""

from .syntax import ANY, TABLE, VALUE, literal, union

_INT = (union(["number", "bigint"]), "number")
_FLOAT = (union(["number", "Float"]), "number")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_SIGNS = ("Positive", "Negative", "NonPositive", "NonNegative", "Strict")
_FLOATS = ["float16", "float32", "float64"]


def _text_value(*names: str, also: tuple[str, ...] = ()) -> tuple[str, str]:
    value = f"PythonValue<{' | '.join(map(literal, names))}>"
    return union([value, *also]), value


_PATHS = _text_value("Path", "PurePosixPath", "PureWindowsPath", also=("Handle",))
_DATETIME = union(["Date", 'PythonValue<"datetime">'])

VALUES: dict[str, tuple[str, str]] = {
    **{f"datetime.{name}": _text_value(name) for name in ("date", "time", "timedelta")},
    "datetime.datetime": (_DATETIME, _DATETIME),
    "pydantic.AwareDatetime": ("Date", "Date"),
    "pydantic.NaiveDatetime": _text_value("datetime"),
    "decimal.Decimal": _text_value("Decimal"),
    **dict.fromkeys(("uuid.UUID", *(f"pydantic.UUID{each}" for each in "1345")), _text_value("UUID")),
    **dict.fromkeys(
        ("pathlib.Path", "pathlib.PosixPath", "pydantic.FilePath", "pydantic.DirectoryPath", "pydantic.NewPath"),
        _text_value("Path", also=("Handle",)),
    ),
    "pathlib.PurePath": _PATHS,
    "pathlib.PurePosixPath": _text_value("PurePosixPath", "Path"),
    "pathlib.PureWindowsPath": _text_value("PureWindowsPath"),
}
"""As an argument, and as a result. An annotation also makes each of these from text."""

ALSO_MADE_FROM = {"decimal.Decimal": ("number", "bigint"), "datetime.date": ("Date",)}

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
    **dict.fromkeys(("typing.bytes", "typing.bytearray", "numpy.bytes_"), ("Buffer", "Buffer")),
    **dict.fromkeys(("numpy.str_", "pydantic.StrictStr", "pydantic.EmailStr"), ("string", "string")),
    **{f"pydantic.{name}Int": _INT for name in _SIGNS},
    **{f"pydantic.{name}Float": _FLOAT for name in (*_SIGNS, "Finite")},
    "msgspec.UnsetType": ("never", "never"),
    "pydantic.StrictBool": ("boolean", "boolean"),
    "typing.SupportsIndex": (union([_INT[0], "Tensor"]), "number"),
    "numpy.datetime64": _text_value("datetime64"),
    "os.PathLike": (_PATHS[0], ANY),
    "typing.slice": (union(["Py.Slice", "Handle"]), ANY),
    "types.EllipsisType": (union(["Py.Ellipsis", "Handle"]), ANY),
    **{f"typing.{name}": (VALUE, ANY) for name in ("Any", "object", "Hashable")},
    **{f"typing.{name}": ("never", "never") for name in ("Never", "NoReturn")},
    **{f"tensorspan.{name}": (name, name) for name in ("QuantizedTensor", "RawTensor", "PythonObject")},
    **{
        f"scipy.sparse.{layout}_{kind}": ("SparseTensor", "SparseTensor")
        for layout in ("csr", "coo")
        for kind in ("array", "matrix")
    },
    **dict.fromkeys(("torch.nn.Module", "torch.nn.Parameter"), ("Handle", ANY)),
}
"""As an argument, and as a result."""

DTYPES = {
    **{name: name for name in (*_INTEGERS, *_FLOATS, "bfloat16", "bool", "complex64", "complex128")},
    **{name: name for name in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")},
    **{name: name for name in ("complex32", "bcomplex32", "float8_e5m3fnu")},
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

TEXT_DTYPES = {"str_": "string", "str": "string", "StringDType": "string", "bytes_": "Buffer", "bytes": "Buffer"}

PIXELS = 'Tensor<"uint8" | "uint16" | "int32" | "float32">'
"""What an annotation makes an image from."""

CONVERTIBLE = {
    **dict.fromkeys(("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"), TABLE),
    **dict.fromkeys(("pandas.Series", "polars.Series"), TABLE),
    "PIL.Image.Image": 'Tensor<"uint8">',
}
"""These come back as handles, and this is what `py.value` makes of one."""

BY_LAST_NAME: dict[str, list[str]] = {}
for _name in (*VALUES, *SIMPLE, *ARRAYS, *CONVERTIBLE):
    BY_LAST_NAME.setdefault(_name.rpartition(".")[2], []).append(_name)

LISTS = {"list", "List", "Sequence", "MutableSequence"}
SETS = {"set", "Set", "frozenset", "FrozenSet", "AbstractSet", "MutableSet"}
DICTS = {"dict", "Dict", "Mapping", "MutableMapping", "OrderedDict", "defaultdict", "DefaultDict"}
ITERATORS = {"Iterator", "Generator", "AsyncIterator", "AsyncGenerator", "AsyncIterable"}
MANAGERS = {
    *("typing.ContextManager", "typing.AsyncContextManager"),
    *("contextlib.AbstractContextManager", "contextlib.AbstractAsyncContextManager"),
}
STARRED = {
    *(*VALUES, *SIMPLE, *ARRAYS, *CONVERTIBLE, *MANAGERS),
    *(f"{module}.{name}" for module in ("numpy", "torch") for name in (*_INTEGERS, *_FLOATS)),
    *(f"enum.{name}" for name in ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag")),
    *(f"{module}.{name}" for module in ("attr", "attrs") for name in ("define", "mutable", "frozen")),
    *("attr.s", "attr.attrs", "dataclasses.dataclass", "dataclasses.InitVar", "msgspec.Struct"),
    *("pydantic.BaseModel", "pydantic.RootModel", "pydantic.dataclasses", "pydantic.dataclasses.dataclass"),
    *("pydantic.alias_generators.to_camel", "pydantic.alias_generators.to_pascal", "pydantic_settings.BaseSettings"),
    *("abc.ABC", "functools.total_ordering", "tensorspan.register"),
}
"""The names that `from library import *` is taken to bind. Those of `typing` need no import to be understood."""

ITERABLES = {"Iterable", "Collection"}
WRAPPERS = {"Final", "ClassVar", "Required", "NotRequired", "ReadOnly"}

VALUE_BASES = {f"typing.{name}" for name in ("list", "dict", "set", "frozenset", "tuple", "str", "int", "float")} | {
    f"typing.{name}" for name in ("List", "Dict", "Tuple", "OrderedDict", "defaultdict", "bytes")
}
"""An instance of a subclass crosses as a value."""

EMPTY_BASES = {"typing.object", "typing.Generic", "typing.Protocol", "typing.TypedDict", "typing.NamedTuple", "abc.ABC"}

PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "abstractmethod", "overload", "override", "final", "deprecated"),
    *("cache", "lru_cache", "no_grad", "enable_grad", "inference_mode", "autocast", "compile", "jit"),
    *("contextmanager", "asynccontextmanager", "computed_field", "validate_call"),
}
"""They leave a function's signature as it is."""

PYDANTIC_MODEL = """
from collections.abc import Mapping
from typing import Any, Self

class BaseModel:
    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self: ...
    @classmethod
    def model_validate_json(cls, json_data: str | bytes, **options: Any) -> Self: ...
    @classmethod
    def model_json_schema(cls, **options: Any) -> dict[str, Any]: ...
    def model_dump(self, **options: Any) -> dict[str, Any]: ...
    def model_dump_json(self, **options: Any) -> str: ...
    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self: ...
"""
"""The members that a pydantic model is declared to inherit."""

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
