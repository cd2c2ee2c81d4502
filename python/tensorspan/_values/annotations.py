"""Reads an annotation as the list of types that it allows."""

import re
import sys
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import UnionType
from typing import Any, NamedTuple

from .libraries import ARRAY_CLASSES, is_subclass
from .type_checking import evaluate

# These patterns read an annotation that cannot be evaluated, because its library has not been imported.
_SPELLINGS: dict[object, str] = {
    float: r"(?<![\w.])float\b",
    int: r"(?<![\w.])(int|Any|object)\b",
    "tensorspan": r"\btensorspan\.Tensor\b",
    "torch": r"\btorch\.\w*Tensor\b|(?<![\w.])Tensor\b",
    "jax": r"\bjax\.Array\b|\bjnp\.ndarray\b",
    "numpy": r"(?<!jnp\.)\bndarray\b|\bNDArray\b|\b(csr_|coo_|sp)(array|matrix)\b",
}
# The attribute that holds the type which each of these stands for.
_MEANINGS = {"TypeAliasType": "__value__", "NewType": "__supertype__", "TypeVar": "__bound__", "InitVar": "type"}
_FLOAT_MEANS_NUMBER = ("PIL", "pandas")
"""These libraries write `float` for any number, also where a colour or a cell's value must stay an integer."""
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")


class Annotation(NamedTuple):
    source: Any
    scope: dict[str, Any]
    """The globals in which its text is evaluated."""
    variables: Mapping[object, "Annotation"] = {}
    """What each type variable stands for."""

    def part(self, source: Any) -> "Annotation":
        return Annotation(source, self.scope, self.variables)

    def key(self) -> object:
        """Is equal for annotations that mean the same, as long as they live."""
        try:
            hash(self.source)
        except TypeError:
            return id(self.source)
        return self.source, id(self.scope), tuple((name, each.key()) for name, each in self.variables.items())


class Option(NamedTuple):
    """One of the types that an annotation allows."""

    origin: Any
    """A class, `Literal`, `Any`, or None for something that is not understood."""
    args: tuple[Annotation, ...] = ()
    library: str | None = None
    """The library of an array class."""
    metadata: tuple[object, ...] = ()


def _library_of(cls: type) -> str | None:
    for library, name in ARRAY_CLASSES.items():
        if is_subclass(cls, library, name):
            return library
    if cls.__module__ == "torch" and cls.__name__.endswith("Tensor"):
        return "torch"
    return "numpy" if cls.__module__.startswith("scipy.sparse.") else None


def _spelled(text: str) -> Iterator[Option]:
    yield Option(None)
    for meaning, pattern in _SPELLINGS.items():
        if re.search(pattern, text):
            yield Option(None, library=meaning) if isinstance(meaning, str) else Option(meaning)


def bind(generic: Any, args: tuple[Annotation, ...], scope: dict[str, Any]) -> dict[object, Annotation]:
    """Gives what each type variable of a class, an alias or a function stands for."""
    names = getattr(generic, "__type_params__", None) or getattr(generic, "__parameters__", ())
    if not isinstance(names, tuple):
        return {}
    # A variable that is only passed on is resolved now, or each level of a recursive type would be a new type.
    given = (each.variables.get(each.source, each) if type(each.source) is typing.TypeVar else each for each in args)
    return {name: Annotation(name, scope) for name in names} | dict(zip(names, given, strict=False))


def scope_of(owner: Any, otherwise: dict[str, Any]) -> dict[str, Any]:
    """The globals of the module that defines `owner`. What `exec` has made is not in the module that it names."""
    scope: dict[str, Any] = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    return scope if owner.__qualname__.partition(".")[0] in scope else otherwise


def own_annotations(cls: type) -> dict[str, Any]:
    from inspect import get_annotations

    try:
        return get_annotations(cls)
    except NameError:
        # From Python 3.14 annotations are evaluated on use, and one may name what only type checkers import.
        annotationlib = __import__("annotationlib")
        return dict(annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF))


def _extra_names(annotation: Annotation) -> dict[str, Any]:
    """From Python 3.14, the text of a forward reference has made-up names for the parts that could be evaluated."""
    return getattr(annotation.source, "__extra_names__", None) or {}


def _evaluate(text: str, annotation: Annotation) -> Any:
    # From Python 3.14 a forward reference also knows the local names around it.
    if hasattr(annotation.source, "__extra_names__"):
        with suppress(NameError):
            return annotation.source.evaluate()
    names = {getattr(variable, "__name__", ""): variable for variable in annotation.variables}
    return evaluate(text, annotation.scope, names | _extra_names(annotation))


def options_of(annotation: Annotation, metadata: tuple[object, ...] = (), depth: int = 0) -> Iterator[Option]:
    source = getattr(annotation.source, "__forward_arg__", annotation.source)
    if depth > 16:
        yield Option(None)
        return
    if isinstance(source, str):
        try:
            source = _evaluate(source, annotation)
        except Exception:
            yield from _spelled(f"{source} {list(_extra_names(annotation).values())}")
            return
        yield from options_of(annotation.part(source), metadata, depth + 1)
        return
    origin = typing.get_origin(source) or source
    args = tuple(map(annotation.part, typing.get_args(source)))
    meaning = getattr(origin, _MEANINGS.get(type(origin).__name__, ""), None)
    if isinstance(origin, typing.TypeVar) and origin in annotation.variables:
        yield from options_of(annotation.variables[origin], metadata, depth + 1)
    elif meaning is not None:
        is_alias = type(origin).__name__ == "TypeAliasType"
        variables = bind(origin, args, annotation.scope) if is_alias else annotation.variables
        yield from options_of(Annotation(meaning, annotation.scope, variables), metadata, depth + 1)
    elif origin is typing.Union or origin is UnionType:
        for each in args:
            yield from options_of(each, metadata, depth + 1)
    elif origin is typing.Annotated:
        yield from options_of(args[0], (*metadata, *source.__metadata__), depth + 1)
    elif args and getattr(origin, "_name", None) in _QUALIFIERS:
        yield from options_of(args[0], metadata, depth + 1)
    elif origin is Any or origin is object or isinstance(origin, typing.TypeVar):
        yield Option(Any)
    elif origin is None or origin is typing.Literal:
        yield Option(origin or type(None), args)
    elif isinstance(origin, type):
        if origin is float and str(annotation.scope.get("__name__")).partition(".")[0] in _FLOAT_MEANS_NUMBER:
            yield Option(int)
        library = _library_of(origin)
        yield Option(origin, () if library else args, library, metadata)
    else:
        yield Option(None, args)
