"""Finds a package as the interpreter would, without importing it."""

import ast
import subprocess
import sys
from pathlib import Path

# This runs with the site packages, as a worker does. Looking for a name with no dot imports nothing.
_PROGRAM = """
import importlib.util, os, sys
sys.path.insert(0, os.getcwd())
spec = importlib.util.find_spec(sys.argv[1])
file = spec and (getattr(spec.loader_state, "filename", None) or (spec.has_location and spec.origin))
places = spec and (list(spec.submodule_search_locations or ()) or ([file] if file else []))
print("\\n" + ascii((sys.path, places)))
"""


def package_roots(name: str) -> list[Path]:
    """Where the top-level module `name` is, as folders or as files without a suffix. A package of stubs comes first."""
    command = [sys.executable, "-P", "-W", "ignore", "-c", _PROGRAM, name]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise ValueError(f"{sys.executable} failed to look for it:\n{result.stderr.strip()}")
    folders, places = ast.literal_eval(result.stdout.splitlines()[-1])
    stubs = [path for folder in folders if (path := Path(folder, f"{name}-stubs")).is_dir()]
    if places is None and not stubs:
        raise ValueError(f"{sys.executable} has no such module. Install it, or name another interpreter with --python.")
    paths = (Path(place).absolute() for place in places or ())
    return [*stubs[:1], *(path if path.is_dir() else path.with_name(path.name.partition(".")[0]) for path in paths)]
