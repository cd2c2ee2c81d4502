"""PyTorch files that are changed after saving, or put together by hand."""

import zipfile


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write_archive(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(f"archive/{name}", content)
    return path


def text(value):
    return b"X" + len(value).to_bytes(4, "little") + value.encode()


def integer(value):
    return b"\x8a\x09" + value.to_bytes(9, "little", signed=True)


def integers(values):
    return b"(" + b"".join(map(integer, values)) + b"t"


def view(shape, strides, offset=0, count=4, key="0", storage="FloatStorage"):
    """The opcodes of one tensor."""
    fields = text("storage") + f"ctorch\n{storage}\n".encode() + text(key) + text("cpu") + integer(count)
    arguments = b"(" + fields + b"tQ" + integer(offset) + integers(shape) + integers(strides) + b"\x89}"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments + b"tR"


def by_hand(path, opcodes):
    return write_archive(path, {"data.pkl": b"\x80\x02" + opcodes + b".", "data/0": bytes(16)})
