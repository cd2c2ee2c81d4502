"""Makes a local worker into Ray's driver for one pool. Ray ends the actors when this process ends, however it does."""

import os
import signal
from threading import Thread
from typing import Any

import ray

from .. import _native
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
    address: str,
    namespace: str,
    resources: dict[str, float],
    size: int,
    folder: str,
    runtime_env: dict[str, Any],
    env: dict[str, str],
) -> tuple[str, str]:
    """Returns the name at which each connection gets an actor, and the cluster's address. A `size` of 0 always fits."""
    cluster.join(address, namespace, folder, {**runtime_env, "env_vars": {**runtime_env.get("env_vars", {}), **env}})
    # Ray has set a handler that would end the driver while the host drains its calls.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if size:
        cluster.check_capacity(resources, size)
    workers = ray.remote(**actor_options(resources))(actor.Worker)
    origins = [folder, os.path.realpath(folder)]

    def start_actor(variables: dict[str, str]) -> Any:
        name = f"tensorspan-{os.urandom(8).hex()}"
        own = {"runtime_env": {"env_vars": variables}} if variables else {}
        return workers.options(name=name, **own).remote(origins)

    name = _native.random_server_name()
    listener = _native.listen(name)

    def accept() -> None:
        while listener:
            if _native.wait_for_input((listener,), None) and (control := listener.accept()):
                Thread(target=Relay(control, start_actor).run, name="tensorspan-relay", daemon=True).start()

    Thread(target=accept, name="tensorspan-gateway", daemon=True).start()
    return name, ray.get_runtime_context().gcs_address
