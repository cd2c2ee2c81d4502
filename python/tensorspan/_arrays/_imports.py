"""Acts on a library as the program imports it, so that tensorspan need not import any."""

import sys
from collections.abc import Callable
from typing import Any


def is_whole(module: Any) -> bool:
    return not getattr(module.__spec__, "_initializing", False)


class _ImportListener:
    """Finds no module. It only listens to the imports with which a library goes on once a part of it has loaded."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[Any], None]] = {}

    def find_spec(self, *_: object, **__: object) -> None:
        for name in list(self.actions):
            module = sys.modules.get(name)
            if module is not None and is_whole(module) and (action := self.actions.pop(name, None)):
                action(module)


_listener = _ImportListener()


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action` with the module `name`: at once, or during the import of the library that it is inside."""
    _listener.actions[name] = action
    _listener.find_spec()
    if _listener.actions and _listener not in sys.meta_path:
        sys.meta_path.insert(0, _listener)
