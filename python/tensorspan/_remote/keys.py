"""CURVE keys, in ZeroMQ's certificate files. No message here may quote a file, nor a path that could be a key."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.utils import z85

from .._errors import TensorspanError

MAX_BYTES = 1 << 20
_KEY = r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}"


@dataclass(frozen=True, slots=True, repr=False)
class Keys:
    secret: bytes
    """The server's own secret key, in Z85."""
    allowed: frozenset[bytes]
    """The 32 bytes of each client's public key."""


def _shown(path: str) -> str:
    could_be_key = "secret-key" in path or re.fullmatch(_KEY, path)
    return "the path given" if could_be_key and not os.path.exists(path) else repr(path)


def find_keys(text: str, field: str) -> list[bytes]:
    """The "public" or the "secret" keys of a certificate, in Z85. There are none if any is malformed."""
    keys = [key.encode() for key in re.findall(rf"""^\s*{field}-key\s*=\s*["']({_KEY})["']""", text, re.MULTILINE)]
    # Z85 has groups of five characters that are too large for their four bytes.
    groups = (key[at : at + 5] for key in keys for at in range(0, 40, 5))
    return [] if any([z85.Z85MAP[digit] for digit in group] > [82, 23, 54, 12, 0] for group in groups) else keys


def _read(path: str, field: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES).decode("latin-1")
    except OSError as error:
        raise TensorspanError("ERR_FILE", f"Cannot read a key from {_shown(path)}: {error.strerror}.") from None
    if not (keys := find_keys(text, field)):
        suffix = ".key_secret" if field == "secret" else ".key"
        advice = f"Give a {suffix} file from `python -m tensorspan keygen`."
        raise TensorspanError("ERR_INVALID_ARGUMENT", f"There is no {field} key in {_shown(path)}. {advice}")
    return keys


def read_secret(path: str) -> bytes:
    return _read(path, "secret")[0]


def read_allowed(paths: Iterable[str]) -> frozenset[bytes]:
    """The 32 bytes of each public key in these files, and in the .key files of these folders."""
    files: list[str] = []
    for path in paths:
        found = [str(file) for file in Path(path).glob("*.key")] if os.path.isdir(path) else [path]
        if not found:
            raise TensorspanError("ERR_INVALID_ARGUMENT", f"There is no .key file in {path!r}.")
        files += found
    return frozenset(z85.decode(key) for file in files for key in _read(file, "public"))


def generate(name: str) -> tuple[str, str]:
    """Writes both files or neither, and replaces nothing. Returns the paths of the public one and the secret one."""
    public, secret = (key.decode() for key in zmq.curve_keypair())
    fields = f'metadata\ncurve\n    public-key = "{public}"\n'
    files = (
        (f"{name}.key", 0o644, f"# A public CURVE key. Give it to the other side.\n{fields}"),
        (f"{name}.key_secret", 0o600, f'# A SECRET CURVE key. Do not share it.\n{fields}    secret-key = "{secret}"\n'),
    )
    written: list[str] = []
    for path, mode, text in files:
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
                written.append(path)
                file.write(text)
        except OSError as error:
            for partial in written:
                os.unlink(partial)
            reason = "it exists, and a key is never replaced" if isinstance(error, FileExistsError) else error.strerror
            raise TensorspanError("ERR_FILE", f"Cannot write {path!r}: {reason}.") from None
    return written[0], written[1]
