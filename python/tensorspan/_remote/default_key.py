"""The key that a user's servers and clients share when they are given none.

src/remote/default-key.ts keeps the same file by the same rules.
"""

import os
import shlex
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import zmq
from zmq.utils import z85

from .._errors import TensorspanError
from .keys import MAX_BYTES, Keys, find_keys

_ELSEWHERE = "Set XDG_CONFIG_HOME to a folder of your own, or pass --key and --allow."


def _path() -> Path:
    configured = os.environ.get("XDG_CONFIG_HOME", "")
    # The XDG specification says to ignore a relative path.
    base = Path(configured) if os.path.isabs(configured) else Path.home() / ".config"
    return base / "tensorspan" / "default.key_secret"


def _create(path: Path) -> None:
    """The file appears whole, and of two processes that make it at once, both use the first one's."""
    public, secret = (key.decode() for key in zmq.curve_keypair())
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent, prefix=f"{path.name}.") as draft:
        draft.write("# A SECRET CURVE key. Whoever has it can run code as this user.\n")
        draft.write(f'metadata\ncurve\n    public-key = "{public}"\n    secret-key = "{secret}"\n')
        draft.flush()
        # A power cut must not leave an empty key.
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _check_private(path: Path, file: os.stat_result, folder: os.stat_result) -> None:
    if file.st_uid != os.geteuid() or folder.st_uid != file.st_uid:
        problem = f"it or its folder belongs to another user. {_ELSEWHERE}"
    elif folder.st_mode & 0o022:
        problem = f"others may change its folder. Run: chmod 700 {shlex.quote(str(path.parent))}"
    elif file.st_mode & 0o077:
        command = f"chmod 600 {shlex.quote(str(path))}"
        problem = f"it is open to others. Delete it if one may have read it, or else run: {command}"
    else:
        return
    raise TensorspanError("ERR_FILE", f"Will not use the key {path}, because {problem}")


def _read_private(path: Path) -> str:
    """The result is empty for what is not a plain file."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG((status := os.fstat(fd)).st_mode):
            return ""
        _check_private(path, status, path.parent.stat())
        return os.read(fd, MAX_BYTES).decode("latin-1")
    finally:
        os.close(fd)


def read_default_key() -> Keys:
    """Makes the key on first use. It admits the clients that have the same one."""
    path = _path()
    try:
        if not path.exists():
            _create(path)
        text = _read_private(path)
    except OSError as error:
        raise TensorspanError(
            "ERR_FILE", f"Cannot read or make the key {path}: {error.strerror}. {_ELSEWHERE}"
        ) from None
    public, secret = find_keys(text, "public"), find_keys(text, "secret")
    if not public or not secret or zmq.curve_public(secret[0]) != public[0]:
        raise TensorspanError("ERR_FILE", f"The key {path} is damaged. Delete it, and a new one is made.")
    return Keys(secret[0], frozenset([z85.decode(public[0])]))
