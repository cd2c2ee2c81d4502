"""Watches what the preloaded modules do while they are imported."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from importlib.machinery import ModuleSpec
from typing import Any


class ImportWatch(ExitStack):
    """The imports run inside this context manager, which leaves no hook behind."""

    def __init__(self) -> None:
        super().__init__()
        self._actions: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)
        self._is_over = False
        sys.meta_path.insert(0, self)
        self.callback(self._finish)

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Gives `action` the module the moment that it has run, before its importer can take a name from it."""
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions[name].append(action)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Has `wrapper` called in place of a function, with that function and then its arguments."""
        function = getattr(owner, name)

        @wraps(function)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            # A module may have taken this function by its name, and so keep it.
            return function(*args, **kwargs) if self._is_over else wrapper(function, *args, **kwargs)

        def restore() -> None:
            if getattr(owner, name) is wrapped:
                setattr(owner, name, function)

        setattr(owner, name, wrapped)
        self.callback(restore)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader is None:
            return spec
        run = loader.exec_module

        def run_and_act(module: Any) -> None:
            run(module)
            for action in self._actions.pop(module.__name__, ()):
                action(module)

        loader.exec_module = run_and_act
        return spec

    def _finish(self) -> None:
        self._is_over = True
        self._actions.clear()
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
