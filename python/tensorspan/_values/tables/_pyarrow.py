from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from ..tensor_bytes import bytes_of, new_tensor
from ._columns import bad_column, check_distinct

_types = pa.types


def _with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to each type inside the lists, structs, maps and dictionaries of `kind`."""

    def field(each: Any) -> Any:
        return each.with_type(_with_leaves(each.type, change))

    if _types.is_dictionary(kind):
        # apache-arrow cannot look up a 64-bit index.
        index = pa.int32() if kind.index_type.bit_width == 64 else kind.index_type
        return pa.dictionary(index, _with_leaves(kind.value_type, change), kind.ordered)
    if _types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field), kind.keys_sorted)
    if _types.is_struct(kind):
        return pa.struct(map(field, kind))
    if _types.is_list(kind):
        return pa.list_(field(kind.value_field))
    if _types.is_large_list(kind):
        return pa.large_list(field(kind.value_field))
    if _types.is_fixed_size_list(kind):
        return pa.list_(field(kind.value_field), kind.list_size)
    return change(kind)


def _without_view(kind: Any) -> Any:
    return (
        pa.large_string() if _types.is_string_view(kind) else pa.large_binary() if _types.is_binary_view(kind) else kind
    )


def without_views(table: Any) -> Any:
    fields = [field.with_type(_with_leaves(field.type, _without_view)) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata)) if fields != list(table.schema) else table


def _readable_leaf(kind: Any) -> Any:
    # apache-arrow reads a decimal without its scale, and writes a slice of views wrongly.
    if _types.is_decimal(kind):
        return pa.large_string()
    if getattr(kind, "extension_name", None) == "pandas.period":
        raise TypeError("JavaScript has no periods. Use to_timestamp() or astype(str).")
    inner = [kind.storage_type] if isinstance(kind, pa.BaseExtensionType) else []
    inner += [kind.field(at).type for at in range(kind.num_fields)]
    is_unknown = _types.is_list_view(kind) or _types.is_large_list_view(kind) or _types.is_run_end_encoded(kind)
    if is_unknown or any(_readable(each) != each for each in inner):
        raise TypeError(f"apache-arrow cannot read {kind}. Cast it to a plainer type.")
    return _without_view(kind)


def _readable(kind: Any) -> Any:
    """Gives the type in which apache-arrow reads the values of `kind` rightly."""
    return _with_leaves(kind, _readable_leaf)


def _write_stream(table: Any, sink: Any) -> Any:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink


def to_base64(table: Any) -> str:
    return b64encode(_write_stream(table, pa.BufferOutputStream()).getvalue()).decode()


def from_base64(text: str) -> Any:
    return _read_stream(b64decode(text))


def _read_stream(data: bytes | memoryview) -> Any:
    table = pa.ipc.open_stream(pa.py_buffer(data)).read_all()
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            # apache-arrow builds whatever it is told to, and pyarrow would follow a wrong offset out of its memory.
            column.validate(full=True)
        except pa.ArrowException as error:
            raise bad_column(name, error) from None
    return table


def write(table: Any, origin: dict[str, Any]) -> Any:
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    check_distinct(table.column_names)
    fields, columns, changed = list(table.schema), table.columns, []
    for at, field in enumerate(table.schema):
        try:
            if (readable := field.with_type(_readable(field.type))).type != field.type:
                fields[at], columns[at] = readable, columns[at].cast(readable.type)
                changed.append(field)
        except (pa.ArrowException, TypeError) as error:
            raise bad_column(field.name, error) from None
    if changed:
        table = pa.table(columns, pa.schema(fields, table.schema.metadata))
        origin["types"] = to_base64(pa.Table.from_batches([], pa.schema(changed)))
    tensor = new_tensor([_write_stream(table, pa.MockOutputStream()).size()], "uint8")
    _write_stream(table, pa.FixedSizeBufferWriter(pa.py_buffer(bytes_of(tensor))))
    return tensor


def read(data: memoryview, origin: dict[str, Any], name: str = "pyarrow.Table") -> Any:
    table = _read_stream(data)
    for field in from_base64(origin["types"]).schema if "types" in origin else ():
        at = table.schema.get_field_index(field.name)
        if at >= 0 and table.field(at).type == _readable(field.type):
            try:
                table = table.set_column(at, field, table.column(at).cast(field.type))
            except pa.ArrowException as error:
                raise bad_column(field.name, error) from None
    if name == "pyarrow.Table":
        return table
    batches = table.combine_chunks().to_batches()
    return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], table.schema)
