"""The result of cross-validating a combination."""

import numpy as np
import pandas as pd

from rocformula._api.accuracy.indices import get_index_names
from rocformula._api.accuracy_mixin import AccuracyMixin
from rocformula._api.combination.summary import summarize_validation, tabulate_validated_indices
from rocformula._api.combination.validated_fit import ValidatedFit
from rocformula._api.scores.concordance import ConcordanceMixin
from rocformula._api.scores.mixins import IndexMixin
from rocformula._output.summary import Summary
from rocformula._saving import Saveable


class CrossValidation(Saveable, AccuracyMixin, IndexMixin, ConcordanceMixin):
    """Cross-validated accuracy, from `CombinationResults.validate`.

    The HUM and the AUCs are means over the folds, and P_A and P_M follow from the mean AUCs.
    With weights or clusters, or if a fold lacks a category, a repeat's folds are ranked together.
    Curves, partial areas and cut-offs come from the out-of-fold scores of all repeats together, on
    the scale of the full fit's score.

    Under ``order="search"`` each fold is evaluated in the order that its training data chose, so
    an AUC belongs to a position in the order, and has the name of the full fit's pair there.

    Parameters
    ----------
    fit : ValidatedFit
        The internal state, which `CombinationResults.validate` supplies.

    Attributes
    ----------
    n_folds, n_repeats : int
        The number of folds in a repeat, and the number of repeats.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> model = rf.MarkerCombination.from_formula("num ~ thalach + oldpeak", heart)
    >>> res = model.fit().validate(n_repeats=2)
    """

    __result_kind__ = "cross-validation"
    _fit: ValidatedFit

    def __init__(self, fit: ValidatedFit) -> None:
        self._fit = fit
        self.n_folds = fit.record.n_folds
        self.n_repeats = fit.record.n_repeats

    def __saved_state__(self) -> ValidatedFit:
        return self._fit

    def __comparand__(self) -> ValidatedFit:
        return self._fit.select_tested()

    @property
    def _scores(self) -> ValidatedFit:
        return self._fit

    @property
    def folds(self) -> pd.DataFrame:
        """The indices in each held-out fold, by repeat and fold; NaN if it lacks a category.

        Sites are numbered in their sorted order.

        Examples
        --------
        >>> len(res.folds)
        10
        """
        record = self._fit.record
        numbers = np.arange(len(record.repeats)) - np.searchsorted(record.repeats, record.repeats)
        index = pd.MultiIndex.from_arrays([record.repeats, numbers], names=["repeat", "fold"])
        return pd.DataFrame(record.fold_indices, index, get_index_names(self.order), copy=True)

    @property
    def scores(self) -> pd.Series:
        """Each subject's out-of-fold score, averaged over the repeats.

        It is NaN for a subject that no split holds out.

        Examples
        --------
        >>> res.scores.index.equals(heart.index)
        True
        """
        fit = self._fit
        fit.check_has_scores("An out-of-fold score")
        return pd.Series(fit.data.sample.marker, index=fit.data.index, name="score", copy=True)

    @property
    def selection_frequency(self) -> pd.Series:
        """Under ``max_markers=``, the proportion of folds that selected each marker, descending.

        Examples
        --------
        >>> model.fit(max_markers=1).validate().selection_frequency.sum().round().item()
        1.0
        """
        if self._fit.record.selection_frequency is None:
            raise AttributeError("No markers were selected. Fit with max_markers=.")
        return self._fit.record.sort_selection_frequency()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the validated indices, with intervals for the accuracy on new subjects.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``ci_lower`` and ``ci_upper`` for each index. After an
            order search it holds HUM, P_A and P_M alone. A fit to a partial area adds ``pauc``.

        Examples
        --------
        >>> res.conf_int().loc["hum"].round(2).tolist()
        [0.4, 0.05, 0.31, 0.5]
        """
        return tabulate_validated_indices(self._fit, alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarize the validated indices and the classification.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> latex = res.summary().as_latex()
        """
        return summarize_validation(self._fit, alpha)

    def remove_data(self) -> None:
        """Drop each subject's score, category and index label, in place.

        Examples
        --------
        >>> res.remove_data()
        """
        self._fit = self._fit.drop_rows()
