"""The constants of "Over the network" in protocol/README.md."""

from struct import Struct
from typing import Final

OPEN: Final = b"\0"
FRAME: Final = b"\1"
DATA: Final = b"\2"
CREDIT: Final = b"\3"
ABANDON: Final = b"\4"
CONTROL: Final = b"\5"
PROBE: Final = b"\6"
BYE: Final = b"\7"

HEADER: Final = Struct("<4Q")
"""The number of blocks, and the sizes of the records, of the body and of all the blocks."""
COUNT: Final = Struct("<Q")
TOKEN_BYTES: Final = 16
CHUNK: Final = 1 << 20
MAX_PART: Final = 2 << 20
WINDOW: Final = 8 << 20
MAX_HEAD: Final = 1 << 30
DEFAULT_LIMIT: Final = 16 << 30
LEAST_LIMIT: Final = 1 << 16

HEARTBEAT_MS: Final = 1000
SILENCE_MS: Final = 8000
