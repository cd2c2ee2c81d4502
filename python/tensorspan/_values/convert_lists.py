"""Converts the items of a long list together, so that little or no Python runs for each."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from .annotations import Annotation
from .hints import NO_HINT, Hint
from .kinds import record_of
from .paths import BadValue
from .records import NO_DEFAULT
from .refusals import describe_failure
from .shapes import Allowed, Shape, is_fixed_tuple, item_annotation

_MANY = 4
"""So many items are quicker to convert together."""
_BULK = 1000


class BadItem(Exception):
    def __init__(self, bad: BadValue, index: int) -> None:
        self.bad = bad
        self.index = index


def _are_all(items: Iterable[Any], classes: set[type]) -> bool:
    try:
        return classes.issuperset(map(type, items))
    except TypeError:
        # A class cannot always be hashed.
        return False


def _takes_in_order(cls: Any, keywords: list[Any]) -> bool:
    """Whether passing the values by position, which is quicker, is the same as passing them under these keywords."""
    code = getattr(cls.__init__, "__code__", None)
    if code is None or cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:
        return False
    return code.co_posonlyargcount <= 1 and list(code.co_varnames[1 : code.co_argcount][: len(keywords)]) == keywords


def _make_each(cls: Any, make: Callable[..., Any], rows: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    # `map` would take a constructor's StopIteration for the end of the rows.
    for index, row in enumerate(rows):
        try:
            made = make(*row)
        except Exception as error:
            raise BadItem(describe_failure(cls, error), index) from None
        yield made


def _as_field(column: Iterable[Any], key: str) -> Iterator[Any]:
    try:
        yield from column
    except BadItem as failed:
        raise BadItem(failed.bad.inside(column, f".{key}"), failed.index) from None


class ListConverter(ABC):
    """Gives what `convert` would for each item, and leaves to it any list that is not regular."""

    __slots__ = ("_originals",)

    def __init__(self, originals: Mapping[int, object]) -> None:
        """`originals` has the ids of the objects that pass as they are."""
        self._originals = originals

    @abstractmethod
    def convert(self, value: Any, hint: Hint, is_checked: bool = False) -> Any: ...

    def _list(self, items: Collection[Any], hint: Hint, is_checked: bool) -> Collection[Any]:
        """Gives `items` itself if all pass as they are."""
        # The collector would walk the new records again and again as they are made, and find nothing.
        pauses = len(items) >= _BULK and gc.isenabled()
        try:
            if pauses:
                gc.disable()
            converted = self._each(items, hint, is_checked)
            return items if converted is items else list(converted)
        finally:
            if pauses:
                gc.enable()

    def _each(self, items: Collection[Any], hint: Hint, is_checked: bool, may_be_none: bool = False) -> Iterable[Any]:
        """Converts the items of a list, or one field of many records. Gives `items` itself if all pass as they are.

        Whatever runs the user's code, or can fail, waits until its item is taken. So it happens in the items' order.
        """
        if not (hint.converts or is_checked) or self._all_pass(items, hint):
            return items
        together = self._together(items, hint) if len(items) >= _MANY else None
        return self._one_by_one(items, hint, is_checked, may_be_none) if together is None else together

    def _one_by_one(self, items: Iterable[Any], hint: Hint, is_checked: bool, may_be_none: bool) -> Iterator[Any]:
        for index, item in enumerate(items):
            try:
                converted = None if item is None and may_be_none else self.convert(item, hint, is_checked)
            except BadValue as bad:
                raise BadItem(bad, index) from None
            yield converted

    def _all_pass(self, items: Collection[Any], hint: Hint) -> bool:
        return _are_all(items, hint.exact) or not hint.allowed or all(map(self._originals.__contains__, map(id, items)))

    def _together(self, items: Collection[Any], hint: Hint) -> Iterable[Any] | None:
        """Converts like items in a few passes that run no Python for each. Gives None where `convert` must see each."""
        only, *others = hint.allowed
        if (
            others
            or only.option.metadata
            or (self._originals and not self._originals.keys().isdisjoint(map(id, items)))
        ):
            return None
        cls = only.option.origin
        if only.shape is Shape.RECORD and _are_all(items, {dict}):
            record = record_of(cls)
            if record and record.validates:
                return _make_each(cls, partial(record.construct, cls), zip(items))
            return self._records(items, only, hint)
        if cls not in (list, tuple) or not _are_all(items, {list}):
            return None
        args = only.option.args if is_fixed_tuple(only) else ()
        if args and set(map(len, items)) != {len(args)}:
            return None
        parts = {self._part(hint, annotation) for annotation in args or [item_annotation(only, 0)]}
        if all(not part.allowed or _are_all(chain.from_iterable(items), part.exact) for part in parts):
            return list(items if cls is list else map(tuple, items))
        return None

    def _records(self, rows: Collection[dict[Any, Any]], allowed: Allowed, hint: Hint) -> Iterable[Any] | None:
        """Makes records field by field, from dicts that all give the same fields of the constructor."""
        cls, keys = allowed.option.origin, list(next(iter(rows)))
        fields = [allowed.fields[key] for key in keys if key in allowed.fields]
        keywords: list[Any] = [field.keyword for field, _ in fields]
        required = {field.keyword for field, _ in allowed.fields.values() if field.default is NO_DEFAULT} - {None}
        is_regular = len(set(keywords) - {None}) == len(keys) > 0 and required.issubset(keywords)
        if not is_regular or set(map(len, rows)) != {len(keys)}:
            return None
        try:
            columns: list[Any] = [list(map(itemgetter(key), rows)) for key in keys]
        except KeyError:
            return None
        for at, (field, annotation) in enumerate(fields):
            column = self._each(columns[at], self._part(hint, annotation), True, field.default is None)
            columns[at] = column if type(column) is list else _as_field(column, keys[at])
        make = cls if _takes_in_order(cls, keywords) else lambda *row: cls(**dict(zip(keywords, row, strict=True)))
        return _make_each(cls, make, zip(*columns, strict=True))

    @staticmethod
    def _part(hint: Hint, annotation: Annotation | None) -> Hint:
        return hint.of_annotation(annotation) if annotation else NO_HINT
