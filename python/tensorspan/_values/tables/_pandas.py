"""pyarrow's own conversion keeps most of a DataFrame in the schema's metadata, and the origin has the rest."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from . import _pyarrow
from ._columns import UNNAMED_COLUMN, bad_column, check_distinct


def _save_labels(labels: Any) -> Any:
    try:
        return _pyarrow.to_base64(pa.Table.from_pandas(pd.DataFrame(index=labels), preserve_index=True))
    except pa.ArrowException:
        # Arrow has no type for a mix such as [0, 1, "label"].
        levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
        return [[_to_json(level.name), *map(_to_json, level)] for level in levels]


def _to_json(label: object) -> object:
    return label if label is None or type(label) in (int, float, bool) else str(label)


def _load_labels(saved: Any) -> Any:
    if isinstance(saved, str):
        return _pyarrow.from_base64(saved).to_pandas().index
    levels = [pd.Index(labels, name=name) for name, *labels in saved]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _with_index_as_columns(table: Any, origin: dict[str, Any]) -> Any:
    """Gives a frame with the default index, and text for labels."""
    names, index = list(map(str, table.columns)), table.index
    check_distinct(names)
    origin.update(names=names, labels=_save_labels(table.columns), index={}, freq=getattr(index, "freqstr", None))
    frame = table.set_axis(names, axis="columns").reset_index(drop=True)
    if isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None):
        return frame
    for level, label in enumerate(index.names):
        name = f"__index_level_{level}__" if label is None or str(label) in frame else str(label)
        check_distinct([*frame.columns, name])
        values = index.get_level_values(level)
        frame[name] = pd.Series(values, dtype=values.dtype)
        origin["index"][name] = _to_json(label)
    return frame


def _to_arrow(name: str, column: Any, origin: dict[str, Any]) -> Any:
    """Notes in `origin` what pyarrow would not bring back."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        # pyarrow loses the categories of no rows, and cannot read back those of `pd.cut`.
        if column.empty or isinstance(dtype.categories, pd.IntervalIndex | pd.PeriodIndex):
            origin["categories"][name] = _save_labels(dtype.categories)
            column = column.cat.rename_categories(pd.Index(map(str, dtype.categories), object))
    elif isinstance(dtype, pd.ArrowDtype):
        origin["arrow"].append(name)
    elif dtype == np.dtype(object) and not any(isinstance(each, np.ndarray) for each in column.dropna().head(1)):
        origin["objects"].append(name)
    # pyarrow would make a null of each NaN.
    return pa.array(column, from_pandas=not (isinstance(dtype, np.dtype) and dtype.kind == "f"))


def write(table: Any, origin: dict[str, Any]) -> Any:
    if isinstance(table, pd.Series):
        origin["unnamed"] = table.name is None
        table = table.to_frame(UNNAMED_COLUMN if table.name is None else table.name)
    frame = _with_index_as_columns(table, origin)
    origin.update(categories={}, arrow=[], objects=[])
    columns = {}
    for name, column in frame.items():
        try:
            columns[name] = _to_arrow(name, column, origin)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise bad_column(name, error) from None
    notes = pa.Table.from_pandas(frame.head(0) if columns else frame)
    arrow = pa.table(columns, metadata=notes.schema.metadata) if columns else notes
    origin["sent"] = {field.name: str(field.type) for field in arrow.schema}
    return _pyarrow.write(arrow, origin)


def _describing_only(table: Any, names: set[str]) -> Any:
    """Keeps pandas' notes from being applied to a column that JavaScript has replaced."""
    if (notes := table.schema.pandas_metadata) is None:
        return table
    for column in notes["columns"]:
        if column["field_name"] not in names:
            column.update(pandas_type="object", numpy_type="object", metadata=None)
    return table.replace_schema_metadata({"pandas": json.dumps(notes)})


def _restore_column(frame: Any, key: str, column: Any, origin: dict[str, Any]) -> None:
    if key in origin["objects"]:
        frame[key] = pd.Series(column.to_pylist(), frame.index, object)
    elif key in origin["arrow"]:
        frame[key] = pd.arrays.ArrowExtensionArray(column)
    elif key in origin["categories"]:
        categories = _load_labels(origin["categories"][key])
        texts = list(map(str, categories))
        if frame[key].cat.categories.isin(texts).all():
            frame[key] = frame[key].cat.set_categories(texts).cat.rename_categories(categories)


def _restore_labels(frame: Any, origin: dict[str, Any]) -> None:
    labels = _load_labels(origin["labels"])
    positions = {name: at for at, name in enumerate(origin["names"])}
    if all(name in positions for name in frame.columns):
        frame.columns = labels.take([positions[name] for name in frame.columns])
    else:
        restored = [labels[positions[name]] if name in positions else name for name in frame.columns]
        frame.columns = pd.Index(restored, tupleize_cols=False)


def read(data: memoryview, origin: dict[str, Any], name: str) -> Any:
    # pyarrow converts no list of views.
    table = _pyarrow.without_views(_pyarrow.read(data, origin))
    check_distinct(table.column_names)
    sent = origin.get("sent", {})
    unchanged = {field.name for field in table.schema if sent.get(field.name) == str(field.type)}
    # The copy is writable, which pyarrow's views of the stream are not.
    frame = (_describing_only(table, unchanged) if sent else table).to_pandas().copy()
    for key in set(frame.columns).intersection(table.column_names):
        column = table.column(key)
        if key in unchanged:
            _restore_column(frame, key, column, origin)
        elif pa.types.is_integer(column.type) and column.null_count:
            # pyarrow has made floats of these, which round past 2**53.
            dtype = pd.api.types.pandas_dtype(str(column.type).replace("uint", "UInt").replace("int", "Int"))
            frame[key] = dtype.__from_arrow__(column).copy()
    if levels := [key for key in origin.get("index", ()) if key in frame]:
        frame = frame.set_index(levels).rename_axis([origin["index"][key] for key in levels])
    if origin.get("freq") and isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        # Rows may have been left out.
        with suppress(ValueError):
            frame.index.freq = origin["freq"]
    if "labels" in origin:
        _restore_labels(frame, origin)
    if name == "pandas.DataFrame" or frame.shape[1] != 1:
        return frame
    series = frame.iloc[:, 0]
    return series.rename(None) if origin.get("unnamed") and series.name == UNNAMED_COLUMN else series
