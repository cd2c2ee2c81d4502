"""Parses the text of a `py.eval` template, in which a name stands for each value. It never sees the values."""

import ast
import re
from collections.abc import Iterator, Sequence
from string import ascii_letters
from typing import NamedTuple
from unicodedata import normalize

from ..._errors import TensorspanError


class Assignment(NamedTuple):
    """A statement that assigns to or deletes a part of a value."""

    position: int
    """Which of the template's values it changes."""
    is_item: bool
    """Whether the part is an item, and otherwise an attribute."""


class ParsedTemplate(NamedTuple):
    statements: list[ast.stmt]
    names: list[str]
    """The name that stands for each value."""
    lines: list[str]
    """The text to which the statements' positions refer, with each value written as `${0}`."""
    assignments: list[Assignment]


def label(position: int) -> str:
    return f"${{{position}}}"


def refusal(problem: str) -> TensorspanError:
    return TensorspanError("ERR_INVALID_ARGUMENT", f"Cannot evaluate the template: {problem}")


def _misplaced(position: int) -> TensorspanError:
    return refusal(
        f"{label(position)} is a value, and never becomes source text. It cannot be in a string or a comment, be "
        'joined to a name or a number, or stand for a name. Write "a" + ${text}, f"{${value}}" or getattr(x, ${name}).'
    )


def parse_template(parts: Sequence[str], filename: str) -> ParsedTemplate:
    """`parts` is the text before, between and after the values."""
    prefix = _unused_prefix(parts)
    # A name is as long as its label, so a traceback's marks are under the right characters.
    names = [f"{prefix}{position}_" for position in range(len(parts) - 1)]
    pattern = re.compile(rf"{prefix}(\d+)_")
    source = "".join(part + name for part, name in zip(parts, [*names, ""], strict=True))
    for found in pattern.finditer(source):
        neighbours = source[max(found.start() - 1, 0) : found.start()] + source[found.end() : found.end() + 1]
        if any(f"a{neighbour}".isidentifier() for neighbour in neighbours):
            raise _misplaced(int(found[1]))

    def with_labels(text: str) -> str:
        return pattern.sub(lambda found: label(int(found[1])), text)

    try:
        statements, text = _read(source)
    except SyntaxError as error:
        error.filename, error.text = filename, error.text and with_labels(error.text)
        raise error.with_traceback(None) from None
    if not statements:
        raise refusal("it has no code.") if not names else _misplaced(0)
    nodes = [node for statement in statements for node in ast.walk(statement)]
    positions = {name: position for position, name in enumerate(names)}
    _check_places(nodes, positions, pattern)
    lines = [line + "\n" for line in with_labels(text).split("\n")]
    return ParsedTemplate(statements, names, lines, list(_assignments(nodes, positions)))


def _unused_prefix(parts: Sequence[str]) -> str:
    # Python normalizes the names in source code in the same way.
    used = set(re.findall(r"_(\w)(?=\d)", normalize("NFKC", " ".join(parts))))
    for letter in ascii_letters[::-1]:
        if letter not in used:
            return f"_{letter}"
    raise refusal('it has too many names like "_a1".')


def _read(source: str) -> tuple[list[ast.stmt], str]:
    """Reads the source as statements or as one expression over all its lines. Also returns the text that it read."""
    try:
        statements, text = _read_statements(source)
    except SyntaxError:
        if expression := _read_expression(source):
            return expression, source
        raise
    if len(statements) > 1 and (expression := _read_expression(source)) and _is_continued(statements, text):
        return expression, source
    return statements, text


def _read_statements(source: str) -> tuple[list[ast.stmt], str]:
    try:
        return _read_block(source), source
    except IndentationError:
        # Code that starts beside the backtick lacks the margin that the lines below it have.
        first, *rest = source.split("\n")
        margins = [line[: -len(line.lstrip())] for line in rest if _has_code(line)]
        if not margins or not _has_code(first):
            raise
        text = "\n".join([min(margins, key=len) + first.lstrip(), *rest])
        return _read_block(text), text


def _has_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _read_block(text: str) -> list[ast.stmt]:
    if not next(filter(_has_code, text.split("\n")), "")[:1].isspace():
        return ast.parse(text, "<py.eval>").body
    # Removing the margin would also change the strings that span lines.
    block, *rest = _read_under("if 1:", text)
    assert isinstance(block, ast.If)
    return block.body + rest


def _read_expression(source: str) -> list[ast.stmt] | None:
    try:
        return _read_under("(", source + "\n)")
    except SyntaxError:
        return None


def _read_under(heading: str, text: str) -> list[ast.stmt]:
    """Parses `text` under one more line, which the line numbers leave out."""
    try:
        return ast.increment_lineno(ast.parse(f"{heading}\n{text}", "<py.eval>"), -1).body
    except SyntaxError as error:
        error.lineno, error.end_lineno = error.lineno and error.lineno - 1, error.end_lineno and error.end_lineno - 1
        error.msg = re.sub(r"(?<=\bline )\d+", lambda found: str(int(found[0]) - 1), error.msg)
        raise


def _is_continued(statements: list[ast.stmt], text: str) -> bool:
    """Whether lines that are valid both apart and as one expression, such as `a` above `+ b`, mean the expression."""
    # A statement that is neither a call nor the last has no purpose.
    if not all(isinstance(each, ast.Expr) and isinstance(each.value, ast.Call | ast.Await) for each in statements[:-1]):
        return True
    lines = text.split("\n")
    starts = {lines[each.lineno - 1].lstrip()[0] for each in statements[1:]}
    if starts & {"+", "*"}:
        return True
    if "-" in starts:
        raise refusal(
            'a line that starts with "-" may or may not continue the one above. '
            'Put the whole expression in parentheses, or end the line above with ";".'
        )
    return False


def _check_places(nodes: list[ast.AST], positions: dict[str, int], pattern: re.Pattern[str]) -> None:
    """Each value's name is in the source once, so one that is no `Name` of the tree is where no value can be."""
    unseen = dict(positions)
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in unseen:
            position = unseen.pop(node.id)
            if not isinstance(node.ctx, ast.Load):
                raise refusal(
                    f"{label(position)} is a value, so it cannot be assigned to or deleted. "
                    "To change an object in place, name it first: x = ${x}; x += 1."
                )
        # In an f-string, `{name=}` also copies the name into the text.
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and (found := pattern.search(node.value)):
            raise _misplaced(int(found[1]))
    if unseen:
        raise _misplaced(min(unseen.values()))


def _assignments(nodes: list[ast.AST], positions: dict[str, int]) -> Iterator[Assignment]:
    for node in nodes:
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            owner = node.value
            while isinstance(owner, ast.Subscript | ast.Attribute):
                owner = owner.value
            if isinstance(owner, ast.Name) and owner.id in positions:
                yield Assignment(positions[owner.id], isinstance(node, ast.Subscript))
