"""Three or more classes, against a linear program, brute force and closed forms."""

import itertools
import math
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse, stats

import rocformula as rf

AT = {"X": [0.5, 1.5]}
ERRORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n),
}


def simulate_ordinal_data(sizes=(30, 30, 30), errors="normal", seed=0):
    rng = np.random.default_rng(seed)
    grade = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.uniform(0, 2, len(grade))
    marker = x + grade * (0.5 + x / 2) + ERRORS[errors](rng, len(grade))
    ids = pd.Series(grade).groupby(grade).cumcount() // 2 * len(sizes) + grade
    return pd.DataFrame({"T": marker, "X": x, "D": grade, "id": ids, "w": 1 + ids % 3})


def fit_ordinal(data, formula="T ~ X * D", **options):
    order = sorted(data["D"].unique().tolist())
    return rf.CQR.from_formula(formula, data, **{"order": order} | options).fit(curve="empirical")


def shift_markers(results, data, x):
    """Return each class's markers, shifted along its fitted line to X = `x`."""
    shifted = results.resid + results.predict(data.assign(X=x))[0.5]
    shifted += results.fittedvalues - results.predict(data)[0.5]
    return [part.round(9).to_numpy() for _, part in shifted.groupby(data["D"])]


def compute_brute_force_hum(class_markers):
    ordered = (t for t in itertools.product(*class_markers) if list(t) == sorted(t))
    credit = sum(1 / math.prod(map(math.factorial, Counter(t).values())) for t in ordered)
    return credit / math.prod(map(len, class_markers))


@pytest.mark.parametrize("sizes", [(20, 20, 20), (25, 6, 12, 9)])
@pytest.mark.parametrize("errors", ERRORS)
def test_fit_matches_linear_program(sizes, errors):
    data, levels = simulate_ordinal_data(sizes, errors), np.arange(1, 10) / 10
    indicators = np.eye(len(sizes))[data["D"]]
    slopes = np.column_stack([data["X"], indicators[:, 1:] * data[["X"]].to_numpy()])
    design = np.hstack([np.tile(slopes, (9, 1)), np.kron(np.eye(9), indicators)])
    tau, identity = levels.repeat(len(data)), sparse.eye(len(design))
    solution = optimize.linprog(
        np.concatenate([np.zeros(design.shape[1]), tau, 1 - tau]),
        A_eq=sparse.hstack([design, identity, -identity]),
        b_eq=np.tile(data["T"], 9),
        bounds=[(None, None)] * design.shape[1] + [(0, None)] * 2 * len(design),
    )
    results = fit_ordinal(data)
    assert_allclose(results.objective, solution.fun, rtol=1e-9)
    assert_allclose(results.params[: len(sizes)], solution.x[: len(sizes)], atol=1e-6)


@pytest.mark.parametrize("sizes", [(14, 12, 13), (12, 5, 8, 6)])
@pytest.mark.parametrize("tied", [False, True])
def test_indices_match_brute_force(sizes, tied):
    data = simulate_ordinal_data(sizes, "skewed")
    data = data.assign(T=data["T"].round(), X=(2 * data["X"]).round() / 2) if tied else data
    results = fit_ordinal(data, limits=None)
    for row, x in enumerate(AT["X"]):
        class_markers = shift_markers(results, data, x)
        areas = [compute_brute_force_hum(pair) for pair in itertools.pairwise(class_markers)]
        actual = [method(AT)["estimate"][row] for method in (results.hum, results.pa, results.pm)]
        assert_allclose(
            actual, [compute_brute_force_hum(class_markers), np.mean(areas), min(areas)], atol=1e-12
        )
        assert_allclose(
            results.pair(0, 2).auc(AT)["estimate"][row],
            compute_brute_force_hum(class_markers[:3:2]),
        )


@pytest.mark.parametrize("reference", [0, 2])
def test_adjusted_hum_averages_nonreference_rows(reference):
    results = fit_ordinal(data := simulate_ordinal_data(), reference=reference)
    conditional = results.hum(data.loc[data["D"] != reference, ["X"]])["estimate"]
    assert_allclose(results.adjusted_hum()["estimate"], conditional.mean())
    assert f"D = {reference}" in results.summary().tables[0].loc["Reference", "value"]
    assert_allclose(results.hum(AT)["estimate"], fit_ordinal(data).hum(AT)["estimate"])


def test_binormal_hum_matches_quadrature():
    data = simulate_ordinal_data()
    model = rf.LocationScale.from_formula("T ~ X * D", data, order=[0, 1, 2])
    lines = [np.polyfit(part["X"], part["T"], 1, full=True) for _, part in data.groupby("D")]
    low, middle, high = (stats.norm(c.sum(), np.sqrt(rss[0] / 28)) for c, rss, *_ in lines)
    volume = integrate.quad(lambda t: low.cdf(t) * middle.pdf(t) * high.sf(t), -10, 15)[0]
    assert_allclose(model.fit(curve="binormal").hum({"X": 1})["estimate"], volume, atol=2e-3)


@pytest.mark.parametrize("sizes", [(12, 12, 12), (12, 4, 9, 7)])
def test_threshold_maximizes_correct_rates(sizes):
    results = fit_ordinal(data := simulate_ordinal_data(sizes, "skewed"))
    class_markers, table = (
        shift_markers(results, data, 1),
        results.threshold({"X": 1}, criterion="youden"),
    )

    def compute_correct_rates(cutoffs):
        return [
            np.mean(np.searchsorted(cutoffs, g, "right") == k) for k, g in enumerate(class_markers)
        ]

    candidates = np.append(np.sort(np.concatenate(class_markers)), np.inf)
    cutoff_sets = itertools.combinations_with_replacement(candidates, len(sizes) - 1)
    correct = [table["correct_earlier"][0], *table["correct_later"]]
    assert_allclose(correct, compute_correct_rates(table["estimate"]))
    assert_allclose(
        sum(correct), max(sum(compute_correct_rates(cutoffs)) for cutoffs in cutoff_sets)
    )


@pytest.mark.parametrize("design", [{}, {"groups": "id", "weights": "w"}])
def test_intercept_only_matches_accuracy(design):
    data = simulate_ordinal_data(errors="skewed").assign(T=lambda frame: frame["T"].round(1))
    results, expected = (
        fit_ordinal(data, "T ~ 1", **design),
        rf.accuracy("T", "D", data=data, **design),
    )
    for name in "hum", "pa", "pm":
        actual = getattr(results, name)().loc[0, ["estimate", "std_err"]].astype(float)
        assert_allclose(actual, [getattr(expected, name), expected.bse[name]], rtol=0.02)


def test_two_class_order_matches_binary_fit(config, data):
    binary, ordered = config.fit(data), config.fit(data, order=[0, 1])
    at = AT if binary.df_model else None
    for method in ordered.hum, ordered.pa, ordered.pm, ordered.pair(0, 1).auc:
        pd.testing.assert_frame_equal(method(at), binary.auc(at))
    pd.testing.assert_frame_equal(ordered.adjusted_hum(), binary.adjusted_auc())


def stack_estimates(results, order=(0, 1, 2)):
    at = AT if results.df_model else None
    pair = results.pair(*order[1:])
    tables = [method(at) for method in (results.hum, results.pa, results.pm, pair.auc)]
    tables += [results.adjusted_hum(), results.threshold(at, criterion="youden"), pair.roc(at, 0.2)]
    tables += [results.contrast({"X": 1.5}, {"X": 0.5}, measure="pa")] if at else []
    return pd.concat(tables)[["estimate", "std_err", "ci_lower", "ci_upper"]].to_numpy()


def test_any_model_ignores_row_order_and_round_trips(config):
    data = simulate_ordinal_data(errors="skewed")
    results = config.fit(data, order=[0, 1, 2])
    expected = stack_estimates(results)
    assert (expected[:, 2] <= expected[:, 0]).all()
    assert (expected[:, 0] <= expected[:, 3]).all()
    assert "Hypervolume" in results.summary().as_text()
    names = ["none", "mild", "severe"]
    perturbed = data.sample(frac=1, random_state=0).assign(
        D=lambda frame: np.take(names, frame["D"])
    )
    loaded = pickle.loads(pickle.dumps(config.fit(perturbed, order=names)))
    assert_allclose(stack_estimates(loaded, names), expected, rtol=1e-4, atol=1e-4)


def test_pair_round_trip_preserves_classes():
    pair = fit_ordinal(simulate_ordinal_data()).pair(2, 1)
    loaded = pickle.loads(pickle.dumps(pair))
    assert loaded.summary().as_text() == pair.summary().as_text()
    assert_allclose(pair.auc(AT)["estimate"], loaded.pair(1, 2).auc(AT)["estimate"])
    loaded.remove_data()
    pd.testing.assert_series_equal(loaded.bse, pair.bse)


def test_auto_curve_heteroscedastic_marker_is_corrected():
    data = simulate_ordinal_data((400, 400, 400))
    skewed = data.assign(T=np.exp(data["T"] + data["X"]))
    results = rf.CQR.from_formula("T ~ X * D", skewed, order=[0, 1, 2]).fit()
    expected = fit_ordinal(data).hum(AT)["estimate"]
    assert results.curve == "local"
    assert_allclose(results.hum(AT)["estimate"], expected, atol=0.025)
    assert (fit_ordinal(skewed).hum(AT)["estimate"] - expected).abs().max() > 0.1


@pytest.mark.parametrize(
    ("name", "formula", "order", "objective", "at", "volumes"),
    [
        (
            "ovarian_eoc.csv",
            "CA125 ~ Age * Q('D.full')",
            {"D.full": [1, 2, 3]},
            979.706675,
            {"Age": [45, 55, 65]},
            [0.602654, 0.584968, 0.561562],
        ),
        (
            "mouse_neurons.csv",
            "Lamp5_cpm ~ age_days * subclass_label",
            {"subclass_label": ["L4", "L5 PT", "L2/3 IT"]},
            1369099.951042,
            {"age_days": [54, 60, 66]},
            [0.435487, 0.429946, 0.423533],
        ),
    ],
)
def test_hum_public_data_matches_reference(
    read_shared_csv, name, formula, order, objective, at, volumes
):
    ((status, grades),) = order.items()
    model = rf.CQR.from_formula(
        formula, read_shared_csv(name), status=status, order=grades, limits=None
    )
    results = model.fit(curve="empirical")
    assert_allclose(results.objective, objective, atol=1e-5)
    assert_allclose(results.hum(at)["estimate"], volumes, atol=1e-6)


def test_plots_match_tables():
    results = fit_ordinal(simulate_ordinal_data())
    x, y = results.plot_hum("X").lines[0].get_data()
    assert_allclose(y, results.hum({"X": x})["estimate"])
    assert len(results.plot_roc({"X": 1}, interval=None).get_legend().texts) == 2
    assert (
        "D 1 | D 2"
        in results.plot_threshold("X", criterion="youden").get_legend_handles_labels()[1]
    )
    volume = results.hum({"X": 1})["estimate"].item()
    assert f"HUM {volume:.3f}" in results.plot_surface({"X": 1}).get_title()
    assert len(results.plot_quantiles("X").collections) == 3
    assert len(results.plot_diagnostics()[1].collections) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: rf.CQR.from_formula("T ~ X", data), "order="),
        (lambda data: fit_ordinal(data, order=[0, 1]), "not in order="),
        (lambda data: fit_ordinal(data, reference=5), "reference=5"),
        (lambda data: fit_ordinal(data, positive=2), "positive="),
        (lambda data: fit_ordinal(data).auc(AT), r"pair\(0, 1\)"),
        (lambda data: fit_ordinal(data).evaluate(1, AT), "pair"),
        (lambda data: fit_ordinal(data).contrast(AT, AT, fpr=0.1), "pair"),
        (lambda data: fit_ordinal(data).pair(1, 1), "two different"),
        (lambda data: fit_ordinal(data).plot_surface(AT), "one surface"),
        (lambda data: fit_ordinal(data).compare(fit_ordinal(data).pair(0, 1), AT), "3 grades"),
    ],
)
def test_invalid_call_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(simulate_ordinal_data())
