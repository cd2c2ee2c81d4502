"""Records: dataclasses, attrs classes, pydantic models and msgspec structs. Each library is one class here."""

import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import filterfalse
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from .annotations import own_annotations
from .attributes import read_attributes, slots_of, write_attributes
from .libraries import is_subclass

HOOKS = frozenset(
    (
        *("__new__", "__init__", "__post_init__", "__init_subclass__", "__class_getitem__"),
        *("__repr__", "__str__", "__format__", "__rich_repr__", "__hash__"),
        *("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"),
        *("__setattr__", "__delattr__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"),
        *("__copy__", "__deepcopy__", "__replace__", "__annotate__", "__annotate_func__", "__subclasshook__"),
        *("__attrs_init__", "__attrs_pre_init__", "__attrs_post_init__", "__attrs_init_subclass__"),
        *("model_post_init", "__get_pydantic_core_schema__", "__get_pydantic_json_schema__"),
        "__pydantic_fields_complete__",
    )
)
"""Only Python and libraries call these methods, so a record that has them is still data."""
_LIBRARIES = ("pydantic", "msgspec", "typing", "abc")
NO_DEFAULT: Any = object()
COMPUTED_DEFAULT: Any = object()


class Field(NamedTuple):
    name: str
    annotation: Any
    default: Any = NO_DEFAULT
    keyword: str | None = None
    """The constructor's name for the field, or None if it does not take it."""
    alias: str | None = None
    """Another name under which an argument may give the field."""


def is_default(value: object, default: object) -> bool:
    """pydantic copies a default, and comparing objects that are not plain data may fail."""
    is_plain = type(value) is type(default) and type(value) in (int, float, str, bytes, list, tuple, dict, set)
    return value is default or (is_plain and repr(value) == repr(default))


def _class_member(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _is_managed(cls: type, name: str) -> bool:
    """Whether a property or another descriptor decides how a field is stored."""
    member = _class_member(cls, name)
    return hasattr(type(member), "__set__") and type(member) is not MemberDescriptorType


def _has_native_base(cls: type) -> bool:
    """Whether `object.__new__` cannot make an instance, as of an exception."""
    maker = next(base for base in cls.__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)
    return maker is not object


class Dataclass:
    validates = False
    """Whether the constructor converts and checks the fields by itself."""

    managed: Collection[str] = ()
    """The fields that descriptors store."""

    is_made_from_fields = True
    """Whether an instance's fields are all that its constructor takes."""

    is_plain = False
    """Whether `take_apart` and `put_together` only read and set the fields, which are all in slots or all in a dict."""

    def __init__(self, cls: Any) -> None:
        arguments_only = self._arguments_only(cls)
        self.is_made_from_fields = not arguments_only and getattr(
            getattr(cls, "__dataclass_params__", None), "init", True
        )
        self.names = tuple(field.name for field in self.fields(cls) if field.name not in arguments_only)
        self.managed = [name for name in self.names if _is_managed(cls, name)]
        slots = set(slots_of(cls))
        has_one_place = not slots if cls.__dictoffset__ else slots == set(self.names)
        self.is_plain = has_one_place and not self.managed and not _has_native_base(cls)

    def fields(self, cls: Any) -> list[Field]:
        import dataclasses

        def default_of(field: Any) -> Any:
            if field.default_factory is not dataclasses.MISSING:
                return COMPUTED_DEFAULT
            return NO_DEFAULT if field.default is dataclasses.MISSING else field.default

        stored, arguments_only = set(dataclasses.fields(cls)), self._arguments_only(cls)
        return [
            # The annotation of a field that has a descriptor is often the descriptor's class.
            Field(name, Any if _is_managed(cls, name) else field.type, default_of(field), name if field.init else None)
            for name, field in cls.__dataclass_fields__.items()
            if field in stored or name in arguments_only
        ]

    def _arguments_only(self, cls: Any) -> Collection[str]:
        """The names that are annotated `InitVar`."""
        fields = getattr(cls, "__dataclass_fields__", {})
        return [name for name, field in fields.items() if field._field_type.name == "_FIELD_INITVAR"]

    def hooks(self, cls: Any) -> Collection[object]:
        """The names or functions of the class's validators."""
        return ()

    def ignores(self, cls: Any, key: object, value: object) -> bool:
        """Whether an argument may have an entry that is no field."""
        return False

    def take_apart(self, value: Any) -> tuple[dict[str, Any], Any]:
        """Gives the fields that have a value, and any other state."""
        attributes = read_attributes(value)
        # A field that the constructor does not take has its default in the class alone.
        defaults = type(value)
        fields = {
            name: attributes.pop(name) if name in attributes and name not in self.managed else getattr(value, name)
            for name in self.names
            if name in attributes or ((name in self.managed or hasattr(defaults, name)) and hasattr(value, name))
        }
        attributes.pop("_attrs_cached_hash", None)
        attributes.pop("__orig_class__", None)
        return fields, attributes or None

    def put_together(self, cls: Any, fields: dict[str, Any], state: Any) -> Any:
        """Runs none of the class's code but its descriptors, since that might change a value a second time."""
        made = BaseException.__new__(cls) if issubclass(cls, BaseException) else object.__new__(cls)
        if self.managed:
            write_attributes(made, state or {})
            for name in self.managed:
                # A descriptor may store its field outside the object. One that only computes it has no setter.
                with suppress(AttributeError, KeyError):
                    object.__setattr__(made, name, fields[name])
            fields = {name: field for name, field in fields.items() if name not in self.managed}
        write_attributes(made, {**fields, **state} if state else fields)
        return made

    def construct(self, cls: Any, arguments: dict[str, Any]) -> Any:
        return cls(**arguments)

    def merge_states(self, cls: Any, old: Any, new: Any, unchanged: Collection[str]) -> Any:
        """Gives the state of a record that Node has changed. What was computed from its old fields is left out."""
        names = (name for name in old or () if not isinstance(_class_member(cls, name), cached_property))
        return {**{name: old[name] for name in names}, **(new or {})}


class Attrs(Dataclass):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self._caches_hash = "_attrs_cached_hash" in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ())
        self.is_plain &= not self._caches_hash

    def fields(self, cls: Any) -> list[Field]:
        attr = sys.modules["attr"]

        def default_of(default: Any) -> Any:
            if isinstance(default, attr.Factory):
                # A factory that takes the instance computes the field from the others.
                return default if default.takes_self else COMPUTED_DEFAULT
            return NO_DEFAULT if default is attr.NOTHING else default

        return [
            Field(
                field.name,
                Any if field.converter or field.type is None else field.type,
                default_of(field.default),
                field.alias if field.init else None,
                field.alias,
            )
            for field in cls.__attrs_attrs__
        ]

    def hooks(self, cls: Any) -> Collection[object]:
        found: list[object] = []
        for field in cls.__attrs_attrs__:
            found += (*getattr(field.validator, "_validators", [field.validator]), field.converter)
            found.append(getattr(field.default, "factory", None))
        return found

    def put_together(self, cls: Any, fields: dict[str, Any], state: Any) -> Any:
        made = super().put_together(cls, fields, state)
        if self._caches_hash:
            write_attributes(made, {"_attrs_cached_hash": None})
        return made


class Struct(Dataclass):
    def __init__(self, cls: Any) -> None:
        self.names = cls.__struct_fields__

    def fields(self, cls: Any) -> list[Field]:
        annotations = {name: each for base in reversed(cls.__mro__) for name, each in own_annotations(base).items()}
        missing = sys.modules["msgspec"].NODEFAULT
        defaults = [missing] * (len(self.names) - len(cls.__struct_defaults__)) + list(cls.__struct_defaults__)
        return [
            Field(name, annotations.get(name, Any), NO_DEFAULT if default is missing else default, name, alias)
            for name, alias, default in zip(self.names, cls.__struct_encode_fields__, defaults, strict=True)
        ]

    def ignores(self, cls: Any, key: object, value: object) -> bool:
        config = cls.__struct_config__
        return bool(value == config.tag if key == config.tag_field else not config.forbid_unknown_fields)

    def take_apart(self, value: Any) -> tuple[dict[str, Any], Any]:
        fields, state = super().take_apart(value)
        unset = sys.modules["msgspec"].UNSET
        return {name: field for name, field in fields.items() if field is not unset}, state

    def put_together(self, cls: Any, fields: dict[str, Any], state: Any) -> Any:
        # Only its constructor can make a struct, and `__post_init__` may change fields, so they are written again.
        msgspec = sys.modules["msgspec"]
        fields = {**dict.fromkeys(self.names, msgspec.UNSET), **fields}
        made = cls(**fields)
        if hasattr(cls, "__post_init__"):
            for name, field in fields.items():
                msgspec.structs.force_setattr(made, name, field)
        write_attributes(made, state or {})
        return made


def _pydantic_hooks(cls: Any) -> Collection[object]:
    decorators = cls.__pydantic_decorators__
    kinds = ("validators", "field_validators", "root_validators", "model_validators")
    return [name for kind in (*kinds, "field_serializers", "model_serializers") for name in getattr(decorators, kind)]


@lru_cache(maxsize=256)
def _only_unset(names: tuple[str, ...]) -> tuple[Any, None]:
    """Models that lack the same fields share their state, which is then packed once for a message."""
    return names, None


@cache
def _validation_options() -> dict[str, bool]:
    # A result has the fields' names, so an argument may have those besides the aliases. That needs pydantic 2.11.
    return {"by_name": True} if "validate_by_name" in sys.modules["pydantic"].ConfigDict.__annotations__ else {}


def _validate(cls: Any, arguments: object) -> Any:
    if not cls.__pydantic_complete__ and hasattr(cls, "model_rebuild"):
        cls.model_rebuild()
    return cls.__pydantic_validator__.validate_python(arguments, **_validation_options())


class PydanticDataclass(Dataclass):
    validates = True

    def hooks(self, cls: Any) -> Collection[object]:
        return _pydantic_hooks(cls)

    def construct(self, cls: Any, arguments: Any) -> Any:
        return _validate(cls, arguments)


class PydanticModel(PydanticDataclass):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self.is_plain = False
        self._known = frozenset(self.names)

    def fields(self, cls: Any) -> list[Field]:
        return [
            Field(name, info.annotation, NO_DEFAULT if info.is_required() else info.default, name, info.alias)
            for name, info in cls.model_fields.items()
        ]

    def take_apart(self, value: Any) -> tuple[dict[str, Any], Any]:
        fields = {name: field for name, field in vars(value).items() if name in self._known}
        fields.update(value.__pydantic_extra__ or ())
        return fields, self.state_of(value, fields)

    def state_of(self, value: Any, names: Iterable[str]) -> Any:
        unset = tuple(filterfalse(value.__pydantic_fields_set__.__contains__, names))
        if private := value.__pydantic_private__:
            return unset, dict(private)
        return _only_unset(unset) if unset else None

    def put_together(self, cls: Any, fields: dict[str, Any], state: Any) -> Any:
        unset, private = state or ((), None)
        made = object.__new__(cls)
        attributes, extra = dict(fields), {}
        if not self._known.issuperset(fields):
            extra = {name: attributes.pop(name) for name in fields if name not in self._known}
        attributes["__pydantic_fields_set__"] = fields.keys() - unset
        if not cls.__pydantic_root_model__:
            attributes["__pydantic_extra__"] = extra if cls.model_config.get("extra") == "allow" else None
            attributes["__pydantic_private__"] = dict(private or ()) if cls.__private_attributes__ else None
        write_attributes(made, attributes)
        return made

    def merge_states(self, cls: Any, old: Any, new: Any, unchanged: Collection[str]) -> Any:
        (old_unset, old_private), (new_unset, new_private) = old or ((), None), new or ((), None)
        private = {**(new_private or {}), **(old_private or {})}
        for name, made in (new_private or {}).items():
            # An attribute that is not its default has been computed from the fields.
            declared = cls.__private_attributes__.get(name)
            if declared and not declared.default_factory and not is_default(made, declared.default):
                private[name] = made
        return [*new_unset, *(name for name in old_unset if name in unchanged)], private


def library_of(cls: type) -> Callable[[Any], Dataclass] | None:
    """Gives None for a class that is no record."""
    if is_subclass(cls, "pydantic.main", "BaseModel"):
        return PydanticModel if hasattr(cls, "__pydantic_validator__") else None
    if is_subclass(cls, "msgspec", "Struct"):
        return Struct
    if hasattr(cls, "__attrs_attrs__"):
        return Attrs
    if hasattr(cls, "__dataclass_fields__"):
        return PydanticDataclass if "__pydantic_validator__" in vars(cls) else Dataclass
    return None


def _is_method(name: str, member: object) -> bool:
    """A property counts as one, and so does any other descriptor but a slot or the likes of a lazy `__signature__`."""
    if name.startswith("__"):
        return isinstance(member, property | classmethod) or (callable(member) and hasattr(type(member), "__get__"))
    return hasattr(type(member), "__get__") and type(member) is not MemberDescriptorType


def has_methods(cls: type, record: Dataclass) -> bool:
    """Whether a plain object would lack something that a user of the class calls or reads."""
    if record.managed:
        return True
    hooks = record.hooks(cls)
    for base in cls.__mro__[:-1]:
        if str(base.__module__).partition(".")[0] in _LIBRARIES:
            continue
        for name, member in vars(base).items():
            is_private = name.startswith("_") and not name.endswith("__")
            if is_private or name in HOOKS or name in record.names or any(hook is member for hook in hooks):
                continue
            if _is_method(name, member) and name not in hooks:
                return True
    return False
