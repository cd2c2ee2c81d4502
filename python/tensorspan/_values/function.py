from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn, TypeGuard

from .hints import Hint

Invoke = Callable[["Function", tuple[Any, ...], dict[str, Any]], Any]


class Function:
    """A JavaScript function. Calling it, from any thread, waits for its result."""

    def __init__(self, reference: int, invoke: Invoke, dropped: deque[int]) -> None:
        self.reference = reference
        self.identity: float = reference
        self.__name__ = "anonymous"
        self.library: str | None = None
        """The `arrays` of the call that passed it, which is what the tensors that it returns become."""
        self.item_hint: Hint | None = None
        """The hint for what it returns, if it stands for an iterable."""
        self.on_drop: Callable[[], None] | None = None
        self._invoke = invoke
        self._dropped = dropped

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._invoke(self, args, kwargs)

    def __del__(self) -> None:
        self._dropped.append(self.reference)
        if self.on_drop:
            self.on_drop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and other.identity == self.identity and other._invoke is self._invoke

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        return f"<JavaScript function {self.__name__}>"

    # scikit-learn and PyTorch copy the objects that hold callbacks.
    def __copy__(self) -> "Function":
        return self

    def __deepcopy__(self, memo: object) -> "Function":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be pickled: only its own worker can call it.")


def is_function_of(value: object, invoke: Invoke | None) -> TypeGuard[Function]:
    """A server has several hosts, and a function's reference means something only to its own."""
    return type(value) is Function and value._invoke is invoke
