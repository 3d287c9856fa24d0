"""The entry to comparisons of two results, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rocformula._api.comparison.differences import (
    Comparand,
    ComparisonRequest,
    IndexedFit,
    Refittable,
    compare_results,
    get_comparand,
    read_shared_grid,
)
from rocformula._api.comparison.pairing import find_shared_rows
from rocformula._api.comparison.results import Comparison, build_comparison
from rocformula._api.options import Alternative, IndexName, MultipleTestMethod
from rocformula._api.stacking.results import accept_stacked_results
from rocformula._core.batches import track_progress
from rocformula._core.inference.intervals import compute_welch_df
from rocformula._data import messages
from rocformula._data.validation import check_unused
from rocformula.exceptions import TooFewSubjectsError

_MAX_RESULTS = 50


@accept_stacked_results
def compare(
    first: Any,
    second: Any = None,
    at: Any = None,
    *,
    fpr: ArrayLike | None = None,
    fpr_range: tuple[float, float] | None = None,
    tpr_range: tuple[float, float] | None = None,
    measure: IndexName | str | None = None,
    thresholds: ArrayLike | None = None,
    cutoffs: Sequence[Any] | Mapping[Any, Any] | None = None,
    inclusive: bool | None = None,
    paired: bool = True,
    alternative: Alternative | None = None,
    margin: float = 0.0,
    method: MultipleTestMethod | None = None,
    alpha: float = 0.05,
) -> Any:
    """Compare the accuracy of two markers or panels, or of several.

    Parameters
    ----------
    first, second : two results
        Any of regressions, results of `accuracy`, fitted combinations and their validations. Or
        `first` alone is a dict of up to 50 such results, by name.
    at, fpr, fpr_range, tpr_range, thresholds, cutoffs, inclusive
        As in `ROCResults.compare`. With a dict of results, `cutoffs` is a dict
        with the same names.
    measure : {"hum", "pa", "pm"}, optional
        Which index of several categories to compare; for a dict of results, by default the HUM.
        Results of `validate_predictions` also take a row of ``get_metrics``, such as "brier".
    paired, alternative, margin, alpha
        As in the results' own ``compare``. Several paired results are compared on the subjects that
        all of them share.
    method : str, default "holm"
        For a dict: how statsmodels' ``multipletests`` adjusts the p-values for the number of pairs.

    Returns
    -------
    DataFrame or Comparison
        For two results, the first's accuracy minus the second's, with an interval and a test. For
        a dict, the joint test that all are equally accurate, and each pair.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer()
    >>> data["D"] = data["Classification"] == 2
    >>> markers = {
    ...     name: rf.CQR.from_formula(f"{name} ~ 1", data).fit()
    ...     for name in ("Glucose", "HOMA", "Resistin")
    ... }
    >>> rf.compare(markers["Glucose"], markers["Resistin"])["note"].item()
    'paired on 116 subjects'
    >>> rf.compare(markers).joint["pvalue"].round(2).tolist()
    [0.08]
    """
    is_multiple = isinstance(first, Mapping)
    if is_multiple and second is not None:
        raise TypeError("A dict of results takes no second argument. Pass at= by its name.")
    results = dict(first) if is_multiple else {"first": first, "second": second}
    comparands = {name: get_comparand(result) for name, result in results.items()}
    if not 2 <= len(results) <= _MAX_RESULTS:
        raise ValueError(
            f"compare takes from 2 to {_MAX_RESULTS} results, not {len(results)}. For more, "
            "screen() them first."
        )
    request = ComparisonRequest.from_keywords(
        fpr=fpr,
        fpr_range=fpr_range,
        tpr_range=tpr_range,
        measure=measure,
        thresholds=thresholds,
        cutoffs=cutoffs,
        inclusive=inclusive,
        paired=paired,
        alternative=alternative,
        margin=margin,
        alpha=alpha,
    )
    if is_multiple:
        return _compare_all_pairs(comparands, at, request, "holm" if method is None else method)
    check_unused("on two results", method=method)
    return compare_results(comparands["first"], comparands["second"], at, request)


def _compare_all_pairs(
    comparands: dict[Any, Comparand], at: Any, request: ComparisonRequest, method: str
) -> Comparison:
    cutoffs = request.cutoffs
    if cutoffs is not None and (not isinstance(cutoffs, Mapping) or {*cutoffs} != {*comparands}):
        raise ValueError(
            f"cutoffs= must be a dict with one for each of {messages.format_values(comparands)}."
        )
    if request.paired:
        comparands = _select_shared_subjects(comparands)
    df = _compute_joint_df(comparands, request.paired)
    are_scores = all(
        isinstance(comparand, IndexedFit | Refittable) for comparand in comparands.values()
    )
    if are_scores and request.is_full_curve and request.index is request.thresholds is None:
        request = replace(request, index="hum")
    if at is not None:
        at = read_shared_grid([comparand.get_marker_fit() for comparand in comparands.values()], at)
    tables = {}
    for first, second in track_progress(list(combinations(comparands, 2)), "Comparing"):
        pair_request = replace(request, cutoffs=cutoffs and (cutoffs[first], cutoffs[second]))
        tables[f"{first} - {second}"] = compare_results(
            comparands[first], comparands[second], at, pair_request, are_scores
        )
    return build_comparison(list(map(str, comparands)), tables, df, method, request.alpha)


def _compute_joint_df(comparands: dict[Any, Comparand], paired: bool) -> float:
    """Return the degrees of freedom of the covariance of all the results' estimates."""
    samples = [
        comparand.data.sample for comparand in comparands.values() if comparand.data.has_rows
    ]
    cluster_df = min(
        (sample.unit_weights.compute_cluster_df(range(sample.n_classes)) for sample in samples),
        default=np.inf,
    )
    if not paired:
        return cluster_df
    if len(comparands) - 1 > (max_df := samples[0].design.max_df) and np.isfinite(cluster_df):
        raise TooFewSubjectsError(
            f"A joint test of {len(comparands)} results needs {len(comparands) - 1} degrees of "
            f"freedom, but groups= and strata= leave {max_df:g}. Compare two results at a time."
        )
    sizes = samples[0].unit_weights.sizes
    welch_df = compute_welch_df(1 / sizes / (1 / sizes).sum(), np.maximum(sizes - 1, 1))
    return min(welch_df.item(), cluster_df)


def _select_shared_subjects(comparands: dict[Any, Comparand]) -> dict[Any, Comparand]:
    """The joint test needs every pair to have the same subjects."""
    for comparand in comparands.values():
        comparand.data.check_has_rows("A paired comparison")
    subjects = {name: comparand.data.subjects for name, comparand in comparands.items()}
    shared, *others = subjects.values()
    for other in others:
        if len(rows := find_shared_rows(shared, other)[0]) < len(shared.sample):
            shared = shared.filter_rows(rows)
    selected = {}
    for name, comparand in comparands.items():
        rows = find_shared_rows(subjects[name], shared)[0]
        is_complete = len(rows) == len(subjects[name].sample)
        selected[name] = comparand if is_complete else comparand.select_subjects(rows)
    return selected
