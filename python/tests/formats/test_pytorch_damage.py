import io
import os
import random
import tarfile

import numpy as np
import pytest
import torch
from pytorch_files import by_hand, members_of, text, view, write_archive

import tensorspan
from tensorspan import FormatError

PICKLES = {
    'tensor at "w" is damaged.*outside its storage of 4': b"}" + text("w") + view([2, 2], [2, 1], 1) + b"s",
    "strides \\[-1\\]": view([2], [-1], 3),
    "offset -1": view([1], [1], -1),
    f"offset {2**62}": view([1], [1], 2**62),
    "not a 64-bit": view([1], [1], 2**64),
    "span over": view([5], [2**62]),
    "too large": view([2**32, 2**32], [0, 0]),
    "negative dim": view([-1], [1]),
    "differ in length": view([2, 2], [1]),
    "at most 64": view([1] * 65, [1] * 65),
    "needs 20 bytes": view([1], [1], count=5),
    "size of its storage": view([1], [1], count=2**62),
    "both 16 and 12": view([1], [1]) + view([1], [1], count=3),
    'data/1" is missing': view([1], [1], key="1"),
    "unknown class": view([1], [1], storage="OddStorage"),
    "more values than its stack": b"N(R",
    "a mark": b"Nt",
    "has not made": b"h\x05",
    "16777216 values": b"Nr\xff\xff\xff\xff",
    "or more": b"\x8d" + b"\xff" * 8,
    "opcode": b"\xff",
    "protocol 6": b"\x80\x06",
    "cannot take it": b"NNa",
    "key without a value": b"}(Nu",
    "integer of over": b"\x8b\0\x10\0\0" + bytes(4096),
    "nested over 200": b"N" + b"\x85" * 200_000,
    "expands to over": b"(" + text("x" * 20_000) + b"2" * 10_000 + b"t",
    "as a number": b"L12xL\n",
    "bad escape": b"V\\u12\n",
    "protocol 0": b"P('storage',)\n",
    "shared value that it does not have": b"ctorch\nSize\n]q\0\x85Rq\1h\0h\1a0",
}


@pytest.mark.parametrize("cause", PICKLES)
def test_a_bad_pickle_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(FormatError, match=rf"a\.pt: .*{cause}"):
        tensorspan.open(by_hand(tmp_path / "a.pt", PICKLES[cause]))


@pytest.mark.parametrize("is_view", [False, True])
def test_a_changed_byte_is_found_by_the_storages_checksum(tmp_path, is_view):
    path, base = tmp_path / "a.pt", torch.full((1000,), 77, dtype=torch.uint8)
    torch.save({"w": base[900:] if is_view else base}, path)
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b"M" * 1000))
        file.write(b"!")
    assert tensorspan.load(path, verify=False)["w"][-1] == 77
    checkpoint = tensorspan.open(path)
    for read in (checkpoint.verify, lambda: checkpoint.get("w", verify=True), lambda: tensorspan.load(path)):
        with pytest.raises(FormatError, match=r'"w" from .*crc32'):
            read()


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_file_that_is_cut_off_is_refused(tmp_path, is_zip):
    path = tmp_path / "a.pt"
    torch.save({"w": torch.ones(3)}, path, _use_new_zipfile_serialization=is_zip)
    for length in range(path.stat().st_size - 1, 0, -3):
        os.truncate(path, length)
        with pytest.raises(FormatError, match=path.name):
            tensorspan.load(path)


def test_a_mangled_pickle_loads_or_is_refused(tmp_path):
    path, base = tmp_path / "a.pt", torch.arange(6.0)
    torch.save({"a": [base, base[1::2], base.to_sparse()], "b": (np.ones(2), np.int8(1), {1})}, path)
    members, chance, refused = members_of(path), random.Random(0), 0
    for _ in range(500):
        mangled = bytearray(members["data.pkl"])
        mangled[chance.randrange(len(mangled))] = chance.choice([chance.randrange(256), chance.choice(mangled)])
        try:
            tensorspan.load(write_archive(path, members | {"data.pkl": bytes(mangled)}))
        except FormatError as error:
            assert path.name in str(error)
            refused += 1
    assert 0 < refused < 500


def test_the_tar_container_is_refused_by_name(tmp_path):
    # PyTorch no longer writes it.
    with tarfile.open(tmp_path / "old.pth", "w") as archive:
        archive.addfile(tarfile.TarInfo("sys_info"), io.BytesIO())
    with pytest.raises(FormatError, match="tar archive"):
        tensorspan.load(tmp_path / "old.pth")
