"""A module's declaration file."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from .annotations import Place, Translator, constant
from .classes import Class
from .members import Members, enum_values
from .signatures import Signatures, inside
from .sources import Definition, Import, Project, Source, last_name
from .syntax import ANY, TAKEN, block, comment, key, label, union

_IMPORTS = ("Float", "Handle", "Py", "PythonObject", "QuantizedTensor", "RawTensor", "SparseTensor", "Tensor")
_COMMENTS_AND_TEXT = re.compile(r'/\*\*.*?\*/|"(?:[^"\\]|\\.)*"', re.DOTALL)


def _module_name(path: Path) -> str:
    """`TrainJobs` for train_jobs.py."""
    stem = path.parent.name if path.stem == "__init__" else path.stem
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", stem))
    if not name.isidentifier():
        return "Module" + re.sub(r"[^A-Za-z0-9]", "", name)
    return f"{name}Module" if name in TAKEN else name


def _listed(source: Source) -> list[str] | None:
    """`__all__`, unless code computes it."""
    names: list[str] | None = None
    for node in source.tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if last_name(target) == "__all__":
                value = constant(node.value)
                if not isinstance(value, list | tuple):
                    return None
                names = [*((names or []) if isinstance(node, ast.AugAssign) else []), *map(str, value)]
    return names


class Document:
    def __init__(self, path: Path) -> None:
        self._project = Project(path)
        self._name = _module_name(path)
        self.types = Translator(self._project, self._name)
        self._members = Members(self.types)

    def text(self) -> str:
        declarations = [self._module()]
        # Declaring one type may add others to the list.
        for definition, is_input, name in self.types.wanted:
            declarations.append(self._declare(definition, name, is_input))
        # A formatter, whatever its settings, must leave the file as --check expects it.
        body = "\n\n".join("\n".join(["// prettier-ignore", *lines]) for lines in declarations)
        words = set(re.findall(r"\w+", _COMMENTS_AND_TEXT.sub("", body)))
        names = ", ".join(name for name in _IMPORTS if name in words)
        return f'/* eslint-disable */\n// prettier-ignore\nimport type {{ {names} }} from "tensorspan";\n\n{body}\n'

    def _exported(self, source: Source, seen: tuple[Source, ...] = ()) -> list[str]:
        if (listed := _listed(source)) is not None:
            return listed
        names = []
        for star in source.stars:
            if isinstance(other := self._project.module(star, source), Source) and other not in seen:
                names += self._exported(other, (*seen, source))
        for name, bound in source.names.items():
            is_passed_on = source.path.stem == "__init__" and isinstance(self._project.find(source, name), Definition)
            if not name.startswith("_") and (is_passed_on or not isinstance(bound, Import)):
                names.append(name)
        return names

    def _module(self) -> list[str]:
        main = self._project.main
        lines = []
        for name in dict.fromkeys(self._exported(main)):
            found = self._project.find(main, name)
            if not isinstance(found, Definition):
                self.types.warn(Place(main, name, 1), f"its definition is not in the project, so it is {ANY}.")
                lines.append(f"readonly {key(name)}: {ANY};")
            elif self.types.is_alias(found) and not self._is_class_renamed(found):
                self.types.name(found)
            elif name not in main.only_for_checkers and last_name(found.value or found.node) != "TypeVar":
                # `predict = _predict` is the function under another name.
                other = (
                    self._project.resolve(found.value, found.source)
                    if isinstance(found.node, ast.Assign) and found.value
                    else None
                )
                lines += self._members.member(
                    name, other if isinstance(other, Definition) else found, Place(main, "", 1)
                )
        return comment(ast.get_docstring(main.tree)) + block(f"export interface {self._name} extends Handle", lines)

    def _is_class_renamed(self, alias: Definition) -> bool:
        """`Net = Classifier` can be called, and `type Net = Classifier` cannot."""
        meaning = self._project.resolve(alias.value or alias.node, alias.source)
        return isinstance(alias.node, ast.Assign | ast.AnnAssign) and self.types.classes.of(meaning) is not None

    def _declare(self, definition: Definition, name: str, is_input: bool) -> list[str]:
        place = inside(definition.node, Place(definition.source, definition.name, definition.node.lineno, is_input))
        if found := self.types.classes.of(definition):
            return comment(ast.get_docstring(found.node)) + self._class(found, name, replace(place, owner=found))
        value = definition.value
        meaning = self.types.type(value.args[1] if isinstance(value, ast.Call) else value, place)
        return [f"export type {name} = {meaning};"]

    def _class(self, found: Class, name: str, place: Place) -> list[str]:
        if found.is_handle:
            brands = union(self.types.brand(each) for each in found.lineage)
            opening = f"export interface {name} extends Py.Instance<{brands}>"
            return block(opening, self._members.instance(found, place))
        opening = f"export type {name} ="
        if found.is_enum:
            return [f"{opening} {enum_values(found)};"]
        if base := found.value_base:
            return [f"{opening} {self.types.type(base[0], replace(place, source=base[1]))};"]
        entry = Signatures(self.types).entry
        if "typing.TypedDict" in found.outside:
            return block(opening, [f"{entry(key(each.name), each, place)};" for each in found.fields()], "};")
        fields = [replace(each, is_optional=False) for each in found.fields()]
        items = f"[{', '.join(entry(label(each.name), each, place) for each in fields)}]"
        if place.is_input:
            return [f"{opening} readonly {items};"]
        named = [f"{entry(key(each.name), each, place)};" for each in fields if each.name not in ("length", "then")]
        return block(f"{opening} {items} &", named, "};")
