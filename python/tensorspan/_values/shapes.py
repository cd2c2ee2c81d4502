"""Sorts the types that annotations allow by how each takes plain data, and finds the annotations of their parts."""

import typing
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from .annotations import Annotation, Option, bind, options_of, own_annotations, scope_of
from .kinds import record_of
from .libraries import is_subclass
from .records import NO_DEFAULT, Field
from .registry import registration_of
from .texts import text_type_of

_ITERABLES = (
    "Iterable",
    "Iterator",
    "Collection",
    "Container",
    "Reversible",
    "Generator",
    "Sequence",
    "MutableSequence",
    "AsyncIterable",
    "AsyncIterator",
    "AsyncGenerator",
)


class Shape(Enum):
    """How a type takes plain data."""

    ANYTHING = auto()
    SCALAR = auto()
    """None, a boolean, a number, text or a literal."""
    BYTES = auto()
    ITEMS = auto()
    """A list, or an abstract class that a list is."""
    TUPLE = auto()
    SET = auto()
    DICT = auto()
    TYPED_DICT = auto()
    NAMED_TUPLE = auto()
    RECORD = auto()
    ENUM = auto()
    TEXT = auto()
    """A class whose values have a usual text, such as a path."""
    REGISTERED = auto()
    NUMPY_ARRAY = auto()
    """Nested lists of text become one."""
    INSTANCE = auto()
    """Any other class. Only its own instances are one."""


STRICT = (Shape.RECORD, Shape.ENUM, Shape.TEXT, Shape.REGISTERED)
"""No plain value can stand in for these types, so one that does not convert is an error."""
CONVERTING = (*STRICT, Shape.TUPLE, Shape.SET, Shape.NAMED_TUPLE, Shape.NUMPY_ARRAY)
WITH_FIELDS = (Shape.RECORD, Shape.TYPED_DICT, Shape.NAMED_TUPLE)


def _shape_of(origin: Any) -> Shape:
    if origin is Any or origin is None:
        return Shape.ANYTHING
    if origin in (type(None), bool, int, float, str, typing.Literal):
        return Shape.SCALAR
    if registration_of(origin):
        return Shape.REGISTERED
    if origin is bytes or origin is bytearray:
        return Shape.BYTES
    is_abstract = origin.__module__ == "collections.abc"
    if origin is list or (is_abstract and origin.__name__ in _ITERABLES):
        return Shape.ITEMS
    if origin is tuple:
        return Shape.TUPLE
    if origin is set or origin is frozenset or (is_abstract and origin.__name__ in ("Set", "MutableSet")):
        return Shape.SET
    if origin is dict or (is_abstract and origin.__name__ in ("Mapping", "MutableMapping")):
        return Shape.DICT
    if dict in origin.__mro__ and hasattr(origin, "__required_keys__"):
        return Shape.TYPED_DICT
    if tuple in origin.__mro__ and hasattr(origin, "_field_defaults"):
        return Shape.NAMED_TUPLE
    if Enum in origin.__mro__:
        return Shape.ENUM
    if text_type_of(origin) or is_subclass(origin, "pathlib", "PurePath"):
        return Shape.TEXT
    return Shape.RECORD if record_of(origin) else Shape.INSTANCE


class Allowed(NamedTuple):
    """A type that a hint allows."""

    shape: Shape
    option: Option
    fields: dict[str, tuple[Field, Annotation]]
    """The fields of a record, a TypedDict or a named tuple, each under every name that it has."""


def _fields_of(cls: Any, shape: Shape) -> list[Field]:
    if shape is Shape.RECORD:
        return record.fields(cls) if (record := record_of(cls)) else []
    annotations = {name: each for base in reversed(cls.__mro__) for name, each in own_annotations(base).items()}
    if shape is Shape.TYPED_DICT:
        required = cls.__required_keys__
        return [Field(name, each, NO_DEFAULT if name in required else ..., name) for name, each in annotations.items()]
    defaults = cls._field_defaults
    return [Field(name, annotations.get(name, Any), defaults.get(name, NO_DEFAULT), name) for name in cls._fields]


def _variables_by_base(cls: type, args: tuple[Annotation, ...], scope: dict[str, Any]) -> dict[type, Any]:
    """What the type variables of a class stand for, and those of each generic base, as in `class Paths(Box[Path])`."""
    found = {cls: bind(cls, args, scope_of(cls, scope))}
    for each in cls.__mro__:
        inside = Annotation(each, scope_of(each, scope), found.get(each, {}))
        for base in vars(each).get("__orig_bases__", ()):
            if isinstance(origin := typing.get_origin(base), type):
                given = tuple(map(inside.part, typing.get_args(base)))
                found.setdefault(origin, bind(origin, given, scope_of(origin, scope)))
    return found


def _allowed(option: Option, scope: dict[str, Any]) -> Allowed:
    cls = option.origin
    shape = Shape.INSTANCE if option.library and not (cls and registration_of(cls)) else _shape_of(cls)
    if shape is Shape.INSTANCE and option.library == "numpy" and getattr(cls, "__name__", None) == "ndarray":
        shape = Shape.NUMPY_ARRAY
    fields: dict[str, tuple[Field, Annotation]] = {}
    if shape in WITH_FIELDS:
        variables = _variables_by_base(cls, option.args, scope)
        owners = {name: base for base in reversed(cls.__mro__) for name in own_annotations(base)}
        for field in _fields_of(cls, shape):
            owner = owners.get(field.name, cls)
            entry = (field, Annotation(field.annotation, scope_of(owner, scope), variables.get(owner, {})))
            fields[field.name] = entry
            fields.setdefault(field.alias or field.name, entry)
    return Allowed(shape, option, fields)


def allowed_by(annotations: Iterable[Annotation]) -> Iterator[Allowed]:
    for annotation in annotations:
        try:
            yield from [_allowed(option, annotation.scope) for option in options_of(annotation)]
        except Exception:
            # Python calls a function whatever its annotations are.
            yield Allowed(Shape.ANYTHING, Option(None), {})


def is_fixed_tuple(allowed: Allowed) -> bool:
    """`tuple[T]` is not one, since libraries often write that for a tuple of any length."""
    args = allowed.option.args
    return allowed.shape is Shape.TUPLE and len(args) > 1 and not any(_is_variadic(arg.source) for arg in args)


def _is_variadic(source: Any) -> bool:
    return source is ... or getattr(source, "__unpacked__", False) or typing.get_origin(source) is typing.Unpack


_ANY = Annotation(Any, {})


def item_annotation(allowed: Allowed, index: int) -> Annotation | None:
    args = allowed.option.args
    if allowed.shape is Shape.NAMED_TUPLE:
        return next((each for at, (_, each) in enumerate(allowed.fields.values()) if at == index), None)
    if is_fixed_tuple(allowed):
        return args[index] if index < len(args) else None
    if allowed.shape is Shape.TUPLE:
        is_alike = args and not _is_variadic(args[0].source) and all(arg.source is ... for arg in args[1:])
        return args[0] if is_alike else _ANY
    if allowed.shape in (Shape.ITEMS, Shape.SET):
        return args[0] if args else _ANY
    if allowed.shape is Shape.INSTANCE and len(args) == 1:
        return args[0]
    return _ANY if allowed.option.origin is Any else None


def value_annotation(allowed: Allowed, name: object) -> Annotation | None:
    args = allowed.option.args
    if allowed.fields:
        return allowed.fields[name][1] if isinstance(name, str) and name in allowed.fields else None
    if allowed.shape is Shape.DICT or (allowed.shape is Shape.INSTANCE and len(args) == 2):
        return args[1] if len(args) == 2 else _ANY
    return _ANY if allowed.option.origin is Any else None


def is_date(allowed: Allowed) -> bool:
    return allowed.shape is Shape.TEXT and text_type_of(allowed.option.origin) == "date"
