"""Deferred compilation of the simplex kernel, for the first small fits after an installation.

Compiling takes seconds, whereas a fit of a few hundred rows can be interpreted in a tenth of one.
Both modes run the same source, and the kernel can resume in either after any pivot.
"""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.extending import is_jitted

from rocformula._core.solver.program import simplex

_MAX_INTERPRETED_WORK = 3_000_000  # multiplications, which take about half a second
_MIN_PIVOTS = 30  # a program that the remaining work cannot advance this far is compiled at once


def _create_interpreted_kernel() -> Callable[..., int]:
    """Return the kernel as a Python function that also calls its helpers as Python functions."""
    namespace = dict(vars(simplex))
    for name, value in vars(simplex).items():
        if is_jitted(value):
            namespace[name] = FunctionType(value.py_func.__code__, namespace)
    return namespace["pivot_to_optimum"]


def _needs_compilation(kernel: Any) -> bool:
    """Return whether Numba has the kernel neither in memory nor on disk."""
    if not is_jitted(kernel) or kernel.signatures:
        return False
    directory = kernel.stats.cache_path
    return directory is None or not any(Path(directory).glob(f"*.{kernel.__name__}-*.nbi"))


class DeferredKernel:
    """Interprets pivots until `remaining_work` is spent, and then calls the compiled kernel."""

    def __init__(self, remaining_work: int) -> None:
        self.remaining_work = remaining_work
        self._interpreted = _create_interpreted_kernel()

    def run_pivots(
        self, arrays: tuple[Any, ...], max_pivots: int, work_per_pivot: int, *options: float
    ) -> int:
        """Call ``simplex.pivot_to_optimum(*arrays, max_pivots, *options)``."""
        if self.remaining_work >= _MIN_PIVOTS * work_per_pivot:
            while max_pivots and self.remaining_work > 0:
                self.remaining_work -= work_per_pivot
                max_pivots -= 1
                if (status := self._interpreted(*arrays, 1, *options)) != simplex.PAUSED:
                    return status
            if not max_pivots:
                return simplex.PAUSED
        self.remaining_work = 0
        return simplex.pivot_to_optimum(*arrays, max_pivots, *options)


KERNEL = DeferredKernel(
    _MAX_INTERPRETED_WORK if _needs_compilation(simplex.pivot_to_optimum) else 0
)
