"""The IPython extension. It imports nothing of IPython's, and gets all that it needs from the shell."""

import json
from pathlib import Path
from typing import Any

from .._errors import TensorspanError
from .._serve import Server
from .turns import BetweenCells, is_supported

_MAGIC = "tensorspan"


class _Extension:
    def __init__(self, kernel: Any) -> None:
        self._servers: dict[str, Server] = {}
        self._executor = BetweenCells(kernel, self._servers.values())

    def serve(self, name: str) -> None:
        """Shows the names that Node can connect to. `%tensorspan NAME` adds one."""
        name = name.strip()
        if name and name not in self._servers:
            self._servers[name] = Server(name, self._executor)
        for served in self._servers:
            print(f"From Node: await connect({json.dumps(served, ensure_ascii=False)})")

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()


_loaded: list[_Extension] = []


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext tensorspan` lets Node connect to this kernel, by the name of its connection file."""
    kernel = getattr(shell, "kernel", None)
    if not is_supported(kernel):
        problem = "%load_ext tensorspan needs a Jupyter kernel, of ipykernel 6 or 7."
        raise TensorspanError("ERR_UNSUPPORTED", f"{problem} Elsewhere, call tensorspan.serve(name).")
    unload_ipython_extension(shell)
    extension = _Extension(kernel)
    extension.serve(Path(shell.kernel.parent.connection_file).name.removesuffix(".json"))
    _loaded.append(extension)
    shell.register_magic_function(extension.serve, "line", _MAGIC)


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext tensorspan` disconnects every client and frees the names."""
    if _loaded:
        shell.magics_manager.magics["line"].pop(_MAGIC, None)
        _loaded.pop().close()
