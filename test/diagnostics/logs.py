import atexit
import logging
import logging.config
import os
import sys
import threading
import time
import warnings

log = logging.getLogger(__name__)
log.info("imported")


def say(text="hello"):
    log.debug("too quiet")
    log.info("%s, %d", text, 7, extra={"user": {"id": 1}})
    return sys._getframe().f_lineno - 1


def warn(text):
    warnings.warn(text, FutureWarning, stacklevel=1)


def fail():
    try:
        int("x")
    except ValueError:
        log.exception("it failed")


class Unprintable:
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def awkward():
    cycle = []
    cycle.append(cycle)
    extra = {"object": Unprintable(), "cycle": cycle, "big": 2**70, "binary": bytes(1 << 16), "__proto__": 1}
    log.warning("extra", extra=extra)
    log.warning("lone \ud800")
    log.warning(Unprintable())
    # Python's own handlers would report this mistake on stderr.
    log.info("%d", "no number")


def flood(count, size=0):
    for index in range(count):
        log.info("%d %s", index, "x" * size)


def flood_until(path, size):
    """The file's size is how many records have been logged."""
    with open(path, "wb", buffering=0) as progress:
        while True:
            log.info("x" * size)
            progress.write(b".")


def from_thread():
    threading.Timer(0.01, log.info, ["between calls"]).start()


def flood_from_thread():
    threading.Thread(target=flood, args=(10**12, 10_000), daemon=True).start()


def at_exit(count):
    atexit.register(flood, count, 1000)


def sleep_logging():
    try:
        log.info("sleeping")
        time.sleep(60)
    finally:
        log.info("cleaning up")


def crash():
    log.error("last words")
    os._exit(3)


def fork():
    if (child := os.fork()) == 0:
        log.warning("from the child")
        warn("the child's warning")
        os._exit(0)
    os.waitpid(child, 0)
    log.info("from the parent")


def configure(level):
    logging.basicConfig(level=level)
    log.debug("debug")
    log.info("info")
    logging.error("error")


def configure_handlers(path):
    handlers = {
        "file": {"class": "logging.FileHandler", "filename": path},
        "stderr": {"class": "logging.StreamHandler", "formatter": "mine"},
    }
    config = {"version": 1, "formatters": {"mine": {"format": "mine: %(message)s"}}, "handlers": handlers}
    logging.config.dictConfig({**config, "root": {"level": "DEBUG", "handlers": list(handlers)}})
    logging.getLogger("later").debug("configured")


def capture_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warn("caught")
    logging.captureWarnings(True)
    warn("captured")
    return len(caught)


def libraries():
    import torch._logging  # noqa: F401
    import transformers

    for name in ("torch._dynamo.utils", "transformers.models"):
        logging.getLogger(name).warning("from %s", name)
    return [logging.getLogger(name).propagate for name in ("torch", transformers.__name__)]
