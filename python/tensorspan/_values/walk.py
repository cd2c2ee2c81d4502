"""Walks the containers of a message's values, within the limits on depth, size and cycles."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from itertools import repeat
from operator import is_
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .class_names import name_of
from .encode import INT64, SEQUENCE_TAGS, Encoder, too_large
from .function import Invoke, is_function_of
from .handles import encode_handle
from .iterables import function_behind
from .keys import has_equal_keys
from .native_walks import Packed, pack_plain
from .packing import pack
from .paths import BadValue
from .registry import ToValueFailed
from .repeats import Repeats

EQUAL_KEYS = "two of its keys are equal in JavaScript, as two NaNs are."
Layout = tuple[tuple[str, ...], bool, int, Callable[[Any, int], bytes | None] | None]
"""The fields of `RecordLayout`, in native/python/values/encoder.h."""
_MOST_NATIVE_WALKS = 3
"""A native walk inside another has its bytes copied once more, so parts below this many are walked in Python."""
_SCALAR_CLASSES = frozenset(map(id, (float, int, bool, type(None))))


class Walk(Encoder):
    """Gathers the objects and classes that the values refer to, and leaves in Python what cannot be entered."""

    __slots__ = (
        "_classes",
        "_cyclic",
        "_default_library",
        "_enums_are_values",
        "_form",
        "_invoke",
        "_is_native",
        "_native_walks",
        "_open",
        "_open_instances",
        "_records_stay",
        "_repeats",
        "_values_of",
        "_variables",
        "iterators",
        "objects",
    )

    def __init__(
        self,
        to_tensor: Callable[[Any], Any],
        variables: Mapping[str, Any],
        invoke: Invoke | None = None,
        form: str | None = None,
        default_library: str = "numpy",
    ) -> None:
        """`invoke` is how the receiver's own functions are called. Another host's are objects like any other.

        `variables` are the globals of `exec`, and `form` is the field of a CALL.
        """
        Encoder.__init__(self, to_tensor)
        self.objects: list[object] = []
        self.iterators: dict[int, object] = {}
        """The objects whose handles the host can step, by id."""
        self._variables = variables
        self._invoke = invoke
        self._form = form
        self._default_library = default_library
        self._enums_are_values = form == "value"
        """This is also true inside a record, which is data throughout."""
        self._classes: dict[tuple[type, tuple[str, ...] | None], tuple[int, list[Any]]] = {}
        """The table of classes, with each row's position."""
        self._open: dict[int, tuple[object, int]] = {}
        """The containers around the value that is being encoded, by id and outermost first, with the room at each."""
        self._cyclic: dict[int, object] = {}
        """The containers that are known to contain themselves."""
        self._open_instances = 0
        self._repeats: Repeats | None = None
        """This is None until a record has been met that could stay in Python instead."""
        self._records_stay = False
        self._is_native = False
        """Whether the extension walks the plain data."""
        self._native_walks = 0
        self._values_of: dict[int, tuple[object, object]] = {}
        """What `to_value` gave for each object, by id, so that a walk which starts again does not run it twice."""

    def handle(self, value: object) -> list[Any]:
        if is_function_of(function := function_behind(value), self._invoke):
            return [protocol.TAG_FUNCTION, self._keep(function)]
        wire = encode_handle(value, self._keep(value))
        if wire[3] == protocol.ITERABILITY_ITERATOR:
            self.iterators[id(value)] = value
        return wire

    def _keep(self, value: object) -> int:
        self.objects.append(value)
        return len(self.objects) - 1

    def _whole(self, value: object, depth: int = 0) -> Any:
        tensors, objects, items, size = len(self.tensors), len(self.objects), self._items_left, self._bytes_left
        self._is_native = pack_plain is not None
        try:
            while True:
                cycles = len(self._cyclic)
                try:
                    wire = self._value(value, depth)
                    if len(self._cyclic) == cycles:
                        rows = [row for _, row in self._classes.values()] if self._classes else None
                        return [protocol.TAG_CLASSES, rows, wire] if rows else wire
                except BadValue as bad:
                    # The extension keeps no path, and leaves cycles and limits to this class.
                    if not self._is_native:
                        if bad.code != "ERR_TOO_LARGE" or self._repeats is None:
                            raise
                        self._records_stay = True
                except ToValueFailed as failed:
                    raise failed.error from failed.error.__cause__
                # A cycle, or records that are too large, show only once they have been entered. The walk starts again.
                del self.tensors[tensors:], self.objects[objects:]
                self._items_left, self._bytes_left = items, size
                if self._is_native:
                    # The containers that the extension entered are in no cycle that has been found.
                    self._cyclic.clear()
                    self._is_native = False
                self._end_walk()
        finally:
            self._end_walk()
            self._cyclic.clear()
            self._values_of.clear()
            self._records_stay = False

    def _end_walk(self) -> None:
        self._seen.clear()
        self._classes.clear()
        self._open.clear()
        self._open_instances, self._repeats, self._enums_are_values = 0, None, self._form == "value"

    def _stay(self, value: object, depth: int, reason: str | None = None, code: str = "ERR_VALUE") -> Any:
        """Gives a handle for a value that cannot cross, unless the value is all that `py.value` has asked for."""
        if depth == 0 and self._form == "value":
            refusal = f"A Python {encode_handle(value, 0)[2]} has no JavaScript value"
            if not is_function_of(value, self._invoke):
                raise TensorspanError(code, f"{refusal}: {reason}" if reason else f"{refusal}.")
        seen = self._seen.get(id(value))
        if seen and seen[0][0] in (protocol.TAG_HANDLE, protocol.TAG_FUNCTION):
            return seen[0]
        self._spend_items(0)
        wire = self.handle(value)
        self._seen[id(value)] = (wire, value)
        return wire

    def _obstacle(self, value: object, depth: int, levels: int = 1) -> str | None:
        """Gives the reason why a container cannot be entered, or else enters it."""
        key = id(value)
        if key in self._open:
            for each, (container, _) in reversed(self._open.items()):
                self._cyclic[each] = container
                if each == key:
                    break
        if key in self._cyclic:
            return "it contains itself."
        if depth + levels > protocol.MAX_DEPTH:
            return "it is nested too deep."
        if self._repeats and self._open_instances and self._repeats.is_too_much(value, self._items_left):
            raise too_large("so many repeats")
        self._open[key] = (value, self._items_left)
        return None

    def _leave(self, value: object) -> None:
        _, room = self._open.pop(id(value))
        if self._repeats and self._open_instances:
            self._repeats.note(value, room - self._items_left)

    def _container(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if (kind is set or kind is dict) and has_equal_keys(value, self._enums_are_values):
            return self._stay(value, depth, EQUAL_KEYS)
        if obstacle := self._obstacle(value, depth):
            return self._stay(value, depth, obstacle)
        wire = self._natively(value, depth)
        if wire is None:
            self._spend_items(2 * len(value) if kind is dict else len(value))
            if kind is dict:
                wire = self._dict(value, depth + 1)
            elif kind is list and (tag := _tag_of_scalars(value)) is not None:
                wire = [tag, *value]
            else:
                wire = self._items([SEQUENCE_TAGS[kind]], value, depth + 1)
        self._leave(value)
        return wire

    def _natively(self, value: object, depth: int) -> Any:
        """Gives None unless the extension has packed the container or the record."""
        if not self._is_native or self._native_walks == _MOST_NATIVE_WALKS:
            return None
        self._native_walks += 1
        try:
            packed = pack_plain(value, depth, self)
        finally:
            self._native_walks -= 1
        if packed is True:
            # `_whole` starts again without the extension.
            raise too_large("what the extension walks")
        return None if packed is False else Packed(packed)

    def _note_large_part(self, container: object, size: int, is_in_record: bool) -> bool:
        """Tells the extension whether to go on. It counts a repeat's parts again, so it gives up early, never late."""
        return not (self._repeats and (is_in_record or self._open_instances) and self._repeats.add(container, size))

    def _pack_part(self, value: object, depth: int, is_in_record: bool) -> bytes:
        """The extension calls this for each part that is not plain."""
        if not is_in_record:
            return pack(self._value(value, depth))
        outside, self._enums_are_values = self._enums_are_values, True
        self._open_instances += 1
        wire = self._value(value, depth)
        self._open_instances -= 1
        self._enums_are_values = outside
        return pack(wire)

    @abstractmethod
    def _layout(self, cls: type) -> Layout | None:
        """Gives None unless the extension may read the class's instances as records."""

    def _class(self, cls: type, fields: tuple[str, ...] | None = None) -> int:
        known = self._classes.get((cls, fields))
        if known is None:
            name = name_of(cls, self._variables)
            row = [name or "", fields, None if name else self._keep(cls)]
            known = self._classes[cls, fields] = (len(self._classes), row)
        return known[0]


def _tag_of_scalars(items: list[Any]) -> int | None:
    """Gives the tag of a list whose items are all of one class, and stand for themselves under that tag."""
    kind = type(items[0]) if items else None
    if id(kind) not in _SCALAR_CLASSES or not all(map(is_, map(type, items), repeat(kind))):
        return None
    if kind is not int:
        return protocol.TAG_FLOATS if kind is float else protocol.TAG_LIST
    return protocol.TAG_LIST if min(items) in INT64 and max(items) in INT64 else None
