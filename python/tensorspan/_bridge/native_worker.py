"""What the kinds of worker that have the extension share, which is all of them but Pyodide."""

from .. import _arrays, _native
from .lifecycle import Worker


class NativeWorker(Worker):
    to_tensor = staticmethod(_arrays.for_message)
    to_array = staticmethod(_arrays.to_array)

    def _memory_figures(self) -> dict[str, int]:
        return _native.stats()
