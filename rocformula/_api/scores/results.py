"""The accuracy of one score for two or more ordered classes."""

from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.indices import build_index_frame, get_index_names
from rocformula._api.accuracy_mixin import AccuracyMixin
from rocformula._api.scores.concordance import ConcordanceMixin
from rocformula._api.scores.fit import ScoreFit
from rocformula._api.scores.mixins import CutoffMixin
from rocformula._api.scores.summary import summarize_score
from rocformula._core.design.verification import VerificationFit
from rocformula._core.rank_kernel.trend_test import TrendTest
from rocformula._data.scores import read_markers
from rocformula._output.summary import Summary
from rocformula._saving import Saveable


class AccuracyResults(Saveable, AccuracyMixin, CutoffMixin, ConcordanceMixin):
    """The accuracy of a score, from `accuracy` or from validation on an external cohort.

    After `remove_data` the AUC and the other indices, their intervals, the cut-offs, the
    classification table, `summary` and unpaired comparisons remain. Curves, plots and paired
    comparisons do not.

    Parameters
    ----------
    fit : ScoreFit
        The internal state, which `accuracy` or `CombinationResults.validate` supplies.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> res = rf.accuracy(heart["oldpeak"], heart["num"])
    """

    __result_kind__ = "accuracy"
    _fit: ScoreFit

    def __init__(self, fit: ScoreFit) -> None:
        self._fit = fit

    def __saved_state__(self) -> ScoreFit:
        return self._fit

    @property
    def _scores(self) -> ScoreFit:
        return self._fit

    def _get_trend_test(self) -> TrendTest:
        self._fit.data.check_two_per_class("A test")
        if self._fit.trend_test is None:
            self._fit.data.check_has_rows("A test against chance")
        assert self._fit.trend_test is not None
        return self._fit.trend_test

    @property
    def statistic(self) -> float:
        """The z statistic of `pvalue`; positive if the score increases with the categories.

        Examples
        --------
        >>> round(res.statistic, 1)
        6.0
        """
        return float(self._get_trend_test().statistic[0])

    @property
    def pvalue(self) -> float:
        """The two-sided p-value against chance, or NaN if the score is constant.

        The test is Mann and Whitney's for two categories, and Cuzick's of a trend in ranks for
        more. Its variance is the one under chance, corrected for ties and for the study's design.

        Examples
        --------
        >>> res.pvalue < 0.001
        True
        """
        return float(self._get_trend_test().pvalue[0])

    @property
    def verification_chances(self) -> pd.Series:
        """Under ``verification=``, each row's fitted probability of verification.

        Examples
        --------
        >>> partly_verified = heart.assign(num=heart["num"].mask(heart.index % 3 == 0))
        >>> res = rf.accuracy("oldpeak", "num", data=partly_verified, verification="~ oldpeak")
        >>> print(res.verification_chances.mean().round(1))
        0.7
        """
        data = self._fit.data
        if data.sample.outcome.needs_model:
            data.check_has_rows("verification_chances")
            if isinstance(fit := data.sample.outcome_fit, VerificationFit):
                return pd.Series(fit.propensity_scores, data.index, name="chance", copy=True)
        raise AttributeError("Only a result with verification= has verification_chances.")

    @property
    def bse(self) -> pd.Series:
        """The standard error of each index. That of P_M is its weakest pair's.

        Examples
        --------
        >>> print(res.bse["hum"].round(3))
        0.042
        """
        return self.conf_int()["std_err"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return HUM, P_A, P_M and the adjacent AUCs with their confidence intervals.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``ci_lower`` and ``ci_upper`` for each index.

        Notes
        -----
        The variances are DeLong's, extended to the HUM, and the intervals are symmetric on the
        logit scale. The interval of P_M follows from those of the AUCs and is conservative.

        Examples
        --------
        >>> res.conf_int().loc["hum"].round(2).tolist()
        [0.36, 0.04, 0.28, 0.45]
        """
        return build_index_frame(self._fit.estimate_indices(alpha), get_index_names(self.order))

    def pairwise_aucs(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the AUC of every pair of categories, adjacent or not, with its interval.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The ``lower`` and ``higher`` category, then the columns of `conf_int`.

        Examples
        --------
        >>> res.pairwise_aucs()["estimate"].round(2).tolist()
        [0.62, 0.8, 0.69]
        """
        lower, higher = (pd.Index(self.order)[k] for k in np.triu_indices(len(self.order), 1))
        return pd.DataFrame(
            {"lower": lower, "higher": higher, **vars(self._fit.estimate_pairs(alpha))}
        )

    def predict_category(self, score: Any) -> pd.Series:
        """Classify new scores by the `cutoffs`.

        Parameters
        ----------
        score : array_like or DataFrame
            The new scores. After ``adjust=``, a table with the score and the covariates.

        Returns
        -------
        Series
            An ordered Categorical, which is NaN for a row with a missing value.

        Examples
        --------
        >>> res.predict_category([0, 3]).tolist()
        [0, 2]
        """
        data = self._fit.data
        adjustment = self._fit.adjustment
        frame = data.markers.as_frame(score.to_numpy() if isinstance(score, pd.Series) else score)
        index = score.index if isinstance(score, pd.Series) else frame.index
        values, has_marker = read_markers(data.markers, frame)
        scores = np.full(len(frame), np.nan)
        scores[has_marker] = values[:, 0]
        if adjustment is not None:
            exog, has_covariates = read_markers(data.design, frame)
            scores[has_covariates] = adjustment.apply(scores[has_covariates, None], exog)[:, 0]
            scores[~has_covariates] = np.nan
        return self._classify(pd.Series(scores, index=index))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Report the accuracy with its interval, the test against chance, and the cut-offs.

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
        return summarize_score(self._fit, alpha)

    def remove_data(self) -> None:
        """Drop each subject's score, category and index label, in place.

        Examples
        --------
        >>> res.remove_data()
        """
        self._fit = self._fit.drop_rows()
