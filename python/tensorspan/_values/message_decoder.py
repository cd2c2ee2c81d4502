"""Decodes the values of a message: data, what goes back as what it was, and what annotations convert."""

import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

from .. import _protocol as protocol
from . import callees, images, subclasses, tables, text_arrays, texts
from .class_names import find_class
from .convert import Converter
from .decode import SCALARS, Decoder
from .function import Function
from .hints import NO_HINT, Hint
from .iterables import JavaScriptIterable, JavaScriptIterator
from .kinds import Kind, crossing_of, record_of
from .libraries import ARRAY_CLASSES, is_instance, is_subclass
from .packing import DecodeError, unpack
from .paths import BadValue, malformed
from .refusals import describe_failure
from .registry import registration_of
from .shapes import is_date
from .signatures import Hints, changed_record_hint
from .tensor_bytes import bytes_of


def library_for(wire: list[Any], hint: Hint, default: str, asked: str | None, callee: Any) -> str:
    """Gives the library whose array a tensor becomes. `asked` is the one that the call has chosen, if any."""
    # A tensor may name the library that it came from. No code here expects one that has not been imported.
    was = wire[2] if len(wire) > 2 and wire[0] == protocol.TAG_TENSOR and asked is None else None
    if type(was) is str and was in (hint.libraries or ARRAY_CLASSES) and was in sys.modules:
        is_in_instance = len(wire) > 3 and wire[3] is True
        if is_in_instance or hint.libraries or callees.takes_arrays_of(was, callee):
            return was
    library = asked or default
    return library if not hint.libraries or library in hint.libraries else hint.libraries[0]


def _is_bytes(tensor: Any) -> bool:
    return bool(tensor.dtype == "uint8" and len(tensor.shape) == 1 and tensor.device == "cpu")


class MessageDecoder(Decoder):
    __slots__ = ("_classes", "_objects", "_originals", "_variables", "callee")

    def __init__(
        self,
        tensors: Sequence[Any],
        objects: Sequence[Any],
        variables: Mapping[str, Any],
        library: str,
        to_array: Callable[[Any, str], Any],
        asked: str | None = None,
    ) -> None:
        """`variables` are the globals of `exec`."""
        Decoder.__init__(self, tensors, library, to_array, asked)
        self.callee: Any = None
        """The function whose arguments these are."""
        self._objects = objects
        self._variables = variables
        self._classes: Sequence[tuple[type | None, list[str] | None]] = ()
        self._originals: dict[int, object] = {}
        """The objects that came from Python as what they are, by id. No annotation converts or checks them."""

    def decode_each(self, args: list[Any], hints: Hints) -> list[Any]:
        values: list[Any] = []
        positional = hints.positional
        try:
            for index, wire in enumerate(args):
                hint = positional[index] if index < len(positional) else hints.other_positional
                is_plain = type(wire) in SCALARS and not hint.is_float and not hint.converts
                values.append(wire if is_plain else self._whole(wire, hint))
        except BadValue as bad:
            raise bad.error("receive", f"args[{len(values)}]") from None
        return values

    def _whole(self, wire: Any, hint: Hint) -> Any:
        value = self._with_classes(wire, hint, 0)
        if not hint.converts or id(value) in self._originals or type(value) in hint.exact:
            return value
        return Converter(self._originals).convert(value, hint)

    def _with_classes(self, wire: Any, hint: Hint, depth: int) -> Any:
        if type(wire) is not list or len(wire) < 3 or wire[0] != protocol.TAG_CLASSES:
            return self._value(wire, hint, depth)
        if type(wire[1]) is not list:
            raise malformed("a table of classes that is no array")
        outer, self._classes = self._classes, list(map(self._class, wire[1]))
        value = self._value(wire[2], hint, depth)
        self._classes = outer
        return value

    def _plain_record(self, index: int, hint: Hint) -> tuple[type, tuple[str, ...]] | None:
        """Tells the extension whether setting the fields is all that `_record` would do for a row of the table."""
        cls, names = self._classes[index] if 0 <= index < len(self._classes) else (None, None)
        record = record_of(cls) if cls and not hint.wants_other_than(cls) else None
        return (cls, record.names) if cls and record and record.is_plain and list(record.names) == names else None

    def _step_to(self, wire: list[Any], position: int, hint: Hint) -> str:
        if wire[0] == protocol.TAG_RECORD:
            return f".{self._entry(wire, self._classes)[1][position - 3]}"
        return Decoder._step_to(self, wire, position, hint)

    def _class(self, row: Any) -> tuple[type | None, list[str] | None]:
        match row:
            case [str(name), None | list() as fields, index, *_] if all(type(each) is str for each in fields or ()):
                found = find_class(name, self._variables) if index is None else self._entry([0, index], self._objects)
                return found if isinstance(found, type) else None, fields
        raise malformed("a class with these fields")

    def _original(self, value: Any) -> Any:
        # One small number or short text is one object wherever it appears. Not every class has a hash.
        if type(type(value)) is not type or type(value) not in SCALARS:
            self._originals[id(value)] = value
        return value

    def _library_for(self, wire: list[Any], hint: Hint) -> str:
        return library_for(wire, hint, self._library, self._asked, self.callee)

    def _array(self, wire: list[Any], hint: Hint) -> Any:
        if hint.takes_image or (wire[2:3] == [images.LIBRARY] and not hint.libraries):
            return images.to_image(self._entry(wire, self._tensors))
        if hint.takes_bytes and _is_bytes(tensor := self._entry(wire, self._tensors)):
            return bytes(bytes_of(tensor))
        return Decoder._array(self, wire, hint)

    def _other(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        tag = wire[0]
        if tag == protocol.TAG_HANDLE:
            return self._original(self._member(wire))
        if tag in (protocol.TAG_RECORD, protocol.TAG_INSTANCE, protocol.TAG_KEPT, protocol.TAG_SLICE):
            if depth >= protocol.MAX_DEPTH:
                raise BadValue(None)
            if len(wire) < (3 if tag in (protocol.TAG_RECORD, protocol.TAG_KEPT) else 4):
                raise malformed(f"tag {tag} with these fields")
            if tag == protocol.TAG_SLICE:
                return slice(*(self._value(bound, NO_HINT, depth + 1) for bound in wire[1:4]))
            if tag == protocol.TAG_KEPT:
                return self._kept(wire, hint, depth + 1)
            return (self._record if tag == protocol.TAG_RECORD else self._instance)(wire, hint, depth + 1)
        match wire:
            case [protocol.TAG_FUNCTION, _, int() | float() as identity, str(name), *_]:
                function = self._entry(wire, self._objects)
                if type(function) is Function:
                    function.identity, function.__name__, function.library = identity, name, self._asked
                    return function
            case [protocol.TAG_ITERATOR, _, str(name), bool(is_repeatable), *_]:
                function = self._entry(wire, self._objects)
                if type(function) is Function:
                    function.__name__, function.library, function.item_hint = name, self._asked, hint.item(0)
                    items = (JavaScriptIterable if is_repeatable else JavaScriptIterator)(function)
                    return self._original((each for each in items) if callees.needs_generator(self.callee) else items)
            case [protocol.TAG_TABLE, _, None | str() as origin, *_]:
                return tables.to_table(self._entry(wire, self._tensors), origin, hint.tables)
            case [protocol.TAG_BYTES, *_]:
                if _is_bytes(tensor := self._entry(wire, self._tensors)):
                    return bytes(bytes_of(tensor))
            case [protocol.TAG_ELLIPSIS, *_]:
                return ...
            case [protocol.TAG_DATE | protocol.TAG_TEXT, *_]:
                value = self._text_value(wire, depth)
                # A datetime that Python returned is a date too, as it is in Python.
                is_returned = tag == protocol.TAG_DATE and len(wire) > 2
                return self._original(value) if is_returned and any(map(is_date, hint.allowed)) else value
        return Decoder._other(self, wire, hint, depth)

    def _member(self, wire: list[Any]) -> Any:
        value = self._entry(wire, self._objects)
        for name in wire[2:]:
            if type(name) is not str:
                raise malformed("a member's name that is not text")
            value = getattr(value, name)
        return value

    def _text_value(self, wire: list[Any], depth: int) -> Any:
        try:
            match wire:
                case [protocol.TAG_DATE, int() | float() as milliseconds]:
                    return texts.decode_instant(milliseconds)
                case [protocol.TAG_DATE, int() | float(), str(), None | str(), 0 | 1, *_]:
                    return texts.decode_instant(*wire[1:5])
                case [protocol.TAG_TEXT, str(name), str() | [protocol.TAG_UTF16, *_] as text, *_]:
                    if name in texts.TEXT_TYPES:
                        return texts.TEXT_TYPES[name].parse(self._value(text, NO_HINT, depth))
        except (ValueError, TypeError, ArithmeticError, OSError, ImportError) as error:
            name = "datetime" if wire[0] == protocol.TAG_DATE else wire[1]
            raise BadValue(f"Python cannot make a {name} of it: {error!s:.200}") from None
        raise malformed(f"tag {wire[0]} with these fields")

    def _kept(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        original, inner = None if wire[1] is None else self._entry(wire, self._objects), wire[2]
        if original is None:
            value = self._value(inner, hint, depth)
            if not is_instance(value, "torch", "Tensor") or not self._wants_graph(hint):
                return value
            from .graph_tensors import as_cut

            return as_cut(value)
        graphs = sys.modules.get(f"{__package__}.graph_tensors")
        if not (graphs and type(original) is graphs.GraphTensor):
            return self._original(original)
        if not self._wants_graph(hint) or type(inner) is not list or not inner:
            return self._value(inner, hint, depth)
        if inner[0] != protocol.TAG_TENSOR:
            return original.original
        return original.take_back(self._entry(inner, self._tensors))

    def _wants_graph(self, hint: Hint) -> bool:
        if hint.libraries:
            return "torch" in hint.libraries
        if self._asked:
            return self._asked == "torch"
        return not callees.refuses_gradients(self.callee)

    def _state(self, wire: list[Any], depth: int) -> Any:
        if type(wire[2]) is not bytes:
            return None if wire[2] is None else self._entry(wire[1:], self._objects)
        try:
            unpacked = unpack(wire[2])
        except (DecodeError, ValueError, RecursionError):
            raise malformed("state that is no value") from None
        return self._with_classes(unpacked, NO_HINT, depth)

    def _record(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        cls, names = self._entry(wire, self._classes)
        if names is None or len(names) != len(wire) - 3:
            raise malformed("a record without its fields")
        record = record_of(cls) if cls and not hint.wants_other_than(cls) else None
        # Its fields go back as they were, whatever their own annotations say.
        inner = NO_HINT if record else hint
        fields = {}
        for name, field in zip(names, wire[3:], strict=True):
            try:
                fields[name] = self._value(field, inner.value(name), depth)
            except BadValue as bad:
                raise bad.inside(wire, f".{name}") from None
        if record is None:
            return fields
        state = self._state(wire, depth)
        try:
            return self._original(record.put_together(cls, fields, state))
        except Exception as error:
            raise describe_failure(cls, error) from None

    def _instance(self, wire: list[Any], hint: Hint, depth: int) -> Any:
        cls, _ = self._entry(wire, self._classes)
        if cls is type:
            return self._entry(wire[2:], self._classes)[0]
        if cls is None or hint.wants_other_than(cls):
            return self._value(wire[3], hint, depth)
        kind, record = crossing_of(cls).kind, record_of(cls)
        inner, unchanged = NO_HINT if kind is Kind.REGISTERED else hint, None
        if record and len(wire) > 4 and type(wire[4]) is list:
            unchanged = frozenset([name for name in wire[4] if type(name) is str])
            inner = changed_record_hint(cls, unchanged)
        contents, state = self._value(wire[3], inner, depth), self._state(wire, depth)
        try:
            if record and unchanged is not None and type(contents) is dict:
                made = Converter(self._originals).update_record(cls, record, contents, state, unchanged)
            else:
                made = self._put_together(cls, kind, contents, state, hint)
        except BadValue:
            raise
        except Exception as error:
            raise describe_failure(cls, error) from None
        return made if made is contents else self._original(made)

    def _put_together(self, cls: type[Any], kind: Kind, contents: Any, state: Any, hint: Hint) -> Any:
        if registration := registration_of(cls):
            return registration.from_value(contents)
        if issubclass(cls, Enum):
            return subclasses.member_of(cls, contents)
        if kind is Kind.NAMESPACE:
            vars(namespace := cls()).update(contents)
            return namespace
        if kind is Kind.NUMPY_SCALAR and state is None:
            return cls(contents)
        if kind is Kind.TEXT or kind is Kind.NUMPY_SCALAR:
            return texts.put_together(cls, contents, state)
        if is_subclass(cls, "numpy", "ndarray"):
            return text_arrays.put_together(contents, state)
        if kind is Kind.CONTAINER and hint.converts and not hint.has_fields:
            converted = Converter(self._originals).convert_children(contents, hint)
            contents = converted if type(converted) is type(contents) else contents
        return subclasses.put_together(cls, contents, state)
