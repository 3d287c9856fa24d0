"""The summary of a ROC regression."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curves import collect_notes, select_area, tabulate_areas
from rocformula._api.accuracy.evaluation import count_cells
from rocformula._api.accuracy.figures import format_covariate, format_covariates
from rocformula._api.accuracy.fit import INDEX_TITLES, CurveEstimand
from rocformula._api.accuracy.summary import (
    CUTOFF_OPTIMISM,
    build_cutoff_blocks,
    describe_classes,
    describe_design,
    describe_direction,
    format_probabilities,
    format_rule,
    list_data_notes,
)
from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.regression.averaging import list_row_values
from rocformula._api.regression.diagnostics import (
    HYPOTHESES,
    describe_limits,
    list_assumption_warnings,
    list_zero_variance_warnings,
    tabulate_tests,
)
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.glm_fit import N_BASELINE_PARAMS, GLMRegressionFit
from rocformula._api.regression.indices import get_chance_level
from rocformula._api.regression.marginal_effects import (
    estimate_marginal_effects,
    list_accuracy_covariates,
)
from rocformula._core.measures.auc import Probability
from rocformula._core.measures.optimal_cutoffs import OptimalCutoff
from rocformula._core.measures.rates import PositiveRates
from rocformula._core.measures.ratios import to_correct_rates
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._data import messages
from rocformula._data.labels import read_direction
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.formatting import (
    format_interval,
    format_interval_title,
    format_number,
    format_numbers,
    format_pvalue,
)
from rocformula._output.notes import RARE_LEVEL
from rocformula._output.summary import Summary
from rocformula._output.tables import build_result_frame
from rocformula.exceptions import SmallSetsError, SolverError

_TITLES = {
    "cqr": "ROC regression by composite quantile regression",
    "ls": "ROC regression by least squares",
    "ql": "ROC regression by quasi-likelihood",
    "transformation": "ROC regression by a transformation model",
    "glm": "Direct ROC regression (ROC-GLM)",
}
_AREA_TITLES = {
    "AUC": "Area under the {}curve",
    "HUM": "Hypervolume under the {}ROC manifold",
    "P_A": "Mean {}AUC of adjacent grades",
    "P_M": "Least {}AUC of adjacent grades",
}
_MAX_QUANTILE_ROWS = 11
_MAX_VARIED_COVARIATES = 4
_MAX_EFFECTS = 12
_MIN_MEAN_AUC = 0.4


class SummaryLabels(NamedTuple):
    """A summary's title, any other name for the marker, and other names for parameters."""

    title: str
    marker: str | None
    parameters: dict[str, str]

    @classmethod
    def from_keywords(cls, fit: RegressionFit, yname: Any, xname: Any, title: Any) -> Self:
        """Validate statsmodels' ``yname=``, ``xname=`` and ``title=``."""
        for keyword, value in ("yname", yname), ("title", title):
            if not isinstance(value, str | None):
                raise TypeError(f"{keyword}= must be a string, not {value!r}.")
        names = fit.parameters.names
        slope_names = fit.specification.slope_names
        if isinstance(fit, GLMRegressionFit):
            slope_names = names[N_BASELINE_PARAMS:]
        n_slopes = len(slope_names)
        if xname is not None and (
            isinstance(xname, str) or np.shape(xname) not in [(n_slopes,), (len(names),)]
        ):
            raise ValueError(
                f"xname= must be a list of names for the {n_slopes} slopes, or for all "
                f"{len(names)} parameters, not {xname!r}."
            )
        parameters = {}
        if xname is not None:
            renamed = slope_names if len(xname) == n_slopes else names
            parameters = dict(zip(renamed, map(str, xname)))
        return cls(_TITLES[fit.options.method] if title is None else title, yname, parameters)


def summarize_regression(
    fit: RegressionFit, at: Any, alpha: float, labels: SummaryLabels
) -> Summary:
    """Return the summary, which is limited to the coefficients if the data were removed."""
    notes = [*list_data_notes(fit.data), *_list_fit_notes(fit)]
    accuracy_blocks: list[Table] = []
    test_blocks: list[Table] = []
    if not fit.data.has_rows and at is None:
        notes.append("The data were removed, so effects, tests and areas are not shown.")
    else:
        test_results = tabulate_tests(fit).drop("slopes", errors="ignore")
        test_blocks = [_build_test_table(test_results)] if len(test_results) else []
        accuracy_blocks, accuracy_notes = _summarize_accuracy(fit, at, alpha)
        notes += (
            list_assumption_warnings(fit, test_results)
            + list_zero_variance_warnings(fit)
            + accuracy_notes
        )
    blocks: list[Table | KeyValues] = [
        describe_model(fit, labels.marker),
        *accuracy_blocks,
        *_build_slope_blocks(fit, alpha, labels.parameters),
        *test_blocks,
        *([] if fit.options.link else [_build_intercept_table(fit)]),
    ]
    return Summary(labels.title, blocks, notes)


def _summarize_accuracy(fit: RegressionFit, at: Any, alpha: float) -> tuple[list[Table], list[str]]:
    """Return the areas and, where one cut-off serves all subjects, its accuracy."""
    if at is None and not fit.specification.has_design_per_class:
        layout = ", ".join(f"design rows as {name}" for name in fit.class_plurals)
        return [], [f"For areas, pass at=({layout})."]
    try:
        tables, notes = _build_area_tables(fit, at, alpha)
        effect_tables, effect_notes = _summarize_effects(fit, alpha)
    except (SmallSetsError, SolverError) as error:
        return [], [f"No area is shown. {error}"]
    if fit.has_covariates or fit.is_multiclass:
        return [*effect_tables, *tables], [*effect_notes, *notes]
    inference = fit.cutoff_inference
    rows = fit.read_grid(None).at
    cutoff = OptimalCutoff(rows, 1.0).compute_value(inference.model)
    rates = to_correct_rates(PositiveRates(rows, cutoff).estimate(inference, alpha))
    cells = count_cells(fit, cutoff[0], inclusive=True)
    table = np.reshape([cells[name] for name in ("tn", "fp", "fn", "tp")], (2, 2))
    title = f"Cut-off by Youden's index: positive if {format_rule(fit, cutoff.item(), True)}"
    return [*tables, *build_cutoff_blocks(title, rates, table, alpha)], [*notes, CUTOFF_OPTIMISM]


def _summarize_effects(fit: RegressionFit, alpha: float) -> tuple[list[Table], list[str]]:
    """Return the effects of the covariates that accuracy can depend on, if they are few."""
    if not fit.specification.has_design_per_class:
        return [], []
    included: list[str] = []
    omitted = []
    n_effects = 0
    for name in list_accuracy_covariates(fit):
        count = len(fit.data.levels[name]) - 1 if name in fit.data.levels else 1
        if n_effects + count <= _MAX_EFFECTS:
            n_effects += count
            included.append(name)
        else:
            omitted.append(name)
    notes = (
        [f"get_margeff() gives the effects of {messages.format_values(omitted)}."]
        if omitted
        else []
    )
    if not included:
        return [], notes
    request = ComparisonRequest(alpha)
    table, row_notes = estimate_marginal_effects(fit, request, variables=included).build_block(
        alpha
    )
    return [Table(table.frame, f"Average {table.title[0].lower()}{table.title[1:]}")], [
        *row_notes,
        *notes,
    ]


def _build_slope_blocks(fit: RegressionFit, alpha: float, names: dict[str, str]) -> list[Table]:
    if isinstance(fit, GLMRegressionFit):
        title = f"Coefficients of the curve, on the {fit.options.link} scale"
        table = _build_coefficient_table(fit, slice(None), title, alpha)
        return [Table(table.frame.rename(names), title), *fit.build_control_blocks()]
    scale_design = fit.data.scale_design
    n_classes = fit.data.sample.n_classes
    blocks = []
    n_shifts = n_classes - 1 if fit.options.has_shared_baseline else 0
    if n_slopes := len(fit.specification.slope_names) + n_shifts:
        heading = "Slopes, on the latent scale" if fit.options.link else "Slopes"
        blocks.append(_build_coefficient_table(fit, slice(n_slopes), heading, alpha))
    n_class_scales = n_classes - 1 if fit.specification.has_class_scale else 0
    n_scale_slopes = n_classes * len(scale_design.names) if scale_design else 0
    if n_scale_params := n_class_scales + n_scale_slopes:
        numbering = ", ".join(f"{code}: {name}" for code, name in enumerate(fit.data.labels.titles))
        heading = f"Log spread ({numbering})" if scale_design else "Log spread"
        blocks.append(_build_coefficient_table(fit, slice(-n_scale_params, None), heading, alpha))
    return [Table(block.frame.rename(names), block.title) for block in blocks]


def describe_model(fit: RegressionFit, marker_label: str | None) -> KeyValues:
    """Return the formula, the classes, the study design and the estimator."""
    specification = fit.specification
    estimates = fit.estimates
    data = fit.data
    labels = data.labels

    description: dict[str, object] = {"Marker": marker_label, "Formula": specification.formula}
    is_direct = isinstance(fit, GLMRegressionFit)
    if isinstance(fit, GLMRegressionFit):
        description["ROC covariates"] = "~ " + (" + ".join(fit.term_slices) or "1")
    scale_terms = [labels.name] if specification.has_class_scale else []
    if data.scale_design:
        scale_terms += data.scale_design.term_slices
    if scale_terms:
        description["Scale"] = "~ " + " + ".join(scale_terms)
    description |= describe_classes(data, fit.classes)
    if labels.is_multiclass:
        description["Reference"] = f"{labels.name} = {labels.levels[specification.reference]}"
    sign = read_direction(specification.direction)
    description |= describe_direction(sign, marker_label or data.markers.name, len(labels.levels))
    description["Marker levels"] = data.markers.levels and " < ".join(map(str, data.markers.levels))
    description["Detection limits"] = describe_limits(specification)
    description |= describe_design(data)
    if fit.options.quantiles is not None:
        levels = [f"{level:.4g}" for level in fit.options.quantiles]
        abbreviated = levels if len(levels) <= 4 else [*levels[:2], "...", levels[-1]]
        heading = "False positive rates" if is_direct else "Quantiles"
        description[heading] = f"{len(levels)} ({', '.join(abbreviated)})"
    if (weights := fit.options.quantile_weights) is not None:
        description["Quantile weights"] = weights if isinstance(weights, str) else "as given"
    description["Covariance"] = fit.options.cov_type
    if bootstrap := fit.options.bootstrap:
        description["Covariance"] = (
            f"bootstrap ({bootstrap.n_boot:,} resamples, {estimates.n_bootstrap_failures:,} failed)"
        )
    if fit.options.link and not is_direct:
        description["Log-likelihood"] = format_number(-estimates.objective, 7)
    elif not is_direct:
        description["Objective"] = format_number(estimates.objective, 7)
    description["Curves"] = fit.curve_selection.reason
    return KeyValues({label: value for label, value in description.items() if value})


def _list_fit_notes(fit: RegressionFit) -> list[str]:
    specification = fit.specification
    notes = []
    if describe_limits(specification):
        note = "Values at a limit are censored, and the curves describe the marker as measured."
        if specification.has_detected_limits:
            note = (
                "The marker piles up at its extreme, so that is taken as a detection limit; "
                f"limits=None turns this off. {note}"
            )
        notes.append(note)
    if specification.start is not None:
        notes.append("The mean is nonlinear: this is the best local optimum from several starts.")
    if specification.scale_origin is not None and not fit.options.link:
        notes.append("The intercepts hold where the scale covariates are at their means.")
    if untested := fit.parameters.bse.loc[np.isnan].index.tolist():
        notes.append(
            f"No test is given for {messages.format_values(untested)}: each {RARE_LEVEL.text}. "
            "That takes about five. Merge such levels, and take a common one as the reference."
        )
    if fit.curve_type.is_adaptive and not fit.curve_type.is_location_scale:
        notes.append("The coefficients describe an average shift. The curves do not rest on them.")
    return notes


def _build_coefficient_table(fit: RegressionFit, rows: slice, title: str, alpha: float) -> Table:
    limits = fit.parameters.conf_int(alpha).iloc[rows]
    statistic = "t" if fit.parameters.use_t else "z"
    frame = pd.DataFrame(
        {
            "coef": fit.parameters.params.iloc[rows].map(format_number),
            "std err": fit.parameters.bse.iloc[rows].map(format_number),
            statistic: fit.parameters.tvalues.iloc[rows].map("{:z.2f}".format),
            f"P>|{statistic}|": fit.parameters.pvalues.iloc[rows].map(format_pvalue),
            format_interval_title(alpha): [
                format_interval(*bounds) for bounds in limits.to_numpy()
            ],
        }
    )
    frame.loc[limits[0].isna(), frame.columns[1:]] = ""
    return Table(frame, title)


def _build_intercept_table(fit: RegressionFit) -> Table:
    intercepts = fit.estimates.coefficients.intercepts
    start = len(fit.estimates.coefficients.slopes)
    std_errs = fit.parameters.full_std_errs[start : start + intercepts.size]
    std_errs = std_errs.reshape(intercepts.shape)
    n_quantiles = intercepts.shape[1]
    n_listed = n_quantiles if n_quantiles <= _MAX_QUANTILE_ROWS else 9
    indices = np.linspace(0, n_quantiles - 1, n_listed).round().astype(int)
    columns = {}
    for code, title in enumerate(fit.data.labels.titles):
        values = intercepts[code, indices]
        errors = std_errs[code, indices]
        is_finite = np.isfinite(values)
        columns[f"{title} (b{code})"] = np.where(
            is_finite, format_numbers(values), "past the limit"
        )
        columns[f"std err (b{code})"] = np.where(
            is_finite & ~np.isnan(errors), list(map(format_number, errors)), ""
        )
    index = pd.Index(["mean"])
    if (levels := fit.options.quantiles) is not None:
        index = pd.Index([f"{level:.4g}" for level in levels[indices]], name="quantile")
    suffix = f" ({n_listed} of {n_quantiles} quantiles)" if n_listed < n_quantiles else ""
    frame = pd.DataFrame(columns, index)
    if not fit.data.labels.is_multiclass:
        return Table(frame, f"Intercepts{suffix}")
    error_cells = frame.iloc[:, 1::2].map(lambda cell: f" ({cell})" if cell else "")
    cells = frame.iloc[:, ::2] + error_cells.to_numpy()
    return Table(cells, f"Intercepts, with standard errors{suffix}")


def _build_test_table(tests: pd.DataFrame) -> Table:
    frame = pd.DataFrame(
        {
            "chi2": tests["statistic"].map("{:.2f}".format),
            "df": tests["df"].map(str),
            "p": tests["pvalue"].map(format_pvalue),
        }
    )
    return Table(frame.rename(HYPOTHESES).rename_axis("null hypothesis"), "Tests")


def _build_area_tables(fit: RegressionFit, at: Any, alpha: float) -> tuple[list[Table], list[str]]:
    """Return a table of the AUC, or one for each multiclass index, and their notes."""
    notes: list[str] = []
    labels = None
    title_suffix = ""
    if at is None:
        at, labels, notes = _build_default_grid(fit)
        if labels != [""]:
            title_suffix = " at typical covariate values"
    qualifier = "latent " if fit.curve_type.is_latent else ""
    tables: list[Table] = []
    for index, name in INDEX_TITLES.items() if fit.is_multiclass else [("hum", "AUC")]:
        estimand = fit.get_estimand(at, index)
        chance = get_chance_level(fit, index)
        areas = (
            tabulate_areas(estimand, alpha)
            if index == "pm"
            else _test_against_chance(estimand, chance, alpha)
        )
        labels = labels or _label_area_rows(areas)
        title = _AREA_TITLES[name].format(qualifier) + ("" if tables else title_suffix)
        tables.append(Table(_format_areas(areas, name, chance, alpha).set_axis(labels), title))
        if index == "hum":
            notes += [
                f"{label or f'This {name}'}: {note}."
                for label, note in zip(labels, areas["note"], strict=True)
                if note
            ]
        if name in ("AUC", "P_A"):
            notes += _list_direction_warnings(fit, areas)
    return tables, notes


def _label_area_rows(areas: pd.DataFrame) -> list[str]:
    covariates = areas.iloc[:, : areas.columns.get_loc("estimate")]
    return list(map(format_covariates, list_row_values(covariates)))


def _test_against_chance(estimand: CurveEstimand, chance: float, alpha: float) -> pd.DataFrame:
    """Tabulate the full areas, with their two-sided p-values against a chance level."""
    fit = estimand.fit
    inference, area = select_area(estimand)
    assert isinstance(area, Probability)
    estimate, pvalue = area.test_null_value(inference, chance, alpha)
    sample = inference.model.sample
    is_rank_based = not fit.curve_type.is_smooth and sample.censoring is None
    if is_rank_based and sample.n_classes == 2 and not fit.has_covariates:
        pvalue = RankStatistics(sample, "fair").trend_test.pvalue  # to agree with `accuracy`
    notes = collect_notes(estimand._replace(is_latent=False))
    return build_result_frame(estimand.grid.frame, 1, {**vars(estimate), "pvalue": pvalue}, notes)


def _format_areas(areas: pd.DataFrame, name: str, chance: float, alpha: float) -> pd.DataFrame:
    cells = format_probabilities(areas, alpha, name)
    if "pvalue" in areas:
        pvalues = areas["pvalue"].map(format_pvalue)
        cells[f"p vs {chance:.3g}"] = pvalues.where(areas["ci_lower"].notna(), "")
    return cells


def _list_direction_warnings(fit: RegressionFit, areas: pd.DataFrame) -> list[str]:
    if not ((areas["ci_upper"] < 0.5).any() or areas["estimate"].mean() < _MIN_MEAN_AUC):
        return []
    opposite = "lower" if fit.specification.direction == "higher" else "higher"
    is_multiclass = fit.data.labels.is_multiclass
    meaning = "a later grade" if is_multiclass else "disease"
    hint = "the order of the grades" if is_multiclass else "that the cases are the right group"
    return [
        f"Some AUCs are below chance. If {opposite} values of {fit.response.name} mean "
        f'{meaning}, pass direction="{opposite}"; also check {hint}.'
    ]


def _build_default_grid(fit: RegressionFit) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Vary one covariate at a time from the typical values; also return row labels and notes."""
    defaults = fit.covariates.typical_values
    names = list_accuracy_covariates(fit)
    overrides = [
        (name, value)
        for name in names[:_MAX_VARIED_COVARIATES]
        for value in fit.covariates.select_representative_values(name, [0.25, 0.5, 0.75])
    ]
    if not overrides:
        cause = "No term joins a covariate to the status"
        if isinstance(fit, GLMRegressionFit):
            cause = "roc= has no covariate"
        note = f"{cause}, so the curve is the same for everyone."
        return pd.DataFrame([defaults]), [""], [note] if fit.variables else []
    notes = []
    if len(names) > 1:
        text = format_covariates(defaults)
        notes.append(
            f"Each AUC holds the other covariates at their median or commonest level: {text}."
        )
    frame = pd.DataFrame([defaults | {name: value} for name, value in overrides])
    return frame, [f"{name} = {format_covariate(value)}" for name, value in overrides], notes
