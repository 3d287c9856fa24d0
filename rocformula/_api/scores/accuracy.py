"""The entry point for the accuracy of one score."""

from dataclasses import replace
from typing import Any

from rocformula._api.options import (
    AccuracyCovType,
    AccuracyMethod,
    Correction,
    Direction,
    IndexName,
    Missing,
    Ties,
)
from rocformula._api.scores.fit import ScoreFit, ScoreOptions, order_classes_for_search
from rocformula._api.scores.results import AccuracyResults
from rocformula._api.stacking.entry_points import capture_user_namespace, stack_results
from rocformula._core.design.bootstrap import read_bootstrap_options
from rocformula._core.rank_kernel.order_search import find_best_order
from rocformula._core.rank_kernel.ranking import CRITERIA, TIES
from rocformula._core.typing import Seed
from rocformula._data.labels import read_direction
from rocformula._data.scores import read_marker_arrays
from rocformula._data.study import StudyKeywords, StudyReader, get_argument_values
from rocformula._data.tables import as_columns, as_frame
from rocformula._data.validation import check_unused, is_search, validate_choice


@stack_results
def accuracy(
    score: Any,
    category: Any,
    order: Any = None,
    *,
    data: Any = None,
    positive: Any = None,
    direction: Direction = "higher",
    subset: Any = None,
    by: Any = None,
    ties: Ties = "fair",
    method: AccuracyMethod = "empirical",
    criterion: IndexName | None = None,
    missing: Missing = "drop",
    check_leverage: bool = True,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    adjust: Any = None,
    reference: Any = None,
    verification: Any = None,
    correction: Correction | None = None,
    time: Any = None,
    horizon: Any = None,
    censoring: Any = None,
    cov_type: AccuracyCovType = "robust",
    n_boot: int | None = None,
    rng: Seed | None = None,
    n_jobs: int | None = None,
) -> AccuracyResults:
    """Measure how well a score ranks two or more ordered categories.

    Parameters
    ----------
    score : array_like, shape (n,), or a column of `data`
        A marker, or any score that was not fitted to these subjects. An ordered Categorical
        counts 0, 1, 2... in its declared order.
    category : array_like, shape (n,), or a column of `data`
        The true category of each subject.
    order : sequence or "search", optional
        The categories from the healthiest to the most diseased; `direction` says whether the score
        rises or falls along them. Numbers and an ordered Categorical need none. "search" finds
        the best order, and the intervals then allow for the search.
    data : DataFrame, optional
        The table whose columns the other arguments may name.
    positive : label, optional
        For two categories, the label of the cases, instead of `order`.
    direction : {"higher", "lower"}
        Which values of the score mean disease, or a later category in `order`.
    subset : array_like, optional
        The rows to use, as a boolean mask or as index labels.
    by : str, list of str or array_like, optional
        Repeat the analysis in each subgroup of these columns. Every table then starts with them.
    ties : {"fair", "strict"}
        Fair credit is 1/2 for a tied pair and 1/r! for r tied categories. Strict gives none.
    method : {"empirical", "normal"}
        Count the indices exactly, or derive them from each category's mean and variance.
    criterion : {"hum", "pa", "pm"}, optional
        What ``order="search"`` maximizes; by default the HUM.
    missing : {"drop", "raise"}
        How to handle rows with a missing value.
    check_leverage : bool
        Whether to raise if an isolated value of a covariate, such as a missing-value code
        of 999, would dominate the fit. False keeps the row.
    groups : str, list of str or array_like, optional
        The subject, or other cluster, of each row. Errors then allow for repeated measures.
        Several columns identify a cluster jointly.
    strata : str, list of str or array_like, optional
        The stratum of each row in a survey. Any `groups` are the sampling units within it.
    weights : str or array_like, optional
        Sampling weights. Their scale does not matter.
    freq_weights : str or array_like, optional
        Counts, as in a table of ratings by category. Every result equals that of the data with each
        row repeated by its count.
    adjust : str or array_like, optional
        Covariates, as a formula such as ``"~ age + sex"`` or as their values. The score becomes a
        z-score against the `reference` category at the same covariates, as do the cut-offs.
    reference : optional
        The healthy category for `adjust`: by default the first, or 0 for a 0/1 or boolean status.
    verification : str or array_like, optional
        If only some subjects had the reference test, the variables that this depended on, as a
        formula such as ``"~ marker + age"`` or as their values. Unverified rows have a missing
        category. It can be combined with `adjust` and with the bootstrap, which refits the
        correction in each resample.
    correction : {"spe", "ipw", "msi", "fi"}, optional
        The estimator for `verification`. The default, "spe", is consistent if either the model of
        verification or that of the category is correct. Inverse probability weighting needs the
        first, and mean score and full imputation the second.
    time : str or array_like, optional
        The follow-up time of a time-to-event outcome. `category` is then the event at that time: 0
        for censoring, `positive` (by default 1) for the cause of interest, and any other code for
        a competing event.
    horizon : float, timedelta or a list of them
        With `time`, the cases are the subjects who had the event by this time, and the controls
        those who did not. A list adds a ``horizon`` column to every table.
    censoring : str or array_like, optional
        The covariates of a Cox model of censoring, whose inverse probabilities weight the subjects.
        By default, the score's normal scores and any covariates of `adjust`. ``"~ 1"`` gives
        Kaplan-Meier weights, which are biased if censoring depends on the score.
    cov_type : {"robust", "bootstrap"}
        Whether standard errors come from the influence function or from resamples of subjects.
    n_boot, rng, n_jobs : optional
        For the bootstrap: the resamples (1,000), their seed, and the number of joblib workers.

    Returns
    -------
    AccuracyResults or StackedResults
        The indices, curves and cut-offs of the score; stacked under `by` or a list of horizons.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.accuracy([1, 2, 4, 3, 5, 6], list("aabbcc"), order=["a", "b", "c"]).hum
    1.0
    >>> heart = rf.datasets.load_heart().query("num < 3").eval("D = num > 0")
    >>> rf.accuracy("thalach", "D", data=heart, direction="lower").auc()["estimate"].round(2).item()
    0.72
    >>> round(rf.accuracy("oldpeak", "num", data=heart, adjust="~ age + sex").hum, 2)
    0.34
    """
    keywords = StudyKeywords.from_arguments(locals())
    options = ScoreOptions(
        ties=validate_choice(ties, "ties", TIES),
        is_normal=validate_choice(method, "method", ("empirical", "normal")) == "normal",
        sign=read_direction(direction),
    )
    if not is_search(order):
        check_unused("without order='search'", criterion=criterion)
    if options.is_normal and (is_search(order) or ties == "strict" or adjust is not None):
        raise ValueError("method='normal' takes neither order='search', ties='strict' nor adjust=.")
    if validate_choice(cov_type, "cov_type", ("robust", "bootstrap")) == "bootstrap":
        options = replace(options, bootstrap=read_bootstrap_options(n_boot, rng, n_jobs))
    else:
        check_unused("without cov_type='bootstrap'", n_boot=n_boot, rng=rng, n_jobs=n_jobs)

    frame = None if data is None else as_frame(data)
    inputs = as_columns(get_argument_values(score, "score", frame), "The score")
    if len(inputs) != 1:
        raise ValueError(
            f"The score must be one column, not {len(inputs)}. MarkerCombination makes one score "
            "from several markers, and screen evaluates each."
        )
    category = get_argument_values(category, "category", frame)
    namespace = capture_user_namespace()
    reader = StudyReader(keywords, frame, namespace, [("category", category), *inputs.items()])
    dataset = read_marker_arrays(category, inputs, reader)

    if is_search(order):
        index = validate_choice("hum" if criterion is None else criterion, "criterion", CRITERIA)
        dataset = order_classes_for_search(dataset)
        search_options = replace(options, reference=reader.read_reference(dataset.labels))
        ranking = ScoreFit(dataset, replace(search_options, bootstrap=None)).statistics.ranking
        dataset = dataset.renumber_classes(find_best_order(ranking, index))
        options = replace(options, search_criterion=index)
    fit = ScoreFit(dataset, replace(options, reference=reader.read_reference(dataset.labels)))
    if options.is_normal:
        fit.check_normal_scores()
    _ = fit.index_components  # so that any failure is raised by this call
    return AccuracyResults(fit)
