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
from .template_syntax import Assignment, ParsedTemplate, label, parse_template, refusal

_serials = count(1)


def run_template(
    parts: Any, arrivals: Any, values: tuple[Any, ...], variables: dict[str, Any], *, shares_memory: bool
) -> Any:
    """`arrivals` says for each value what the host has sent: see `@eval` in protocol/README.md."""
    if not (_is_texts(parts, len(values) + 1) and _is_texts(arrivals, len(values))):
        raise malformed("a template's parts do not fit its values")
    code, assignments = _compile(tuple(parts))
    for assignment in assignments:
        _check_lasts(assignment, arrivals[assignment.position], shares_memory)
    return FunctionType(code, variables)(*values)


def _is_texts(texts: Any, length: int) -> bool:
    return type(texts) is list and len(texts) == length and all(type(text) is str for text in texts)


def _check_lasts(assignment: Assignment, arrival: str, shares_memory: bool) -> None:
    name = label(assignment.position)
    if arrival == "poolModule":
        raise refusal(f"changing {name} would reach only one of the pool's workers. Do it in the pool's setup.")
    if arrival == "copy" or (arrival == "view" and not (assignment.is_item and shares_memory)):
        raise refusal(
            f"assigning to a part of {name} would change only a temporary object. "
            'Keep the original in Python with result: "handle", or name the copy and return it: x = ${x}; x[0] = 1; x.'
        )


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
