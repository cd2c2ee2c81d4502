from collections.abc import Sequence
from typing import TypedDict, Unpack

from .. import _native
from .arguments import Path, Progress, to_path, to_progress
from .sources import Source, open_reader
from .values import decode
from .write import WriteOptions, encode_write_options


class ConvertOptions(WriteOptions, total=False):
    dtype: str | None
    quantize: str | None
    dequantize: bool | None
    allow_overflow: bool | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    strict: bool | None
    overwrite: bool | None


class ConvertNote(TypedDict):
    code: str
    message: str
    names: list[str]


class ConvertReport(TypedDict):
    format: str
    tensors: int
    bytes: int
    cast: int
    quantized: int
    dequantized: int
    excluded: int
    notes: list[ConvertNote]


def convert(
    source: Source, target: Path, *, progress: Progress = None, **options: Unpack[ConvertOptions]
) -> ConvertReport:
    """Streams anything that `load` takes into another checkpoint, in bounded memory, and reports what changed.

    It has the options of `save`, and more that cast, quantize and select.

    >>> tensorspan.convert("models/gpt2", "gpt2.zt", compress=True)
    >>> tensorspan.convert("run.pt", "weights.safetensors", dtype="bfloat16", exclude="optimizer")["notes"]
    """
    target_path = to_path("target", target)
    encoded, progress = encode_write_options(options, ConvertOptions.__annotations__), to_progress(progress)
    reader, name = open_reader(source)
    report: ConvertReport = decode(_native.convert(reader, target_path, encoded, progress), name, "report")
    return report
