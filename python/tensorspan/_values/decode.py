"""Decodes values from their form on the wire."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .._items import RawTensor, check_sparse, library_for_parts, put_together
from .function import Function
from .hints import NO_HINT, Hint, Hints
from .paths import BadValue, key_step
from .python_object import FIELDS, PythonObject

_SCALARS = frozenset((type(None), bool, int, float, str, bytes))
_HEX = re.compile(r"-?[0-9a-f]+")


def _malformed(what: str) -> BadValue:
    return BadValue(f"it is malformed ({what}).", "ERR_PROTOCOL")


def _hashable(value: Any) -> Any:
    if type(value) is set:
        return frozenset(value)
    if type(value) is tuple:
        return tuple(map(_hashable, value))
    try:
        hash(value)
    except TypeError:
        raise BadValue(f"Python cannot hash a {type(value).__name__}. For an array, use tuple(...).") from None
    return value


class Decoder:
    """Decodes the values of one message."""

    __slots__ = ("_arrays", "_asked", "_library", "_objects", "_tensors", "_to_array")

    def __init__(
        self,
        tensors: Sequence[Any],
        objects: Sequence[Any],
        library: str,
        to_array: Callable[[Any, str], Any],
        asked: str | None = None,
    ) -> None:
        """`asked` is `library` again where the call chose it, and None where that is the worker's default."""
        self._asked = asked
        self._tensors = tensors
        self._objects = objects
        self._library = library
        self._to_array = to_array
        self._arrays: dict[tuple[int, str], Any] = {}

    def decode(self, wire: Any, name: str, hint: Hint = NO_HINT) -> Any:
        try:
            return self._value(wire, hint, 0)
        except BadValue as bad:
            raise bad.error("receive", name) from None

    def decode_each(self, args: list[Any], hints: Hints) -> list[Any]:
        values: list[Any] = []
        positional = hints.positional
        try:
            for index, wire in enumerate(args):
                hint = positional[index] if index < len(positional) else hints.other_positional
                values.append(wire if type(wire) in _SCALARS and not hint.is_float else self._value(wire, hint, 0))
        except BadValue as bad:
            raise bad.error("receive", f"args[{len(values)}]") from None
        return values

    def _value(self, wire: Any, hint: Hint, depth: int) -> Any:
        kind = type(wire)
        if kind is not list:
            if kind is int and hint.is_float and abs(wire) <= 2**53:
                return float(wire)
            if kind in _SCALARS:
                return wire
            raise _malformed(f"a {kind.__name__}")
        if not wire or type(tag := wire[0]) is not int:
            raise _malformed("an array with no tag")
        if tag == protocol.TAG_TENSOR:
            return self._array(wire, hint)
        if tag == protocol.TAG_HANDLE:
            return self._member(wire)
        if not protocol.TAG_LIST <= tag <= protocol.TAG_SET:
            if tag == protocol.TAG_OBJECT:
                return self._object(wire, hint, depth)
            return self._item(wire, hint, depth) if tag == protocol.TAG_COMPOSITE else self._leaf(wire)
        if depth >= protocol.MAX_DEPTH:
            raise BadValue(None)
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
        if not hint.is_float and _SCALARS.issuperset(map(type, items)):
            return items
        for index, item in enumerate(items):
            try:
                items[index] = self._value(item, hint, depth)
            except BadValue as bad:
                raise bad.inside(wire, f"[{index}]") from None
        return items

    def _dict(self, wire: list[Any], hint: Hint, depth: int) -> dict[Any, Any]:
        if len(wire) % 2 == 0:
            raise _malformed("a key with no value")
        out = {}
        for key, item in zip(wire[1::2], wire[2::2], strict=True):
            try:
                name = key if type(key) is str else _hashable(self._value(key, NO_HINT, depth))
                if name in out:
                    raise BadValue("another key is equal to it in Python.")
                out[name] = self._value(item, hint, depth)
            except BadValue as bad:
                raise bad.inside(wire, "[...]" if type(key) is list else key_step(key)) from None
        return out

    def _entry(self, wire: list[Any], table: Sequence[Any]) -> Any:
        if len(wire) < 2 or type(wire[1]) is not int or not 0 <= wire[1] < len(table):
            raise _malformed("an index outside the message's table")
        return table[wire[1]]

    def _array(self, wire: list[Any], hint: Hint) -> Any:
        tensor = self._entry(wire, self._tensors)
        library = self._library if not hint.libraries or self._library in hint.libraries else hint.libraries[0]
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
                raise _malformed("an item that lacks some of its fields")
        library = self._library if not hint.libraries or self._library in hint.libraries else hint.libraries[0]
        for_parts = Hint((library_for_parts(layout, library),))
        parts, types = {}, {}
        for role, kind, tensor in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            match role, kind, tensor:
                case str(), str(), [protocol.TAG_TENSOR, *_] if role not in parts:
                    parts[role], types[role] = self._array(tensor, for_parts), kind
                case _:
                    raise _malformed("a part that is not a new role, a type and a tensor")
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
            raise _malformed("a Python object with these fields")
        fields: dict[str, Any] = {}
        for (field, kind), inner in zip(FIELDS.items(), wire[3:], strict=False):
            try:
                fields[field] = self._value(inner, hint, depth + 1)
                if inner is not None and not isinstance(fields[field], kind):
                    raise _malformed("a value of another type")
            except BadValue as bad:
                raise bad.inside(wire, f".{field}") from None
        return PythonObject(name, uses_new=wire[2], **fields)

    def _member(self, wire: list[Any]) -> Any:
        value = self._entry(wire, self._objects)
        for name in wire[2:]:
            if type(name) is not str:
                raise _malformed("a member's name that is not text")
            value = getattr(value, name)
        return value

    def _leaf(self, wire: list[Any]) -> Any:
        try:
            match wire:
                case [protocol.TAG_BIG_INT, str(digits), *_] if _HEX.fullmatch(digits):
                    return int(digits, 16)
                case [protocol.TAG_FLOAT, "-0" | int() | float() as number, *_] if type(number) is not bool:
                    return float(number)
                case [protocol.TAG_UTF16, bytes(units), *_]:
                    return units.decode("utf-16-le", "surrogatepass")
                case [protocol.TAG_FUNCTION, _, int() | float() as identity, str(name), *_]:
                    function = self._entry(wire, self._objects)
                    if type(function) is Function:
                        function.identity, function.__name__, function.library = identity, name, self._asked
                        return function
        except ValueError as error:
            raise _malformed(str(error)) from None
        raise _malformed(f"tag {wire[0]} with these fields")
