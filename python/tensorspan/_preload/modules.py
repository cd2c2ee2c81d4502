"""Imports the modules in the template, and makes each fork like a worker that had imported them itself."""

import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from .. import _native
from .._bridge.calls.targets import Targets
from .._bridge.memory_reports import leave_out_preloaded_memory
from .descriptors import Descriptors, open_descriptors
from .random_streams import RandomStreams
from .resources import Resources, refuse_unshareable
from .thread_counts import ThreadCounts
from .threads import Threads
from .watch import ImportWatch

_WHILE_IMPORTING = {
    # Otherwise a batch starts a pool of threads that nothing ends, and tokenizers turns its threads off in each fork.
    "TOKENIZERS_PARALLELISM": "false",
    # Otherwise `torch.cuda.is_available()` starts CUDA.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class PreloadedModules:
    def __init__(self, names: list[str], targets: Targets, announce: Callable[[str], None]) -> None:
        """Raises what an import raises, and `ERR_UNSUPPORTED` for a module that has done what a fork would break."""
        template, earlier_descriptors = os.getpid(), open_descriptors()
        self._earlier_variables = dict(os.environ)
        os.environ.update(_WHILE_IMPORTING)
        with ImportWatch() as watch:
            threads, self._counts, self._streams = Threads(watch), ThreadCounts(watch), RandomStreams(watch)
            for name in names:
                announce(name)
                targets.module(name)
                if os.getpid() != template:
                    os._exit(0)
                threads.note_import(name)
                instances = refuse_unshareable(name)
        for name, value in _WHILE_IMPORTING.items():
            if os.environ.get(name) == value:
                _set_variable(name, self._earlier_variables.get(name))
        self._counts.end_numexpr_threads()
        threads.end_or_refuse()
        self._streams.plan(instances.of)
        self._resources = Resources(instances)
        self._descriptors = Descriptors(open_descriptors() - earlier_descriptors, instances.of(io.FileIO))
        # Each worker would write these bytes again.
        for kind in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            for file in instances.of(kind):
                with suppress(OSError, ValueError):
                    file.flush()
        _native.flush_c_streams()
        del instances
        _import_converters()
        # A collection writes to each object that it visits, which would give each worker its own copy of their pages.
        gc.freeze()
        _native.prepare_pages_for_forks()
        leave_out_preloaded_memory()

    def renew_in_worker(self, variables: dict[str, str]) -> None:
        """`variables` are this worker's own. As in a spawned worker, what a module has set comes after them."""
        changed = {
            name: value
            for name, value in variables.items()
            if value != os.environ.get(name) == self._earlier_variables.get(name)
        }
        os.environ.update(changed)
        self._descriptors.renew_in_worker()
        _native.own_inherited_memory()
        self._resources.renew_in_worker()
        self._streams.renew_in_worker()
        self._counts.set_in_worker(changed)

    def free_in_template(self) -> None:
        self._resources.free_in_template()


def _import_converters() -> None:
    """Each worker would otherwise import these at its first array."""
    if "numpy" in sys.modules:
        from .._arrays import _numpy  # noqa: F401
    if "torch" in sys.modules:
        from .._arrays import _torch  # noqa: F401
