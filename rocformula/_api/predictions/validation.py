"""The entry point for predicted probabilities from any model."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, cast

from rocformula._api.options import Correction, Missing
from rocformula._api.predictions.fit import PredictionFit, PredictionOptions, compute_expected_class
from rocformula._api.predictions.results import PredictionResults
from rocformula._api.scores.fit import ScoreOptions
from rocformula._api.stacking.entry_points import capture_user_namespace, stack_results
from rocformula._data.probabilities import read_class_prevalence, read_probabilities
from rocformula._data.study import StudyKeywords
from rocformula._data.tables import as_frame
from rocformula._data.validation import validate_choice


def _check_subgroup_prevalence[Function: Callable[..., Any]](function: Function) -> Function:
    """`stack_results` hides ``by=`` from ``function``, which would weight all subgroups equally."""

    @wraps(function)
    def check_keywords(*args: Any, **keywords: Any) -> Any:
        if keywords.get("by") is not None and keywords.get("prevalence") is not None:
            raise ValueError(
                "by= does not combine with prevalence=, since subgroups differ in prevalence. Pass "
                "weights= instead: for each row, its category's proportion of the population over "
                "its proportion of the sample."
            )
        return function(*args, **keywords)

    return cast(Function, check_keywords)


@_check_subgroup_prevalence
@stack_results
def validate_predictions(
    predictions: Any,
    category: Any,
    order: Any = None,
    *,
    data: Any = None,
    positive: Any = None,
    prevalence: Any = None,
    subset: Any = None,
    by: Any = None,
    missing: Missing = "drop",
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    verification: Any = None,
    correction: Correction | None = None,
    time: Any = None,
    horizon: Any = None,
    censoring: Any = None,
    cov_type: Literal["robust", "iid"] = "robust",
) -> PredictionResults:
    """Evaluate predicted probabilities from any model: discrimination, calibration and net benefit.

    Parameters
    ----------
    predictions : array_like, shape (n,) or (n, M), or columns of `data`
        Each subject's probability of being a case, from a model that was not fitted to these
        subjects. Or one column for each category, as from ``predict_proba``: labeled by the
        categories, or else in their `order`.
    category : array_like, shape (n,), or a column of `data`
        The true category of each subject. With `time`, the event.
    order : sequence, optional
        The categories from the healthiest to the most diseased. Numbers and an ordered Categorical
        need none.
    data : DataFrame, optional
        The table whose columns the other arguments may name.
    positive : label, optional
        For two categories, the label of the cases, instead of `order`.
    prevalence : float, sequence or dict, optional
        For case-control data, the proportion of cases in the population that the probabilities are
        for; or each category's, in `order` or by label. Every measure is weighted to it.
    by : str, list of str or array_like, optional
        Repeat the validation in each subgroup of these columns, as in `accuracy`.
    subset, missing, groups, strata, weights, freq_weights, verification, correction : optional
        The rows and their design, as in `accuracy`.
    time, horizon, censoring : optional
        A time-to-event outcome, as in `accuracy`. The predictions are then the probabilities of
        the event by the horizon. For a list of horizons, pass a dict of them by horizon.
    cov_type : {"robust", "iid"}
        The standard errors of the calibration slope and of calibration-in-the-large. "iid" gives
        those of a logistic regression, which hold only if it fits and the rows are independent.

    Returns
    -------
    PredictionResults or StackedResults
        It has `get_metrics`, `get_net_benefit`, `plot_calibration`, `plot_decision_curve`, and the
        methods of `accuracy`'s result; stacked under `by` or a list of horizons.

    Examples
    --------
    >>> import rocformula as rf
    >>> res = rf.validate_predictions([0.1, 0.2, 0.6, 0.3, 0.7, 0.9], [0, 0, 0, 1, 1, 1])
    >>> res.get_metrics().loc[["auc", "brier"], "estimate"].round(2).tolist()
    [0.89, 0.17]
    """
    keywords = StudyKeywords.from_arguments(locals())
    is_model_based = validate_choice(cov_type, "cov_type", ("robust", "iid")) == "iid"
    frame = None if data is None else as_frame(data)
    namespace = capture_user_namespace()
    dataset, probabilities = read_probabilities(predictions, category, keywords, frame, namespace)
    if is_model_based and not (dataset.sample.is_iid_uncensored and prevalence is None):
        raise ValueError(
            "cov_type='iid' needs independent rows of equal weight, without prevalence= or any "
            "keyword of the study design. Use cov_type='robust'."
        )
    if dataset.labels.is_multiclass:
        dataset = dataset.with_score(compute_expected_class(probabilities), "expected category")
    proportions = None if prevalence is None else read_class_prevalence(prevalence, dataset.labels)
    options = PredictionOptions(proportions, is_model_based)
    return PredictionResults(PredictionFit(dataset, ScoreOptions(), probabilities, options))
