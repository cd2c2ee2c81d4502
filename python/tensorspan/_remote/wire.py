"""The constants of "Over the network" in protocol/README.md."""

from struct import Struct
from typing import Final

from .. import _protocol as protocol

OPEN: Final = bytes([protocol.PART_OPEN])
FRAME: Final = bytes([protocol.PART_FRAME])
DATA: Final = bytes([protocol.PART_DATA])
CREDIT: Final = bytes([protocol.PART_CREDIT])
ABANDON: Final = bytes([protocol.PART_ABANDON])
CONTROL: Final = bytes([protocol.PART_CONTROL])
PROBE: Final = bytes([protocol.PART_PROBE])
BYE: Final = bytes([protocol.PART_BYE])

HEADER: Final = Struct("<4Q")
"""The number of blocks, and the sizes of the records, of the body and of all the blocks."""
COUNT: Final = Struct("<Q")
TOKEN_BYTES: Final = 16
CHUNK: Final = 1 << 20
MAX_PART: Final = 2 << 20
WINDOW: Final = 8 << 20
MAX_HEAD: Final = protocol.MAX_FRAME_BYTES
DEFAULT_LIMIT: Final = 16 << 30
LEAST_LIMIT: Final = 1 << 16

HEARTBEAT_MS: Final = 1000
SILENCE_MS: Final = 8000
