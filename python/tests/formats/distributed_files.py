"""Distributed checkpoints that one process saves with PyTorch's own writer, and ways to change them afterwards."""

import contextlib
import dataclasses
import io
import pickle
import warnings

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex
from torch.distributed.checkpoint.planner import WriteItemType


class Cutter(dcp.DefaultSavePlanner):
    """Saves the tensors that `boxes` names as those chunks, each of which is a pair of offsets and sizes."""

    def __init__(self, boxes):
        super().__init__()
        self.boxes = boxes

    def create_local_plan(self):
        plan = super().create_local_plan()
        self.plan = dataclasses.replace(plan, items=[chunk for item in plan.items for chunk in self.cut(item)])
        return self.plan

    def cut(self, item):
        if item.index.fqn not in self.boxes:
            yield item
        for offsets, sizes in self.boxes.get(item.index.fqn, ()):
            data = dataclasses.replace(item.tensor_data, chunk=ChunkStorageMetadata(*map(torch.Size, (offsets, sizes))))
            yield dcp.WriteItem(MetadataIndex(item.index.fqn, offsets), WriteItemType.SHARD, tensor_data=data)

    def resolve_data(self, item):
        if item.index.fqn not in self.boxes:
            return super().resolve_data(item)
        chunk = item.tensor_data.chunk
        box = tuple(slice(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True))
        return self.state_dict[item.index.fqn][box].clone()


def save(folder, state, boxes=None, planner=None, **options):
    writer = dcp.FileSystemWriter(folder, sync_files=False, **options)
    with warnings.catch_warnings(action="ignore"):
        dcp.save(state, storage_writer=writer, planner=planner or Cutter(boxes or {}), no_dist=True)
    return folder


@contextlib.contextmanager
def metadata_of(folder, protocol=4):
    """What the block does to the metadata is saved."""
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    yield metadata
    (folder / ".metadata").write_bytes(pickle.dumps(metadata, protocol))


def replace_chunk(folder, name, content):
    """Puts what `torch.save` makes of `content`, or else those bytes, in the place of the first chunk of `name`."""
    if not isinstance(content, bytes):
        torch.save(content, file := io.BytesIO())
        content = file.getvalue()
    (folder / "other.distcp").write_bytes(content)
    with metadata_of(folder) as metadata:
        place = next(place for index, place in metadata.storage_data.items() if index.fqn == name)
        place.relative_path, place.offset, place.length = "other.distcp", 0, len(content)
