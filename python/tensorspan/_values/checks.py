"""Converts one scalar to the type that an annotation names. It raises `ValueError` for a value that does not fit."""

import sys
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from .texts import TEXT_TYPES, text_type_of

if sys.platform != "emscripten":
    import msgspec

    def convert_scalar(value: object, annotation: Any) -> Any:
        try:
            return msgspec.convert(value, annotation)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

else:

    def convert_scalar(value: object, annotation: Any) -> Any:
        """Pyodide starts without msgspec."""
        if get_origin(annotation) is Literal:
            if any(type(value) is type(literal) and value == literal for literal in get_args(annotation)):
                return value
            raise ValueError(f"Invalid enum value {value!r}")
        if type(value) is annotation or (annotation is float and type(value) is int):
            return annotation(value) if annotation is float else value
        if issubclass(annotation, Enum):
            return annotation(value)
        name = text_type_of(annotation)
        if name and (type(value) is str or (name == "Decimal" and type(value) in (int, float))):
            try:
                return TEXT_TYPES[name].parse(str(value))
            except ArithmeticError:
                raise ValueError(f"Invalid {name}") from None
        raise ValueError(f"Expected `{annotation.__name__}`, got `{type(value).__name__}`")
