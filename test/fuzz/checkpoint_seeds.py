"""Files from our writers and the formats' libraries, with the damaged ones that the format tests build."""

import argparse
import collections
import io
import pickletools
import re
import tempfile
import zipfile
from pathlib import Path
from pickle import dumps as pickle_dumps

import distributed_files
import gguf
import gguf_files
import mega_files
import ml_dtypes
import numpy as np
import pytorch_objects
import safetensors.numpy
import scipy.sparse
import test_gguf_damage
import test_mega_damage
import test_model_folders
import test_numpy_damage
import test_pytorch_damage
import test_pytorch_programs
import test_safetensors_damage
import test_ztensor_damage
import torch
import zstandard
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from ztensor_files import older, u64

import tensorspan

MATRIX = np.array([[1, 0, 2], [0, 3, 0]], "float32")
FLAT = {"w": MATRIX, "b": np.arange(40, dtype="int8")}
OBJECT = tensorspan.PythonObject("a.B", args=(1,), kwargs={"k": 2}, state={"w": MATRIX}, items=[1], entries={1: 2})
NESTED = {"m": {"w": MATRIX, "tied": MATRIX}, "l": [(1.0, None, b"x", 2**70), {1}, {(1,): float("nan")}], "o": OBJECT}
METADATA = {"text": "é", "int": -3, "real": 0.5, "flag": True, "list": ["a"], "ints": [1, 2], "dict": {"a": [None]}}
ODD = {"scalar": np.array(1, "float16"), "empty": np.zeros((0, 2), "int64")}
NARROW = {"bool": np.array([True]), "f8": np.ones(2, ml_dtypes.float8_e4m3fn)}
PACKED = {"p": tensorspan.RawTensor("dense", "float4_e2m1fn", (2, 4), {"data": np.zeros(4, "uint8")})}
CSR, COO = {"s": scipy.sparse.csr_array(MATRIX)}, {"s": scipy.sparse.coo_array(MATRIX)}
QUANTIZED = {"q": tensorspan.quantize(np.ones((1, 32), "float32"), "q4_0")}


def written(write):
    """What `write` puts in a folder: one file, or several as the target takes them, with the one to open first."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        files = sorted(Path(folder).iterdir(), key=lambda file: (file.suffix != ".json", len(file.name), file.name))
        if len(files) == 1:
            return files[0].read_bytes()
        return b"".join(b"--file %s\n%s" % (file.name.encode(), file.read_bytes()) for file in files)


def saved(extension, value, **options):
    return written(
        lambda folder: tensorspan.save(folder / f"m.{extension}", value, sync=False, objects="data", **options)
    )


def ours(extension, *values, **options):
    yield saved(extension, FLAT, metadata=METADATA, **options)
    for value in (NESTED, ODD, {"a": MATRIX, "b": MATRIX}, *values):
        yield saved(extension, value, **options)


def dumped(dump, *args, **options):
    dump(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def files_in(table):
    """The inputs of a test's cases."""
    cases = table.values() if isinstance(table, dict) else table
    return [case[0] if isinstance(case, tuple) else case for case in cases]


def safetensors_seeds():
    yield from ours("safetensors", NARROW, PACKED)
    for value in (FLAT, NESTED | FLAT):
        yield (shards := saved("safetensors", value, max_shard_size=24, metadata=METADATA))
    name, index, rest = re.match(rb"(.*?\n)(.*?)(--file .*)", shards, re.DOTALL).groups()
    yield from (name + index.decode().encode(encoding) + rest for encoding in ("utf-16", "utf-32-be"))
    yield safetensors.numpy.save(FLAT, {"format": "pt"})
    for table in ("ACCEPTED", "REFUSED", "STRICTER"):
        yield from files_in(getattr(test_safetensors_damage, table))


def ztensor_seeds():
    yield from ours("zt", NARROW, PACKED, CSR, COO, QUANTIZED, alignment=4096)
    yield saved("zt", FLAT, alignment=4096, compress=True, checksum="sha256")
    # The shards' names have a random tag, which the footer's hash covers.
    shards = re.sub(rb"(?<=\d{5}\.)[\da-f]{8}", b"0" * 8, saved("zt", FLAT, alignment=4096, max_shard_size=24))
    yield re.sub(rb"(?s).{8}(?=\x02\0{7}\x89ZT2)", bytes(8), shards)
    for version in ("1.1", "1.2"):
        yield from ours("zt", CSR, COO, version=version)
        yield saved("zt", FLAT | CSR, version=version, compress=True, checksum="sha256")
    record = {"name": "t", "offset": 128, "dtype": "float32", "shape": [2, 3], "encoding": "raw"}
    for blob, fields in (
        (MATRIX.tobytes(), {"data_endianness": "big", "note": [1], "checksum": "crc32c:0x00000000"}),
        (u64(0, 1, 1, 2) + bytes(4), {"layout": "sparsecsr"}),
        (zstandard.compress(u64(1, 2) + bytes(4)), {"layout": "sparsecoo", "encoding": "zstd"}),
    ):
        yield older("0.1", [record | fields | {"size": len(blob)}], blob)
    tensor = {"dtype": "float32", "shape": [2, 3], "format": "dense"}
    components = {"data": {"offset": 128, "length": 24, "encoding": "raw"}}
    yield older("1.0", {"version": "1.0", "tensors": {"t": tensor | {"components": components}}}, MATRIX.tobytes())
    yield from files_in(test_ztensor_damage.DAMAGED)


def mega_seeds():
    yield from ours("mega", NARROW, PACKED, alignment=32)
    for options in ({"compress": True, "shuffle": True}, {"checksum": "sha256"}, {"max_shard_size": 24}):
        yield saved("mega", FLAT, alignment=32, **options)
        yield saved("mega", FLAT, alignment=32, chunk_size=16, **options)
    yield mega_files.with_overlay(mega_files.build(), {"note": "new", "ints": mega_files.array("h", [1, 2])})
    yield mega_files.build(segments=[mega_files.segment()], experts=[mega_files.expert()])
    yield from files_in(test_mega_damage.DAMAGED)


def gguf_seeds():
    def write(folder):
        writer = gguf.GGUFWriter(folder / "m.gguf", "llama")
        writer.add_token_list(["a", "é"])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_tensor("w", MATRIX)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    yield written(write)
    yield from ours("gguf", QUANTIZED)
    yield saved("gguf", FLAT, max_shard_size=24)
    pairs = [(f"k{kind}", kind, 1) for kind in gguf_files.CODES]
    tensors = [("w", [3, 2], 0, MATRIX.tobytes()), ("q", [32], 8, bytes(34))]
    for version, order in ((1, "<"), (2, "<"), (3, ">")):
        yield gguf_files.gguf_bytes(pairs, tensors, version, order)
    yield from files_in(test_gguf_damage.DAMAGED)


def ggml_seeds():
    tensors = [("w", [3, 2], 0, MATRIX.tobytes()), ("h", [2], 1, bytes(4)), ("q", [32], 6, bytes(22))]
    for magic, version in (("ggml", 0), ("ggmf", 1), ("ggjt", 1), ("ggjt", 2), ("ggjt", 3)):
        yield gguf_files.ggml_bytes(magic, version, tensors)


def torch_values():
    matrix = torch.from_numpy(MATRIX.copy())
    cycle = [matrix]
    cycle.append(cycle)
    return [
        collections.OrderedDict(w=matrix, tied=matrix, view=matrix.T[1:], p=torch.nn.Parameter(matrix.half())),
        [matrix.to_sparse(), matrix.to_sparse_csr()],
        [matrix.to(torch.float8_e5m2), matrix.cfloat().conj(), matrix._neg_view(), torch.empty(2, device="meta")],
        [torch.quantize_per_tensor(matrix, 0.5, 1, torch.qint8), matrix.untyped_storage().clone()],
        [MATRIX, np.asfortranarray(MATRIX.astype(">f8")), np.int8(1), np.array(["a"]), np.array([{}])],
        {(1, 2.5): {2**70, -1}, "b": [b"\xff", bytearray(2), frozenset([None]), 1j, torch.Size([2]), torch.int8]},
        [argparse.Namespace(lr=0.1), collections.deque([1]), collections.defaultdict(list, a=[]), torch.nn.ReLU()],
        cycle,
        pytorch_objects.weights_only_values(),
        pytorch_objects.standard_values(),
    ]


def legacy(value, protocol):
    """A storage's key is its address, which is replaced so that each run has the same seeds."""
    file = dumped(lambda out: torch.save(value, out, pickle_protocol=protocol, _use_new_zipfile_serialization=False))
    keys = {key: b"%0*d" % (len(key), at) for at, key in enumerate(dict.fromkeys(re.findall(rb"\d{8,}", file)))}
    return re.sub(rb"\d{8,}", lambda found: keys[found[0]], file)


def repacked(file, compression):
    """Without the padding, which would take most of the mutations."""
    with zipfile.ZipFile(io.BytesIO(file)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            if "/." not in name:
                archive.writestr(zipfile.ZipInfo(name), source.read(name), compression)
    return out.getvalue()


def torch_file(value, protocol=2):
    return dumped(lambda out: torch.save(value, out, pickle_protocol=protocol))


def pytorch_seeds():
    yield from ours("pt", CSR, COO, NARROW, PACKED)
    yield saved("pt", FLAT, max_shard_size=24)
    values = torch_values()
    yield from (repacked(torch_file(value), zipfile.ZIP_STORED) for value in values)
    yield repacked(torch_file(values[0]), zipfile.ZIP_DEFLATED)
    yield from (legacy(value, protocol) for value in (torch.ones(2), values[6]) for protocol in (1, 2, 4))


def program_seeds():
    """Without the members that are never read, which would take most of the mutations."""
    unread = re.compile(r"debug|bytecode|_inputs|functional|serialization_id|\.data/version")
    folder = Path(test_pytorch_programs.__file__).with_name("programs")
    files = [file.read_bytes() for file in sorted(folder.glob("*.pt*")) if file.suffix != ".json"]
    with tempfile.TemporaryDirectory() as scratch:
        net = test_pytorch_programs.Net().eval()
        files.append(test_pytorch_programs.packaged(Path(scratch, "a.pt"), net=net.head, state=net.gain).read_bytes())
    files.append(dumped(lambda out: torch.export.save(torch.export.export(net.head, (torch.ones(2),)), out)))
    for file in files:
        if not zipfile.is_zipfile(io.BytesIO(file)):
            yield file
            continue
        with zipfile.ZipFile(io.BytesIO(file)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
            for name in source.namelist():
                is_graph = name.endswith(("program.json", "models/model.json"))
                if not unread.search(name):
                    archive.writestr(zipfile.ZipInfo(name), b"" if is_graph else source.read(name))
        yield out.getvalue()


def foreign_seeds():
    yield b"\x08\x09\x12\x01p\x28\x03\x3a\x04\x0a\x02\x0a\x00"
    yield from (b"\x08\x01\x12\x02\x0a\x00", b"\x0a\x08\x0a\x01x\x12\x03Add")
    yield b"\x83\xa1a\xcd\x01\x02\xd9\x01b\xdc\x00\x00\xa1w\xc7\x02\x01\x93\x90"
    yield from (bytes(512) + b"\x89HDF\r\n\x1a\n", b"\x1c\0\0\0TFL3")


def pickle_seeds():
    files = [torch_file(value, protocol) for value in torch_values() for protocol in (1, 2, 5)]
    for file in (*files, *ours("pt", CSR, PACKED)):
        with zipfile.ZipFile(io.BytesIO(file)) as archive:
            yield (pickle := archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl"))))
            yield pickletools.optimize(pickle)
    yield pickle_dumps({"a\n": [1.5, True, 10**30, b"\xff", argparse.Namespace(a=())]}, 0)
    yield from (b"\x80\x02" + opcodes + b"." for opcodes in test_pytorch_damage.PICKLES.values())


def distributed_seeds():
    matrix = torch.from_numpy(MATRIX.copy())
    columns = {"m.w": [((0, 0), (2, 1)), ((0, 1), (2, 2))]}

    def seed(state, boxes=None, names=("metadata",), **options):
        def write(folder):
            with distributed_files.metadata_of(distributed_files.save(folder, state, boxes, **options)) as metadata:
                # It has a random id.
                del metadata.storage_meta
            for name in names:
                (folder / name).write_bytes((folder / ".metadata").read_bytes())
            (folder / ".metadata").unlink()

        return written(write)

    for options in ({}, {"_extensions": [ZStandard()]}):
        yield seed({"m": {"w": matrix}}, columns, **options)
        yield seed({"l": [matrix.T, 1], "t": (matrix,)}, **options)
        yield seed({"w": matrix, "n": 1}, serialization_format=SerializationFormat.SAFETENSORS, **options)
    yield seed({"c": matrix.cfloat().conj(), "s": matrix[0, 0], "e": matrix[:0]})
    yield seed({"m": {"w": matrix}}, columns, names=("__0.metadata", "__1.metadata"))


def numpy_seeds():
    yield from ours("npz")
    yield saved("npz", FLAT, compress=True)
    yield from (saved("npy", MATRIX, version=version) for version in "123")
    arrays = [np.asfortranarray(MATRIX), MATRIX.astype(">c16"), np.array(True), np.zeros(1, [("a", "i2", 2)])]
    words = np.array([["a", "b\0c"], ["\U0001f600", ""]])
    arrays += [words, words.T, words.astype(">U4"), words.astype(object), np.array(b"csr"), np.empty((2, 0), "U1")]
    yield saved("npz", {"names": ["a", "b"], "words": words})
    yield from (dumped(np.save, array) for array in arrays)
    yield from (dumped(save, *arrays) for save in (np.savez, np.savez_compressed))
    matrix = scipy.sparse.csr_array(MATRIX)
    sparse = [*map(matrix.asformat, ("csr", "csc", "coo", "bsr", "dia")), matrix.tocoo().reshape(-1)]
    yield from (dumped(scipy.sparse.save_npz, each, compressed=False) for each in [*sparse, sparse[-1].tocsr()])
    yield from files_in(test_numpy_damage.DAMAGED) + files_in(test_numpy_damage.UNSUPPORTED)


def config_seeds():
    yield test_model_folders.CONFIG.encode()
    yield b'{"model_type": "t5", "vocab_size": 8, "decoder": {"tie_word_embeddings": false, "dtype": {"": "half"}}}'


SEEDS = {
    "safetensors": safetensors_seeds,
    "ztensor": ztensor_seeds,
    "mega": mega_seeds,
    "gguf": gguf_seeds,
    "ggml": ggml_seeds,
    "pytorch": pytorch_seeds,
    "programs": program_seeds,
    "foreign": foreign_seeds,
    "pickle": pickle_seeds,
    "distributed": distributed_seeds,
    "numpy": numpy_seeds,
    "config": config_seeds,
}
