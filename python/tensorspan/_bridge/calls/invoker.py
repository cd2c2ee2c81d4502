"""Finds a call's function, decodes its arguments and calls it.

The fast path makes a call by itself where none of the rules here applies: see native/python/fast_path/caller.cpp.
"""

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._errors import Cancelled, TensorspanError
from ..._protocol import TAG_HANDLE
from ..._values.message_decoder import MessageDecoder
from ..._values.signatures import Hints, hints_for
from ..messages.codec import ValueCodec
from ..messages.incoming import malformed
from ..modes import library_modes
from ..modes.swapping import restore_modes
from .assignments import Assignments
from .batching import takes_list
from .import_upkeep import ImportUpkeep
from .iterators import iterator_for
from .namespace import Namespace
from .operations import OPERATIONS, is_instance_of_any
from .targets import Targets

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts

SPECIAL_FUNCTIONS = (eval, exec, next)
"""A call of one of these is more than passing it its arguments."""
_NO_KWARGS: dict[str, Any] = {}
_NOT_FOUND = object()


class Invoker:
    def __init__(
        self,
        codec: ValueCodec,
        interrupts: "Interrupts",
        targets: Targets,
        namespace: Namespace,
        assignments: Assignments,
        upkeep: ImportUpkeep,
        stats: Callable[[], dict[str, Any]],
        run_block: Callable[[Any, Any], bool],
    ) -> None:
        self._codec = codec
        self._interrupts = interrupts
        self._may_cancel_any_call = interrupts.may_cancel_any_call
        self._targets = targets
        self._namespace = namespace
        self._upkeep = upkeep
        self._operations: dict[str, Callable[..., Any]] = {
            **OPERATIONS,
            "@setattr": assignments.set_attribute,
            "@setitem": assignments.set_item,
            "@get": namespace.get,
            "@set": namespace.set,
            "@eval": namespace.evaluate,
            "@tensors": namespace.list_tensors,
            "@import": targets.module,
            "@isinstance": partial(is_instance_of_any, targets.find),
            "@takesList": partial(takes_list, targets.find),
            "@stats": stats,
            "@with": run_block,
        }

    def invoke(
        self,
        call: int,
        within: Any,
        target: Any,
        args: Any,
        kwargs: Any,
        arrays: Any,
        may_cancel: bool,
        tensors: Sequence[Any] | TensorspanError,
        objects: Sequence[Any],
        function: Any = _NOT_FOUND,
        /,
    ) -> Any:
        """Takes the fields of a `Call` one by one, so that the fast path need not make one. They are not yet checked.

        The fast path passes `function` if it has found the target, since reading an attribute can have effects.
        """
        if type(tensors) is not tuple and isinstance(tensors, TensorspanError):
            raise tensors
        if type(args) is not list or (kwargs is not None and (type(kwargs) is not list or len(kwargs) % 2)):
            raise malformed("a call's arguments are not lists")

        if function is not _NOT_FOUND:
            pass
        elif type(target) is str:
            function = self._operations.get(target) or self._targets.find(target)
        elif (
            objects
            and type(target) is list
            and len(target) == 3
            and target[0] == TAG_HANDLE
            and target[1] == 0
            and type(name := target[2]) is str
        ):
            # An attribute of the first handle is the commonest target that is not text, and it needs no decoder.
            function = getattr(objects[0], name)
        elif args or kwargs or objects:
            function = self._codec.decoder(tensors, objects, arrays).decode(target, "the target")
        else:
            raise malformed("a call's target is neither text nor a handle")

        named = _NO_KWARGS
        if args or kwargs:
            decoder, hints = self._codec.decoder(tensors, objects, arrays), hints_for(function)
            decoder.callee = function
            args = decoder.decode_each(args, hints)
            if kwargs:
                named = _decode_keywords(kwargs, decoder, hints)
            if function is eval or function is exec:
                args = self._namespace.add_to_eval_args(args, named)

        if len(sys.modules) != self._upkeep.module_count:
            if not within:
                self._upkeep.run()
            # Finding the function or decoding the arguments has imported modules, which a cancel does not interrupt.
            if call in self._interrupts.cancelled:
                raise Cancelled
        if objects and (iterator := iterator_for(function, args, objects)):
            return iterator.call(function, args, named)
        if may_cancel or self._may_cancel_any_call:
            return self.call_restoring_modes(call, library_modes.read(), function, args, named)
        return function(*args, **named) if args or named else function()

    def call_restoring_modes(
        self, call: int, values: library_modes.Values, function: Any, args: Sequence[Any], named: dict[str, Any] | None
    ) -> Any:
        """`values` are the thread's modes now, which a call that is interrupted cannot be relied on to put back."""
        context = copy_context()
        try:
            result = function(*args, **named) if named else function(*args)
        except BaseException as error:
            if self._interrupts.interrupted == call or isinstance(error, Cancelled | KeyboardInterrupt):
                restore_modes(values, context, error.__traceback__)
            raise
        if self._interrupts.interrupted == call:
            restore_modes(values, context, None)
        return result


def _decode_keywords(kwargs: list[Any], decoder: MessageDecoder, hints: Hints) -> dict[str, Any]:
    """`kwargs` has names and values in turn. A value with no name is a mapping to spread, and a later keyword wins."""
    named: dict[str, Any] = {}
    for name, value in zip(kwargs[::2], kwargs[1::2], strict=True):
        if type(name) is str:
            named[name] = decoder.decode(value, f"kwargs.{name}", hints.of(name))
        elif name is None:
            mapping = decoder.decode(value, "kwargs")
            # `update` would also take pairs, which `**` does not.
            if not hasattr(mapping, "keys"):
                problem = f"Expected kwargs to be a mapping, but got a Python {type(mapping).__name__}."
                raise TensorspanError("ERR_INVALID_ARGUMENT", problem)
            named.update(mapping)
        else:
            raise malformed("a keyword is not text")
    return named
