from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Final

from .._errors import bad_argument

FIELDS: Final = {"args": tuple, "kwargs": dict, "state": object, "items": list, "entries": dict}
"""The fields are in the order of the wire, and each may also be None."""
_shown: ContextVar[set[int] | None] = ContextVar("shown", default=None)
"""The ids of the records that the outermost `repr` has met, and is not to spell out again."""


@dataclass(slots=True, repr=False)
class PythonObject:
    """What a pickle says about an object whose class was never imported.

    It is plain data: it can hold arrays, be saved to any format and be passed to Node, and nothing ever builds the
    object. `args` is None when it stands for the class, function or constant itself. `state` is mostly a dict of the
    object's attributes. `items` and `entries` are the contents of a class that is like a list or a dict. `uses_new`
    tells whether Python would pass the arguments to `__new__`, and not call the class.

    >>> tensorspan.PythonObject("torch.device", args=("cpu",))
    tensorspan.PythonObject('torch.device', args=('cpu',))
    """

    __module__ = "tensorspan"

    name: str
    _: KW_ONLY
    args: tuple[Any, ...] | None = None
    kwargs: dict[Any, Any] | None = None
    state: Any = None
    items: list[Any] | None = None
    entries: dict[Any, Any] | None = None
    uses_new: bool = False
    _origin: bytes | None = field(default=None, init=False, compare=False)
    """What the record was in its file, as origins.py describes."""
    _is_shared: bool = field(default=False, init=False, compare=False)
    """Whether its file had it at several places, or inside itself."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise bad_argument("name", "text", self.name)

    def __hash__(self) -> int:
        # An enum's member or a path may be a key. Only arguments that are sure to be hashable tell them apart here.
        return hash((self.name, *(arg for arg in self.args or () if isinstance(arg, (str, bytes, int, float)))))

    def __repr__(self) -> str:
        shown = _shown.get() or set()
        if id(self) in shown:
            return f"tensorspan.PythonObject({self.name!r}, ...)"
        shown.add(id(self))
        token = _shown.set(shown)
        try:
            fields = "".join(f", {name}={value!r}" for name in FIELDS if (value := getattr(self, name)) is not None)
        finally:
            _shown.reset(token)
            if not self._is_shared:
                shown.remove(id(self))
        return f"tensorspan.PythonObject({self.name!r}{fields}{', uses_new=True' if self.uses_new else ''})"
