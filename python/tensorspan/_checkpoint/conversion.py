import os
from collections.abc import Sequence
from typing import TypedDict, Unpack

from .. import _native
from .arguments import Path, Progress, to_path, to_progress
from .renaming import Rename, Renaming
from .sources import Source, open_reader
from .values import decode
from .write import WriteOptions, encode_write_options


class ConvertOptions(WriteOptions, total=False):
    dtype: str | None
    quantize: str | None
    dequantize: bool | None
    allow_overflow: bool | None
    root: str | None
    rename: Rename | None
    untie: bool | None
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

    It has the options of `save`, and more that cast, quantize, select and rename.

    >>> tensorspan.convert("models/gpt2", "gpt2.zt", compress=True)
    >>> tensorspan.convert("run.pt", "weights.safetensors", dtype="bfloat16", exclude="optimizer")["notes"]
    >>> tensorspan.convert("last.ckpt", "model.safetensors", root="state_dict", rename={"model.": ""}, untie=True)
    """
    target_path = to_path("target", target)
    renaming = Renaming(options.get("rename"))
    settings = {**options, "rename": renaming.rules}
    encoded, progress = encode_write_options(settings, ConvertOptions.__annotations__), to_progress(progress)
    opened: _native.Reader | bytes
    # A path may be that of a pipeline, which is no one checkpoint to open.
    if isinstance(source, str | os.PathLike) and not renaming.needs_names:
        opened, name = to_path("source", source), os.fsdecode(source)
    else:
        opened, name, _contents = open_reader(source)
        if renaming.needs_names:
            settings["new_names"] = renaming.new_names(decode(_native.names_to_rename(opened, encoded), name, "names"))
            encoded = encode_write_options(settings, settings)
    report: ConvertReport = decode(_native.convert(opened, target_path, encoded, progress), name, "report")
    return report
