"""The content of `summary` and `diagnostics`, in every output format."""

import csv
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import rocformula as rf

MARKUP = ["<LOD & 5%", "=A1", "a_b^c"]


def normalize_whitespace(summary):
    return " ".join(str(summary).split())


def test_summary_lists_options_and_estimates(glucose_results):
    text = normalize_whitespace(glucose_results.summary())
    chi2 = glucose_results.tvalues["Age:Classification"] ** 2
    for expected in (
        "Cases: Classification = 2 (64 used, 0 dropped)",
        "Controls: Classification = 1 (52 used, 0 dropped)",
        "higher Glucose means disease",
        "Quantiles: 9 (0.1, 0.2, ..., 0.9)",
        f"Age:Classification 0.2574 {glucose_results.bse['Age:Classification']:.4f}",
        f"0.5 {glucose_results.params['b0[0.5]']:.2f}",
        f"does not depend on the covariates {chi2:.2f} 1",
        "spread is constant",
        f"Age = 55 {glucose_results.auc({'Age': 55})['estimate'].item():.3f}",
    ):
        assert expected in text
    assert max(map(len, str(glucose_results.summary()).splitlines())) == 80


def test_summary_at_and_alpha_set_auc_row(glucose_results):
    area = glucose_results.auc({"Age": 30}, alpha=0.1).squeeze()
    text = normalize_whitespace(glucose_results.summary({"Age": 30}, alpha=0.1))
    assert f"90% CI p vs 0.5 {'-' * 80} Age = 30 0.627" in text
    assert f"[{area['ci_lower']:.3f}, {area['ci_upper']:.3f}]" in text
    assert "Age = 30: outside the cases' range of Age" in text


def test_summary_any_model_lists_options_and_scale_test(config, data):
    results = config.fit(data)
    header = results.summary().tables[0]["value"]
    for option, label in {
        "scale": "Scale",
        "groups": "Subjects",
        "weights": "Sampling weights",
    }.items():
        assert (label in header) == (option in config.options)
    assert ("Detection limits" in header) == bool(config.censored_fraction)
    assert header["Covariance"].startswith(results.cov_type)
    assert ("spread is constant" in str(results.summary())) == bool(results.df_model)


def test_summary_many_quantiles_shows_nine(data):
    summary = rf.CQR.from_formula("T ~ X", data, quantiles=99).fit(curve="empirical").summary()
    assert "9 of 99 quantiles" in str(summary)
    assert "the same for everyone" in normalize_whitespace(summary)


def test_accuracy_test_uses_interaction_terms_only(data):
    results = rf.CQR.from_formula("T ~ w + site * D + X * D", data).fit(curve="empirical")
    interactions = [name for name in results.params.index if ":" in name]
    expected = results.wald_test(", ".join(f"{name} = 0" for name in interactions))
    assert results.tests().loc["accuracy", ["df", "pvalue"]].tolist() == pytest.approx(
        [3, expected.pvalue]
    )


@pytest.fixture
def markup_summary(data):
    data["site"] = data["site"].map(dict(zip(["north", "south", "west"], MARKUP)))
    data["D"] = data["D"].map({0: "=B2", 1: "<b>ill</b>"})
    data = data.rename(columns={"T": "$cost$ {µg}"})
    formula = "Q('$cost$ {µg}') ~ site * D"
    return rf.CQR.from_formula(formula, data, positive="<b>ill</b>").fit().summary()


def test_summary_html_escapes_labels(markup_summary):
    parser, text, tags = HTMLParser(), [], set()
    parser.handle_data, parser.handle_starttag = text.append, lambda tag, _: tags.add(tag)
    parser.feed(markup_summary.as_html())
    assert all(f"site = {label}" in text for label in MARKUP)
    assert any("<b>ill</b>" in cell for cell in text)
    assert "lod" not in tags


def test_summary_latex_escapes_labels(markup_summary):
    latex = markup_summary.as_latex()
    assert not re.search(r"(?<!\\)([%_^]|\$cost)|<", latex)
    assert r"LOD \& 5\%" in latex


def test_summary_csv_escapes_labels(markup_summary):
    cells = [cell for row in csv.reader(io.StringIO(markup_summary.as_csv())) for cell in row]
    assert all(f"site = {label}" in cells for label in MARKUP)
    assert not any(cell.startswith("=") for cell in cells)


def test_diagnostics_lists_every_check(data):
    data = data.assign(T=data["T"].round(), X=np.round(20 + 15 * data["X"]) + 20 * data["D"])
    diagnostics = rf.CQR.from_formula("T ~ X * D", data).fit().diagnostics().tables[0]["value"]
    assert diagnostics.index.tolist() == [
        "Curves",
        "Spread",
        "Shape",
        "Mean",
        "Slopes",
        "Ties",
        "Overlap",
        "Sample size",
    ]
    assert f"{data['T'].nunique()} distinct values" in diagnostics["Ties"]
    assert "coarse" in diagnostics["Ties"]
    ranges = data.groupby("D")["X"]
    assert f"from {ranges.min().max():g} to {ranges.max().min():g}" in diagnostics["Overlap"]
    assert "60 controls support a specificity of at most 0.9833" in diagnostics["Sample size"]


def test_diagnostics_disjoint_covariate_ranges_are_reported(data):
    results = rf.CQR.from_formula("T ~ X", data.assign(X=data["X"] + 5 * data["D"])).fit()
    assert "do not overlap in X" in normalize_whitespace(results.diagnostics())
