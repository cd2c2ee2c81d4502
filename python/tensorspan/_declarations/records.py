"""The fields of dataclasses, attrs classes, pydantic models and Structs, and which of them come back as objects."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .._values.records import HOOKS
from . import known
from .classes import Class, Field, marks
from .project import Project
from .sources import Definition, Function, constant, decorators, definitions, flag, keyword, last_name, parse, split

Library = Literal["dataclasses", "attrs", "pydantic", "msgspec"]

_DECORATORS: dict[str, Library] = {
    **dict.fromkeys(("dataclasses.dataclass", "pydantic.dataclasses.dataclass"), "dataclasses"),
    **{
        f"{module}.{name}": "attrs"
        for module in ("attr", "attrs")
        for name in ("define", "mutable", "frozen", "s", "attrs", "dataclass")
    },
}
_SETTINGS = "pydantic_settings.BaseSettings"
BASES: dict[str, Library] = {
    **dict.fromkeys(("pydantic.BaseModel", "pydantic.main.BaseModel", "pydantic.RootModel", _SETTINGS), "pydantic"),
    "msgspec.Struct": "msgspec",
}
_SPECIFIERS = ("field", "Field", "ib", "attrib")
_METHOD_MAKERS = ("property", "cached_property", "staticmethod", "classmethod", "partial", "partialmethod")
_HOOK_DECORATORS = {
    *("field_validator", "model_validator", "field_serializer", "model_serializer", "validator", "root_validator"),
    "default",
}


def _pascal(name: str) -> str:
    return re.sub(r"(?<=[0-9A-Za-z])_(?=[0-9A-Z])", "", name.title())


def _camel(name: str) -> str:
    if re.fullmatch(r"[a-z]+[A-Za-z0-9]*", name) and not re.search(r"\d[a-z]", name):
        return name
    return re.sub(r"^_*[A-Z]", lambda match: match[0].lower(), _pascal(name))


def _renamed(name: str, rule: object) -> str | None:
    """Applies a Struct's `rename`."""
    if isinstance(rule, dict):
        return rule.get(name)
    prefix, words = name[: len(name) - len(name.lstrip("_"))], [word for word in name.split("_") if word]
    titled = [word.title() for word in words]
    forms = {"camel": prefix + "".join(words[:1] + titled[1:]), "pascal": prefix + "".join(titled)}
    return {**forms, "kebab": "-".join(words), "lower": name.lower(), "upper": name.upper()}.get(str(rule))


_ALIAS_GENERATORS: dict[str, Callable[[str], str]] = {
    "pydantic.alias_generators.to_camel": _camel,
    "pydantic.alias_generators.to_pascal": _pascal,
}


@dataclass
class RecordField:
    field: Field
    """Under the name of its attribute."""
    keywords: list[str]
    """The names by which the constructor takes it. There are none if it is not a parameter."""
    is_stored: bool = True
    encoded_name: str | None = None
    """What a Struct renames it to."""
    is_converted: bool = False
    """A function of the class's own reads the argument, so the annotation describes only the attribute."""

    def parameter(self, name: str) -> Field:
        return replace(self.field, name=name, annotation=None if self.is_converted else self.field.annotation)


@dataclass
class Record:
    library: Library
    fields: list[RecordField]
    takes_extra: bool
    form: Literal["object", "handle", "unknown"]
    """How an instance comes back. It is unknown where a base or a decorator from elsewhere may add methods."""

    def stored(self) -> list[Field]:
        """The keys of a result. A Struct's lacks the fields that are UNSET."""
        fields = (each.field for each in self.fields if each.is_stored)
        return [replace(each, is_optional=bool(each.default and last_name(each.default) == "UNSET")) for each in fields]

    def parameters(self) -> list[list[Field]]:
        """The constructor's parameters: one list by their aliases, and one by their names if it takes both."""
        return _choices([(each, each.keywords) for each in self.fields if each.keywords])

    def keys(self) -> list[list[Field]]:
        """The same for an object that an annotation converts. It may be a result, and so have the computed fields."""
        named = []
        for each in self.fields:
            names = [each.field.name, *each.keywords, *filter(None, [each.encoded_name])]
            given = each if each.keywords else replace(each, field=replace(each.field, is_optional=True))
            named.append((given, list(dict.fromkeys(names))))
        return _choices(named)


def _choices(named: list[tuple[RecordField, list[str]]]) -> list[list[Field]]:
    """In each list, one of the names of a required field is required."""
    count = max((len(names) for each, names in named if not each.field.is_optional), default=1)
    return [
        [
            each.parameter(name)
            if name == names[min(choice, len(names) - 1)]
            else replace(each.parameter(name), is_optional=True, is_keyword_only=True)
            for each, names in named
            for name in names
        ]
        for choice in range(count)
    ]


class Records:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Class, Record | None] = {}
        model = parse(Path("/pydantic.pyi"), known.PYDANTIC_MODEL)
        self._model_members = next(
            definitions(node, model) for node in model.tree.body if isinstance(node, ast.ClassDef)
        )

    def of(self, found: Class) -> Record | None:
        if found not in self._known:
            self._known[found] = self._read(found)
        return self._known[found]

    def members(self, found: Class) -> dict[str, Definition]:
        """Those of any class. A record's lack its hooks, which only its library calls."""
        record = self.of(found)
        if not record:
            return found.members
        hooks = {"model_config", "model_post_init", "Config"} if record.library == "pydantic" else set()
        members = (self._model_members if hooks else {}) | found.members
        hooks |= {name for name, each in members.items() if _HOOK_DECORATORS & {*decorators(each.node)}}
        return {name: each for name, each in members.items() if name not in hooks}

    def makes_constructor(self, found: Class) -> bool:
        """Whether the class's decorator writes it an `__init__`."""
        return bool(self._decorated(found)) and flag(_options(found), "init", True)

    def _decorators(self, found: Class) -> list[str]:
        heads = (each.func if isinstance(each, ast.Call) else each for each in found.node.decorator_list)
        meanings = ((self._project.resolve(head, found.definition.source), head) for head in heads)
        return [meaning if isinstance(meaning, str) else last_name(head) for meaning, head in meanings]

    def _decorated(self, found: Class) -> Library | None:
        for name in self._decorators(found):
            # Other libraries, such as Flax, have a `dataclass` that wraps the standard one.
            if library := _DECORATORS.get(name, "dataclasses" if name.rpartition(".")[2] == "dataclass" else None):
                return library
        return None

    def _read(self, found: Class) -> Record | None:
        inherited = next((BASES[name] for name in found.outside if name in BASES), None)
        library = inherited or next(filter(None, map(self._decorated, found.lineage)), None)
        if not library:
            return None
        fields: dict[str, RecordField] = {}
        if root := found.outside.get("pydantic.RootModel"):
            annotation = next(iter(split(root[0])[1]), None)
            fields["root"] = RecordField(Field("root", annotation, root[1]), ["root"])
        for each in reversed(found.lineage):
            if inherited or self._decorated(each):
                own = self._own_fields(each, library)
                if library == "attrs":
                    # attrs moves a field that is declared again to its new place.
                    fields = {name: item for name, item in fields.items() if name not in own}
                fields |= own
        has_unknown_base = bool(found.outside.keys() - known.EMPTY_BASES - BASES.keys())
        record = Record(library, list(fields.values()), has_unknown_base, "object")
        if library == "pydantic":
            self._configure(found, record)
        elif library == "msgspec":
            rule = constant(next(filter(None, (keyword(each.node.keywords, "rename") for each in found.lineage)), None))
            for item in record.fields:
                item.encoded_name = item.encoded_name or _renamed(item.field.name, rule)
        wrappers = {name for each in found.lineage for name in self._decorators(each)} - _DECORATORS.keys()
        members = (member for each in found.lineage for member in each.own.values() if member.name not in fields)
        if any(map(self._is_behaviour, members)):
            record.form = "handle"
        elif has_unknown_base or wrappers - {"typing.final", "functools.total_ordering"}:
            record.form = "unknown"
        return record

    def _is_behaviour(self, member: Definition) -> bool:
        name, node, value = member.name, member.node, member.value
        if name in HOOKS or (name.startswith("_") and not name.endswith("__")):
            return False
        if isinstance(node, Function):
            return not _HOOK_DECORATORS & {*decorators(node)}
        if isinstance(value, ast.Call):
            return last_name(value) in _METHOD_MAKERS
        methods = {each.name for each in getattr(member.outer, "body", ()) if isinstance(each, Function)}
        if isinstance(value, ast.Name) and value.id in methods:
            return True
        meaning = self._project.resolve(value, member.source) if value else None
        return isinstance(value, ast.Lambda) or (isinstance(meaning, Definition) and isinstance(meaning.node, Function))

    def _own_fields(self, found: Class, library: Library) -> dict[str, RecordField]:
        options = _options(found)
        by_keyword = flag(options, "kw_only", library == "pydantic")
        # Where attrs finds a field with no annotation, and under its older decorator, annotations alone make no field.
        needs_specifier = library == "attrs" and not flag(
            options,
            "auto_attribs",
            not {"s", "attrs"} & {*decorators(found.node)}
            and not any(isinstance(each.node, ast.Assign) and _is_specifier(each.value) for each in found.own.values()),
        )
        fields = {}
        for name, member in found.own.items():
            annotation = member.node.annotation if isinstance(member.node, ast.AnnAssign) else None
            around = marks(annotation) if annotation else set()
            by_keyword = by_keyword or "KW_ONLY" in around
            if not (_is_specifier(member.value) if needs_specifier else annotation) or around & {"KW_ONLY", "ClassVar"}:
                continue
            if library == "pydantic" and (name.startswith("_") or name == "model_config"):
                continue
            is_required = member.value is None or _is_specifier(member.value)
            default = None if is_required or not (member.source.is_stub or _is_given(member.value)) else member.value
            item = Field(name, annotation, member.source, default is not None, by_keyword, default, found.node)
            fields[name] = RecordField(
                item, [name.lstrip("_") if library == "attrs" else name], "InitVar" not in around
            )
            head, parts = split(annotation) if annotation else (None, [])
            for call in (*(parts[1:] if head and last_name(head) == "Annotated" else ()), member.value):
                if isinstance(call, ast.Call) and _is_specifier(call):
                    _specify(fields[name], call, library)
        for member in found.own.values():
            for each in getattr(member.node, "decorator_list", ()):
                if isinstance(each, ast.Attribute) and each.attr == "default" and last_name(each.value) in fields:
                    fields[last_name(each.value)].field.is_optional = True
        return fields

    def _configure(self, found: Class, record: Record) -> None:
        """Applies a pydantic model's configuration, which it inherits."""
        settings = {name: (value, each) for each in reversed(found.lineage) for name, value in _configuration(each)}
        values = {name: constant(value) for name, (value, _) in settings.items()}
        generate = None
        if values.get("alias_generator") is not None:
            node, owner = settings["alias_generator"]
            generate = _ALIAS_GENERATORS.get(str(self._project.resolve(node, owner.definition.source)))
        is_unknown = values.get("alias_generator") is not None and not generate
        record.takes_extra |= is_unknown or values.get("extra") == "allow"
        for each in record.fields:
            name = each.field.name
            if each.keywords == [name] and generate:
                each.keywords = [generate(name)]
            if values.get("validate_by_alias") is False:
                each.keywords = [name]
            elif values.get("populate_by_name") is True or values.get("validate_by_name") is True:
                each.keywords = list(dict.fromkeys([*each.keywords, name]))
            record.takes_extra |= not each.keywords
            # Settings may come from the environment.
            each.field.is_optional |= is_unknown or _SETTINGS in found.outside


def _options(found: Class) -> list[ast.keyword]:
    calls = (each for each in found.node.decorator_list if isinstance(each, ast.Call))
    return [*found.node.keywords, *(option for call in calls for option in call.keywords)]


def _is_specifier(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and last_name(value) in _SPECIFIERS


def _is_given(value: ast.expr | None) -> bool:
    """pydantic writes `...` for no default."""
    return value is not None and not (isinstance(value, ast.Constant) and value.value is ...)


def _specify(item: RecordField, call: ast.Call, library: Library) -> None:
    """Applies `field(...)` or `Field(...)`."""
    field, options = item.field, call.keywords
    default = keyword(options, "default") or next(iter(call.args), None)
    if _is_given(default):
        field.default, field.is_optional = default, True
    field.is_optional |= bool(keyword(options, "default_factory") or keyword(options, "factory"))
    field.annotation = field.annotation or keyword(options, "type")
    item.is_converted = keyword(options, "converter") is not None
    if alias := keyword(options, "validation_alias") or keyword(options, "alias"):
        choices = alias.args if isinstance(alias, ast.Call) and last_name(alias) == "AliasChoices" else [alias]
        item.keywords = [name for name in map(constant, choices) if isinstance(name, str)]
    if library == "msgspec" and isinstance(name := constant(keyword(options, "name")), str):
        item.encoded_name = name
    if library != "pydantic":
        field.is_keyword_only = flag(options, "kw_only", field.is_keyword_only)
        item.keywords = item.keywords if flag(options, "init", True) else []


def _configuration(found: Class) -> list[tuple[str, ast.expr]]:
    """A model's own settings, from `class Config`, `model_config` and the keywords of its class statement."""
    pairs: list[tuple[object, ast.expr]] = []
    if (inner := found.own.get("Config")) and isinstance(inner.node, ast.ClassDef):
        pairs += ((last_name(each.targets[0]), each.value) for each in inner.node.body if isinstance(each, ast.Assign))
    value = found.own["model_config"].value if "model_config" in found.own else None
    if isinstance(value, ast.Dict):
        pairs += zip(map(constant, value.keys), value.values, strict=True)
    pairs += ((each.arg, each.value) for each in (*getattr(value, "keywords", ()), *found.node.keywords))
    return [(name, node) for name, node in pairs if isinstance(name, str)]
