"""Converts a decoded argument to what its annotation names.

Inside a record every value is checked against its field's annotation. Elsewhere only the types that no plain value can
stand in for are checked, because Python itself checks none, and libraries often take more than their annotations say.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, cycle
from typing import Any, Literal

from . import text_arrays
from .annotations import Annotation
from .attributes import write_attributes
from .convert_lists import BadItem, ListConverter
from .convert_scalars import constrain, may_become_text_type, to_date, to_enum, to_text_type
from .hints import Hint
from .kinds import record_of
from .libraries import is_instance
from .paths import BadValue, key_step
from .records import COMPUTED_DEFAULT, NO_DEFAULT, Dataclass, Field, is_default
from .refusals import describe_failure, describe_mismatch, listed
from .registry import registration_of
from .shapes import STRICT, Allowed, Shape, is_date, is_fixed_tuple, item_annotation, value_annotation
from .signatures import class_hint

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_SEQUENCES = (list, tuple, set)


def _is_instance(value: object, cls: Any) -> bool:
    try:
        return isinstance(value, cls)
    except Exception:
        # The class is a protocol that cannot be checked at run time.
        return True


def _fits(value: Any, allowed: Allowed) -> bool:
    """Whether the value is of the type already, though its parts may not be."""
    shape, option = allowed.shape, allowed.option
    if shape is Shape.ANYTHING or option.origin is None:
        return True
    if option.origin is Literal:
        return any(type(value) is type(arg.source) and value == arg.source for arg in option.args)
    if shape is Shape.SCALAR:
        return type(value) is option.origin
    if shape is Shape.TYPED_DICT:
        return type(value) is dict
    # Some of PyTorch's classes stand for a dtype, which is not checked.
    return _is_instance(value, option.origin) or (option.library == "torch" and is_instance(value, "torch", "Tensor"))


def _may_become(value: Any, allowed: Allowed) -> bool:
    kind, shape, cls = type(value), allowed.shape, allowed.option.origin
    if shape is Shape.RECORD:
        record = record_of(cls)
        return kind is dict or (value is not None and record is not None and record.validates)
    if shape is Shape.NAMED_TUPLE:
        return kind in (list, tuple, dict)
    if shape in (Shape.TUPLE, Shape.SET) or cls is list:
        return kind in _SEQUENCES
    if shape is Shape.TEXT:
        return may_become_text_type(value, cls)
    if shape is Shape.BYTES:
        return kind in (bytes, bytearray)
    if shape is Shape.ENUM or shape is Shape.REGISTERED:
        return value is not None
    if shape is Shape.NUMPY_ARRAY:
        return kind is list and text_arrays.is_text(value)
    # A whole float that Python returned looks like any other whole number in JavaScript.
    return (cls is float and kind is int) or (cls is int and kind is float and value.is_integer())


def _is_computed(field: Field, value: object) -> bool:
    """Whether a constructor has computed a field that it does not take. It has, unless that is the default."""
    return field.default is not COMPUTED_DEFAULT and not is_default(value, field.default)


class Converter(ListConverter):
    __slots__ = ("_already", "_failures")

    def __init__(self, originals: Mapping[int, object]) -> None:
        super().__init__(originals)
        self._already: dict[tuple[int, int], tuple[bool, object]] = {}
        """What `_is_already` has found for containers."""
        self._failures: dict[tuple[int, int, bool], tuple[BadValue, object]] = {}
        """The containers that have failed a union. Without this, nested unions would take exponential time."""

    def convert(self, value: Any, hint: Hint, is_checked: bool = False) -> Any:
        if not (hint.converts or is_checked) or self._passes(value, hint):
            return value
        if len(hint.allowed) == 1 and not (only := hint.allowed[0]).option.metadata:
            # A list or a record with no alternative is most of any bulk data.
            if type(value) is list and only.option.origin is list:
                return self._sequence(value, only, hint, is_checked, True)
            if type(value) is dict and only.shape is Shape.RECORD:
                return self._as(value, only, hint, is_checked, False)
        if self._failures and (known := self._failures.get((id(value), id(hint), is_checked))):
            raise known[0].copy()
        candidates = [each for each in hint.allowed if _fits(value, each)]
        others = [each for each in hint.allowed if _may_become(value, each) and not _fits(value, each)]
        if len(others) > 1 and type(value) is dict:
            # A class may ignore unknown keys, so the one that knows the most is tried first.
            others.sort(key=lambda each: sum(key not in each.fields for key in value))
        attempts = [(each, True) for each in candidates] + [(each, False) for each in others]
        if candidates and len(attempts) > 1:
            attempts.sort(key=lambda attempt: self._rank(value, hint, *attempt))
        failures: list[BadValue] = []
        for allowed, fits in attempts:
            try:
                converted = self._as(value, allowed, hint, is_checked, fits)
                return (
                    constrain(converted, allowed.option.metadata)
                    if is_checked and allowed.option.metadata
                    else converted
                )
            except BadValue as bad:
                failures.append(bad)
        if not (is_checked or hint.refuses):
            return value
        is_strict = any(each.shape in STRICT for each in hint.allowed) and all(
            each.shape in STRICT or each.option.origin is type(None) for each in hint.allowed
        )
        if failures:
            failure = max(failures, key=lambda bad: bad.depth)
            if len(failures) > 1 and type(value) in (dict, *_SEQUENCES):
                self._failures[id(value), id(hint), is_checked] = (failure.copy(), value)
            raise failure
        if is_checked or is_strict:
            raise describe_mismatch(value, hint.allowed)
        return value

    def _passes(self, value: Any, hint: Hint) -> bool:
        return id(value) in self._originals or type(value) in hint.exact or not hint.allowed

    def _rank(self, value: Any, hint: Hint, allowed: Allowed, fits: bool) -> int:
        """Orders a union's types. The first is one that the value is of throughout, and the next converts its parts."""
        if not fits:
            return 3
        if self._is_already(value, allowed, hint):
            return 0
        if allowed.shape is Shape.ITEMS and type(value) not in _SEQUENCES:
            # A string is a sequence too, but for `Path | Sequence[Path]` it is one path.
            return 4
        parts = allowed.option.args
        return 1 if allowed.fields or any(self._part(hint, part).converts for part in parts) else 2

    def _is_already(self, value: Any, allowed: Allowed, hint: Hint) -> bool:
        """Whether the parts of a value that fits a type are of their own types too."""
        shape, kind = allowed.shape, type(value)
        parts: Iterable[tuple[Any, Annotation | None]]
        if shape in (Shape.DICT, Shape.TYPED_DICT) and kind is dict:
            parts = ((item, value_annotation(allowed, key)) for key, item in value.items())
            parts = chain(zip(value, cycle(allowed.option.args[:1])), parts) if shape is Shape.DICT else parts
        elif shape in (Shape.ITEMS, Shape.TUPLE, Shape.SET) and kind in _SEQUENCES:
            parts = ((item, item_annotation(allowed, index)) for index, item in enumerate(value))
        else:
            return shape is not Shape.ITEMS or not self._part(hint, item_annotation(allowed, 0)).refuses
        key = (id(value), id(allowed))
        if key not in self._already:
            self._already[key] = (False, value)
            for part, annotation in parts:
                inner = self._part(hint, annotation)
                if self._passes(part, inner):
                    continue
                if not any(_fits(part, each) and self._is_already(part, each, inner) for each in inner.allowed):
                    return False
            self._already[key] = (True, value)
        return self._already[key][0]

    def convert_children(self, value: Any, hint: Hint) -> Any:
        """Converts the contents of a container that has a class of its own."""
        allowed = next((each for each in hint.allowed if _fits(value, each)), None)
        return self._as(value, allowed, hint, False, True) if allowed else value

    def _as(self, value: Any, allowed: Allowed, hint: Hint, is_checked: bool, fits: bool) -> Any:
        shape, cls = allowed.shape, allowed.option.origin
        if shape is Shape.DICT and type(value) is dict:
            return self._dict(value, allowed, hint, is_checked)
        if shape in (Shape.ITEMS, Shape.TUPLE, Shape.SET) and type(value) in _SEQUENCES:
            return self._sequence(value, allowed, hint, is_checked, fits)
        if shape is Shape.TYPED_DICT:
            return self._typed_dict(value, allowed, hint, is_checked)
        if fits:
            return to_date(value, cls) if is_date(allowed) else value
        try:
            if shape is Shape.ENUM:
                return to_enum(value, cls)
            if shape is Shape.TEXT:
                return to_text_type(value, cls)
            if shape is Shape.NUMPY_ARRAY:
                return text_arrays.from_lists(value)
            if shape is Shape.SCALAR or shape is Shape.BYTES:
                return cls(value) if is_checked or shape is Shape.BYTES else value
            if registration := registration_of(cls):
                return registration.from_value(value)
            if shape is Shape.NAMED_TUPLE and type(value) is not dict:
                if len(value) > len(cls._fields):
                    raise BadValue(f"{cls.__name__} has {len(cls._fields)} fields, but it has {len(value)} items.")
                value = dict(zip(cls._fields, value, strict=False))
            record = record_of(cls)
            if record and record.validates:
                return record.construct(cls, value)
            made = cls(**self._arguments(value, allowed, hint, is_checked or record is not None))
            for name, (field, annotation) in allowed.fields.items() if record else ():
                if (
                    field.keyword is None
                    and name in value
                    and not _is_computed(field, getattr(made, name, field.default))
                ):
                    write_attributes(made, {name: self._field(value, name, self._part(hint, annotation))})
            return made
        except BadValue:
            raise
        except Exception as error:
            raise describe_failure(cls, error) from None

    def _field(self, value: dict[Any, Any], name: str, hint: Hint) -> Any:
        try:
            return None if value[name] is None else self.convert(value[name], hint, True)
        except BadValue as bad:
            raise bad.inside(value, f".{name}") from None

    def _sequence(self, value: Any, allowed: Allowed, hint: Hint, is_checked: bool, fits: bool) -> Any:
        cls, args = allowed.option[:2]
        is_fixed = is_fixed_tuple(allowed)
        if is_fixed and len(value) != len(args):
            if is_checked or any(self._part(hint, arg).refuses for arg in args):
                raise BadValue(f"expected {len(args)} items, but got {len(value)}.")
            return value
        each = self._part(hint, item_annotation(allowed, 0))
        items = value
        if is_fixed:
            items = []
            try:
                for item, arg in zip(value, args, strict=True):
                    items.append(self.convert(item, self._part(hint, arg), is_checked))
            except BadValue as bad:
                raise bad.inside(value, f"[{len(items)}]") from None
        elif is_checked or each.converts:
            try:
                items = self._list(value, each, is_checked)
            except BadItem as failed:
                raise failed.bad.inside(value, f"[{failed.index}]") from None
        kind = type(value) if fits else cls if cls in (list, tuple, frozenset) else set
        try:
            return items if type(items) is kind else kind(items)
        except TypeError as error:
            raise BadValue(f"it cannot be a set: {error}.") from None

    def _dict(self, value: dict[Any, Any], allowed: Allowed, hint: Hint, is_checked: bool) -> Any:
        args = allowed.option.args
        if len(args) != 2:
            return value
        for_keys, for_values = self._part(hint, args[0]), self._part(hint, args[1])
        origins = [each.option.origin for each in for_keys.allowed]
        takes_numbers = any(isinstance(origin, type) and int in origin.__mro__ for origin in origins)
        reads_numbers = takes_numbers and not any(origin in (str, Any, None) for origin in origins)
        out = {}
        for key, item in value.items():
            try:
                name = int(key) if reads_numbers and type(key) is str and _INTEGER.fullmatch(key) else key
                name = self.convert(name, for_keys, is_checked)
                if name in out:
                    raise BadValue("another key is equal to it in Python.")
                out[name] = self.convert(item, for_values, is_checked)
            except BadValue as bad:
                raise bad.inside(value, key_step(key)) from None
        return out

    def _typed_dict(self, value: dict[Any, Any], allowed: Allowed, hint: Hint, is_checked: bool) -> Any:
        out = {}
        for key, item in value.items():
            try:
                out[key] = self.convert(item, self._part(hint, value_annotation(allowed, key)), is_checked)
            except BadValue as bad:
                raise bad.inside(value, key_step(key)) from None
        if is_checked:
            # Where annotations are text, `__required_keys__` does not see `NotRequired`.
            required = (name for name, (field, _) in allowed.fields.items() if field.default is NO_DEFAULT)
            names = [name for name in required if "NotRequired" not in str(allowed.fields[name][0].annotation)]
            if missing := [name for name in names if name not in out]:
                raise BadValue(f"it lacks {listed(missing)}, which {allowed.option.origin.__name__} requires.")
        return out

    def _arguments(
        self,
        value: dict[Any, Any],
        allowed: Allowed,
        hint: Hint,
        is_checked: bool,
        trusted: Collection[str] | None = None,
    ) -> dict[str, Any]:
        """Gives the keywords for the constructor of a record or a named tuple.

        For a record that Python returned, `trusted` names the fields that Node has not changed.
        """
        cls, fields = allowed.option.origin, allowed.fields
        record = record_of(cls)
        for key in value.keys() - fields.keys():
            if not (record and record.ignores(cls, key, value[key])):
                known = listed(dict.fromkeys(field.name for field, _ in fields.values()))
                raise BadValue(f"{cls.__name__} has no field {key!r:.60}. Its fields are {known}.")
        arguments = {}
        for key, item in value.items():
            field, annotation = fields.get(key, (None, None))
            if field is None or field.keyword is None:
                continue
            try:
                if field.keyword in arguments:
                    raise BadValue("the field is also given under its other name.")
                is_as_given = key in (trusted or ()) or (item is None and field.default is None)
                arguments[field.keyword] = (
                    item if is_as_given else self.convert(item, self._part(hint, annotation), is_checked)
                )
            except BadValue as bad:
                raise bad.inside(value, f".{key}") from None
        missing = [
            field.name
            for field, _ in fields.values()
            if field.keyword not in arguments and field.keyword and field.default is NO_DEFAULT
        ]
        if missing and trusted is not None and record:
            missing = [name for name in missing if name in record.names]
        if missing:
            raise BadValue(f"it lacks {listed(dict.fromkeys(missing))}, which {cls.__name__} requires.")
        return arguments

    def update_record(
        self, cls: type, record: Dataclass, value: dict[Any, Any], state: Any, unchanged: Collection[str]
    ) -> Any:
        """Makes a record that Node has changed. Its class validates it, and what Node left alone stays as it was."""
        hint = class_hint(cls)
        (allowed,) = hint.allowed
        if record.validates:
            made = record.construct(cls, value["root"] if getattr(cls, "__pydantic_root_model__", False) else value)
        else:
            arguments = self._arguments(value, allowed, hint, True, unchanged)
            if not record.is_made_from_fields:
                return record.put_together(cls, {**value, **arguments}, record.merge_states(cls, state, None, ()))
            made = cls(**arguments)
        fields, new_state = record.take_apart(made)
        for name, item in value.items():
            field = allowed.fields[name][0] if name in allowed.fields else None
            if field is None or field.keyword is not None:
                if name in unchanged:
                    fields[name] = item
            elif name not in unchanged:
                fields[name] = self._field(value, name, self._part(hint, allowed.fields[name][1]))
            elif not _is_computed(field, fields.get(name, field.default)):
                fields[name] = item
        return record.put_together(cls, fields, record.merge_states(cls, state, new_state, unchanged))
