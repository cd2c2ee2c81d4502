"""A module's declaration file."""

import ast
import re
from dataclasses import replace

from .annotations import Place, Translator, Variant
from .classes import Class, Field
from .enums import enum_values
from .exports import exported
from .members import KEPT_BY_HANDLES, Members
from .project import Project
from .records import Record
from .signatures import Signatures
from .sources import Definition, Source, last_name
from .syntax import ANY, TABLE, TAKEN, VALUE, block, comment, key, label

_IMPORTS = [
    "Float",
    "Handle",
    "Py",
    "PythonObject",
    "PythonValue",
    "QuantizedTensor",
    "RawTensor",
    "SparseTensor",
    "Tensor",
]
_TABLE_IMPORT = """\
// prettier-ignore
// @ts-ignore -- apache-arrow is optional
import type { Table as ArrowTable } from "apache-arrow";
"""
_COMMENTS_AND_TEXT = re.compile(r'/\*\*.*?\*/|"(?:[^"\\]|\\.)*"', re.DOTALL)


def _module_name(stem: str) -> str:
    """`TrainJobs` for train_jobs.py, and `NumpyLinalg` for numpy.linalg."""
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", stem))
    if not name.isidentifier():
        return "Module" + re.sub(r"[^A-Za-z0-9]", "", name)
    return f"{name}Module" if name in TAKEN else name


class Document:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._name = _module_name(project.name)
        self.types = Translator(self._project, self._name)
        self._members = Members(self.types)

    def text(self) -> str:
        declarations = [self._module()]
        # Declaring one type may add others to the list.
        for definition, variant, name in self.types.wanted:
            declarations.append(self._declare(definition, name, variant))
        # A formatter, whatever its settings, must leave the file as --check expects it.
        body = "\n\n".join("\n".join(["// prettier-ignore", *lines]) for lines in declarations)
        words = set(re.findall(r"\w+", _COMMENTS_AND_TEXT.sub("", body)))
        names = ", ".join(name for name in _IMPORTS if name in words)
        imports = f'// prettier-ignore\nimport type {{ {names} }} from "tensorspan";\n'
        return f"/* eslint-disable */\n{imports}{_TABLE_IMPORT if TABLE in body else ''}\n{body}\n"

    def _module(self) -> list[str]:
        main = self._project.main
        lines = []
        for name in dict.fromkeys(exported(self._project, main)):
            found = self._project.find(main, name)
            if name in KEPT_BY_HANDLES and not isinstance(found, Definition):
                continue
            if not isinstance(found, Definition):
                if not isinstance(found, Source):
                    self.types.warn(Place(main, name, 1), f"its definition is not in the project, so it is {ANY}.")
                lines.append(f"readonly {key(name)}: {ANY};")
            elif self.types.is_alias(found) and not self._is_class_renamed(found):
                self.types.name(found)
            elif self._exists(name) and last_name(found.value or found.node) != "TypeVar":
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

    def _exists(self, name: str) -> bool:
        """A library may list a name that it declares only for checkers, and makes in some other way."""
        main = self._project.main
        return name not in main.only_for_checkers or name in main.listed

    def _is_class_renamed(self, alias: Definition) -> bool:
        """`Net = Classifier` can be called, and `type Net = Classifier` cannot."""
        meaning = self._project.resolve(alias.value or alias.node, alias.source)
        return isinstance(alias.node, ast.Assign | ast.AnnAssign) and self.types.classes.of(meaning) is not None

    def _declare(self, definition: Definition, name: str, variant: Variant) -> list[str]:
        if found := self.types.classes.of(definition):
            place = self._members.place_of(found).of_variant(variant)
            return self._members.summary(found) + self._class(found, name, place)
        return [f"export type {name} = {self.types.alias(definition, variant)};"]

    def _record(self, record: Record, name: str, place: Place) -> list[str]:
        place = replace(place, is_validated=record.library == "pydantic")
        extra = [f"[key: string]: {VALUE if place.is_input else ANY};"] if record.takes_extra else []
        if not place.is_input:
            return block(f"export type {name} =", self._returned_fields(record, place) + extra, "};")
        first, *others = record.keys()
        lines = block(f"export type {name} =", self._entries(first, place) + extra)
        for fields in others:
            lines[-1:] = block(f"{lines[-1]} |", self._entries(fields, place) + extra)
        return [*lines[:-1], f"{lines[-1]};"]

    def _returned_fields(self, record: Record, place: Place) -> list[str]:
        """The worker converts a field that was changed, so one may be set to more than it is read as."""
        lines = []
        place, setting = place.of_variant("InRecord"), place.of_variant("Input")
        given = {each.field.name: each for each in record.fields if each.keywords}
        type_of = Signatures(self.types).type
        for each in record.stored():
            entry, name, item = self._entries([each], place), key(each.name), given.get(each.name)
            # An accessor cannot be optional.
            if item and not each.is_optional and (item.is_converted or self.types.contents.is_converted(each)):
                read, written = type_of(each, place), type_of(item.parameter(each.name), setting)
                if read not in (ANY, written) and not each.source.is_stub:
                    entry = [f"get {name}(): {read};", f"set {name}(value: {written});"]
            lines += entry
        return lines

    def _entries(self, fields: list[Field], place: Place) -> list[str]:
        """In an argument, a key that is `undefined` is absent."""
        lines = zip(fields, self._members.entries(fields, place), strict=True)
        return [f"{line[:-1]} | undefined;" if each.is_optional else line for each, line in lines]

    def _class(self, found: Class, name: str, place: Place) -> list[str]:
        record = self.types.records.of(found) if found.is_instance else None
        if record and place.is_input and found.is_root:
            root = record.fields[0].field
            return [f"export type {name} = {self.types.type(root.annotation, replace(place, source=root.source))};"]
        if record and (place.is_input or record.form != "handle"):
            return self._record(record, name, place)
        if found.is_instance:
            return self._members.interface(found, name, place)
        opening = f"export type {name} ="
        if found.is_enum:
            return [f"{opening} {enum_values(found)};"]
        if base := found.value_base:
            return [f"{opening} {self.types.type(base[0], replace(place, source=base[1]))};"]
        entry = Signatures(self.types).entry
        if "typing.TypedDict" in found.outside:
            return block(opening, self._members.entries(found.fields(), place), "};")
        fields = found.fields() if place.converts else [replace(each, is_optional=False) for each in found.fields()]
        items = f"[{', '.join(entry(label(each.name), each, place) for each in fields)}]"
        if place.converts:
            return block(f"{opening} readonly {items} |", self._entries(fields, place), "};")
        if place.is_input:
            return [f"{opening} readonly {items};"]
        named = self._members.entries([each for each in fields if each.name not in ("length", "then")], place)
        return block(f"{opening} {items} &", named, "};")
