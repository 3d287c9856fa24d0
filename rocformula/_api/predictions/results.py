"""The result of validating predicted probabilities."""

from typing import Any, Literal, override

import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from rocformula._api.predictions import figures, tables
from rocformula._api.predictions.fit import PredictionFit
from rocformula._api.predictions.summary import summarize_predictions
from rocformula._api.scores.results import AccuracyResults
from rocformula._output.summary import Summary


class PredictionResults(AccuracyResults):
    """The validation of predicted probabilities, from `validate_predictions`.

    It has every method of `AccuracyResults`. Their score is the predicted probability of a case,
    or with M categories the expected category, from 0 to M - 1.

    After `remove_data`, `get_metrics` and `summary` remain, with all that `AccuracyResults` keeps.

    Parameters
    ----------
    fit : PredictionFit
        The internal state, which `validate_predictions` supplies.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> heart = heart.eval("risk = 1 / (1 + exp(0.03 * thalach - 0.7 * oldpeak - 3.7))")
    >>> res = rf.validate_predictions("risk", "D", data=heart)
    """

    __result_kind__ = "predictions"
    _fit: PredictionFit

    @property
    @override
    def _stated_prevalence(self) -> float | None:
        prevalence = self._fit.prediction_options.prevalence
        return None if prevalence is None or self._fit.is_multiclass else float(prevalence[1])

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each subject's predicted probability of each category.

        Examples
        --------
        >>> res.probabilities.shape
        (303, 2)
        """
        data = self._fit.data
        data.check_has_rows("A predicted probability")
        columns = pd.Index(self.order, name=data.labels.name)
        return pd.DataFrame(self._fit.probabilities, data.index, columns, copy=True)

    def get_metrics(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the discrimination, the overall accuracy and the calibration.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper`` and a ``note``, indexed by:

            - ``auc``;
            - ``brier``, the mean squared error, and ``scaled_brier``, its relative reduction from
              that of predicting the prevalence;
            - ``calibration_in_the_large``, the intercept of a logistic regression with the logit
              of the risk as an offset, and ``calibration_slope``, that logit's coefficient;
            - ``ici`` and ``e90``, the mean and the 90th percentile of the distance between the
              risks and `get_calibration_curve`, which have no interval;
            - ``observed_to_expected``, the prevalence over the mean risk.

            With more than two categories the first row is ``hum``, and the others are repeated
            for each ``category`` against the rest.

        Examples
        --------
        >>> res.get_metrics().loc[["brier", "calibration_slope"], "estimate"].round(2).tolist()
        [0.18, 1.07]
        """
        return tables.tabulate_metrics(self._fit, alpha)

    def get_net_benefit(
        self, thresholds: ArrayLike | None = None, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimate the net benefit of treating the subjects whose risk is at least a threshold.

        At the threshold t it is P(true positive) - P(false positive) t / (1 - t).

        Parameters
        ----------
        thresholds : array_like, optional
            Probabilities from 0 to below 1. By default 0.01, 0.02, ..., 0.99.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``threshold``, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper``, the net benefit
            of treating every subject in ``treat_all``, and a ``note``. Treating none has 0.

            With more than two categories, the event is the category ``at_least`` or a later one.

        Examples
        --------
        >>> res.get_net_benefit(0.4)[["estimate", "treat_all"]].round(2).to_numpy().tolist()
        [[0.21, 0.1]]
        """
        return tables.tabulate_net_benefit(self._fit, thresholds, alpha)

    def calibration(self, n_bins: int | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Compare the probabilities with the observed proportions, in bins.

        Parameters
        ----------
        n_bins : int, optional
            The number of equal-sized bins of a category's predicted probability. By default 3 to
            10, with about 25 subjects in each. Tied probabilities share a bin.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            For each ``category`` and bin, ``n`` subjects, their mean ``predicted`` probability,
            and the observed proportion as ``estimate``, ``std_err``, ``ci_lower`` and ``ci_upper``.
            Of two categories it has only the cases.

        Examples
        --------
        >>> res.calibration(3)["estimate"].round(2).tolist()
        [0.23, 0.37, 0.78]
        """
        return tables.tabulate_bins(self._fit, n_bins, alpha)

    def get_calibration_curve(
        self, predicted: ArrayLike | None = None, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimate the actual probability at each predicted one, by lowess.

        Parameters
        ----------
        predicted : array_like, optional
            By default, 51 probabilities from the lowest prediction to the highest. A value outside
            that range gets NaN.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``predicted``, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper`` and a ``note``;
            with more than two categories, for each ``category``.

        Notes
        -----
        The smoother is that of R's ``rms::val.prob``: local lines over the nearest two thirds of
        the subjects. The intervals are pointwise, and do not allow for the bias of smoothing.

        Examples
        --------
        >>> res.get_calibration_curve([0.2, 0.8])["estimate"].round(2).tolist()
        [0.2, 0.82]
        """
        return tables.tabulate_calibration_curve(self._fit, predicted, alpha)

    def plot_calibration(
        self,
        n_bins: int | None = None,
        *,
        interval: Literal["pointwise"] | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Draw the smooth calibration curve and the bins, above a histogram of the risks.

        More than two categories get a curve each, and no histogram.

        Parameters
        ----------
        n_bins : int, optional
            As in `calibration`.
        interval : {"pointwise", None}
            The confidence region to shade.
        label : str, optional
            A name for this model, to tell models apart when several results share `ax`.
        alpha : float
            One minus the confidence level.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        **line_properties
            Properties of matplotlib's ``Line2D``, such as ``color`` or ``linestyle``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_calibration()
        """
        return figures.plot_calibration(
            self._fit, n_bins, interval, label, alpha, ax, line_properties
        )

    def plot_decision_curve(
        self,
        thresholds: ArrayLike | None = None,
        *,
        interval: Literal["pointwise"] | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Draw the net benefit against the threshold, beside treating all and treating none.

        Parameters
        ----------
        thresholds : array_like, optional
            As in `get_net_benefit`. By default they span the predicted probabilities.
        interval, label, alpha, ax, **line_properties
            As in `plot_calibration`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_decision_curve([0.1, 0.2, 0.3, 0.4, 0.5])
        """
        return figures.plot_decision_curve(
            self._fit, thresholds, interval, label, alpha, ax, line_properties
        )

    @override
    def summary(self, alpha: float = 0.05) -> Summary:
        """Report the sample and the rows of `get_metrics`.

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
        return summarize_predictions(self._fit, alpha)
