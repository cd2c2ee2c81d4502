"""The constants of the section "Values" in protocol/README.md."""

from typing import Final

MAX_DEPTH: Final = 200

LIST: Final = 0
TUPLE: Final = 1
DICT: Final = 2
SET: Final = 3
NAMED_TUPLE: Final = 4
BIG_INT: Final = 5
FLOAT: Final = 6
UTF16: Final = 7
TENSOR: Final = 8
HANDLE: Final = 9
FUNCTION: Final = 10
ITEM: Final = 11
OBJECT: Final = 12

# How a handle can be iterated.
NOT_ITERABLE: Final = 0
ITERABLE: Final = 1
ITERATOR: Final = 2
