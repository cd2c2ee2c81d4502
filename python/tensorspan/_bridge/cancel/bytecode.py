"""Finds the places in a function's bytecode that matter to a cancel. It reads that of Python 3.11 to 3.15."""

import dis
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

_CALLS = frozenset(("CALL", "CALL_KW", "CALL_FUNCTION_EX"))
_LOADS_OF_CONSTANTS = frozenset(("LOAD_CONST", "LOAD_COMMON_CONSTANT"))
_STARTS_OF_STATEMENTS = ("LOAD_", "PUSH_NULL", "BUILD_", "DELETE_", "FOR_ITER", "GET_ANEXT", "JUMP_BACKWARD")
_NOT_IN_FINALLY = frozenset(("CHECK_EXC_MATCH", "CHECK_EG_MATCH", "WITH_EXCEPT_START"))


@dataclass(frozen=True)
class Places:
    """Each place is an offset, as `f_lasti` gives it."""

    stops: frozenset[int]
    """Where an exception looks like that of a call that never started, or ends a loop between two rounds.

    The compiler leaves other instructions outside their handlers, such as those between `lock.acquire()` and `try`.
    """
    loop_starts: frozenset[int]
    """The stops that are between two rounds."""
    entering: frozenset[int]
    """The calls of `__enter__`."""
    cleaning_up: frozenset[int]
    """The calls of `__exit__`, and `finally` blocks."""


class _Listing:
    """Instructions by index. An instruction spans its EXTENDED_ARG prefixes and its inline cache."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.instructions: list[dis.Instruction] = []
        starts, has_prefix = [], False
        for instruction in bytecode:
            if not has_prefix:
                starts.append(instruction.offset)
            has_prefix = instruction.opname == "EXTENDED_ARG"
            if not has_prefix:
                self.instructions.append(instruction)
        self.names = [instruction.opname for instruction in self.instructions]
        self.spans = [range(*ends, 2) for ends in zip(starts, [*starts[1:], len(code.co_code)], strict=True)]
        self.index_at = {offset: index for index, span in enumerate(self.spans) for offset in span}
        self.handlers: list[int | None] = [None] * len(starts)
        for entry in vars(bytecode)["exception_entries"]:
            for offset in range(entry.start, entry.end, 2):
                self.handlers[self.index_at[offset]] = self.index_at[entry.target]

    def named(self, *names: str) -> list[int]:
        return [index for index, name in enumerate(self.names) if name in names]

    def loads_none(self, first: int, times: int) -> bool:
        loads = self.instructions[first : first + times]
        return [each.opname in _LOADS_OF_CONSTANTS and each.argval is None for each in loads] == [True] * times

    def line(self, index: int) -> int | None:
        positions = self.instructions[index].positions
        return positions.lineno if positions else None

    def offsets(self, indices: set[int]) -> frozenset[int]:
        return frozenset(offset for index in indices for offset in self.spans[index])


def _entering(listing: _Listing) -> set[int]:
    found = set(listing.named("BEFORE_WITH"))
    # From Python 3.14, `__enter__` gets an ordinary call.
    return found | {i + 1 for i in listing.named("LOAD_SPECIAL") if listing.names[i + 1] == "CALL"}


def _leaving(listing: _Listing) -> set[int]:
    """Without an exception, `__exit__` gets an ordinary call with three `None`s, at the position of its `with`."""
    instructions, found = listing.instructions, set(listing.named("WITH_EXCEPT_START"))
    positions = {instructions[index].positions for index in found}
    for call in listing.named("CALL"):
        first = call - 1 if listing.names[call - 1] == "PRECALL" else call
        if listing.loads_none(first - 3, 3) and instructions[call].positions in positions:
            found |= {first, call}
    return found


def _in_finally(listing: _Listing) -> set[int]:
    """A block is compiled once as a handler, and again for each other way out of its `try`, with the same lines."""
    handlers = listing.handlers
    # While a handler runs, another one guards it, to restore the exception state. POP_TOP starts a bare `except`.
    guards = {handlers[i] for i in listing.named("PUSH_EXC_INFO") if listing.names[i + 1] != "POP_TOP"}
    guards -= {None, *(handlers[i] for i in listing.named(*_NOT_IN_FINALLY))}

    def is_guarded(index: int | None) -> bool:
        seen = set()
        while index is not None and index not in guards and index not in seen:
            seen.add(index)
            # What a handler catches is not inside it, so its own guard is passed over.
            outer = handlers[index]
            index = handlers[outer] if outer is not None and listing.names[index] == "PUSH_EXC_INFO" else outer
        return index in guards

    everything = range(len(handlers) if guards else 0)
    lines = {listing.line(i) for i in everything if listing.names[i] != "PUSH_EXC_INFO" and is_guarded(handlers[i])}
    lines.discard(None)
    return {index for index in everything if listing.line(index) in lines}


def _loop_starts(listing: _Listing) -> set[int]:
    """Finds the targets of backward jumps, and not the jumps, some of which the compiler leaves unguarded."""
    names, instructions, found = listing.names, listing.instructions, set()
    for jump in instructions:
        if "JUMP_BACKWARD" in jump.opname:
            index = listing.index_at[jump.argval]
            while names[index] in ("NOP", "NOT_TAKEN"):
                index += 1
            # The way back from an `except` block is such a jump too, and may lead into the call of an `__exit__`.
            if names[index].startswith(_STARTS_OF_STATEMENTS) and not listing.loads_none(index, 3):
                found.add(index)
    return found


@lru_cache(maxsize=512)
def places_in(code: CodeType) -> Places:
    listing = _Listing(code)
    entering, cleaning_up = _entering(listing), _leaving(listing) | _in_finally(listing)
    loop_starts = _loop_starts(listing) - cleaning_up
    stops = {*listing.named("RESUME")[:1], *listing.named(*_CALLS), *loop_starts} - entering - cleaning_up
    return Places(*map(listing.offsets, (stops, loop_starts, entering, cleaning_up)))
