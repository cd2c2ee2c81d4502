"""What the converters of all the libraries share."""

from collections import Counter
from collections.abc import Iterable

from ..paths import BadValue

UNNAMED_COLUMN = "value"


def bad_column(name: object, reason: object) -> BadValue:
    return BadValue(f"its column {name!r:.100} cannot cross: {reason}")


def check_distinct(names: Iterable[str]) -> None:
    """apache-arrow gives every column of one name the type of the last."""
    for name, count in Counter(names).items():
        if count > 1:
            raise bad_column(name, f"{count} columns have that name. Rename them.")
