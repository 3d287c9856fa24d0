"""Marker combinations for scikit-learn. It needs the extra: ``pip install ".[sklearn]"``."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rocformula._api.combination.keywords import Transform
from rocformula._api.combination.model import MarkerCombination
from rocformula._api.options import CombinationCriterion, CombinationMethod, Ties
from rocformula._core.combination.duplicates import find_copies, is_frequency_table
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.limits import MAX_EXPANDED_ROWS
from rocformula._data.tables import to_pandas
from rocformula._data.validation import validate_choice
lazy from rocformula._api.scores.accuracy import accuracy

__all__ = ["MarkerCombinationClassifier", "hum_scorer"]


class MarkerCombinationClassifier(ClassifierMixin, BaseEstimator):
    """`rocformula.MarkerCombination` as a classifier, which predicts the most probable class.

    Parameters
    ----------
    method, criterion, max_markers, fpr_range, tpr_range
        As in `MarkerCombination.fit`.
    order : sequence or "search", optional
        The classes from the lowest score to the highest. Numbers, an ordered Categorical and a
        polars Enum need none. For text labels it is then searched for. Always pass it to
        ``cross_val_predict``, which replaces text labels by their alphabetical ranks.
    marker_transform : {"default", "auto", None}
        ``transform`` of `MarkerCombination.fit`, a name that scikit-learn reserves for a method.
    missing : {"raise", "impute"}
        Whether NaN in X is an error, or is replaced by the marker's training median.
    ties : {"fair", "strict"}
        As in `MarkerCombination`.
    prevalence : sequence or dict, optional
        Each class's proportion of the population, by label or in the order of `classes_`. One
        number is that of the second of two classes. Equal proportions give balanced predictions.

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, as in the columns of `predict_proba`.
    order_ : ndarray
        The labels from the lowest score to the highest.
    results_ : CombinationResults
        The fit, with its `summary`. It contains the training data until `remove_data`.

    Examples
    --------
    >>> import rocformula as rf
    >>> from rocformula.sklearn import MarkerCombinationClassifier
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> X, y = heart[["thalach", "oldpeak", "chol"]], heart["num"]
    >>> classifier = MarkerCombinationClassifier(max_markers=2).fit(X, y)
    """

    def __init__(
        self,
        method: CombinationMethod = "regularized",
        criterion: CombinationCriterion = "pa",
        *,
        order: Any = None,
        max_markers: int | Literal["auto"] | None = None,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        marker_transform: Transform = "default",
        missing: Literal["raise", "impute"] = "raise",
        ties: Ties = "fair",
        prevalence: Any = None,
    ) -> None:
        self.method = method
        self.criterion = criterion
        self.order = order
        self.max_markers = max_markers
        self.fpr_range = fpr_range
        self.tpr_range = tpr_range
        self.marker_transform = marker_transform
        self.missing = missing
        self.ties = ties
        self.prevalence = prevalence

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # one score cannot separate unordered classes
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    @property
    def _finite_policy(self) -> bool | str:
        missing = validate_choice(self.missing, "missing", ("raise", "impute"))
        return "allow-nan" if missing == "impute" else True

    @property
    def coef_(self) -> Floats:
        """The coefficients of the standardized markers, shape (1, p), for feature selectors.

        A positive one favors the second of two `classes_`, or of more the last in `order_`.

        Examples
        --------
        >>> classifier.coef_.shape
        (1, 3)
        """
        check_is_fitted(self)
        if self.results_.method == "min-max":
            raise AttributeError("method='min-max' has no coefficient for each marker.")
        is_reversed = len(self.order_) == 2 and self.order_[0] > self.order_[1]
        return self.results_.params.to_numpy()[None] * (-1 if is_reversed else 1)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None
    ) -> Self:
        """Fit the score and its class probabilities.

        Parameters
        ----------
        X : array_like, shape (n, p)
            The markers.
        y : array_like, shape (n,)
            The classes.
        sample_weight : array_like, shape (n,), optional
            Sampling weights. Copies of a row are one subject with their total weight, and stay in
            one fold. In a table with one row for each pattern of discrete markers in each class,
            integers are counts of subjects.
        groups : array_like, shape (n,), optional
            The cluster of each row, which inner cross-validation does not split.
        strata : array_like, shape (n,), optional
            The stratum of each row in a survey.

        Returns
        -------
        MarkerCombinationClassifier
            This estimator.

        Examples
        --------
        >>> classifier.fit(X, y).results_.selected
        ['oldpeak', 'thalach']
        """
        order = _get_declared_order(y) if self.order is None else self.order
        X, y = validate_data(
            self, X, y, dtype=float, ensure_min_samples=2, ensure_all_finite=self._finite_policy
        )
        check_classification_targets(y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != y.shape or not weights.any():
            raise ValueError(
                "sample_weight needs one weight for each row, and not all of them zero."
            )
        self.classes_ = np.unique(y)
        if len(weighted_classes := np.unique(y[weights != 0])) < 2:
            raise ValueError(
                "At least two classes are needed, but y has one class with any weight."
            )
        if order is None and not _is_numeric(y):
            order = "search"
        elif order is not None and not isinstance(order, str):
            order = self._match_order(list(order), weighted_classes)
        class_codes = pd.Index(weighted_classes).get_indexer(y)
        rows, design = _read_design(X, class_codes, weights, {"groups": groups, "strata": strata})
        # A Categorical prevents the merging of labels that differ in letter case.
        labels = pd.Categorical.from_codes(class_codes[rows], pd.Index(weighted_classes))
        markers = pd.DataFrame(X[rows], rows, getattr(self, "feature_names_in_", None))
        model = MarkerCombination(
            labels, markers, order, ties=self.ties, missing=self.missing, **design
        )
        self.results_ = model.fit(
            self.method,
            self.criterion,
            transform=self.marker_transform,
            max_markers=self.max_markers,
            fpr_range=self.fpr_range,
            tpr_range=self.tpr_range,
        )
        self.order_ = np.array(self.results_.order, dtype=self.classes_.dtype)
        self.results_.predict_proba(prevalence=self._get_prevalence())  # fits the risk model
        return self

    def _match_labels(self, labels: list[Any]) -> list[Any]:
        """Return ``labels``, or their sorted ranks if ``cross_val_predict`` has encoded y so."""
        classes = set(self.classes_.tolist())
        is_encoded = self.classes_.dtype.kind == "i" and classes <= set(range(len(labels)))
        if is_encoded and not classes <= set(labels):
            return np.argsort(np.argsort(labels)).tolist()
        return labels

    def _match_order(self, order: list[Any], present_classes: np.ndarray) -> list[Any]:
        """Return ``order`` without the classes that a training fold lacks."""
        order = self._match_labels(order)
        present = set(present_classes.tolist())
        return [label for label in order if label in present] if present <= set(order) else order

    def _get_prevalence(self) -> dict[Any, Any] | None:
        """Return `prevalence` by label."""
        prevalence = self.prevalence
        if prevalence is None:
            return None
        if isinstance(prevalence, Mapping | pd.Series):
            by_label = dict(prevalence)
            return dict(zip(self._match_labels(list(by_label)), by_label.values()))
        if isinstance(prevalence, Real):
            prevalence = [1 - float(prevalence), prevalence]
        if len(prevalence) != len(self.classes_):
            raise ValueError(
                f"prevalence={self.prevalence!r} needs one proportion for each of "
                f"{messages.format_values(self.classes_)}, in that order."
            )
        return dict(zip(self.classes_.tolist(), prevalence))

    def _validate_markers(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(
            self, X, dtype=float, reset=False, ensure_all_finite=self._finite_policy
        )

    def score_samples(self, X: Any) -> Floats:
        """Compute the combined score, which increases along `order_`.

        Parameters
        ----------
        X : array_like, shape (n, p)
            The markers.

        Returns
        -------
        ndarray, shape (n,)
            The score of each row.

        Examples
        --------
        >>> classifier.score_samples(X).shape
        (255,)
        """
        markers = self._validate_markers(X)
        return self.results_.predict(markers).to_numpy(copy=True)

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array_like, shape (n, p)
            The markers.

        Returns
        -------
        ndarray, shape (n, n_classes)
            A column for each of `classes_`.

        Examples
        --------
        >>> classifier.predict_proba(X).shape
        (255, 3)
        """
        markers = self._validate_markers(X)
        probabilities = self.results_.predict_proba(markers, prevalence=self._get_prevalence())
        return probabilities.to_numpy() @ (self.order_[:, None] == self.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array_like, shape (n, p)
            The markers.

        Returns
        -------
        ndarray, shape (n,)
            The labels. To classify by the cut-offs instead, use ``results_.predict_category``.

        Examples
        --------
        >>> classifier.predict(X[:3]).tolist()
        [0, 2, 2]
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


def _read_design(
    markers: Floats, class_codes: Ints, weights: Floats, row_labels: dict[str, Any]
) -> tuple[Ints, dict[str, Any]]:
    """Return one row for each subject, and the design keywords of `MarkerCombination` for them.

    scikit-learn requires an integer weight to equal that many copies. Copies in different folds
    would leak, so they are merged.
    """
    design: dict[str, Any] = {
        key: np.asarray(values) for key, values in row_labels.items() if values is not None
    }
    rows = np.arange(len(markers))
    if any(len(values) != len(rows) for values in design.values()):
        raise ValueError(f"{' and '.join(design)} must have one value for each row of X.")
    is_count = (weights == weights.round()).all() and weights.sum() <= MAX_EXPANDED_ROWS
    if is_count and (weights != 1).any() and is_frequency_table(markers, class_codes):
        return rows, design | {"freq_weights": weights}
    label_codes = [
        pd.factorize(column)[0] for values in design.values() for column in np.atleast_2d(values.T)
    ]
    if (weights >= 0).all() and (copies := find_copies(markers, class_codes, *label_codes)):
        rows, subject_codes = copies
        weights = np.bincount(subject_codes, weights)[rows.argsort()]
        rows = np.sort(rows)
    design = {key: values[rows] for key, values in design.items()}
    return rows, design if (weights == 1).all() else design | {"weights": weights}


def hum_scorer(
    estimator: Any, X: Any, y: Any, *, order: Any = None, sample_weight: Any = None
) -> float:
    """Compute the HUM of a fitted estimator, for use as ``scoring=``.

    A marker combination is ranked by its score, and any other classifier by its expected class rank
    under `predict_proba`. The fallbacks are a one-column `decision_function`, and then the rank of
    the predicted class. A regressor is ranked by its prediction.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator, pipeline or parameter search.
    X, y : array_like
        The features and the true classes.
    order : sequence, optional
        The classes from lowest to highest, for text labels where the estimator has no `order_`
        and `y` is not an ordered Categorical. Bind it with ``functools.partial``.
    sample_weight : array_like, optional
        Sampling weights. A search passes its own. Under metadata routing the scorer requests them,
        which a ``functools.partial`` of it cannot do.

    Returns
    -------
    float
        The hypervolume under the ROC manifold, which for two classes is the AUC.

    Examples
    --------
    >>> import rocformula as rf
    >>> from rocformula.sklearn import hum_scorer
    >>> from sklearn.linear_model import LogisticRegression
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> X, y = heart[["thalach", "oldpeak"]], heart["num"]
    >>> round(hum_scorer(LogisticRegression(max_iter=500).fit(X, y), X, y), 1)
    0.4
    """
    final_estimator = estimator
    while isinstance(final_estimator, Pipeline) or hasattr(final_estimator, "best_estimator_"):
        final_estimator = (
            final_estimator[-1]
            if isinstance(final_estimator, Pipeline)
            else final_estimator.best_estimator_
        )
    order = _get_declared_order(y) if order is None else order
    order = getattr(final_estimator, "order_", None) if order is None else order
    labels = np.asarray(y).ravel()
    if order is None and not _is_numeric(labels):
        raise ValueError(
            f"The labels {messages.format_values(np.unique(labels))} have no order. Make y an "
            "ordered Categorical, or use functools.partial(hum_scorer, order=[...])."
        )
    levels = pd.Index(getattr(estimator, "classes_", np.unique(labels)) if order is None else order)
    scores = _compute_ordinal_score(estimator, final_estimator, X, levels)
    weights = None if sample_weight is None else np.asarray(sample_weight)
    return accuracy(scores, labels, levels.tolist(), weights=weights).hum


def _get_scorer_routing() -> MetadataRequest:
    request = MetadataRequest(owner="hum_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# scikit-learn reads the first with metadata routing, and the second in a dict of scorers without.
vars(hum_scorer).update(
    get_metadata_routing=_get_scorer_routing, _accept_sample_weight=lambda: True
)


def _compute_ordinal_score(
    estimator: Any, final_estimator: Any, X: Any, levels: pd.Index
) -> np.ndarray:
    if isinstance(final_estimator, MarkerCombinationClassifier) and list(
        final_estimator.order_
    ) == list(levels):
        return estimator.score_samples(X)
    if not hasattr(estimator, "classes_"):
        return estimator.predict(X)
    class_ranks = levels.get_indexer(estimator.classes_)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X) @ class_ranks
    if (
        hasattr(estimator, "decision_function")
        and (margin := estimator.decision_function(X)).ndim == 1
    ):
        return margin * np.sign(class_ranks[-1] - class_ranks[0])
    return levels.get_indexer(estimator.predict(X))


def _get_declared_order(y: Any) -> list[Any] | None:
    """Return the used categories of an ordered Categorical, which `validate_data` discards."""
    y = to_pandas(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) and y.dtype.ordered:
        return pd.Categorical(y).remove_unused_categories().categories.tolist()
    return None


def _is_numeric(labels: np.ndarray) -> bool:
    return not isinstance(labels[0], str)
