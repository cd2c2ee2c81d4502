"""Libraries read their number of threads as they are imported. This tells them of a worker that is to have another."""

import os
import sys
from collections.abc import Callable

from .. import _native
from .watch import ImportWatch

_SETTERS = {
    "OMP_NUM_THREADS": ["omp_set_num_threads"],
    "MKL_NUM_THREADS": ["MKL_Set_Num_Threads"],
    # NumPy's wheels and SciPy's each have a copy, with names of its own.
    "OPENBLAS_NUM_THREADS": [
        f"{start}openblas_set_num_threads{end}" for start in ("", "scipy_") for end in ("", "64_")
    ],
}


class ThreadCounts:
    def __init__(self, watch: ImportWatch) -> None:
        self._has_own_count = False
        """Whether a module has set PyTorch's count, which is also OpenMP's and MKL's."""
        self._numexpr_count: int | None = None
        watch.after_import("torch", lambda torch: watch.wrap(torch, "set_num_threads", self._set_torch_count))

    def end_numexpr_threads(self) -> None:
        """NumExpr, which pandas imports where it can, starts its threads at once. It has none for a count of 1."""
        if numexpr := sys.modules.get("numexpr"):
            self._numexpr_count = numexpr.set_num_threads(1)

    def set_in_worker(self, changed: dict[str, str]) -> None:
        """`changed` has the environment variables in which this worker differs from the template."""
        for name in changed.keys() & _SETTERS.keys():
            count = int(changed[name])
            if name == "OPENBLAS_NUM_THREADS":
                # OpenBLAS reads its variable in this way.
                count = min(count, os.cpu_count() or count)
            elif self._has_own_count:
                continue
            for setter in _SETTERS[name]:
                _native.call_in_libraries(setter, count)
        if "OMP_NUM_THREADS" in changed and not self._has_own_count and (torch := sys.modules.get("torch")):
            torch.set_num_threads(int(changed["OMP_NUM_THREADS"]))
        if self._numexpr_count is not None:
            sys.modules["numexpr"].set_num_threads(int(changed.get("NUMEXPR_NUM_THREADS", self._numexpr_count)))

    def _set_torch_count(self, set_num_threads: Callable[[int], None], count: int) -> None:
        set_num_threads(count)
        self._has_own_count = True
