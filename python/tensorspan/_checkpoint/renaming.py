"""The option `rename` of `convert`. The core applies rules in text, and Python does the rest."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .._errors import bad_argument

Rename: TypeAlias = (
    Mapping[str, str]
    | Mapping[re.Pattern[str], str]
    | Sequence[tuple[str | re.Pattern[str], str]]
    | Callable[[str], str | None]
)


class Renaming:
    def __init__(self, rename: Rename | None) -> None:
        self.rules: list[tuple[str, str]] = []
        self._expressions: list[tuple[re.Pattern[str], str]] = []
        self._function = rename if callable(rename) else None
        if rename is None or callable(rename):
            return
        if not isinstance(rename, Mapping | list | tuple):
            raise bad_argument("rename", "a dict from old names to new ones, or a function", rename)
        for pair in rename.items() if isinstance(rename, Mapping) else rename:
            self._add(pair)

    def _add(self, pair: Any) -> None:
        match pair:
            case (str(old), str(new)):
                self.rules.append((old, new))
            case (re.Pattern(pattern=str()) as old, str(new)):
                self._expressions.append((old, new))
            case _:
                raise bad_argument("each rule of rename", "an old name and a new one", pair)

    @property
    def needs_names(self) -> bool:
        return self._function is not None or bool(self._expressions)

    def new_names(self, names: list[str]) -> list[str]:
        if self._function is not None:
            return [_checked(name, self._function(name)) for name in names]
        for old, new in self._expressions:
            if not any(map(old.search, names)):
                raise bad_argument("each expression of rename", f"one that matches a name such as {names[:1]}", old)
            names = [old.sub(new, name) for name in names]
        return names


def _checked(name: str, renamed: object) -> str:
    if renamed is None:
        return name
    if not isinstance(renamed, str):
        raise bad_argument(f"the new name of {name!r}", "a string", renamed)
    return renamed
