from base64 import b64decode, b64encode
from io import BytesIO
from typing import Any

import polars as pl

from ..paths import BadValue
from ..tensor_bytes import tensor_of
from ._columns import UNNAMED_COLUMN, bad_column


def _readable(dtype: Any) -> Any:
    """Gives the dtype in which apache-arrow reads the values of `dtype` rightly."""
    # apache-arrow reads a decimal without its scale.
    if isinstance(dtype, pl.Decimal):
        return pl.String()
    if isinstance(dtype, pl.List):
        return pl.List(_readable(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_readable(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _readable(field.dtype) for field in dtype.fields})
    if str(dtype) in ("Object", "Int128", "UInt128"):
        raise TypeError(f"Arrow has no {dtype}. Cast it to another dtype.")
    return dtype


def _write_stream(frame: Any) -> memoryview:
    # The oldest level has no views of strings, a slice of which apache-arrow writes wrongly.
    frame.write_ipc_stream(sink := BytesIO(), compat_level=pl.CompatLevel.oldest())
    return sink.getbuffer()


def _cast(column: Any, dtype: Any) -> Any:
    try:
        return column.cast(dtype)
    except pl.exceptions.PolarsError as error:
        raise bad_column(column.name, error) from None


def write(table: Any, origin: dict[str, Any]) -> Any:
    if isinstance(table, pl.Series):
        origin["unnamed"] = not table.name
        table = table.to_frame(table.name or UNNAMED_COLUMN)
    originals, casts = {}, []
    for column in table:
        try:
            readable = _readable(column.dtype)
        except TypeError as error:
            raise bad_column(column.name, error) from None
        if readable != column.dtype:
            originals[column.name] = column.dtype
            casts.append(_cast(column, readable))
    if originals:
        table = table.with_columns(casts)
        origin["types"] = b64encode(_write_stream(pl.DataFrame(schema=originals))).decode()
    stream = _write_stream(table)
    return tensor_of(stream, [len(stream)], "uint8")


def read(data: memoryview, origin: dict[str, Any], name: str) -> Any:
    try:
        frame = pl.read_ipc_stream(bytes(data))
    except pl.exceptions.PanicException as error:
        raise BadValue(f"it cannot become a {name}: {error}") from None
    originals = pl.read_ipc_stream(b64decode(origin["types"])).schema if "types" in origin else {}
    schema = frame.schema
    casts = [_cast(frame[key], dtype) for key, dtype in originals.items() if schema.get(key) == _readable(dtype)]
    frame = frame.with_columns(casts)
    if name == "polars.DataFrame" or frame.width != 1:
        return frame
    series = frame.to_series()
    return series.alias("") if origin.get("unnamed") and series.name == UNNAMED_COLUMN else series
