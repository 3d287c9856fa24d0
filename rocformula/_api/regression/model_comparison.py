"""Ranking of the fits of one marker by their cross-validated prediction error."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rocformula._api.comparison.pairing import find_shared_rows
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.results import ROCResults
from rocformula._core.batches import run_tasks, split_batches
from rocformula._core.design.bootstrap import DEFAULT_SEED, as_seed
from rocformula._core.design.folds import split_stratified_folds
from rocformula._core.design.sample import Sample, take_rows
from rocformula._core.inference.influence import compute_class_variance
from rocformula._core.measures.goodness_of_fit import compute_crps
from rocformula._core.sparse import compute_gram
from rocformula._core.typing import Bools, Floats, Ints, Seed
from rocformula._data.messages import format_row_count
from rocformula._data.validation import validate_count
from rocformula.exceptions import SolverError

_GRID_LEVELS = np.linspace(0.01, 0.99, 99)
_MAX_BATCH_CELLS = 1_000_000
_MIN_EIGENVALUE = 1e-9
_RANK_TOLERANCE = 1e-6
_TRAINING_ONLY = -1  # the fold of a row that is never held out


def compare_models(
    models: Mapping[Any, ROCResults],
    *,
    n_folds: int = 5,
    rng: Seed = DEFAULT_SEED,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Rank fits of the same marker and rows by their cross-validated CRPS, the best first.

    The continuous ranked probability score is the squared error of the distribution function
    underlying each fit's curves, integrated in the marker's units between its 1st and 99th
    percentiles. A model of ``T`` can therefore be compared with one of ``np.log(T)``.

    Parameters
    ----------
    models : dict of ROCResults
        The fits, by name.
    n_folds : int
        The number of folds, which all fits share and which never split a cluster. Each fold
        repeats the entire fit, including the selection of the curve type.
    rng : int or numpy.random.Generator
        The seed of the folds.
    n_jobs : int, optional
        The number of joblib workers. The result does not depend on it.

    Returns
    -------
    DataFrame
        ``crps``, its ``excess`` over the best with that difference's ``std_err``, the ``curve`` in
        use, and the p-value of each of the model's checks in `ROCResults.tests`. A row whose factor
        level no other fold has is scored for no model, and counted in ``attrs["note"]``.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer().eval("D = Classification == 2")
    >>> fits = {
    ...     left: rf.CQR.from_formula(f"{left} ~ BMI * D", data).fit(curve="empirical")
    ...     for left in ("Leptin", "np.log(Leptin)")
    ... }
    >>> rf.compare_models(fits)["crps"].round(1).to_dict()
    {'np.log(Leptin)': 8.5, 'Leptin': 8.7}
    """
    if not isinstance(models, Mapping) or not all(
        isinstance(results, ROCResults) for results in models.values()
    ):
        raise TypeError('compare_models takes a dict of fitted regressions, such as {"raw": res}.')
    if not models:
        raise ValueError("compare_models needs at least one fit.")
    fits = {name: results.__saved_state__().full_fit for name, results in models.items()}
    first = next(iter(fits.values()))
    marker = _get_untransformed_marker(first)
    sample = first.sample
    rows = {name: _match_rows(name, first, fit, marker) for name, fit in fits.items()}
    n_folds = validate_count(
        n_folds, "n_folds", 2, min(sample.class_unit_counts), " (the smaller group's size)"
    )
    folds = _assign_folds(
        replace(sample, values=marker[:, None]), fits.values(), rows.values(), n_folds, rng
    )
    units = sample.design.unit_codes
    masks = [_find_unidentified_rows(fits[name].sample.subset(rows[name]), folds) for name in fits]
    is_scored = ~np.isin(units, units[np.any(masks, axis=0)])
    folds[~is_scored] = _TRAINING_ONLY
    if (n_unscored := np.count_nonzero(~is_scored)) > len(marker) / 2:
        raise ValueError(
            f"{n_unscored:,} of {len(marker):,} rows have a factor level that no other fold has, "
            "so they cannot be predicted. Merge rare levels, or remove that factor."
        )
    edges = np.unique(np.quantile(marker, _GRID_LEVELS, method="inverted_cdf"))
    tasks = [(name, fold) for name in fits for fold in range(n_folds)]

    def score_fold(task: tuple[Any, int]) -> Floats:
        name, fold = task
        is_test = folds == fold
        try:
            return _compute_test_crps(fits[name], rows[name][~is_test], rows[name][is_test], edges)
        except SolverError as error:
            raise ValueError(f"{name!r} cannot be fitted without one fold. {error}") from error

    scores = {name: np.zeros(len(marker)) for name in fits}
    task_scores = run_tasks(score_fold, tasks, n_jobs=n_jobs, label="Folds")
    for (name, fold), fold_scores in zip(tasks, task_scores):
        scores[name][folds == fold] = fold_scores
    weights = sample.design.row_weights
    weights = weights * is_scored / weights[is_scored].sum()
    score_matrix = np.array(list(scores.values()))
    crps = score_matrix @ weights
    differences = score_matrix - score_matrix[crps.argmin()]
    influence = sample.sum_by_unit((differences - (differences @ weights)[:, None]) * weights)
    columns = {"crps": crps, "excess": crps - crps.min()}
    columns["std_err"] = np.sqrt(compute_class_variance(influence, sample.design.n_units))
    table = pd.DataFrame(columns, pd.Index(list(fits), name="model", tupleize_cols=False))
    table["curve"] = [fit.curve_type.name for fit in fits.values()]
    pvalues = pd.DataFrame(list(map(_compute_assumption_pvalues, fits.values())), table.index)
    table = table.join(pvalues).sort_values("crps", kind="stable")
    if n_unscored:
        table.attrs["note"] = (
            f"Fitted in every fold but not scored: {format_row_count(n_unscored)}, for a factor "
            "level that no other fold has."
        )
    return table


def _compute_assumption_pvalues(fit: RegressionFit) -> dict[str, float]:
    return {
        f"{name}_pvalue": test.compute_pvalue(denominator_df)
        for name, (test, denominator_df) in fit.test_assumptions().items()
        if test.df
    }


def _get_untransformed_marker(fit: RegressionFit) -> Floats:
    """Return the marker in the units of its column."""
    return fit.response.to_reported_units(fit.sample.marker)


def _match_rows(name: Any, first: RegressionFit, other: RegressionFit, marker: Floats) -> Ints:
    """Return the index in ``other`` of each row of ``first``, which must have the same data."""
    if len(marker) != len(other.sample):
        raise _create_row_mismatch_error(name)
    with suppress(ValueError):
        first_rows, other_rows = find_shared_rows(first.data, other.data, by_row=True)
        if len(first_rows) == len(marker):
            _check_same_data(name, first, other, other_rows)
            return other_rows
    # Row labels need not identify the subjects, as after reset_index() or in polars.
    shared = [key for key in first.data.variables if key in other.data.variables]
    other_rows = np.empty(len(marker), dtype=np.intp)
    other_rows[_sort_rows(first, shared)] = _sort_rows(other, shared)
    _check_same_data(name, first, other, other_rows)
    return other_rows


def _create_row_mismatch_error(name: Any) -> ValueError:
    return ValueError(
        f"{name!r} was fitted to other rows than the first model. Drop the rows that any of "
        "them lacks, and fit them all again."
    )


def _sort_rows(fit: RegressionFit, variables: list[str]) -> Ints:
    """Return an order of the rows that depends on their values alone."""
    design = fit.data.sample.design
    keys: list[Any] = [pd.factorize(fit.data.covariates[name], sort=True)[0] for name in variables]
    keys += [values for values in (design.weights, design.cluster_codes) if values is not None]
    return np.lexsort([*keys, _get_untransformed_marker(fit), fit.sample.class_codes])


def _check_same_data(name: Any, first: RegressionFit, other: RegressionFit, rows: Ints) -> None:
    """Raise unless these ``rows`` of ``other`` have the data of ``first``."""
    marker = _get_untransformed_marker(first)
    other_marker = _get_untransformed_marker(other)[rows]
    if not np.allclose(other_marker, marker, rtol=1e-9, atol=1e-9 * np.ptp(marker)):
        if not first.data.index.sort_values().equals(other.data.index.sort_values()):
            raise _create_row_mismatch_error(name)
        raise ValueError(
            f"{name!r} has another marker, or other limits=, than the first model. Write any "
            "transform in the formula, as in np.log(T); to compare markers, use compare()."
        )
    if not np.array_equal(first.sample.class_codes, other.sample.class_codes[rows]):
        raise ValueError(f"{name!r} has another status than the first model.")
    for keyword, attribute in ("groups", "cluster_codes"), ("weights", "weights"):
        first_values = getattr(first.data.sample.design, attribute)
        other_values = getattr(other.data.sample.design, attribute)
        if not np.array_equal(first_values, np.asarray(take_rows(other_values, rows))):
            raise ValueError(f"{name!r} has other {keyword}= than the first model.")


def _find_unidentified_rows(sample: Sample, folds: Ints) -> Bools:
    """Return the rows that the other folds cannot predict, such as the only rows of a level."""
    class_indicators = 1.0 * (sample.class_codes[:, None] == np.arange(sample.n_classes))
    if sparse.issparse(sample.exog):
        designs = [sparse.hstack([sample.exog, sparse.csr_array(class_indicators)], "csr")]
    else:
        designs = [np.column_stack([sample.exog - sample.exog.mean(axis=0), class_indicators])]
    if sample.scale_exog is not None:
        scale_exog = np.column_stack([sample.scale_exog, np.ones(len(sample))])
        designs += [scale_exog * is_member[:, None] for is_member in class_indicators.T]
    is_unidentified = np.zeros(len(sample), dtype=bool)
    for design in designs:
        gram = compute_gram(design)
        norms = np.sqrt(gram.diagonal()).clip(1e-150)
        eigenvalues, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        is_spanned = eigenvalues > _MIN_EIGENVALUE
        whitening = vectors[:, is_spanned] / np.outer(norms, np.sqrt(eigenvalues[is_spanned]))
        for fold in np.unique(folds):
            # A direction that only the test rows span has all of its unit norm in them.
            test_design = design[rows := np.flatnonzero(folds == fold)]
            fractions, directions = np.linalg.eigh(
                whitening.T @ compute_gram(test_design) @ whitening
            )
            loadings = test_design @ (whitening @ directions[:, fractions > 1 - _RANK_TOLERANCE])
            is_unidentified[rows] |= np.square(loadings).sum(axis=1) > _RANK_TOLERANCE
    return is_unidentified


def _assign_folds(
    sample: Sample, fits: Iterable[RegressionFit], rows: Iterable[Ints], n_folds: int, rng: Seed
) -> Ints:
    """Return each row's fold, which depends on the covariates of all the fits."""
    tables = [fit.data.covariates.iloc[fit_rows] for fit, fit_rows in zip(fits, rows)]
    ranks = {
        str(name): pd.factorize(table[name], sort=True)[0] for table in tables for name in table
    }
    exog = np.column_stack([np.empty((len(sample), 0)), *(ranks[name] for name in sorted(ranks))])
    sample = replace(
        sample.subset(np.arange(len(sample))), exog=exog.astype(float), scale_exog=None
    )
    folds = np.empty(len(sample), dtype=np.intp)
    for fold, split in enumerate(split_stratified_folds(sample, n_folds, 1, as_seed(rng))):
        folds[split.test_rows] = fold
    return folds


def _compute_test_crps(
    fit: RegressionFit, train_rows: Ints, test_rows: Ints, edges: Floats
) -> Floats:
    """Refit to ``train_rows``, and return the CRPS of each of ``test_rows``."""
    options = replace(fit.options, cov_type="robust", bootstrap=None)
    refit = fit.fit(fit.specification.subset(train_rows), options, fit.estimates.coefficients)
    model = refit.cutoff_inference.model
    grid = model.sign * fit.response.from_reported_units((edges[1:] + edges[:-1]) / 2)
    sample = fit.sample.subset(test_rows)
    scores = np.empty(len(test_rows))
    for code, rows in enumerate(sample.class_indices):
        at = sample.get_class_design_rows(code)
        for batch in split_batches(len(rows), _MAX_BATCH_CELLS // len(edges)):
            conditional = model.get_conditional(code, at[batch])
            marker = model.sign * sample.marker[rows[batch]]
            scores[rows[batch]] = compute_crps(conditional, marker, grid, np.diff(edges))
    return scores
