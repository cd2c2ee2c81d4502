"""Lets each file that is imported by path import what lies beside it, whatever other folders have under those names.

Python has one module for a name. A sibling whose name stands for something else is loaded under an alias, and the
imports of its folder's files are led there.
"""

import builtins
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from glob import escape, iglob
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import find_spec, spec_from_file_location
from itertools import chain
from threading import RLock
from traceback import walk_stack
from types import ModuleType
from typing import Any

_lock = RLock()
_roots: set[str] = set()
"""The folders from which files, or their outermost packages, were imported."""
_package_folders: set[str] = set()
"""The folders of files inside packages. As in a script, such a file may name a sibling without its package."""
_aliases: dict[str, dict[str, str]] = {}
"""For each name that is contested, its alias in each folder whose module did not get the name."""
_aliased: dict[str, tuple[str, str]] = {}
"""For each alias, the folder and the module's name there."""
_PASSING_OBJECTS = ("multiprocessing", "tensorspan._ray.moves")
"""These modules unpickle what a process with known aliases has just pickled."""


def _location(spec: ModuleSpec | None) -> str | None:
    """The folder in which a module or a package lies."""
    if spec is None:
        return None
    path = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
    return os.path.realpath(os.path.dirname(os.path.abspath(path))) if path else None


def _holder(name: str) -> ModuleSpec | None:
    """What `import name` gives."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    return find_spec(name) if name in sys.stdlib_module_names else PathFinder.find_spec(name)


def _has_code(folder: str) -> bool:
    return any(chain(iglob(f"{escape(folder)}/*.py"), iglob(f"{escape(folder)}/*/*.py")))


def _is_displaced(folder: str, name: str) -> bool:
    if name in sys.stdlib_module_names or name == "tensorspan" or name.startswith("__"):
        return False
    holder, own = _holder(name), PathFinder.find_spec(name, [folder])
    location = _location(holder)
    if holder is None or own is None or location in (None, folder):
        return False
    is_users = location in _roots or location in _package_folders
    if own.origin is None:
        # A folder with no `__init__.py` yields to an installed package, and may hold only data.
        return (is_users or holder.origin is None) and _has_code(os.path.join(folder, name))
    return is_users or folder in _roots


def _names_in(folder: str) -> set[str]:
    try:
        entries = os.listdir(folder)
    except OSError:
        return set()
    suffixes = tuple(all_suffixes())
    return {
        name for name in (e.partition(".")[0] if e.endswith(suffixes) else e for e in entries) if name.isidentifier()
    }


def add_folders(root: str, folder: str) -> None:
    """Makes siblings importable for a file in `folder`, whose outermost package lies in `root`."""
    with _lock:
        _roots.add(root)
        if folder != root:
            _package_folders.add(folder)
        searched = [os.path.realpath(entry) for entry in sys.path if isinstance(entry, str)]
        if root not in searched:
            # The folder goes ahead of what is installed, as for a script, but behind the folders already in use.
            library = (i for i, entry in enumerate(sys.path) if _is_standard_library(entry))
            sys.path.insert(next(library, 0), root)
        if folder != root and folder not in searched:
            sys.path.append(folder)
        invalidate_caches()
        for each in sorted(_roots | _package_folders):
            for name in _names_in(each):
                if each not in _aliases.get(name, ()) and _is_displaced(each, name):
                    if not _aliases:
                        _redirect_imports()
                    _aliases.setdefault(name, {})[each] = alias_of(each, name)
                    _check_pickles()


def _is_standard_library(entry: object) -> bool:
    return entry == os.path.dirname(os.__file__) or str(entry).endswith("python{}{}.zip".format(*sys.version_info))


def alias_of(folder: str, name: str) -> str:
    """A name that imports nothing but `name` in `folder`, which is a module, a package, or a file with its ".py"."""
    with _lock:
        alias = name.removesuffix(".py").replace(".", "_")
        while _aliased.get(alias) != (folder, name):
            if alias in _aliased or alias in sys.modules or alias in sys.stdlib_module_names or find_spec(alias):
                alias += "_"
            else:
                _aliased[alias] = (folder, name)
        _install_finder()
        return alias


def name_of(folder: str, name: str) -> str:
    """`name` itself where that imports the one of `folder`, so that pickle and multiprocessing can find it again."""
    return name if name.isidentifier() and _location(_holder(name)) == folder else alias_of(folder, name)


def is_searched(folder: str) -> bool:
    return folder in _roots or folder in _package_folders


def origins() -> dict[str, tuple[str, str]]:
    """The arguments of `name_of` for each module that came from these folders. Another worker may name it otherwise."""
    found = dict(_aliased)
    for folder in _roots | _package_folders:
        for name in (_names_in(folder) & sys.modules.keys()) - found.keys():
            if _location(_holder(name)) == folder:
                found[name] = (folder, name)
    return found


class _AliasFinder:
    @staticmethod
    def find_spec(alias: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if alias not in _aliased:
            return None
        folder, name = _aliased[alias]
        if name.endswith(".py"):
            return spec_from_file_location(alias, os.path.join(folder, name))
        own = PathFinder.find_spec(name, [folder])
        if own is None or own.origin is not None:
            return own and spec_from_file_location(alias, own.origin)
        # This is a namespace package, whose other parts stay within reach.
        spec, holder = ModuleSpec(alias, None, is_package=True), _holder(name)
        others = holder.submodule_search_locations if holder and holder.origin is None else None
        spec.submodule_search_locations = [os.path.join(folder, name), *(others or ())]
        return spec


def _home_of(module: Mapping[str, Any]) -> tuple[str, str] | None:
    """Given a module's globals, returns the folder in which its outermost package lies, and its own folder."""
    file = module.get("__file__")
    if not isinstance(file, str):
        return None
    home = folder = os.path.realpath(os.path.dirname(file))
    for _ in filter(None, (module.get("__package__") or "").split(".")):
        home = os.path.dirname(home)
    return home, folder


def _redirected(name: str, importer: Mapping[str, Any] | None) -> str:
    """The absolute `name`, as the module with those globals means it."""
    first, dot, rest = name.partition(".")
    if first not in _aliases or not importer or not (found := _home_of(importer)):
        return name
    home, folder = found
    alias = _aliases[first].get(home) if home in _roots else None
    if alias is None and folder in _package_folders and _location(_holder(first)) != home:
        alias = _aliases[first].get(folder)
    # A file that imports its own name means the library that it is named after.
    if alias is None or (not rest and alias == importer.get("__name__") and not importer.get("__package__")):
        return name
    return alias + dot + rest


def _refuse_foreign_class(event: str, arguments: tuple[Any, ...]) -> None:
    """A pickle names only a module, and Python's unpickler cannot be led to another one."""
    if event != "pickle.find_class":
        return
    module = str(arguments[0]).partition(".")[0]
    name = _aliased[module][1] if module in _aliased else module
    if name not in _aliases:
        return
    rivals = {*_aliases[name], *filter(is_searched, [_location(_holder(name)) or ""])}
    owner = _aliased[module][0] if module in _aliased else _location(_holder(name))
    if owner not in rivals:
        return
    # Only an alias that no file asks for is clear by itself.
    others = set() if module in _aliased else rivals - {owner}
    for frame, _ in walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).startswith(_PASSING_OBJECTS):
            return
        if askers := rivals.intersection(_home_of(frame.f_globals) or ()):
            others = set() if owner in askers else askers
            break
    if others:
        raise ImportError(
            f"A pickle names {module}.{arguments[1]}, which in this worker is from {os.path.join(owner, name)}, but it "
            f"may mean that of {os.path.join(min(others), name)}. Rename one of them, or give each folder a worker."
        )


@cache
def _check_pickles() -> None:
    sys.addaudithook(_refuse_foreign_class)


class _ForChildren:
    """Unpickling this in a process that multiprocessing starts afresh makes the same names stand for the same files."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (_roots, _package_folders, _aliases, _aliased)


def _inherit(
    roots: set[str], folders: set[str], aliases: dict[str, dict[str, str]], aliased: dict[str, tuple[str, str]]
) -> _ForChildren:
    if aliases and not _aliases:
        _redirect_imports()
    _roots.update(roots)
    _package_folders.update(folders)
    _aliases.update(aliases)
    _aliased.update(aliased)
    _check_pickles()
    _install_finder()
    return _ForChildren()


def _install_finder() -> None:
    if _AliasFinder in sys.meta_path:
        return
    sys.meta_path.insert(0, _AliasFinder)
    if sys.platform != "emscripten":
        from multiprocessing import current_process

        # A child gets this dict, and unpickles it before the function that it is to run.
        vars(current_process())["_config"]["tensorspan_siblings"] = _ForChildren()


def _redirect_imports() -> None:
    """Python asks no finder about a name that it has imported, so only its import functions can tell who is asking."""
    machinery = vars(sys.modules["importlib._bootstrap"])
    plain_import, plain_import_module = builtins.__import__, machinery["_gcd_import"]

    def import_statement(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        # Native code, such as pickle's, passes an empty list, and then looks in `sys.modules` for the name as it is.
        if level == 0 and isinstance(name, str) and fromlist != []:
            name = _redirected(name, globals or sys._getframe(1).f_globals)
        return plain_import(name, globals, locals, fromlist, level)

    def import_module(name: str, package: str | None = None, level: int = 0) -> Any:
        caller = sys._getframe(1)
        if level == 0 and isinstance(name, str) and caller.f_code.co_name == "import_module" and caller.f_back:
            name = _redirected(name, caller.f_back.f_globals)
        return plain_import_module(name, package, level)

    vars(builtins)["__import__"], machinery["_gcd_import"] = import_statement, import_module
