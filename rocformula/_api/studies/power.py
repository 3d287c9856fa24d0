"""Sample size, power and the minimum detectable effect."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
lazy from scipy import optimize

from rocformula._api.options import Alternative
from rocformula._api.studies.pilots import (
    Pilot,
    create_chance_study,
    create_difference_study,
    create_interval_study,
    read_pilots,
)
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.planning.measures import PlannedHUM, PlannedMeasure, PlannedSensitivity
from rocformula._core.planning.studies import (
    DifferenceStudy,
    IntervalStudy,
    MannWhitneyStudy,
    ObuchowskiStudy,
    RateStudy,
    Study,
    TrendStudy,
)
from rocformula._core.typing import Floats
from rocformula._data.validation import (
    check_unused,
    validate_choice,
    validate_count,
    validate_flag,
    validate_numbers,
)

_TAIL_MASKS = {"two-sided": [1, 1], "larger": [0, 1], "smaller": [1, 0]}
_MIN_CLASS_SIZE = 2
_MAX_CASES = 1e9
_MAX_CLASSES = 8
_MIN_ACCURACY = 1e-5  # the search for an accuracy stays this far from 0 and 1


def solve_power(
    *,
    auc: float | None = None,
    hum: float | None = None,
    sensitivity: float | None = None,
    n_cases: float | None = None,
    power: float | None = None,
    width: float | None = None,
    ratio: ArrayLike | None = None,
    alpha: float = 0.05,
    alternative: Alternative = "two-sided",
    value: float | None = None,
    versus: float | None = None,
    margin: float | None = None,
    paired: bool | None = None,
    correlation: float | None = None,
    specificity: float | None = None,
    n_categories: int | None = None,
    sd_ratio: float | None = None,
    pilot: Any = None,
    at: Any = None,
) -> float:
    """Solve for the number of cases, the power or the true accuracy, whichever is omitted.

    Parameters
    ----------
    auc, hum, sensitivity : float, optional
        The true accuracy; give at most one. With a `pilot` it is by default the pilot's, unless
        both `n_cases` and `power` are given. What is solved for is a sensitivity if there is a
        `specificity`, and a HUM if there are `n_categories`.
    n_cases : float, optional
        The number of cases, or of subjects in the highest category. With a clustered pilot it
        counts rows, in clusters like the pilot's.
    power : float, optional
        The probability of rejecting the null hypothesis.
    width : float, optional
        Instead of a test, solve for the number of cases that gives this expected interval width.
    ratio : float or array_like, optional
        Controls for each case; by default 1, or the pilot's. For a HUM, the size of the lowest
        category over that of each other one, or a list that relates all the others to the highest.
    alpha : float
        The level of the test, or one minus that of the interval.
    alternative : {"two-sided", "larger", "smaller"}
        The alternative hypothesis.
    value : float, optional
        Test against this accuracy, by whether the interval excludes it. By default, against chance.
    versus : float, optional
        Test against a second marker, which has this true AUC or HUM, as `compare` does.
    margin : float, optional
        The difference under the null hypothesis. With ``alternative="larger"``, -0.05 tests
        that the first marker is not inferior by 0.05 or more.
    paired : bool, default True
        Whether the two markers are measured on the same subjects. If not, each of the two samples
        has `n_cases`.
    correlation : float, optional
        The within-class correlation of two paired markers, on the scale on which they are normal.
    specificity : float, optional
        The specificity at which the sensitivity is estimated. Without it, `sensitivity` is that of
        a binary test or a fixed cut-off, with Wilson's interval. Likewise, a `specificity` alone is
        the true one of such a test, unless both `n_cases` and `power` are given.
    n_categories : int, optional
        For a HUM; by default 3.
    sd_ratio : float, optional
        The cases' standard deviation over the controls', on the scale on which the marker is
        normal; by default 1. For a HUM, the highest category's over the lowest's.
    pilot : AccuracyResults or ROCResults, or a pair of them, optional
        Take the variance from it, with the effect of any ties, clusters, weights and covariates.
        A pair also determines `versus` and `correlation`.
    at : DataFrame or dict, optional
        One row of covariates for a pilot regression. Without it, the adjusted curve is meant.

    Returns
    -------
    float
        The omitted quantity. A number of cases is fractional, and should be rounded up.

    Notes
    -----
    The power is that of this package's tests. One AUC against chance, with neither `sd_ratio` nor
    a pilot, takes the formula of Obuchowski, Lieber and Wians (2004), as pROC does.

    Examples
    --------
    >>> import rocformula as rf
    >>> round(rf.solve_power(auc=0.73, n_cases=None, ratio=1.7, power=0.95), 2)
    29.67
    >>> round(rf.solve_power(auc=0.85, versus=0.78, correlation=0.5, n_cases=150), 2)
    0.78
    >>> round(rf.solve_power(sensitivity=0.9, width=0.1))
    141
    """
    check_alpha(alpha)
    tail_mask = np.array(_TAIL_MASKS[validate_choice(alternative, "alternative", _TAIL_MASKS)])
    if width is not None:
        check_unused(
            "with width=, which finds the cases for a two-sided interval",
            n_cases=n_cases,
            power=power,
            value=value,
            margin=margin,
            alternative=None if alternative == "two-sided" else alternative,
        )
    name, accuracy = _read_accuracy(auc, hum, sensitivity, specificity, n_categories)
    value = _validate_open_range(value, "value")
    versus = _validate_open_range(versus, "versus")
    specificity = _validate_open_range(specificity, "specificity")
    power = _validate_open_range(power, "power")
    n_cases = _validate_open_range(n_cases, "n_cases", 0, np.inf)
    if versus is not None or isinstance(pilot, list | tuple):
        check_unused("on two markers, whose AUCs or HUMs are compared", value=value)
        if name == "sensitivity":
            raise ValueError(
                "sensitivity= and specificity= cannot be combined with versus= or a pair of "
                "pilots. To test a sensitivity against a known one, give value=."
            )
    else:
        options = {"margin": margin, "paired": paired, "correlation": correlation}
        check_unused("on one marker; give versus=, or value= for a fixed accuracy", **options)
    paired = paired is None or validate_flag(paired, "paired")

    has_fixed_cutoff = name == "sensitivity" and (
        specificity is None or (sensitivity is None and pilot is None and None in (n_cases, power))
    )
    if has_fixed_cutoff:
        if pilot is not None or (width is None and value is None and specificity is None):
            raise ValueError(
                "sensitivity= needs the specificity= at which it is taken. For a binary test or a "
                "fixed cut-off, give width= or value= instead, and no pilot."
            )
        if specificity is not None:
            name, accuracy = "specificity", specificity
        plan = _create_rate_plan(name, value, width)
        unused = {"sd_ratio": sd_ratio, "at": at, "ratio": ratio if specificity is None else None}
        check_unused(f"on the {name} of a fixed cut-off", **unused)
    elif pilot is None:
        check_unused("without a pilot", at=at)
        measure = _create_measure(name, specificity, n_categories, sd_ratio)
        plan = _create_parametric_plan(
            measure, value, versus, paired, correlation, uses_obuchowski=sd_ratio is None
        )
    else:
        options = {"n_categories": n_categories, "sd_ratio": sd_ratio, "correlation": correlation}
        check_unused("with a pilot, which has its own", **options)
        pilots = read_pilots(pilot, at, specificity)
        plan = _create_pilot_plan(pilots, value, versus, paired, at, is_test=width is None)
        if accuracy is None and None in (n_cases, power):
            accuracy = plan.estimate
    if len(plan.size_ratios) > 2:
        if auc is not None:
            raise ValueError(
                f"The pilot has {len(plan.size_ratios)} categories: give hum=, not auc=."
            )
        name = "hum"
    study = _apply_margin(plan.study, margin)
    size_ratios = plan.size_ratios if ratio is None else _read_ratio(ratio, len(plan.size_ratios))
    tail_alpha = alpha / tail_mask.sum()
    min_cases = _MIN_CLASS_SIZE / size_ratios.min()

    def compute_power(accuracy: float, cases: float) -> float:
        return float(study.compute_power(accuracy, cases * size_ratios, tail_alpha) @ tail_mask)

    if width is not None:
        if accuracy is None:
            raise ValueError(f"width= needs the expected {name}=, or a pilot.")
        target_width = _validate_open_range(width, "width")
        return _solve_case_count(
            lambda n: target_width - study.compute_width(accuracy, n * size_ratios, tail_alpha),
            min_cases,
        )
    if n_cases is not None and n_cases < min_cases:
        raise ValueError(
            f"n_cases={n_cases:g} leaves fewer than {_MIN_CLASS_SIZE} subjects in a group."
        )
    if power is not None and power <= alpha:
        raise ValueError(f"power= must exceed alpha={alpha:g}, which needs no subjects.")
    match accuracy, n_cases, power:
        case float(), float(), None:
            return compute_power(accuracy, n_cases)
        case float(), None, float():
            _check_effect_direction(name, accuracy, study.null, alternative)
            return _solve_case_count(lambda n: compute_power(accuracy, n) - power, min_cases)
        case None, float(), float():
            end = _MIN_ACCURACY if alternative == "smaller" else 1 - _MIN_ACCURACY
            return _solve_accuracy(lambda x: compute_power(x, n_cases) - power, study.null, end)
    raise ValueError(f"Give two of {name}=, n_cases= and power=, and the third is solved for.")


class _Plan(NamedTuple):
    """A study, with each class's size relative to the cases, and any pilot's estimate."""

    study: Study
    size_ratios: Floats
    estimate: float | None = None


def _validate_open_range(number: Any, name: str, low: float = 0, high: float = 1) -> Any:
    """Return ``number``, which must be None or strictly between ``low`` and ``high``."""
    if number is None:
        return None
    if isinstance(number, bool) or not isinstance(number, Real):
        raise TypeError(f"{name}= must be one number, not {number!r}.")
    if not low < float(number) < high:
        requirement = (
            f"lie between {low:g} and {high:g}" if high < np.inf else "be a positive number"
        )
        hint = " (0.8 for 80%)" if high == 1 < float(number) <= 100 else ""
        raise ValueError(f"{name}= must {requirement}{hint}, not {number!r}.")
    return float(number)


def _read_accuracy(
    auc: Any, hum: Any, sensitivity: Any, specificity: Any, n_categories: Any
) -> tuple[str, float | None]:
    """Return the name of the measure that the keywords specify, and its value."""
    keywords_by_measure = {
        "auc": {"auc": auc},
        "hum": {"hum": hum, "n_categories": n_categories},
        "sensitivity": {"sensitivity": sensitivity, "specificity": specificity},
    }
    first_keywords: dict[str, str] = {}
    for name, keywords in keywords_by_measure.items():
        if names := [keyword for keyword, value in keywords.items() if value is not None]:
            first_keywords[name] = f"{names[0]}="
    if len(first_keywords) > 1:
        raise ValueError(
            f"{' and '.join(first_keywords.values())} belong to different measures. "
            "Plan for one at a time."
        )
    name = next(iter(first_keywords), "auc")
    return name, _validate_open_range(keywords_by_measure[name][name], name)


def _read_ratio(ratio: ArrayLike, n_classes: int) -> Floats:
    ratios = validate_numbers(ratio, "ratio")
    if len(ratios) not in (1, n_classes - 1) or (ratios <= 0).any():
        raise ValueError(
            "ratio= must be a positive number of controls for each case, or for a HUM one for "
            f"each category but the highest; not {ratio!r}."
        )
    return np.append(ratios, np.ones(n_classes - len(ratios)))


def _create_measure(
    name: str, specificity: Any, n_categories: Any, sd_ratio: Any
) -> PlannedMeasure:
    scale_ratio = _validate_open_range(sd_ratio, "sd_ratio", 0.05, 20) or 1.0
    if name == "sensitivity":
        return PlannedSensitivity(1 - specificity, sd_ratio=scale_ratio)
    count = {"auc": 2, "hum": 3}[name] if n_categories is None else n_categories
    return PlannedHUM(validate_count(count, "n_categories", 2, _MAX_CLASSES), sd_ratio=scale_ratio)


def _create_parametric_plan(
    measure: PlannedMeasure,
    value: Any,
    versus: Any,
    paired: bool,
    correlation: Any,
    uses_obuchowski: bool,
) -> _Plan:
    if not isinstance(measure, PlannedHUM):
        return _Plan(IntervalStudy(measure, value or measure.chance), np.ones(2))
    study: Study
    if versus is not None:
        if not paired:
            check_unused("with paired=False", correlation=correlation)
        elif correlation is None:
            raise ValueError(
                "Paired markers need their correlation=, or a pair of results as pilot=. For "
                "different subjects, pass paired=False."
            )
        correlation = _validate_open_range(correlation, "correlation", -1)
        study = DifferenceStudy(measure, measure, versus, correlation)
    elif value is not None:
        study = IntervalStudy(measure, value)
    elif measure.n_classes > 2:
        study = TrendStudy(measure, measure.chance)
    else:
        study = (ObuchowskiStudy if uses_obuchowski else MannWhitneyStudy)(measure, measure.chance)
    return _Plan(study, np.ones(measure.n_classes))


def _create_rate_plan(name: str, value: float | None, width: float | None) -> _Plan:
    if value is None and width is None:
        raise ValueError(
            f"{name}= needs width=, or the value= to test it against. For a point of a ROC curve, "
            "give both sensitivity= and specificity=."
        )
    class_code = int(name == "sensitivity")
    return _Plan(RateStudy(class_code, np.nan if value is None else value), np.ones(2))


def _create_pilot_plan(
    pilots: list[Pilot], value: Any, versus: Any, paired: bool, at: Any, is_test: bool
) -> _Plan:
    first = pilots[0]
    sizes = first.sizes
    study: Study
    if len(pilots) == 2:
        study, sizes = create_difference_study(first, pilots[1], paired, at)
        study = replace(study, versus=versus or study.versus)
    elif versus is not None:
        raise ValueError(
            "versus= is a second marker, so pilot= must be a pair. For a fixed accuracy, give "
            "value=."
        )
    elif is_test:
        study = create_chance_study(first) if value is None else create_interval_study(first, value)
    else:
        study = IntervalStudy(first.measure, first.measure.chance)
    return _Plan(study, sizes / sizes[-1], first.estimate)


def _apply_margin(study: Any, margin: Any) -> Study:
    if margin is None:
        return study
    return replace(
        study, margin=_validate_open_range(margin, "margin", -study.versus, 1 - study.versus)
    )


def _check_effect_direction(name: str, accuracy: float, null: float, alternative: str) -> None:
    is_opposite = {"larger": accuracy < null, "smaller": accuracy > null}.get(alternative, False)
    if is_opposite or abs(accuracy - null) < 1e-12:
        relation = "different from" if alternative == "two-sided" else f"{alternative} than"
        raise ValueError(
            f"No study has that power: {name}={accuracy:.4g} is not {relation} {null:.4g}, its "
            "value under the null hypothesis."
        )


def _solve_case_count(objective: Callable[[float], float], min_cases: float) -> float:
    """Return the number of cases above which ``objective`` is nonnegative."""
    if objective(high := _MAX_CASES) < 0:
        raise ValueError(f"That would take more than {_MAX_CASES:,.0f} cases.")
    # Bracket from above, since the approximations may not be monotone for small samples.
    while objective(low := max(high / 4, min_cases)) >= 0:
        if low == min_cases:
            return float(min_cases)
        high = low
    return optimize.brentq(objective, low, high, rtol=1e-9)


def _solve_accuracy(objective: Callable[[float], float], null: float, end: float) -> float:
    """Return the root of ``objective`` that is nearest to ``null``, between that and ``end``."""
    start = null
    for stop in special.ndtr(np.linspace(special.ndtri(null), special.ndtri(end), 25)[1:]):
        if objective(stop) >= 0:
            return optimize.brentq(objective, start, stop, xtol=1e-10)
        start = stop
    raise ValueError("No accuracy gives that power with so few cases. Raise n_cases=.")
