"""Python's annotations as TypeScript types."""

import ast
from dataclasses import dataclass, field, replace

from . import known
from .classes import Class, Classes
from .sources import Definition, Project, Source, keyword, last_name
from .syntax import ANY, TAKEN, VALUE, array, literal, union


@dataclass(frozen=True)
class Place:
    """Where an annotation stands. One type is wider on its way to Python than on its way back."""

    source: Source
    subject: str
    line: int
    is_input: bool = False
    owner: Class | None = None
    variables: dict[str, ast.expr | None] = field(default_factory=dict)
    """The type parameters in scope, with their bounds."""

    def reversed(self) -> "Place":
        return replace(self, is_input=not self.is_input)


def unquote(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return ast.parse(f"({node.value}\n)", mode="eval").body
        except (SyntaxError, ValueError):
            return node
    return node


def split(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """`a[b, c]` gives `a` and `[b, c]`."""
    node = unquote(node)
    if not isinstance(node, ast.Subscript):
        return node, []
    return node.value, node.slice.elts if isinstance(node.slice, ast.Tuple) and node.slice.elts else [node.slice]


def constant(node: ast.expr | None) -> object:
    """Ellipsis for what is none."""
    try:
        return ast.literal_eval(node) if node else ...
    except (ValueError, TypeError):
        return ...


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


class Translator:
    def __init__(self, project: Project, module_name: str) -> None:
        self.project = project
        self.classes = Classes(project)
        self.warnings: dict[tuple[str, int, str], None] = {}
        self.wanted: list[tuple[Definition, bool, str]] = []
        """The types that were given a name, and so need a declaration, with whether each is for arguments."""
        self._names: dict[tuple[Definition, bool], str] = {}
        self._taken = {*TAKEN, module_name}

    def warn(self, place: Place, message: str) -> None:
        self.warnings[str(place.source.path), place.line, f"{place.subject}: {message}"] = None

    def name(self, definition: Definition, is_input: bool = False) -> str:
        if (definition, is_input) not in self._names:
            name = definition.name + ("Input" if is_input else "")
            if name in self._taken:
                name += "Instance" if (found := self.classes.of(definition)) and found.is_handle else "Type"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[definition, is_input] = name
            self.wanted.append((definition, is_input, name))
        return self._names[definition, is_input]

    def brand(self, found: Class) -> str:
        path = found.definition.source.path
        return literal(f"{path.parent.name if path.stem == '__init__' else path.stem}.{found.definition.name}")

    def is_alias(self, definition: Definition) -> bool:
        node, value = definition.node, definition.value
        if isinstance(node, ast.AnnAssign):
            return last_name(node.annotation) == "TypeAlias"
        if isinstance(value, ast.Call):
            return last_name(value) in ("NewType", "TypeAliasType") and len(value.args) == 2
        return value is not None and (not isinstance(node, ast.Assign) or self._is_type(value, definition.source))

    def type(self, node: ast.expr | None, place: Place) -> str:
        if node is None:
            return VALUE if place.is_input else ANY
        node = unquote(node)
        if isinstance(node, ast.Constant) and node.value is None:
            return "null"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return union([self.type(node.left, place), self.type(node.right, place)])
        head, parts = split(node)
        if isinstance(head, ast.Name) and head.id in place.variables:
            return self._variable(head.id, place.variables[head.id], place)
        meaning = self.project.resolve(head, place.source)
        found = None
        if isinstance(meaning, Definition):
            found = self._defined(meaning, place)
        elif isinstance(meaning, str):
            found = self._outside(meaning, parts, place)
        if found is None:
            found = self.type(None, place)
            self.warn(place, f"{ast.unparse(node)} has no TypeScript type, so it is {found}.")
        return found

    def instance(self, found: Class, place: Place) -> str:
        if not (place.is_input and found.is_handle):
            if place.is_input and "typing.NamedTuple" in found.outside:
                self.warn(place, f"an array passed as {found.definition.name} arrives without the names of its fields.")
            return self.name(found.definition, place.is_input)
        is_protocol = any(last_name(base) == "Protocol" for base in found.node.bases)
        return "Handle" if is_protocol else f"Py.Instance<{self.brand(found)}>"

    def _is_type(self, node: ast.expr, source: Source, depth: int = 0) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return self._is_type(node.left, source, depth) or self._is_type(node.right, source, depth)
        meaning = self.project.resolve(node.value if isinstance(node, ast.Subscript) else node, source)
        if isinstance(meaning, Definition):
            if self.classes.of(meaning):
                return True
            return depth < 16 and meaning.value is not None and self._is_type(meaning.value, meaning.source, depth + 1)
        is_listed = meaning in known.SIMPLE or meaning in known.ARRAYS
        is_generic = isinstance(node, ast.Subscript) and str(meaning).startswith(("typing.", "jaxtyping."))
        return is_listed or is_generic

    def _defined(self, definition: Definition, place: Place) -> str | None:
        if found := self.classes.of(definition):
            return self.instance(found, place)
        value = definition.value
        if isinstance(value, ast.Call) and last_name(value) == "TypeVar":
            bound = ast.Tuple(value.args[1:]) if value.args[1:] else keyword(value.keywords, "bound")
            return self._variable(definition.name, bound, place, definition.source)
        return self.name(definition, place.is_input) if self.is_alias(definition) else None

    def _variable(self, name: str, bound: ast.expr | None, place: Place, source: Source | None = None) -> str:
        inner = replace(place, source=source or place.source, variables={name: None})
        found = union(self.type(each, inner) for each in (bound.elts if isinstance(bound, ast.Tuple) else [bound]))
        self.warn(place, f"the type variable {name} is declared as {found}.")
        return found

    def _outside(self, name: str, parts: list[ast.expr], place: Place) -> str | None:
        if name in known.SIMPLE:
            return known.SIMPLE[name][0 if place.is_input else 1]
        if name in known.ARRAYS:
            return self._tensor(known.ARRAYS[name] or self._dtype(parts[-1:], place), place)
        module, _, short = name.rpartition(".")
        if module == "jaxtyping" and parts:
            return self._tensor(known.DTYPES.get(short.lower()), place)
        if name == "dataclasses.InitVar" or (module == "typing" and short in known.WRAPPERS):
            return self.type(parts[0] if parts else None, place)
        return self._typing(short, parts, place) if module == "typing" else None

    def _typing(self, name: str, parts: list[ast.expr], place: Place) -> str | None:
        first = parts[0] if parts else None
        if name == "Annotated" and first:
            is_array = self.project.resolve(split(first)[0], place.source) in known.ARRAYS
            dtype = self._dtype(parts[1:], place) if is_array else None
            return self._tensor(dtype, place) if dtype else self.type(first, place)
        if name in ("Union", "Optional") and parts:
            return union([*(self.type(part, place) for part in parts), *(["null"] if name == "Optional" else [])])
        if name == "Literal":
            return union(self._literal(part, place) for part in parts)
        if name == "Self" and place.owner:
            return self.instance(place.owner, place)
        if name in ("tuple", "Tuple"):
            return self._tuple(parts, place)
        if name == "Callable":
            return self._callable(parts, place)
        if name in known.DICTS:
            return self._dict(parts, place)
        if name in known.LISTS:
            return array(self.type(first, place), readonly=place.is_input)
        if name in known.SETS:
            return f"{'ReadonlySet' if place.is_input else 'Set'}<{self.type(first, place)}>"
        if name in known.ITERATORS:
            return f"Py.Iterator<{self.type(first, place)}>"
        if name in known.ITERABLES:
            item = self.type(first, place)
            if not place.is_input:
                return union([f"Iterable<{item}>", f"Py.Iterator<{item}>"])
            return union([array(item, readonly=True), f"ReadonlySet<{item}>", f"Py.Iterator<{item}>"])
        return None

    def _literal(self, node: ast.expr, place: Place) -> str:
        value = constant(node)
        if isinstance(value, bytes):
            return "Buffer"
        if value is None or isinstance(value, str | int):
            return literal(value)
        is_member = isinstance(node, ast.Attribute) and self.classes.of(self.project.resolve(node.value, place.source))
        return self.type(node.value if is_member and isinstance(node, ast.Attribute) else node, place)

    def _tuple(self, parts: list[ast.expr], place: Place) -> str:
        if not parts or _is_ellipsis(parts[-1]):
            return array(self.type(parts[0] if parts else None, place), readonly=place.is_input)
        if any(isinstance(part, ast.Starred) or last_name(part) == "Unpack" for part in parts):
            self.warn(place, "a tuple with an unpacked part is declared as an array of anything.")
            return self._tuple([], place)
        items = [self.type(part, place) for part in parts if not isinstance(part, ast.Tuple)]
        return f"{'readonly ' if place.is_input else ''}[{', '.join(items)}]"

    def _dict(self, parts: list[ast.expr], place: Place) -> str:
        keys, values = (self.type(part, place) for part in (parts if len(parts) == 2 else (None, None)))
        is_text = self._is_text(parts[0], place.source) if parts else False
        record = f"{{ {'readonly ' if place.is_input else ''}[key: string]: {values} }}"
        if is_text and keys != "string":
            record = f"{{ [Key in {keys}]?: {values} }}" if keys.startswith('"') else record
        if place.is_input:
            return union(
                [*([record] if is_text or "string" in keys or keys == VALUE else []), f"ReadonlyMap<{keys}, {values}>"]
            )
        if is_text or keys == ANY:
            return record if is_text else ANY
        # A dict is a Map only when it has a key that is not text, which an empty one has not.
        return union([f"Map<{keys}, {values}>", record if "string" in keys else "Record<string, never>"])

    def _is_text(self, node: ast.expr, source: Source, depth: int = 0) -> bool:
        head, parts = split(node)
        meaning = self.project.resolve(head, source)
        if found := self.classes.of(meaning):
            return bool({"typing.str", "enum.StrEnum"} & found.outside.keys())
        if isinstance(meaning, Definition) and (value := meaning.value) and depth < 16:
            return self._is_text(
                value.args[-1] if isinstance(value, ast.Call) and value.args else value, meaning.source, depth + 1
            )
        if meaning == "typing.Literal":
            return all(isinstance(constant(part), str) for part in parts)
        return meaning == "typing.str"

    def _callable(self, parts: list[ast.expr], place: Place) -> str:
        listed = parts[0].elts if parts and isinstance(parts[0], ast.List) else None
        parameters = f"...args: {ANY}[]"
        if listed is not None:
            parameters = ", ".join(f"arg{i}: {self.type(each, place.reversed())}" for i, each in enumerate(listed))
        result = self.type(parts[1] if len(parts) == 2 else None, place)
        if not place.is_input:
            return f"Handle & (({parameters}) => Promise<{result}>)"
        return f"(({parameters}) => {'unknown' if result in ('null', VALUE) else f'{result} | PromiseLike<{result}>'})"

    def _dtype(self, nodes: list[ast.expr], place: Place) -> str | None:
        for node in nodes:
            head, parts = split(node)
            if last_name(head) == "dtype":
                return self._dtype(parts, place)
            meaning = self.project.resolve(head, place.source)
            module, _, name = meaning.rpartition(".") if isinstance(meaning, str) else ("", "", "")
            names = known.DTYPES | (known.TORCH_DTYPES if module == "torch" else {})
            if name in names:
                return names[name]
        return None

    def _tensor(self, dtype: str | None, place: Place) -> str:
        return ("Py.Array" if place.is_input else "Tensor") + (f"<{literal(dtype)}>" if dtype else "")
