"""Joins a cluster as its driver, and fails early where Ray would wait."""

import math
import os
import socket
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private.state import available_resources_per_node

from .._errors import TensorspanError

_DIAL_TIMEOUT = 5.0
_EXCLUDES = ["node_modules/", ".git/", ".venv/", "venv/", "__pycache__/"]
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        problem = f'Expected ray.address to be "host:port", "auto" or "local", but got {address!r:.100}.'
        raise TensorspanError("ERR_INVALID_ARGUMENT", problem)
    try:
        try:
            socket.create_connection((host, port), _DIAL_TIMEOUT).close()
        except ConnectionRefusedError:
            if host not in ("localhost", "127.0.0.1", "::1"):
                raise
            # Ray takes these to mean this machine's own address, which may be the only one that the head listens on.
            socket.create_connection((ray.util.get_node_ip_address(), port), _DIAL_TIMEOUT).close()
    except (OSError, UnicodeError) as error:
        advice = "Check the address, and that `ray start --head` is running there."
        raise TensorspanError("ERR_CONNECT", f"No Ray cluster answers at {address}: {error}. {advice}") from None


def join(address: str, namespace: str, folder: str, runtime_env: dict[str, Any]) -> None:
    """Uploads `folder` and this package, once, so that a replacement runs the same code as the first workers."""
    if address not in ("auto", "local"):
        _check_reachable(address)
    shipped = {
        **runtime_env,
        "working_dir": folder,
        "py_modules": [*runtime_env.get("py_modules", ()), _PACKAGE],
        "excludes": [*_EXCLUDES, *runtime_env.get("excludes", ())],
    }
    extra: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, namespace=namespace, runtime_env=shipped, logging_level="error", **extra)
    except (ConnectionError, TimeoutError) as error:
        raise TensorspanError("ERR_CONNECT", f"Cannot join the Ray cluster at {address}: {error}") from None
    except Exception as error:
        problem = f"Cannot join the Ray cluster at {address}, and ship {folder} to it: {error}"
        raise TensorspanError("ERR_SETUP", problem) from None


def _listed(resources: dict[str, float]) -> str:
    named = (f"{name}: {amount:g}" for name, amount in sorted(resources.items()) if not name.startswith("node:_"))
    return "{ " + ", ".join(named) + " }"


def _room_in(nodes: list[dict[str, float]], resources: dict[str, float]) -> float:
    """How many workers fit in nodes that have these amounts."""
    needs = {name: amount for name, amount in resources.items() if amount > 0}
    if not needs:
        return math.inf
    # Ray counts in ten-thousandths, and 1 / 0.1 must be 10.
    return sum(min(int(node.get(name, 0) / amount + 1e-6) for name, amount in needs.items()) for node in nodes)


def has_room(resources: dict[str, float]) -> bool:
    """Whether one more worker fits in what is free now."""
    return _room_in(list(available_resources_per_node().values()), resources) >= 1


def check_capacity(resources: dict[str, float], size: int) -> None:
    """Checks the pool against all that the nodes have, since what other jobs are using may yet come free."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    room = _room_in(nodes, resources)
    if room >= size:
        return
    needs = {name: amount for name, amount in resources.items() if amount > 0}
    problem = (
        f"The Ray cluster has room for {room} workers with {_listed(needs)}, but the pool's size is {size}."
        if room
        else f"No node of the Ray cluster has {_listed(needs)}."
    )
    kinds = "; ".join(map(_listed, nodes[:8])) + ("; ..." if len(nodes) > 8 else "")
    advice = "If the cluster grows on demand, set ray.waitForNodes."
    raise TensorspanError("ERR_INVALID_ARGUMENT", f"{problem} Its nodes have {kinds}. {advice}")
