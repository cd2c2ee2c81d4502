"""Runs a `py.eval` template as the body of a function, whose parameters are the template's values.

So lambdas and comprehensions see the values, the names that a template binds are its own, and no value is kept.
"""

import ast
import linecache
import weakref
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from ..messages.incoming import malformed
from .assignments import Assignments
from .template_syntax import Assignment, ParsedTemplate, label, parse_template, refusal

_serials = count(1)


def run_template(
    parts: Any, arrivals: Any, values: tuple[Any, ...], variables: dict[str, Any], assignments: Assignments
) -> Any:
    """`parts` and `arrivals` are as the host has sent them: see `@eval` in protocol/README.md."""
    if not (_is_texts(parts, len(values) + 1) and _is_texts(arrivals, len(values))):
        raise malformed("a template's parts do not fit its values")
    code, assigned = _compile(tuple(parts))
    for position, is_item in assigned:
        assignments.check_lasts(label(position), values[position], arrivals[position], is_item=is_item)
    return FunctionType(code, variables)(*values)


def _is_texts(texts: Any, length: int) -> bool:
    return type(texts) is list and len(texts) == length and all(type(text) is str for text in texts)


@lru_cache(maxsize=256)
def _compile(parts: tuple[str, ...]) -> tuple[CodeType, list[Assignment]]:
    filename = f"<py.eval {next(_serials)}>"
    template = parse_template(parts, filename)
    if isinstance(last := template.statements[-1], ast.Expr):
        template.statements[-1] = ast.copy_location(ast.Return(last.value), last)
    try:
        code = _compile_function("def", template, filename)
    except SyntaxError:
        code = None
    # Only the compiler knows whether an `await` belongs to the template or to a function in it.
    code = code or _compile_function("async def", template, filename)
    if code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
        raise refusal("it cannot yield. Give a generator expression, or define a generator and call it.")
    # Tracebacks read their lines from here, and never drop an entry that has no time.
    linecache.cache[filename] = (0, None, template.lines, filename)
    weakref.finalize(code, linecache.cache.pop, filename, None).atexit = False
    return code, template.assignments


def _compile_function(keyword: str, template: ParsedTemplate, filename: str) -> CodeType:
    module = ast.parse(f"{keyword} template({', '.join(template.names)}): pass")
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
    function.body = template.statements
    constants = compile(module, filename, "exec", dont_inherit=True).co_consts
    return next(constant for constant in constants if isinstance(constant, CodeType))
