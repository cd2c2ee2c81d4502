from typing import Any, NamedTuple


class PartInfo(NamedTuple):
    """One stored array of a tensor. `shape` is None where only decoding it would tell."""

    role: str
    dtype: str
    shape: tuple[int, ...] | None
    encoding: str
    offset: int
    stored_size: int
    checksum: str | None


class TensorInfo(NamedTuple):
    """What a checkpoint's index says of a tensor. `encoding`, `offset`, `checksum` and `file` are its first part's."""

    name: str
    shape: tuple[int, ...]
    dtype: str | None
    layout: str
    encoding: str
    offset: int
    stored_size: int
    checksum: str | None
    device: str
    file: str | None
    attributes: dict[Any, Any]
    alias_of: str | None
    parts: tuple[PartInfo, ...]


class Verified(NamedTuple):
    """How many tensors were compared with a checksum, and how many have none."""

    checked: int
    unchecked: int


def to_info(fields: dict[str, Any]) -> TensorInfo:
    for each in (fields, *fields["parts"]):
        if each["shape"] is not None:
            each["shape"] = tuple(each["shape"])
    fields["parts"] = tuple(PartInfo._make(map(part.get, PartInfo._fields)) for part in fields["parts"])
    return TensorInfo._make(map(fields.get, TensorInfo._fields))
