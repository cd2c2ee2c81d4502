"""Words for a target to try: the short string literals of the code that it fuzzes, as its format would spell them."""

import re
import struct
from pathlib import Path

CORE = Path(__file__).parents[2] / "native/core"
SHARED = ["checkpoint/rules.*", "checkpoint/structure.*", "checkpoint/shards/shard_*.cpp", "tensor/dtype.cpp"]
LONGEST = 64


def counted(*codes):
    return lambda word: [struct.pack("<" + code, len(word)) + word for code in codes]


def cbor(word):
    return [bytes([0x60 + len(word)] if len(word) < 24 else [0x78, len(word)]) + word]


def pickled(word):
    module, _, name = word.rpartition(b".")
    return [b"X" + counted("I")(word)[0], b"c%s\n%s\n" % (module or b"torch", name)]


def quoted(word):
    return [b'"%s"' % word]


SOURCES = {
    "safetensors": ("safetensors", quoted),
    "ztensor": ("ztensor", cbor),
    "mega": ("mega", counted("I", "Q")),
    "gguf": ("gguf", counted("Q")),
    "pytorch": ("pytorch", quoted),
    "pickle": ("pytorch", pickled),
    "distributed": ("pytorch/distributed", pickled),
    "numpy": ("numpy", quoted),
}


def dictionary_for(target):
    """In libFuzzer's notation. Empty for a target that has no words."""
    if target not in SOURCES:
        return ""
    folder, spell = SOURCES[target]
    code = b"".join(
        file.read_bytes() for pattern in (f"formats/{folder}/**/*.*", *SHARED) for file in CORE.glob(pattern)
    )
    words = {form for word in re.findall(rb'"([\w.:<>|-]+)"', code) for form in (word, *spell(word))}
    return "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in sorted(words) if len(word) <= LONGEST)
