"""`plot_forest` and `plot_curves` draw the tables' values, with no clipped text."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import cbook, pyplot
from numpy.testing import assert_allclose

import rocformula as rf

NAMES = [
    "CA125",
    "_cost_$5_to_$10",
    r"$\frac$",
    "Soluble urokinase receptor in plasma " * 2,
    "x" * 60,
]


@pytest.fixture(scope="module")
def heart():
    return rf.datasets.load_heart().eval("D = num > 0")


def simulate_results(count):
    rng, status = np.random.default_rng(0), np.repeat([0, 1], 40)
    names = [f"{NAMES[k % len(NAMES)]}{k}" for k in range(count)]
    return {name: rf.accuracy(rng.normal(size=80) + status, status) for name in names}


def get_unescaped_texts(texts):
    assert not any(cbook.is_math_text(text.get_text()) for text in texts)
    return [t.get_text().replace(r"\$", "$").lstrip("\N{ZERO WIDTH SPACE}") for t in texts]


def assert_legible(figure, texts):
    figure.canvas.draw()
    boxes = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 40])
def test_plot_forest_draws_every_row(count):
    rows = {
        name: results.conf_int().loc[["hum"]] for name, results in simulate_results(count).items()
    }
    table = pd.concat(rows).assign(pvalue=1e-5, qvalue=0.02)
    ax = rf.plot_forest(table, null=0.5)
    assert_legible(ax.figure, [*ax.get_yticklabels(), *ax.texts, ax.xaxis.label])
    assert ax.bbox.width > 3 * ax.figure.dpi
    assert ["".join(w.split()) for w in get_unescaped_texts(ax.get_yticklabels())] == [
        "".join(n.split()) for n in rows
    ]
    null, points = ax.lines
    assert null.get_xdata() == [0.5, 0.5]
    assert_allclose(points.get_xydata().T, [table["estimate"], ax.get_yticks()])
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], table[["ci_lower", "ci_upper"]]
    )
    first = "{estimate:.3f} [{ci_lower:.3f}, {ci_upper:.3f}]".format(**table.iloc[0])
    assert {first, "<0.001", "0.020"} < set(get_unescaped_texts(ax.texts))
    assert ax.yaxis_inverted()


def test_plot_forest_labels_rows_by_varying_columns(heart):
    first, second = (
        rf.LocationScale.from_formula(f"{m} ~ age * D", heart).fit() for m in ("chol", "thalach")
    )
    at = {"age": [50, 60]}
    ages, numbers = ["age = 50", "age = 60"], {"estimate": [1, 2], "ci_lower": 0, "ci_upper": 3}
    for table, names, n_lines in [
        (first.roc(at, 0.1), ages, 1),
        (first.compare(second, at), ages, 2),
        (
            pd.concat({"a": first.auc(at), "b": second.auc(at)})[1:3],
            ["a, age = 60", "b, age = 50"],
            1,
        ),
        ({"study": ["A", "B"], **numbers}, ["A", "B"], 1),
        (pd.DataFrame(numbers, index=[7, 3]), ["7", "3"], 1),
    ]:
        ax = rf.plot_forest(table)
        assert (get_unescaped_texts(ax.get_yticklabels()), len(ax.lines)) == (names, n_lines)


def test_plot_forest_missing_or_infinite_limits_render():
    table = {
        "estimate": [2e-9, None, 1e-9],
        "ci_lower": [1e-9, None, None],
        "ci_upper": [np.inf, None, None],
    }
    ax = pyplot.subplot()
    assert rf.plot_forest(table | {"pvalue": [0.5, None, None]}, xlabel="ng", ax=ax) is ax
    assert get_unescaped_texts(ax.texts)[1:] == [
        "2.000e−09 [1.000e−09, ∞]",
        "not estimated",
        "1.000e−09",
        "p",
        "0.500",
        "",
        "",
    ]
    assert ax.lines[-1].get_xdata() == [ax.get_xlim()[1]]
    assert ax.get_xlim()[1] < 3e-9


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 40])
def test_plot_curves_uses_distinct_styles_without_overlap(count):
    results = simulate_results(count)
    ax = rf.plot_curves(results, alpha=0.1)
    legend, lines = ax.get_legend(), ax.lines[1:]
    assert_legible(
        ax.figure, [*legend.get_texts(), legend.get_title(), ax.xaxis.label, ax.yaxis.label]
    )
    assert ax.bbox.width > 4 * ax.figure.dpi
    assert legend.get_title().get_text() == "AUC [90% CI]"
    assert len({(line.get_color(), str(line._unscaled_dash_pattern)) for line in lines}) == count
    for (name, result), line, text in zip(
        results.items(), lines, get_unescaped_texts(legend.get_texts()), strict=True
    ):
        numbers = "{estimate:.3f}[{ci_lower:.3f},{ci_upper:.3f}]".format(
            **result.conf_int(0.1).loc["hum"]
        )
        assert "".join(text.split()) == f"{''.join(name.split())}:{numbers}"
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(result.hum)
        assert not legend.get_window_extent().count_contains(
            ax.transData.transform(line.get_xydata())
        )


def test_plot_curves_any_result_matches_auc(heart):
    by_age = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
    unconditional = rf.CQR.from_formula("oldpeak ~ D", heart).fit()
    grades = rf.accuracy(heart["oldpeak"], heart["num"].clip(0, 2))
    options = {"status": "stage", "order": [0, 1, 2], "direction": "lower"}
    staged_data = heart.assign(stage=heart["num"].clip(0, 2))
    ordinal = rf.CQR.from_formula("thalach ~ age * stage", staged_data, **options).fit()
    pairs = [ordinal.pair(k, k + 1).adjusted_auc() for k in (0, 1)]
    at = {"age": [50, 60]}
    for results, covariates, names, areas in [
        (
            {"a": by_age, "b": unconditional},
            None,
            ["a (adjusted)", "b"],
            [by_age.adjusted_auc(), unconditional.auc()],
        ),
        (
            {"a": by_age, "b": unconditional},
            at,
            ["a, age = 50", "a, age = 60", "b"],
            [by_age.auc(at), unconditional.auc()],
        ),
        ({"a": ordinal}, None, ["a, stage 0 vs stage 1", "a, stage 1 vs stage 2"], pairs),
        ({1: grades}, None, ["1, num 0 vs num 1", "1, num 1 vs num 2"], [grades.conf_int()[3:]]),
    ]:
        ax, table = rf.plot_curves(results, covariates), pd.concat(areas)
        numbers = map(
            "{0.estimate:.3f} [{0.ci_lower:.3f}, {0.ci_upper:.3f}]".format, table.itertuples()
        )
        assert get_unescaped_texts(ax.get_legend().get_texts()) == list(
            map("{}: {}".format, names, numbers)
        )
        drawn_areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in ax.lines[1:]]
        assert_allclose(drawn_areas, table["estimate"], atol=2e-3)


def test_plots_invalid_input_raises(heart):
    score = rf.accuracy(heart["chol"], heart["D"])
    table, fit = score.conf_int(), rf.LocationScale.from_formula("chol ~ age * D", heart).fit()
    for call, message in [
        (lambda: rf.plot_forest(score), "takes a table"),
        (lambda: rf.plot_forest(table[["estimate"]]), "lacks 'ci_lower', 'ci_upper'"),
        (lambda: rf.plot_forest(table[:0]), "has 0 rows"),
        (lambda: rf.plot_forest(pd.concat([table] * 51)), "holds 1 to 200"),
        (lambda: rf.plot_forest(table.assign(estimate="high")), "'estimate' must be"),
        (lambda: rf.plot_forest(table * np.nan), "No row"),
        (lambda: rf.plot_forest(table, null="chance"), "null= must be"),
        (lambda: rf.plot_curves([score]), "a dict of results"),
        (lambda: rf.plot_curves({"a": table}), "'a' must be a result"),
        (lambda: rf.plot_curves(dict.fromkeys(range(41), score)), "41 curves"),
        (lambda: rf.plot_curves({"a": score}, {"age": 50}), "at= would have no effect"),
        (lambda: rf.plot_curves({"a": fit}, {"age": 50, "sex": 1}), "at= has 'sex'"),
        (lambda: rf.plot_curves({"a": fit}, {"age": np.nan}), "age"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert not pyplot.get_fignums()


def test_plot_forest_infers_null_value(heart):
    names = ["oldpeak", "thalach", "chol"]
    binary, multiclass = (
        rf.screen(heart, status, markers=names) for status in ("D", heart["num"].clip(0, 2))
    )
    pairs = rf.compare({name: rf.accuracy(heart[name], heart["D"]) for name in names}).pairs
    for table, null, xlabel in (
        (binary[:2], 0.5, "AUC"),
        (multiclass, 1 / 6, "HUM"),
        (pairs, 0, "Difference"),
    ):
        ax = rf.plot_forest(table)
        assert (ax.lines[0].get_xdata()[0], ax.get_xlabel()) == (null, xlabel)
        assert get_unescaped_texts(ax.get_yticklabels()) == table.index.tolist()


def test_plot_curves_combination_uses_cross_validation():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 12))).add_prefix("m").assign(D=np.arange(60) % 2)
    panel = rf.MarkerCombination.from_formula("D ~ .", noise).fit(method="normal")
    ax = rf.plot_curves({"Panel": panel})
    row, legend, line = panel.validate().conf_int().loc["hum"], ax.get_legend(), ax.lines[1]
    assert legend.get_title().get_text() == "Cross-validated AUC [95% CI]"
    assert get_unescaped_texts(legend.get_texts()) == [
        f"Panel: {row.estimate:.3f} [{row.ci_lower:.3f}, {row.ci_upper:.3f}]"
    ]
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(row.estimate, abs=0.03)
    assert row.estimate < panel.hum - 0.1
