"""A module with the files that it imports, and what the names in them stand for."""

import ast
from importlib.util import decode_source
from pathlib import Path

from .known import STARRED
from .sources import Definition, Import, Meaning, Source, parse

# Annotations are looked up by one spelling.
_TYPING_MODULES = ("typing_extensions.", "collections.abc.", "collections.", "builtins.")


class Project:
    """A file, and those beside it or in its package. Installed packages differ by machine, so none is read."""

    package: str | None = None
    """The top-level name of the installed package that the module is in."""

    def __init__(self, path: Path) -> None:
        self._sources: dict[Path, Source] = {}
        self._seeking: set[tuple[Source, str]] = set()
        self._found: dict[tuple[Source, str], Meaning] = {}
        self._modules: dict[tuple[Path | None, str], Source | None] = {}
        root = path.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        self._folders = (root, path.parent)
        self.name = path.parent.name if path.stem == "__init__" else path.stem
        self.main = self._read(path)

    def resolve(self, node: ast.AST, source: Source) -> Meaning:
        if isinstance(node, ast.Name):
            return self.find(source, node.id) or f"typing.{node.id}"
        return self._member(self.resolve(node.value, source), node.attr) if isinstance(node, ast.Attribute) else None

    def lookup(self, dotted: str) -> Meaning:
        """What a full name, such as `torch.nn.Module`, stands for."""
        module, _, name = dotted.rpartition(".")
        return self._member(self.module(Import(module), self.main), name)

    def find(self, source: Source, name: str) -> Meaning:
        if (source, name) in self._found or (source, name) in self._seeking:
            return self._found.get((source, name))
        self._seeking.add((source, name))
        try:
            found = self._seek(source, name)
        finally:
            self._seeking.remove((source, name))
        # Within a cycle of imports, a name that is missing may only be missing so far.
        if found or not self._seeking:
            self._found[source, name] = found
        return found

    def module(self, imported: Import, source: Source) -> Meaning:
        if imported.level > len(source.path.parents):
            return imported.module
        folder = source.path.parents[imported.level - 1] if imported.level else None
        if found := self._module(folder, imported.module):
            return found
        return parse(folder / "__init__.py", "") if folder and not imported.module else imported.module

    def _seek(self, source: Source, name: str) -> Meaning:
        bound = source.names.get(name)
        if isinstance(bound, Import):
            module = self.module(bound, source)
            return self._member(module, bound.name) if bound.name else module
        if isinstance(bound, Definition):
            return bound
        for star in reversed(source.stars):
            other = self.module(star, source)
            if isinstance(other, Source):
                is_offered = name in other.listed or not other.is_list_whole
            else:
                is_offered = f"{other}.{name}" in STARRED
            if is_offered and (found := self._member(other, name)):
                return found
        return None

    def _member(self, owner: Meaning, name: str) -> Meaning:
        if isinstance(owner, str):
            dotted = f"{owner}.{name}"
            if dotted != "collections.abc" and dotted.startswith(_TYPING_MODULES):
                return f"typing.{name}"
            return dotted
        if isinstance(owner, Source):
            is_package = owner.path.stem == "__init__"
            return self.find(owner, name) or (self._module(owner.path.parent, name) if is_package else None)
        return None

    def _module(self, folder: Path | None, name: str) -> Source | None:
        if (folder, name) not in self._modules:
            path = next((each for each in self._candidates(folder, name.split(".")) if each.is_file()), None)
            self._modules[folder, name] = self._read(path) if path else None
        return self._modules[folder, name]

    def _candidates(self, folder: Path | None, parts: list[str]) -> list[Path]:
        """The files that a module may be in, the preferred first. A relative import has a `folder`."""
        return _files([each.joinpath(*parts) for each in ([folder] if folder else self._folders)], (".py",))

    def _read(self, path: Path) -> Source:
        if path not in self._sources:
            self._sources[path] = parse(path, decode_source(path.read_bytes()))
        return self._sources[path]


class InstalledProject(Project):
    """A module of an installed package, and the rest of that package. A stub is read in place of its module."""

    def __init__(self, name: str, roots: list[Path]) -> None:
        self.package = name.partition(".")[0]
        self._roots = roots
        path = next((each for each in self._candidates(None, name.split(".")) if each.is_file()), None)
        if not path:
            raise ValueError(
                "it has no .py or .pyi file. It is misspelt or compiled, or is made when its package runs."
            )
        super().__init__(path)
        self.name = name

    def _candidates(self, folder: Path | None, parts: list[str]) -> list[Path]:
        if folder:
            root = next((each for each in self._roots if folder.is_relative_to(each)), None)
            if not root:
                return []
            parts = [*folder.relative_to(root).parts, *parts]
        elif parts[0] == self.package:
            parts = parts[1:]
        else:
            return []
        return _files([root.joinpath(*parts) for root in self._roots], (".pyi", ".py"))


def _files(stems: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [Path(f"{each}{suffix}") for stem in stems for each in (stem / "__init__", stem) for suffix in suffixes]
