"""Interpreted pivots reach the compiled kernel's optimum, wherever the two modes switch."""

import pytest
from numpy.testing import assert_allclose

import rocformula as rf
from rocformula._core.solver.program import startup


@pytest.mark.parametrize(("work", "is_exhausted"), [(10**9, False), (50_000, True)])
@pytest.mark.parametrize("formula", ["thalach ~ age * D", "oldpeak ~ C(cp) + age"])
def test_deferred_kernel_matches_compiled_fit(monkeypatch, formula, work, is_exhausted):
    heart = rf.datasets.load_heart().eval("D = num > 0")[:120]
    model = rf.CQR.from_formula(formula, heart, limits=None)
    monkeypatch.setattr(startup, "KERNEL", startup.DeferredKernel(0))
    expected = model.fit(curve="empirical")
    monkeypatch.setattr(startup, "_MIN_PIVOTS", 1)
    monkeypatch.setattr(startup, "KERNEL", startup.DeferredKernel(work))
    actual = model.fit(curve="empirical")
    assert (startup.KERNEL.remaining_work == 0) == is_exhausted
    assert_allclose([actual.params, actual.bse], [expected.params, expected.bse], atol=1e-10)


@pytest.mark.slow
def test_first_small_fit_compiles_nothing(run_in_subprocess, tmp_path):
    script = """
import rocformula as rf
from rocformula._core.solver.program import simplex
heart = rf.datasets.load_heart().eval("D = num > 0")
rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit().summary()
print(len(simplex.pivot_to_optimum.signatures))
"""
    assert run_in_subprocess(script, NUMBA_CACHE_DIR=str(tmp_path)) == "0"
