from typing import Any


def double(value: Any) -> Any:
    return value * 2
