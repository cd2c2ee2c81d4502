"""Makes a local worker into Ray's driver for one pool. Ray ends the actors when this process ends, however it does."""

import os
import socket
from contextlib import suppress
from threading import Thread
from typing import Any

import ray

from .._serve.address import peer_of
from . import actor, cluster
from .relay import Relay


def actor_options(resources: dict[str, float]) -> dict[str, Any]:
    custom = dict(resources)
    return {
        "num_cpus": custom.pop("CPU"),
        "num_gpus": custom.pop("GPU", None),
        "memory": custom.pop("memory", None) or None,
        "resources": custom,
        "max_concurrency": actor.THREADS,
        # A restarted actor would lack its set-up and its handles, so the pool asks Ray for a new one.
        "max_restarts": 0,
        # They would all be named `exchange`, and recording them slows each call.
        "enable_task_events": False,
    }


def start(
    address: str, resources: dict[str, float], size: int, folder: str, runtime_env: dict[str, Any], env: dict[str, str]
) -> str:
    """Returns the abstract address at which each connection gets an actor. A `size` of 0 is never too large."""
    cluster.join(address, folder, {**runtime_env, "env_vars": {**runtime_env.get("env_vars", {}), **env}})
    if size:
        cluster.check_capacity(resources, size)
    workers = ray.remote(**actor_options(resources))(actor.Worker)
    origins = [folder, os.path.realpath(folder)]

    def start_actor(variables: dict[str, str]) -> Any:
        name = f"tensorspan-{os.urandom(8).hex()}"
        own = {"runtime_env": {"env_vars": variables}} if variables else {}
        return workers.options(name=name, **own).remote(origins)

    name = f"tensorspan-ray-{os.urandom(16).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen(socket.SOMAXCONN)

    def accept() -> None:
        while True:
            with suppress(ConnectionError):
                client, _ = listener.accept()
                pid, user = peer_of(client)
                if user == os.geteuid():
                    Thread(target=Relay(client, pid, start_actor).run, name="tensorspan-relay", daemon=True).start()
                else:
                    client.close()

    Thread(target=accept, name="tensorspan-gateway", daemon=True).start()
    return name
