"""Templates for contributors: a new measure of accuracy, and a new type of outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf
from rocformula._core.design.outcome import Outcome
from rocformula._core.inference.comparison import Comparable, Estimand, compare_estimands
from rocformula._core.inference.hypothesis_tests import NO_DIFFERENCE
from rocformula._core.inference.intervals import compute_wald_interval
from rocformula._core.inference.model import get_conditionals
from rocformula._data.columns import read_numbers
from rocformula._data.outcomes import OutcomeReader


def simulate_data(seed):
    rng, status = np.random.default_rng(seed), np.arange(200) % 2
    x, a, b = np.outer([0, 1.5, 1], status) + rng.normal(size=(3, 200))
    return pd.DataFrame({"a": a, "b": b, "x": x, "D": status, "p": rng.uniform(0.4, 1, 200)})


def fit_panel(data, **options):
    return rf.MarkerCombination.from_formula("D ~ a + b", data, **options).fit("normal")


@dataclass(frozen=True)
class MarginAUC(Comparable):
    """P(case > control + margin). A `Comparable` is a `Measure` that implements `linearize`."""

    margin: float

    def compute_probability(self, controls, cases):
        return controls.compute_mean(cases.sf(controls.get_atoms() + self.margin)[0])

    def compute_value(self, model):
        return self.compute_probability(*get_conditionals(model, self.at))

    def linearize(self, model):
        controls, cases = classes = get_conditionals(model, self.at)
        # The derivatives in the mass of each atom, and in the parameters of any regression.
        by_control = cases.sf(controls.get_atoms() + self.margin)[0]
        by_case = 1 - controls.sf(cases.get_atoms() - self.margin)[1]
        gradient = model.compute_gradient(
            self.compute_probability, classes, lambda: 0.3 * controls.robust_std, 0.3
        )
        influence = model.compute_influence([(controls, by_control), (cases, by_case)], gradient)
        return self.compute_value(model), influence

    def compute_interval(self, model, z):
        value, influence = self.linearize(model)
        return compute_wald_interval(value, influence.std_err[:, None], z)


def test_new_measure_works_on_every_result():
    def build_estimand(results, at, margin):
        curves = results.__comparand__().get_estimand(at)
        return Estimand(curves.inference, MarginAUC(curves.grid.at, margin))

    data = simulate_data(0)
    baseline = build_estimand(rf.accuracy("b", "D", data=data), None, 0.5)
    baseline_value = np.greater.outer(data["b"].values[1::2], data["b"].values[::2] + 0.5).mean()
    for results, at in [
        (rf.CQR.from_formula("a ~ x * D", data).fit(curve="empirical"), {"x": 1}),
        (rf.accuracy("a", "D", data=data), None),
        (fit_panel(data).validate(), None),
        (fit_panel(simulate_data(1)).validate(data), None),
    ]:
        # With no margin it is the AUC, which a validated panel averages over its folds.
        inference, measure = build_estimand(results, at, 0)
        actual, auc = measure.estimate(inference, 0.05), results.auc(at).iloc[0]
        assert actual.estimate.item() == pytest.approx(auc["estimate"], abs=0.005)
        assert actual.std_err.item() == pytest.approx(auc["std_err"], rel=0.05)
        assert actual.ci_lower < actual.estimate < actual.ci_upper

        estimand = build_estimand(results, at, 0.5)
        first, _, difference, _ = compare_estimands(estimand, baseline, True, 0.05, NO_DIFFERENCE)
        assert first < actual.estimate
        assert_allclose(difference.estimate, first - baseline_value)
        assert 0 < difference.ci_lower < difference.estimate


@dataclass(frozen=True, eq=False)
class TwoPhaseOutcome(Outcome):
    """Classes that were observed with known probabilities. It is also the `OutcomeFit`."""

    probabilities: np.ndarray

    needs_model = True
    row_fields = ("class_codes", "probabilities")

    def fit(self, design, marker, covariates):
        return self

    @property
    def observed_only(self):
        return self

    @property
    def class_weights(self):
        return self.class_indicators / self.probabilities

    def propagate_influence(self, gradient):
        return np.einsum("gkn,gn->kn", gradient, self.class_weights)


@dataclass
class TwoPhaseReader(OutcomeReader):
    """Reads the probabilities from the column `p`, and keeps the rows of unknown class."""

    frame: pd.DataFrame

    keeps_unknown = True

    def read_columns(self, rows, class_name):
        return {"p": read_numbers(rows.take(self.frame["p"]), "p")}

    def build_outcome(self, class_codes, labels, columns, marker_names):
        return TwoPhaseOutcome(class_codes, len(labels.levels), columns["p"])


def test_new_outcome_reaches_every_entry_point(monkeypatch):
    def tabulate_aucs(data, **options):
        tables = [
            rf.accuracy("a", "D", data=data, **options).auc(),
            rf.screen(data, markers=["a", "b"], **options),
            fit_panel(data, **options).validate(cv=data.index // 2 % 3).auc(),
        ]
        for model in rf.CQR, rf.LocationScale, rf.TransformationModel:
            tables.append(model.from_formula("a ~ x * D", data, **options).fit().auc({"x": 1}))
        return pd.concat(tables)

    data = simulate_data(0)
    data["D"] = data["D"].where(np.random.default_rng(1).random(200) < data["p"])
    expected = tabulate_aucs(data.dropna().eval("w = 1 / p"), weights="w")

    monkeypatch.setattr(
        "rocformula._data.study.create_outcome_reader",
        lambda _, frame, *args: TwoPhaseReader(frame),
    )
    actual = tabulate_aucs(data)
    assert_allclose(actual["estimate"], expected["estimate"], atol=2e-4)
    assert_allclose(actual["std_err"], expected["std_err"], rtol=0.05)
