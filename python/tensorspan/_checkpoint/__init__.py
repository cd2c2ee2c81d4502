"""Checkpoint files, through the native core. Nothing here needs Node."""

from .conversion import convert
from .read import Checkpoint, load, open
from .write import Writer, save, serialize

__all__ = ["Checkpoint", "Writer", "convert", "load", "open", "save", "serialize"]
