"""What an annotation says about how a value, and each of its parts, should arrive."""

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from enum import Enum, auto
from typing import Any, NamedTuple

from .annotations import Annotation, Option, bind, options_of, scope_of
from .kinds import record_of
from .libraries import is_subclass
from .records import NO_DEFAULT, Field
from .registry import registration_of
from .tables import table_class
from .texts import text_type_of

_MOST_PARTS = 200
"""How many parts of one annotation are searched for array classes and conversions."""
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
    INSTANCE = auto()
    """Any other class. Only its own instances are one."""


STRICT = (Shape.RECORD, Shape.ENUM, Shape.TEXT, Shape.REGISTERED)
"""No plain value can stand in for these types, so one that does not convert is an error."""
_CONVERTING = (*STRICT, Shape.TUPLE, Shape.SET, Shape.NAMED_TUPLE)
_WITH_FIELDS = (Shape.RECORD, Shape.TYPED_DICT, Shape.NAMED_TUPLE)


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
    annotations = {name: each for base in reversed(cls.__mro__) for name, each in _own_annotations(base).items()}
    if shape is Shape.TYPED_DICT:
        required = cls.__required_keys__
        return [Field(name, each, NO_DEFAULT if name in required else ..., name) for name, each in annotations.items()]
    defaults = cls._field_defaults
    return [Field(name, annotations.get(name, Any), defaults.get(name, NO_DEFAULT), name) for name in cls._fields]


def _own_annotations(cls: type) -> dict[str, Any]:
    from inspect import get_annotations

    try:
        return get_annotations(cls)
    except NameError:
        # From Python 3.14 annotations are evaluated on use, and one may name what only type checkers import.
        annotationlib = __import__("annotationlib")
        return dict(annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF))


def _allowed(option: Option, scope: dict[str, Any]) -> Allowed:
    cls = option.origin
    shape = Shape.INSTANCE if option.library and not (cls and registration_of(cls)) else _shape_of(cls)
    fields: dict[str, tuple[Field, Annotation]] = {}
    if shape in _WITH_FIELDS:
        variables = bind(cls, option.args)
        owners = {name: base for base in reversed(cls.__mro__) for name in _own_annotations(base)}
        for field in _fields_of(cls, shape):
            entry = (field, Annotation(field.annotation, scope_of(owners.get(field.name, cls), scope), variables))
            fields[field.name] = entry
            fields.setdefault(field.alias or field.name, entry)
    return Allowed(shape, option, fields)


def _read(annotations: Iterable[Annotation]) -> Iterator[Allowed]:
    for annotation in annotations:
        try:
            yield from [_allowed(option, annotation.scope) for option in options_of(annotation)]
        except Exception:
            # Python calls a function whatever its annotations are.
            yield Allowed(Shape.ANYTHING, Option(None), {})


def _at_any_depth(allowed: Sequence[Allowed]) -> list[Allowed]:
    """Lists the types in an annotation, but not those inside a record."""
    found = list(allowed)
    seen: set[object] = set()
    for each in found:
        parts = [] if each.option.origin is typing.Literal else list(each.option.args)
        if each.shape is Shape.TYPED_DICT:
            parts += (annotation for _, annotation in each.fields.values())
        for part in parts:
            if part.key() not in seen and len(seen) < _MOST_PARTS:
                seen.add(part.key())
                found += _read([part])
    return found


def _libraries(allowed: Iterable[Allowed]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.option.library for each in allowed if each.option.library))


def _takes_int(option: Option) -> bool:
    if option.origin is typing.Literal:
        return any(type(literal.source) is int for literal in option.args)
    return option.origin is int or option.origin is Any


class Hint:
    """A hint with no types applies to a value at every depth. One with types makes the hints of its parts on use."""

    __slots__ = (
        "_known",
        "_parts",
        "allowed",
        "converts",
        "has_fields",
        "has_like_items",
        "is_float",
        "libraries",
        "tables",
        "takes_bytes",
        "takes_image",
    )

    def __init__(self, libraries: tuple[str, ...] = (), *, is_float: bool = False) -> None:
        self.libraries = libraries
        """The libraries whose arrays a tensor may become."""
        self.is_float = is_float
        """Whether a whole number becomes a float."""
        self.takes_bytes = False
        """Whether a `Uint8Array` becomes bytes."""
        self.takes_image = False
        """Whether a tensor becomes an image of Pillow's."""
        self.tables: tuple[str, ...] = ()
        """The classes that a table may become."""
        self.converts = False
        """Whether the decoded value, or a part of it, may have to be converted."""
        self.has_fields = False
        """Whether an object gives the fields of a class, for which one that is undefined is absent."""
        self.has_like_items = True
        """Whether `item` gives the same for every index."""
        self.allowed: Sequence[Allowed] = ()
        self._parts: dict[object, Hint] = {}
        self._known: dict[object, tuple[Hint, Sequence[Annotation]]] = {}
        """All the hints that come from one annotation share this, so a recursive type makes only a few."""

    @staticmethod
    def of(annotations: Sequence[Annotation]) -> "Hint":
        """Gives the hint of a value that may have any of the annotations."""
        return Hint().part(annotations)

    def part(self, annotations: Sequence[Annotation]) -> "Hint":
        distinct = {annotation.key(): annotation for annotation in annotations}
        key, annotations = tuple(distinct), list(distinct.values())
        if known := self._known.get(key):
            return known[0]
        allowed = list(_read(annotations))
        deep, options = _at_any_depth(allowed), [each.option for each in allowed]
        hint = Hint(_libraries(allowed) or _libraries(deep))
        hint.allowed, hint._known = allowed, self._known
        hint.is_float = any(option.origin is float for option in options) and not any(map(_takes_int, options))
        hint.takes_bytes = any(each.shape is Shape.BYTES for each in allowed) and not _libraries(allowed)
        classes = [each.option.origin for each in allowed if each.shape is Shape.INSTANCE and each.option.origin]
        hint.takes_image = any(is_subclass(cls, "PIL.Image", "Image") for cls in classes) and not _libraries(allowed)
        hint.tables = tuple(filter(None, map(table_class, classes)))
        hint.converts = any(map(_converts, deep))
        hint.has_fields = any(each.shape in _WITH_FIELDS for each in allowed)
        hint.has_like_items = not any(each.shape is Shape.NAMED_TUPLE or is_fixed_tuple(each) for each in allowed)
        self._known[key] = (hint, annotations)
        return hint

    def of_annotation(self, annotation: Annotation) -> "Hint":
        """Gives the hint of one of the annotations that this hint's types hold, and so keep alive."""
        hint = self._parts.get(~id(annotation))
        if hint is None:
            hint = self._parts[~id(annotation)] = self.part([annotation])
        return hint

    def without_structure(self) -> "Hint":
        """Gives the hint for the parts of a container that the annotation does not describe."""
        if not self.allowed:
            return self
        if None not in self._parts:
            self._parts[None] = Hint(self.libraries, is_float=self.is_float)
        return self._parts[None]

    def item(self, index: int) -> "Hint":
        """Gives the hint of an item of a list, a tuple, a set or an iterator."""
        if not self.allowed:
            return self
        index = 0 if self.has_like_items else min(index, _MOST_PARTS)
        return self._parts.get(index) or self._add(index, [item_annotation(each, index) for each in self.allowed])

    def value(self, key: object) -> "Hint":
        """Gives the hint of a dict's value or of a field."""
        if not self.allowed:
            return self
        name = key if self.has_fields and any(key in each.fields for each in self.allowed) else ""
        return self._parts.get(name) or self._add(name, [value_annotation(each, name) for each in self.allowed])

    def except_for(self, names: Iterable[object]) -> "Hint":
        """Gives the hint of a record whose fields of these names must arrive as they are."""
        hint = copy(self)
        hint._parts = {**self._parts, **{name: NO_HINT for name in names if isinstance(name, str)}}
        return hint

    def _add(self, step: object, found: list[Annotation | None]) -> "Hint":
        annotations = [annotation for annotation in found if annotation]
        hint = self._parts[step] = self.part(annotations) if annotations else self.without_structure()
        return hint

    def wants_other_than(self, cls: type) -> bool:
        """Whether a returned instance of `cls` should arrive as the plain data that the program saw in it."""
        if not self.allowed:
            return False
        for each in self.allowed:
            origin = each.option.origin
            if each.shape is Shape.ANYTHING or origin in cls.__mro__ or getattr(origin, "_is_protocol", False):
                return False
        shapes = [each.shape for each in self.allowed]
        if record_of(cls) and any(shape in (Shape.DICT, *_WITH_FIELDS) for shape in shapes):
            return True
        if is_subclass(cls, "numpy", "ndarray"):
            return any(each.option.origin in (list, Sequence, tuple, set) for each in self.allowed)
        return Shape.RECORD in shapes and issubclass(cls, Mapping) and Shape.DICT not in shapes


def _converts(allowed: Allowed) -> bool:
    if allowed.shape is Shape.DICT and allowed.option.args:
        # JavaScript's objects have only text for keys.
        return any(each.option.origin is int for each in _read(allowed.option.args[:1]))
    return allowed.shape in _CONVERTING or allowed.option.origin is bytearray


def is_fixed_tuple(allowed: Allowed) -> bool:
    args = allowed.option.args
    return allowed.shape is Shape.TUPLE and bool(args) and not any(_is_variadic(arg.source) for arg in args)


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
        return args[0] if len(args) == 2 and args[1].source is ... else _ANY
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


NO_HINT = Hint()
