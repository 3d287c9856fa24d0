"""Each covariate's average effect on a regression's accuracy."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curve_types import DIRECT
from rocformula._api.accuracy.figures import format_covariate, format_covariates
from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.regression.averaging import Population, list_row_values, read_partial_grid
from rocformula._api.regression.contrast import (
    Difference,
    concatenate_differences,
    estimate_average_change,
    select_curve_measure,
    subtract_averages,
)
from rocformula._api.regression.diagnostics import describe_limits
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.marginal_effects_results import EffectTable
from rocformula._core.inference.hypothesis_tests import (
    ZERO_TOLERANCE,
    DifferenceTest,
    compute_difference_test,
)
from rocformula._core.inference.intervals import compute_critical_value, fill_undefined_df
from rocformula._core.sparse import convert_to_dense
from rocformula._data import messages
from rocformula._data.validation import validate_choice, validate_numbers
from rocformula._output.notes import NO_VARIATION, RARE_LEVEL, Note, Notes

_MAX_EXTRAPOLATED_PROPORTION = 0.2


class _Effect(NamedTuple):
    """A covariate's effect, which is ``difference`` times ``factor``."""

    name: str
    label: str
    variable: str
    increment: float
    difference: Difference
    factor: float = 1.0
    is_rare: bool = False


def estimate_marginal_effects(
    fit: RegressionFit,
    request: ComparisonRequest,
    at: Any = "overall",
    atexog: Any = None,
    increments: Any = None,
    variables: Collection[str] | None = None,
) -> EffectTable:
    """Estimate the effects of ``variables``, by default all the covariates."""
    if not isinstance(at, str):
        raise TypeError(
            f"at= must be 'overall', 'cases', 'mean' or 'median', not a {type(at).__name__}. Pass "
            "covariate values as atexog=."
        )
    validate_choice(at, "at", ("overall", "cases", "mean", "median"))
    population = Population(fit, is_cases=at == "cases")
    if not request.is_full_curve:
        fit.check_binary()
    if not fit.variables:
        raise ValueError("The model has no covariate, so there is no effect to estimate.")
    increments = _read_increments(fit, increments)
    fixed_values = _read_fixed_values(fit, population, at, atexog)
    effects = [
        effect
        for name in (fit.variables if variables is None else variables)
        for effect in _iter_effects(fit, population, request, name, fixed_values, increments)
    ]
    test, df = concatenate_differences([effect.difference for effect in effects], axis=0)
    factors = np.array([[effect.factor] for effect in effects])
    is_rare = np.isnan(df) | np.array([[effect.is_rare] for effect in effects])
    critical = compute_critical_value(request.alpha, fill_undefined_df(df))
    errors = {
        "std_err": test.std_err * np.abs(factors),
        "lower_std_err": (test.estimate - test.ci_lower) / critical * factors,
        "upper_std_err": (test.ci_upper - test.estimate) / critical * factors,
        "statistic": test.statistic,
        "pvalue": test.pvalue,
        "df": df,
    }
    notes = _flag_effects(fit, effects, test).add(RARE_LEVEL, is_rare)
    if fixed_values:
        notes |= fit.flag_extrapolation(pd.DataFrame([fixed_values]))
    return EffectTable(
        names=[effect.name for effect in effects],
        labels=[effect.label for effect in effects],
        increments=np.array([effect.increment for effect in effects]),
        curve_columns=request.get_columns(),
        estimate=test.estimate * factors,
        **{
            name: np.where(notes.get_mask(voiding_only=True), np.nan, values)
            for name, values in errors.items()
        },
        notes=np.broadcast_to(notes.format_cells(), df.shape).tolist(),
        measure_title=_describe_measure(fit, request),
        population_title=_describe_population(fit, population, fixed_values),
    )


def _read_increments(fit: RegressionFit, increments: Any) -> dict[str, float]:
    if increments is None:
        return {}
    numeric = [name for name in fit.variables if name not in fit.data.levels]
    if not isinstance(increments, Mapping | pd.Series):
        raise TypeError(
            f"increments= must be a dict by covariate, such as {{'age': 10}}, not {increments!r}."
        )
    steps = {}
    for name, value in increments.items():
        if name not in numeric:
            raise ValueError(
                f"increments= has {name!r}, which is not a numeric covariate of the model. Those "
                f"are {messages.format_values(numeric, 12) or 'none'}."
            )
        step = validate_numbers(value, f"increments[{name!r}]")
        if step.size > 1 or step[0] <= 0:
            raise ValueError(f"increments[{name!r}] must be one positive number, not {value!r}.")
        steps[str(name)] = step.item()
    return steps


def _read_fixed_values(
    fit: RegressionFit, population: Population, at: str, atexog: Any
) -> dict[str, Any]:
    values = {}
    for name in fit.variables if at in ("mean", "median") else ():
        if name in fit.data.levels:
            values[name] = population.get_modal_level(name)
        elif at == "mean":
            values[name] = float(np.dot(*population.get_column(name)))
        else:
            values[name] = population.get_distribution(name).get_median()
    rows = list_row_values(read_partial_grid(fit, atexog))
    if len(rows) > 1:
        raise ValueError(
            f"atexog= has {len(rows)} combinations of values; it takes one. Call get_margeff for "
            "each."
        )
    return values | rows[0]


def _iter_effects(
    fit: RegressionFit,
    population: Population,
    request: ComparisonRequest,
    name: str,
    fixed_values: Mapping[str, Any],
    increments: Mapping[str, float],
) -> Iterator[_Effect]:
    select = partial(select_curve_measure, fit, request)

    is_zero = name not in list_accuracy_covariates(fit)
    zeros = np.zeros((1, request.width))
    no_difference = Difference(
        compute_difference_test(zeros, zeros, request.alpha, np.inf), zeros + 1
    )

    def subtract(first: Any, second: Any) -> tuple[Difference, bool]:
        if is_zero:
            return no_difference, False
        sides = [{**fixed_values, name: value} for value in (first, second)]
        is_rare = fit.find_rare_levels(pd.DataFrame(sides), for_cutoffs=False).any()
        return subtract_averages(fit, population, select, sides[0], sides[1], request), bool(
            is_rare
        )

    if levels := fit.data.levels.get(name):
        reference = _find_reference_level(fit, name, levels)
        for level in levels:
            if level != reference:
                difference, is_rare = subtract(level, reference)
                label = f"{name} = {format_covariate(level)} vs {format_covariate(reference)}"
                yield _Effect(
                    f"{name}[T.{level}]", label, name, np.nan, difference, is_rare=is_rare
                )
        return
    increment = increments.get(name, 1.0)
    label = f"{name}, per {increment:g}"
    distribution = population.get_distribution(name)
    low, high = distribution.values[[0, -1]].tolist()
    if low == high:
        raise ValueError(f"{name!r} is {low:g} in every subject that is averaged over.")
    if len(distribution.values) == 2:
        difference, is_rare = subtract(high, low)
        if increment == high - low:
            label = f"{name} = {high:g} vs {low:g}"
        yield _Effect(name, label, name, increment, difference, increment / (high - low), is_rare)
        return
    difference = no_difference
    if not is_zero:
        slope = population.differentiate(select, name, fixed_values, high - low)
        difference = estimate_average_change(fit, slope, request, max_difference=np.inf)
    yield _Effect(name, label, name, increment, difference, increment / (high - low))


def _find_reference_level(fit: RegressionFit, name: str, levels: Sequence[Any]) -> Any:
    """Return the level that the formula codes as all zeros, or else the first."""
    design = next(design for design in fit.data.designs if name in design.variables)
    frame = pd.DataFrame(fit.covariates.typical_values | {name: levels})
    matrix = convert_to_dense(design.build_matrix(frame, fit.classes[-1]))
    matrix = matrix[:, design.get_variable_columns(name)]
    return levels[int(np.argmax(np.abs(matrix).sum(axis=1) == 0))]


def list_accuracy_covariates(fit: RegressionFit) -> list[str]:
    """Return the covariates that accuracy can depend on."""
    specification = fit.specification
    data = fit.data
    is_shift_invariant = (
        (fit.curve_type.is_location_scale or fit.curve_type.is_latent or fit.curve_type is DIRECT)
        and not specification.has_class_scale
        and specification.start is None
        and not describe_limits(specification)
    )
    if not is_shift_invariant:
        return data.variables
    main_effects = [j for j, interacts in enumerate(data.design.depends_on_class) if not interacts]
    scale_variables = [] if data.scale_design is None else data.scale_design.variables
    interacting_variables = data.design.drop_columns(main_effects).variables
    return list(dict.fromkeys([*interacting_variables, *scale_variables]))


def _flag_effects(fit: RegressionFit, effects: Sequence[_Effect], test: DifferenceTest) -> Notes:
    notes = fit.flag_dominant_units()
    variables = np.array([[effect.variable] for effect in effects], dtype=object)
    accuracy_covariates = list_accuracy_covariates(fit)
    for name in dict.fromkeys(variables[:, 0]):
        is_zero = (test.estimate == 0) & (variables == name)
        if name in accuracy_covariates:
            notes = notes.add(NO_VARIATION, is_zero & (test.std_err <= ZERO_TOLERANCE))
        else:
            cause = f"the formula has no term {name}:{fit.data.labels.name}"
            if fit.curve_type is DIRECT:
                cause = f"roc= has no term {name}"
            notes = notes.add(Note(f"0 by assumption, since {cause}", voids_errors=True), is_zero)
    return notes


def _describe_measure(fit: RegressionFit, request: ComparisonRequest) -> str:
    name = INDEX_TITLES[request.overall_index] if fit.is_multiclass else "AUC"
    if request.fpr is not None:
        name = "sensitivity"
    elif bounds := request.area_range.bounds:
        name = f"partial AUC, {request.area_range.rate.upper()} {bounds[0]:g} to {bounds[1]:g}"
    return f"latent {name}" if fit.curve_type.is_latent else name


def _describe_population(
    fit: RegressionFit, population: Population, fixed_values: Mapping[str, Any]
) -> str:
    """Return a sentence on whose covariates the effects are for."""
    text = format_covariates(fixed_values)
    if len(fixed_values) == len(fit.variables):
        return f"The effects are at {text}."
    subjects = "the cases" if population.is_cases else "all the subjects"
    sentence = f"The effects are averaged over {subjects}{', with ' + text if text else ''}."
    if (proportion := population.extrapolated_proportion) > _MAX_EXTRAPOLATED_PROPORTION:
        sentence += f" Of those, {proportion:.0%} are outside the covariate range of some class."
    return sentence
