"""Pieces of TypeScript text."""

import json
import re
from collections.abc import Iterable

ANY = "Py.Unknown"
VALUE = "Py.Value"
TABLE = "Py.Table<ArrowTable>"
WIDTH = 120

_RESERVED = """
    abstract any arguments as asserts async await bigint boolean break case catch class const continue debugger declare
    default delete do else enum eval export extends false finally for function if implements import in infer instanceof
    interface intrinsic is keyof let namespace never new null number object of package private protected public readonly
    return static string super switch symbol this throw true try type typeof undefined unique unknown var void while
    with yield
"""
_USED = """
    ArrowTable AsyncIterable Date Pick PythonValue Uint8Array
    AsyncIterator Symbol Buffer Float Handle Iterable Map Partial Promise PromiseLike Py PythonObject QuantizedTensor R
    RawTensor ReadonlyMap ReadonlySet Record Set SparseTensor Tensor
"""
RESERVED = frozenset(_RESERVED.split())
TAKEN = RESERVED | frozenset(_USED.split())

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Union(str):
    """The text of a union, with its members, so that a union of unions names each once."""

    members: tuple[str, ...]


def union(types: Iterable[str]) -> str:
    members = tuple(dict.fromkeys(part for each in types for part in getattr(each, "members", (each,))))
    members = tuple(each for each in members if each != "never")
    for widest in (ANY, VALUE):
        if widest in members:
            return widest
    if len(members) < 2:
        return members[0] if members else "never"
    text = Union(" | ".join(members))
    text.members = members
    return text


def array(item: str, *, readonly: bool = False) -> str:
    is_compound = isinstance(item, Union) or item.startswith(("readonly ", "-")) or " & " in item
    return f"{'readonly ' if readonly else ''}{f'({item})' if is_compound else item}[]"


def literal(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 2**53:
        return f"{value}n"
    return json.dumps(value)


def key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() and name != "new" else literal(name)


def label(name: str) -> str:
    return f"{name}_" if name in RESERVED else name


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def comment(text: str | None) -> list[str]:
    if not text or not text.strip():
        return []
    safe = printable(text.strip()).replace("*/", "*\\/").replace("@ts-", "@ts\\-")
    lines = safe.split("\n")
    return [f"/** {safe} */"] if len(lines) == 1 else ["/**", *(f" * {line}".rstrip() for line in lines), " */"]


def shorten(lines: list[str]) -> list[str]:
    """Cuts each comment to its first paragraph."""
    kept, is_cut = [], False
    for line in lines:
        is_cut = line == " *" or (is_cut and line != " */")
        if not is_cut:
            kept.append(line)
    return kept


def block(opening: str, lines: list[str], closing: str = "}") -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), closing] if lines else [f"{opening} {{{closing}"]
