"""Decides, once for each class, how its instances cross."""

from collections.abc import Mapping, Sequence, Set, ValuesView
from enum import Enum, auto
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._items import QuantizedTensor, RawTensor
from . import records, subclasses
from .libraries import is_subclass
from .python_object import PythonObject
from .registry import on_register, registration_of
from .tables import table_class
from .texts import text_type_of


class Kind(Enum):
    REGISTERED = auto()
    CONTAINER = auto()
    """A subclass of dict, list, tuple or set, or a frozenset."""
    SCALAR = auto()
    """A subclass of int, float, str or bytes, or a bytearray."""
    NUMPY_SCALAR = auto()
    ARRAY = auto()
    ARRAY_SUBCLASS = auto()
    """It crosses as an array unless an instance has attributes."""
    COMPOSITE = auto()
    """A sparse, quantized or raw tensor of another library than PyTorch."""
    PARAMETER = auto()
    TEXT = auto()
    RECORD = auto()
    RECORD_WITH_METHODS = auto()
    ENUM = auto()
    MAPPING = auto()
    NAMESPACE = auto()
    COLLECTION = auto()
    """A sequence or a set of any other class, such as a range or an index of pandas."""
    TABLE = auto()
    IMAGE = auto()
    PYTHON_OBJECT = auto()
    MISLEADING_ARRAY = auto()
    """Its numbers mean something only with a unit, a mask or the like."""
    OTHER = auto()


class Crossing(NamedTuple):
    kind: Kind
    detail: Any = None
    """A container's or scalar's base, a text's or table's type, or a record's library, but never the class itself."""


_known: WeakKeyDictionary[type, Crossing] = WeakKeyDictionary()
plain_arrays: dict[int, str] = {}
"""The library of NumPy's and PyTorch's own array classes, by id, once one has been met."""
on_register += (_known.clear, plain_arrays.clear)
_ARRAYS = ("numpy.ndarray", "numpy.matrix", "numpy.memmap", "torch.Tensor")
"""These classes are their numbers, whatever attributes they have."""
_ARRAY_OVERRIDES = ("__array_ufunc__", "__array_function__", "__array_finalize__", "__torch_dispatch__")


def _of_array(cls: type) -> Kind:
    base = next((each for each in cls.__mro__ if f"{each.__module__}.{each.__name__}" in _ARRAYS), None)
    if base is cls and cls.__name__ in ("ndarray", "Tensor"):
        plain_arrays[id(cls)] = cls.__module__
    if base is None or base is cls:
        return Kind.ARRAY
    for subclass in cls.__mro__[: cls.__mro__.index(base)]:
        for name, member in vars(subclass).items():
            is_data = not name.startswith("_") and not callable(member) and not isinstance(member, classmethod)
            if name in _ARRAY_OVERRIDES or (is_data and not hasattr(base, name)):
                return Kind.MISLEADING_ARRAY
    return Kind.ARRAY_SUBCLASS


def _classify(cls: type) -> Crossing:
    if registration_of(cls):
        return Crossing(Kind.REGISTERED)
    if cls is PythonObject:
        return Crossing(Kind.PYTHON_OBJECT)
    # SciPy's DOK matrices are dicts, so this comes before the containers.
    is_sparse = is_subclass(cls, "scipy.sparse", "sparray") or is_subclass(cls, "scipy.sparse", "spmatrix")
    if is_sparse or issubclass(cls, RawTensor | QuantizedTensor):
        return Crossing(Kind.COMPOSITE)
    if base := subclasses.base_of(cls):
        return Crossing(Kind.CONTAINER if base in subclasses.CONTAINERS else Kind.SCALAR, base)
    if issubclass(cls, Enum):
        return Crossing(Kind.ENUM)
    if text_type := text_type_of(cls):
        # Another library's path has methods that a local path's text would not reach.
        is_foreign_path = "Path" in text_type and not cls.__module__.startswith("pathlib")
        return Crossing(Kind.OTHER) if is_foreign_path else Crossing(Kind.TEXT, text_type)
    if is_subclass(cls, "numpy", "generic"):
        return Crossing(Kind.NUMPY_SCALAR)
    if is_subclass(cls, "torch.nn", "Parameter"):
        return Crossing(Kind.PARAMETER)
    if name := table_class(cls):
        return Crossing(Kind.TABLE, name)
    if is_subclass(cls, "PIL.Image", "Image"):
        return Crossing(Kind.IMAGE)
    if hasattr(cls, "__dlpack__"):
        return Crossing(_of_array(cls))
    if library := records.library_of(cls):
        record = library(cls)
        return Crossing(Kind.RECORD_WITH_METHODS if records.has_methods(cls, record) else Kind.RECORD, record)
    if f"{cls.__module__}.{cls.__qualname__}" in ("argparse.Namespace", "types.SimpleNamespace"):
        return Crossing(Kind.NAMESPACE)
    if issubclass(cls, Mapping):
        return Crossing(Kind.MAPPING)
    is_pandas = is_subclass(cls, "pandas", "Index") or is_subclass(cls, "pandas.api.extensions", "ExtensionArray")
    return Crossing(Kind.COLLECTION if is_pandas or issubclass(cls, Sequence | Set | ValuesView) else Kind.OTHER)


def crossing_of(cls: type) -> Crossing:
    try:
        crossing = _known.get(cls)
        if crossing is None:
            crossing = _known[cls] = _classify(cls)
    except Exception:
        # A metaclass may refuse to be hashed or searched, and a class may only look like a record.
        return Crossing(Kind.OTHER)
    return crossing


def record_of(cls: type) -> records.Dataclass | None:
    kind, detail = crossing_of(cls)
    return detail if kind in (Kind.RECORD, Kind.RECORD_WITH_METHODS) else None
