"""What an annotation says about how a value, and each of its parts, should arrive."""

import typing
from abc import ABCMeta
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from .annotations import Annotation, Option
from .kinds import record_of
from .libraries import is_subclass
from .shapes import (
    CONVERTING,
    STRICT,
    WITH_FIELDS,
    Allowed,
    Shape,
    allowed_by,
    is_fixed_tuple,
    item_annotation,
    value_annotation,
)
from .tables import table_class

_MOST_PARTS = 200
"""How many parts of one annotation are searched for array classes and conversions."""
_WHOLE = (Shape.SCALAR, Shape.INSTANCE, Shape.NUMPY_ARRAY, Shape.TEXT)


def _at_any_depth(allowed: Sequence[Allowed], has_keys: bool = True) -> list[Allowed]:
    """Lists the types in an annotation, but not those inside a record."""
    found = list(allowed)
    seen: set[object] = set()
    for each in found:
        parts = [] if each.option.origin is typing.Literal else list(each.option.args)
        if each.shape is Shape.DICT and not has_keys:
            del parts[:1]
        elif each.shape is Shape.TYPED_DICT:
            parts += (annotation for _, annotation in each.fields.values())
        for part in parts:
            if part.key() not in seen and len(seen) < _MOST_PARTS:
                seen.add(part.key())
                found += allowed_by([part])
    return found


def _libraries(allowed: Iterable[Allowed]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.option.library for each in allowed if each.option.library))


def _takes_int(option: Option) -> bool:
    if option.origin in (list, tuple, dict):
        return not option.args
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
        "exact",
        "has_fields",
        "has_like_items",
        "is_float",
        "libraries",
        "refuses",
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
        self.refuses = False
        """Whether the value, or a part of it, may be of a type that no plain value can stand in for."""
        self.exact: set[type] = set()
        """A value of one of these very classes needs no conversion."""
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
        allowed = list(allowed_by(annotations))
        deep = _at_any_depth(allowed)
        hint = Hint(_libraries(allowed) or _libraries(deep))
        hint.allowed, hint._known = allowed, self._known
        if any(each.option.origin is float for each in allowed):
            # For `float | tuple[int, ...]` a function may well need the one number to be an integer too.
            hint.is_float = not any(_takes_int(each.option) for each in _at_any_depth(allowed, has_keys=False))
        hint.takes_bytes = any(each.shape is Shape.BYTES for each in allowed) and not _libraries(allowed)
        classes = [each.option.origin for each in allowed if each.shape is Shape.INSTANCE and each.option.origin]
        hint.takes_image = any(is_subclass(cls, "PIL.Image", "Image") for cls in classes) and not _libraries(allowed)
        hint.tables = tuple(filter(None, map(table_class, classes)))
        hint.converts = any(map(_converts, deep))
        hint.refuses = any(each.shape in (*STRICT, Shape.NAMED_TUPLE) for each in deep)
        hint.exact = {each.option.origin for each in allowed if each.shape in _WHOLE and not each.option.metadata}
        hint.has_fields = any(each.shape in WITH_FIELDS for each in allowed)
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
        if type(key) is str and key in self._parts:
            return self._parts[key]
        name = key if self.has_fields and any(key in each.fields for each in self.allowed) else ""
        return self._parts.get(name) or self._add(name, [value_annotation(each, name) for each in self.allowed])

    def except_for(self, names: Iterable[str]) -> "Hint":
        """Gives the hint of a record whose fields of these names must arrive as they are."""
        hint = copy(self)
        hint._parts = self._parts | dict.fromkeys(names, NO_HINT)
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
            if each.shape is Shape.INSTANCE and type(origin) is ABCMeta and issubclass(cls, origin):
                return False
        shapes = [each.shape for each in self.allowed]
        if record_of(cls) and any(shape in (Shape.DICT, *WITH_FIELDS) for shape in shapes):
            return True
        if is_subclass(cls, "numpy", "ndarray"):
            return any(each.option.origin in (list, Sequence, tuple, set) for each in self.allowed)
        return Shape.RECORD in shapes and issubclass(cls, Mapping) and Shape.DICT not in shapes


def _converts(allowed: Allowed) -> bool:
    if allowed.shape is Shape.DICT and allowed.option.args:
        # JavaScript's objects have only text for keys.
        return any(each.option.origin is int for each in allowed_by(allowed.option.args[:1]))
    return allowed.shape in CONVERTING or allowed.option.origin is bytearray


NO_HINT = Hint()
