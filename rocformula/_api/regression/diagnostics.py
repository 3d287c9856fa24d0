"""Goodness-of-fit tests of a regression, and the text that interprets them."""

from contextlib import suppress

import numpy as np
import pandas as pd

from rocformula._api.accuracy.figures import format_covariate
from rocformula._api.accuracy.summary import format_p_equals
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._api.regression.specification import Specification
from rocformula._output.blocks import KeyValues
from rocformula._output.summary import Summary
from rocformula.exceptions import SmallSetsError

HYPOTHESES = {
    "accuracy": "Accuracy does not depend on the covariates",
    "spread": "Each group's spread is constant",
    "shape": "Each group's skewness is constant",
    "mean": "The mean follows the formula",
    "slopes": "The slopes agree across quantiles",
}
_ALPHA = 0.05
_MIN_TAIL_COUNT = 5
_MAX_TIED_PROPORTION = 0.1


def tabulate_tests(fit: RegressionFit) -> pd.DataFrame:
    """Return a row for each of the `HYPOTHESES` that can be tested in this model."""
    tests = fit.test_assumptions()
    if fit.has_covariates and fit.specification.has_design_per_class:
        with suppress(SmallSetsError):
            tests = {"accuracy": (fit.test_constant_accuracy(), fit.accuracy_df)} | tests
    rows = {
        name: (test.statistic, test.df, test.compute_pvalue(denominator_df))
        for name, (test, denominator_df) in tests.items()
        if test.df
    }
    return pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df", "pvalue"])


def list_assumption_warnings(fit: RegressionFit, tests: pd.DataFrame) -> list[str]:
    """Return a warning for each rejected assumption that the curves in use depend on."""
    if fit.curve_type.is_adaptive:
        return []
    rejected = tests.index[tests["pvalue"] < _ALPHA]
    warnings = []
    if "spread" in rejected and fit.specification.scale_origin is None:
        warnings.append(
            "The spread varies with the covariates, which biases the curves away from the "
            f"middle of the data. Model it with scale=, or {_suggest_alternative(fit)}."
        )
    if "mean" in rejected:
        warnings.append(
            f"The mean departs from the formula. Add a spline, or {_suggest_alternative(fit)}."
        )
    return warnings


def _suggest_alternative(fit: RegressionFit) -> str:
    if fit.options.link:
        return "use CQR"
    if fit.options.curve is not None and fit.specification.start is None:
        return 'use curve="auto"'
    return "transform the marker"


def list_zero_variance_warnings(fit: RegressionFit) -> list[str]:
    """Return a warning for each cause of spuriously small standard errors."""
    if not isinstance(fit, LocationScaleRegressionFit):
        return []
    sample = fit.sample
    warnings = [
        f"The residuals of the {name} show no variation, so their standard errors mean little."
        for name, rows in zip(fit.data.labels.plurals, sample.class_indices, strict=True)
        if np.ptp(fit.model_fit.errors[rows]) <= 1e-9 * np.ptp(sample.marker)
    ]
    if fit.model_fit.dequantized_fit is not None:
        warnings.append(
            "The marker's rounding attracts the coefficients to values such as 0, so their "
            "standard errors are analytic and include that bias. TransformationModel avoids it."
        )
    return warnings


def describe_limits(specification: Specification) -> str:
    """Return the detection limits in the marker's units, or an empty string if there are none."""
    if specification.row_limits is not None:
        return "by row"
    limits = np.array(specification.detection_limits)
    if np.isinf(limits).all():
        return ""
    limits = np.sort(specification.data.markers.to_reported_units(limits))
    return ", ".join(
        f"{side} {format_covariate(limit)}"
        for side, limit in zip(("lower", "upper"), limits.tolist(), strict=True)
        if np.isfinite(limit)
    )


def build_diagnostics_report(fit: RegressionFit) -> Summary:
    """Return the interpretation of each test, and of the ties, overlap and sample size."""
    tests = tabulate_tests(fit)
    findings = {"Curves": fit.curve_selection.reason, "Spread": _describe_scale_test(fit, tests)}
    if "shape" in tests.index:
        findings["Shape"] = _describe_shape_test(fit, tests)
    if "mean" in tests.index:
        findings["Mean"] = _describe_mean_test(fit, tests)
    if not fit.options.link:
        findings["Slopes"] = _describe_slope_test(fit, tests)
    findings["Ties"] = _describe_ties(fit)
    findings["Overlap"] = _describe_overlap(fit)
    findings["Sample size"] = _describe_sample_size(fit)
    return Summary("Diagnostics of the ROC regression", [KeyValues(findings)])


def _describe_test(
    fit: RegressionFit,
    tests: pd.DataFrame,
    name: str,
    *,
    null_text: str,
    alternative_text: str,
    consequence: str,
) -> str:
    """Return ``null_text``, or if the test rejects, ``alternative_text`` and its consequence."""
    if name not in tests.index:
        return "Too few rows to tell." if fit.variables else "There is no covariate to check."
    pvalue = tests["pvalue"][name]
    if not pvalue < _ALPHA:
        return f"{null_text} ({format_p_equals(pvalue)})."
    if fit.curve_type.is_adaptive:
        consequence = "and the curves or their intervals allow for that"
    return f"{alternative_text} ({format_p_equals(pvalue)}), {consequence}."


def _describe_slope_test(fit: RegressionFit, tests: pd.DataFrame) -> str:
    return _describe_test(
        fit,
        tests,
        "slopes",
        null_text="No sign that the covariates act differently on low, middle and high values",
        alternative_text="The covariates act differently on low, middle and high values",
        consequence="so one set of slopes does not fit. Revise the mean or scale=, or "
        + _suggest_alternative(fit),
    )


def _describe_shape_test(fit: RegressionFit, tests: pd.DataFrame) -> str:
    return _describe_test(
        fit,
        tests,
        "shape",
        null_text="No sign that the skewness varies with the covariates",
        alternative_text="The skewness varies with the covariates",
        consequence="which biases the ends of the curves. To allow for it, "
        + _suggest_alternative(fit),
    )


def _describe_mean_test(fit: RegressionFit, tests: pd.DataFrame) -> str:
    return _describe_test(
        fit,
        tests,
        "mean",
        null_text="No sign that it departs from the formula",
        alternative_text="It departs from the formula",
        consequence=f"which biases the curves. Add a spline, or {_suggest_alternative(fit)}",
    )


def _describe_scale_test(fit: RegressionFit, tests: pd.DataFrame) -> str:
    consequence = "and scale= allows for that"
    if fit.specification.scale_origin is None:
        consequence = (
            "which biases the curves away from the middle of the data. Model it with scale=, or "
            + _suggest_alternative(fit)
        )
    return _describe_test(
        fit,
        tests,
        "spread",
        null_text="No sign that it varies with the covariates",
        alternative_text="It varies with the covariates",
        consequence=consequence,
    )


def _describe_ties(fit: RegressionFit) -> str:
    sample = fit.sample
    is_at_limit = np.isin(sample.marker, sample.detection_limits)
    counts = np.unique(sample.marker[~is_at_limit], return_counts=True)[1]
    sentences = ["No two rows have the same marker value."]
    if counts.max() > 1:
        modal_proportion = counts.max() / len(sample.marker)
        sentences = [
            f"The marker has {len(counts):,} distinct values, and the commonest holds "
            f"{modal_proportion:.0%} of the rows. A case that ties with a control counts one half."
        ]
        has_marker_slopes = fit.specification.slope_names and not fit.options.link
        if modal_proportion > _MAX_TIED_PROPORTION and has_marker_slopes:
            sentences.append("So coarse a marker can hide a covariate's effect, as a slope of 0.")
    if sample.is_censored:
        *leading, last = (
            f"{is_at_limit[rows].mean():.0%} of {name}"
            for rows, name in zip(sample.class_indices, fit.data.labels.plurals, strict=True)
        )
        sentences.append(
            f"Apart from that, {', '.join(leading)} and {last} are at a detection limit."
        )
    return " ".join(sentences)


def _describe_overlap(fit: RegressionFit) -> str:
    data = fit.data
    if not data.variables:
        return "There is no covariate to check."
    if not fit.specification.has_design_per_class:
        return "It cannot be checked for a model built from arrays."
    all_classes = "All grades" if fit.is_multiclass else "Both groups"
    some_classes = "Not every grade" if fit.is_multiclass else "Only one group"
    sentences = []
    for name, supports in fit.covariates.class_supports.items():
        if name in data.case_only_variables:
            sentences.append(f"{name} applies to the cases alone.")
            continue
        if isinstance(supports[0], set):
            if unshared_levels := set.union(*supports) - set.intersection(*supports):
                levels_text = ", ".join(sorted(map(format_covariate, unshared_levels)))
                sentences.append(f"{some_classes} has {name} = {levels_text}.")
            continue
        low = float(max(minimum for minimum, _ in supports))
        high = float(min(maximum for _, maximum in supports))
        proportion = data.covariates[name].between(low, high).mean()
        sentences.append(
            f"{all_classes} cover {name} from {format_covariate(low)} to {format_covariate(high)}, "
            f"which holds {proportion:.0%} of the rows."
            if low <= high
            else f"The groups do not overlap in {name}, so every curve is an extrapolation."
        )
    return " ".join(sentences) or f"{all_classes} have every level."


def _describe_sample_size(fit: RegressionFit) -> str:
    rate_names = ["specificity", "sensitivity"]
    if fit.is_multiclass:
        rate_names = ["correct rate"] * len(fit.classes)
    sentences = []
    for code, plural, rate_name in zip(fit.classes, fit.class_plurals, rate_names):
        size = fit.sample.class_unit_counts[code]
        sentence = f"{size:,} {plural} support a {rate_name} of at most {1 - 1 / size:.4g}"
        if size > 2 * _MIN_TAIL_COUNT:
            max_rate = 1 - _MIN_TAIL_COUNT / size
            sentence += f"; past {max_rate:.3g} a cut-off rests on fewer than five"
        sentences.append(sentence + ".")
    return " ".join(sentences)
