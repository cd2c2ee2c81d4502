"""Decodes the data that both messages and files can hold."""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .._items import RawTensor, check_sparse, library_for_parts, put_together
from . import origins
from .hints import NO_HINT, Hint
from .native_walks import decode_plain
from .packing import DecodeError, unpack
from .paths import BadValue, key_step, malformed
from .python_object import FIELDS, PythonObject

SCALARS = frozenset((type(None), bool, int, float, str, bytes))
_NEVER_HINTED = SCALARS - {int}
_HEX = re.compile(r"-?[0-9a-f]+")
_UNDEFINED = [protocol.TAG_UNDEFINED]
_WRAPPERS = (protocol.TAG_ORIGIN, protocol.TAG_SHARED)
_EMPTY: dict[int | None, Callable[[], Any]] = {
    protocol.TAG_LIST: list,
    protocol.TAG_ROWS: list,
    protocol.TAG_DICT: dict,
    protocol.TAG_OBJECT: lambda: PythonObject(""),
}
"""These make a value that can contain itself, before it has any contents."""


def _tag_of(wire: Any) -> int | None:
    return wire[0] if type(wire) is list and wire and type(wire[0]) is int else None


def _hashable(value: Any) -> Any:
    if isinstance(value, set):
        return frozenset(value)
    if type(value) is tuple:
        return tuple(map(_hashable, value))
    try:
        hash(value)
    except TypeError:
        raise BadValue(f"Python cannot hash a {type(value).__name__}. For an array, use tuple(...).") from None
    return value


def _list_of_rows(wire: list[Any]) -> list[Any]:
    keys = wire[1] if len(wire) > 1 else None
    if type(keys) is not list or set(map(type, keys)) != {str} or (len(wire) - 2) % len(keys):
        raise malformed("rows without their keys or values")
    rows = (zip(keys, wire[at : at + len(keys)], strict=True) for at in range(2, len(wire), len(keys)))
    return [protocol.TAG_LIST, *([protocol.TAG_DICT, *chain.from_iterable(row)] for row in rows)]


def _list_of_texts(wire: list[Any]) -> list[Any]:
    if not all(type(piece) is str for piece in wire[1:]):
        raise malformed("texts with a piece that is no text")
    return [protocol.TAG_LIST, *chain.from_iterable(piece.split("\0") for piece in wire[1:])]


_LONG_LISTS = {protocol.TAG_ROWS: _list_of_rows, protocol.TAG_TEXTS: _list_of_texts}
"""These give the wire of the same list in its general form."""


def _step_to_value(key: Any, hint: Hint) -> str:
    """Gives the step of a path from a dict with that hint to the value of a key, which is still a wire."""
    return "[...]" if type(key) is list else f".{key:.60}" if hint.has_fields and type(key) is str else key_step(key)


class Decoder:
    """A hint chooses what tensors and whole numbers become."""

    __slots__ = ("_arrays", "_asked", "_library", "_origins", "_shared", "_tensors", "_to_array")

    _BUILDS_ORIGINS = True
    """Whether a number, a set, bytes or a tuple becomes the class that it was, and does not only remember it."""

    def __init__(
        self,
        tensors: Sequence[Any],
        library: str,
        to_array: Callable[[Any, str], Any],
        asked: str | None = None,
    ) -> None:
        """`asked` is `library` again where the call chose it, and None where that is the worker's default."""
        self._asked = asked
        self._tensors = tensors
        self._library = library
        self._to_array = to_array
        self._arrays: dict[tuple[int, str], Any] = {}
        self._origins: dict[bytes, PythonObject] | None = None
        self._shared: dict[int, Any] | None = None

    def decode(self, wire: Any, name: str, hint: Hint = NO_HINT) -> Any:
        try:
            return self._whole(wire, hint)
        except BadValue as bad:
            raise bad.error("receive", name) from None

    def _whole(self, wire: Any, hint: Hint) -> Any:
        return self._value(wire, hint, 0)

    def _value(self, wire: Any, hint: Hint, depth: int) -> Any:
        kind = type(wire)
        if kind is not list:
            if kind is int and hint.is_float and abs(wire) <= 2**53:
                return float(wire)
            if kind in SCALARS:
                return wire
            raise malformed(f"a {kind.__name__}")
        if not wire or type(tag := wire[0]) is not int:
            raise malformed("an array with no tag")
        if tag == protocol.TAG_TENSOR:
            return self._array(wire, hint)
        if protocol.TAG_LIST <= tag <= protocol.TAG_SET or tag in _LONG_LISTS:
            return self._container(wire, hint, depth)
        if tag in _WRAPPERS:
            return (self._with_origin if tag == protocol.TAG_ORIGIN else self._shared_value)(wire, hint, depth)
        return self._other(wire, hint, depth)

    def _add_step(self, error: BaseException, wire: list[Any], position: int, hint: Hint) -> None:
        """The extension calls this for each container around a part that has failed."""
        if isinstance(error, BadValue):
            error.inside(wire, self._step_to(wire, position, hint))

    def _step_to(self, wire: list[Any], position: int, hint: Hint) -> str:
        if wire[0] == protocol.TAG_ROWS:
            row, column = divmod(position - 2, len(wire[1]))
            return f"[{row}]{_step_to_value(wire[1][column], hint.item(row))}"
        return _step_to_value(wire[position - 1], hint) if wire[0] == protocol.TAG_DICT else f"[{position - 1}]"

    def _container(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        if decode_plain is not None and (value := decode_plain(wire, hint, depth, NO_HINT, self)) is not None:
            return value
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        if wire[0] in _LONG_LISTS:
            wire = _LONG_LISTS[wire[0]](wire)
        tag = wire[0]
        if tag == protocol.TAG_DICT:
            return self._dict(wire, hint, depth + 1)
        items = self._items(wire, hint, depth + 1)
        if tag == protocol.TAG_LIST:
            return items
        if tag == protocol.TAG_TUPLE:
            return tuple(items)
        members = set(map(_hashable, items))
        if len(members) != len(items):
            raise BadValue("two of its members are equal in Python.")
        return members

    def _items(self, wire: list[Any], hint: Hint, depth: int) -> list[Any]:
        items = wire[1:]
        each = hint.item(0) if hint.has_like_items else None
        if each and not each.is_float and SCALARS.issuperset(map(type, items)):
            return items
        for index, item in enumerate(items):
            try:
                items[index] = self._value(item, each or hint.item(index), depth)
            except BadValue as bad:
                raise bad.inside(wire, f"[{index}]") from None
        return items

    def _dict(self, wire: list[Any], hint: Hint, depth: int) -> dict[Any, Any]:
        if len(wire) % 2 == 0:
            raise malformed("a key with no value")
        out = {}
        each = None if hint.has_fields else hint.value("")
        for key, item in zip(wire[1::2], wire[2::2], strict=True):
            try:
                name = key if type(key) is str else _hashable(self._value(key, NO_HINT, depth))
                if name in out:
                    raise BadValue("another key is equal to it in Python.")
                if type(item) in _NEVER_HINTED:
                    out[name] = item
                elif item != _UNDEFINED:
                    out[name] = self._value(item, each or hint.value(name), depth)
                elif not hint.has_fields:
                    out[name] = None
            except BadValue as bad:
                raise bad.inside(wire, _step_to_value(key, hint)) from None
        return out

    def _entry(self, wire: list[Any], table: Sequence[Any]) -> Any:
        if len(wire) < 2 or type(wire[1]) is not int or not 0 <= wire[1] < len(table):
            raise malformed("an index outside the message's table")
        return table[wire[1]]

    def _library_for(self, wire: list[Any], hint: Hint) -> str:
        return self._library if not hint.libraries or self._library in hint.libraries else hint.libraries[0]

    def _array(self, wire: list[Any], hint: Hint) -> Any:
        tensor = self._entry(wire, self._tensors)
        library = self._library_for(wire, hint)
        key = (wire[1], library)
        array = self._arrays.get(key)
        if array is None:
            try:
                array = self._arrays[key] = self._to_array(tensor, library)
            except TensorspanError as error:
                if error.code == "ERR_DEVICE" and (others := self._for_device(hint)):
                    return self._array(wire, Hint(others))
                raise BadValue(str(error), error.code) from None
        return array

    def _for_device(self, hint: Hint) -> tuple[str, ...]:
        """The libraries to try when NumPy refuses a tensor on a GPU. There are none if NumPy alone was asked for."""
        if hint.libraries:
            return tuple(name for name in hint.libraries if name != "numpy") if "numpy" in hint.libraries else ()
        return () if self._asked else ("torch",)

    def _item(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        match wire:
            case [_, str(layout), str(dtype), list(shape), None | [protocol.TAG_DICT, *_] as attributes, *rest] if len(
                rest
            ) % 3 == 0 and all(type(dim) in (int, float) and dim % 1 == 0 for dim in shape):
                pass
            case _:
                raise malformed("an item that lacks some of its fields")
        library = self._library_for(wire, hint)
        for_parts = Hint((library_for_parts(layout, library),))
        parts, types = {}, {}
        for role, kind, tensor in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            match role, kind, tensor:
                case str(), str(), [protocol.TAG_TENSOR, *_] if role not in parts:
                    parts[role], types[role] = self._array(tensor, for_parts), kind
                case _:
                    raise malformed("a part that is not a new role, a type and a tensor")
        attributes = self._value(attributes, NO_HINT, depth + 1)
        try:
            item = RawTensor(layout, dtype, [int(dim) for dim in shape], parts, attributes, types)
            # The parts are shared memory, which may have been written since they were last checked.
            check_sparse(item)
            return put_together(item, library)
        except TensorspanError as error:
            raise BadValue(str(error), error.code) from None

    def _object(self, wire: list[Any], hint: Hint, depth: int) -> PythonObject:
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
        if (
            len(wire) < 8
            or type(name := self._value(wire[1], NO_HINT, depth + 1)) is not str
            or type(wire[2]) is not bool
        ):
            raise malformed("a Python object with these fields")
        fields: dict[str, Any] = {}
        for (field, kind), inner in zip(FIELDS.items(), wire[3:], strict=False):
            try:
                fields[field] = self._value(inner, hint, depth + 1)
                if inner is not None and not isinstance(fields[field], kind):
                    raise malformed("a value of another type")
            except BadValue as bad:
                raise bad.inside(wire, f".{field}") from None
        return PythonObject(name, uses_new=wire[2], **fields)

    def _origin(self, wire: list[Any], depth: int) -> PythonObject:
        if len(wire) < 3 or type(wire[1]) is not bytes or _tag_of(wire[2]) in _WRAPPERS:
            raise malformed("an origin with these fields")
        if self._origins is None:
            self._origins = {}
        if (origin := self._origins.get(wire[1])) is not None:
            return origin
        try:
            record = unpack(wire[1])
        except (DecodeError, ValueError, RecursionError):
            record = None
        if _tag_of(record) != protocol.TAG_OBJECT:
            raise malformed("an origin that is no record")
        origin = self._object(record, NO_HINT, depth)
        # Each dict gets attributes of its own.
        if not isinstance(origin.state, dict):
            self._origins[wire[1]] = origin
        return origin

    def _with_origin(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        origin = self._origin(wire, depth)
        if (tag := _tag_of(wire[2])) == protocol.TAG_TENSOR:
            return self._array_with_origin(wire[2], hint, origin, wire[1])
        # Going through `_value` at each level would pass Python's limit on recursion.
        decode = (
            self._object if tag == protocol.TAG_OBJECT else self._container if tag == protocol.TAG_DICT else self._value
        )
        value = decode(wire[2], hint, depth)
        return value if hint.converts else origins.restore(value, origin, wire[1], self._BUILDS_ORIGINS)

    def _array_with_origin(self, wire: list[Any], hint: Hint, origin: PythonObject, packed: bytes) -> Any:
        is_numpy = origin.name == origins.NUMPY_ARRAY and not hint.libraries and not hint.converts and not self._asked
        array = self._array(wire, Hint(("numpy",)) if is_numpy else hint)
        origins.remember_array(array, packed)
        return array

    def _shared_value(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        if self._shared is None:
            self._shared = {}
        identity = wire[1] if len(wire) > 1 else None
        if type(identity) is not int or (len(wire) == 2 and identity not in self._shared):
            raise malformed("a reference to a value that has not come")
        if len(wire) == 2:
            return self._shared[identity]
        wire = wire[2]
        if _tag_of(wire) == protocol.TAG_SHARED:
            raise malformed("a value that is shared twice")
        origin = self._origin(wire, depth) if _tag_of(wire) == protocol.TAG_ORIGIN else None
        inner = wire if origin is None else wire[2]
        tag = _tag_of(inner)
        if tag not in _EMPTY:
            self._shared[identity] = self._value(wire, hint, depth)
            return self._shared[identity]
        # The value exists before its contents, which may mention it.
        value = _EMPTY[tag]()
        if origin is not None:
            value = origins.restore(value, origin, wire[1], self._BUILDS_ORIGINS)
        self._shared[identity] = value
        if tag == protocol.TAG_OBJECT:
            record = self._object(inner, hint, depth)
            for field in ("name", "uses_new", *FIELDS):
                setattr(value, field, getattr(record, field))
            value._is_shared = True
        elif tag == protocol.TAG_DICT:
            for key, item in self._container(inner, hint, depth).items():
                value[key] = item
        else:
            value.extend(self._value(inner, hint, depth))
        return value

    def _other(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        """Decodes whatever is no dense tensor and no container."""
        try:
            match wire:
                case [protocol.TAG_FLOAT, "-0" | int() | float() as number, *_] if type(number) is not bool:
                    return float(number)
                case [protocol.TAG_BIG_INT, str(digits), *_] if _HEX.fullmatch(digits):
                    return int(digits, 16)
                case [protocol.TAG_UTF16, bytes(units), *_]:
                    return units.decode("utf-16-le", "surrogatepass")
        except ValueError as error:
            raise malformed(str(error)) from None
        match wire:
            case [protocol.TAG_FLOATS, *numbers] if {int, float}.issuperset(map(type, numbers)):
                return list(map(float, numbers))
            case [protocol.TAG_OBJECT, *_]:
                return self._object(wire, hint, depth)
            case [protocol.TAG_COMPOSITE, *_]:
                return self._item(wire, hint, depth)
        raise malformed(f"tag {wire[0]} with these fields")
