"""What the host runs to start a worker. It reports on old interpreters too, so it keeps to their syntax."""

import os
import sys


def report(**fields: object) -> None:
    """Tells the host why the worker cannot start, and so must do without the extension."""
    import json

    # The control socket is the first that the process inherits after its three standard streams.
    os.write(3, json.dumps(fields).encode() + b"\n")


def main() -> None:
    if sys.version_info[:2] < (3, 11):
        report(tooOld=sys.version.split()[0])
        return
    if "t" in getattr(sys, "abiflags", ""):
        report(freeThreaded=sys.version.split()[0])
        return
    from importlib.util import find_spec

    # Python put this file's folder first, where its modules would hide others, as `torch` would.
    here = os.path.dirname(os.path.abspath(__file__))
    real = os.path.realpath(here)
    sys.path[:] = [os.path.dirname(here)] + [entry for entry in sys.path if os.path.realpath(entry) != real]

    missing = [module for module in ("zmq", "msgspec") if find_spec(module) is None]
    if missing:
        report(missing=missing + [module for module in ("numpy", "ml_dtypes") if find_spec(module) is None])
        return
    try:
        import tensorspan._native  # noqa: F401
    except ImportError as error:
        report(notBuilt=str(error))
        return

    if sys.argv[2:] == ["template"]:
        from tensorspan._preload.template import run
    else:
        from tensorspan._bridge.worker import run

    run(sys.argv[1])


# The `spawn` start method of multiprocessing runs this file again, under another name.
if __name__ == "__main__":
    main()
