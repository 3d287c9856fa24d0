"""The accuracy methods of regressions, of `accuracy`, of validated panels and of cohorts."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy import figures
from rocformula._api.accuracy.curves import (
    AreaRange,
    tabulate_areas,
    tabulate_roc,
    tabulate_specificity,
)
from rocformula._api.accuracy.evaluation import evaluate_cutoffs, tabulate_coordinates
from rocformula._api.accuracy.fit import CurveEstimand, MarkerFit
from rocformula._api.accuracy.precision import PrecisionEstimand
from rocformula._api.accuracy.thresholds import CutoffRule, tabulate_thresholds
from rocformula._api.comparison.differences import (
    Comparand,
    ComparisonRequest,
    compare_results,
    get_comparand,
)
from rocformula._api.options import Alternative, CutoffCriterion, IndexName, Interval
from rocformula._core.design.survival import CensoredOutcome
from rocformula._output.plotting.style import read_line_properties


class AccuracyMixin:
    """Curves, areas, cut-offs, comparisons and figures of a result's ``_fit``."""

    _fit: MarkerFit

    def __comparand__(self) -> Comparand:
        return self._fit

    @property
    def _stated_prevalence(self) -> float | None:
        """The default of every ``prevalence=``, if the analysis was given one."""
        return None

    def _get_prevalence(self, prevalence: Any) -> Any:
        """Return the argument, or else what the study itself says of the prevalence."""
        if prevalence is not None:
            return prevalence
        fit = self._fit
        is_followed = isinstance(fit.data.subjects.sample.outcome, CensoredOutcome)
        cohort_formula = "~ 1" if is_followed and not fit.has_covariates else None
        return self._stated_prevalence or cohort_formula

    def _get_binary_estimand(self, at: Any) -> CurveEstimand:
        self._fit.check_binary()
        return self._fit.get_estimand(at)

    def auc(
        self,
        at: Any = None,
        *,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        average: bool | Literal["cases"] = False,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """Estimate the area under the ROC curve, or a partial area.

        Parameters
        ----------
        at : DataFrame or dict, optional
            For a regression on covariates, their values: a DataFrame's rows, or every combination
            of a dict's values. For a linear model built from arrays, the tuple (design rows as a
            control, as a case). A row with a missing value gets NaN estimates.
        fpr_range : (low, high), optional
            Take the partial area over these false positive rates; (0, 0.2) is a specificity of
            80% and more.
        tpr_range : (low, high), optional
            Take the partial area over these sensitivities.
        average : bool or "cases"
            Whether to average over the covariates that `at` omits: over all the subjects'
            values, or over the cases'.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Add ``band_lower`` and ``band_upper``, which hold for all the rows at once. The band
            is narrowest when the rows are in order along a covariate.

        Returns
        -------
        DataFrame
            The covariates, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper`` and a ``note``.
            For a partial area ``estimate`` is the raw area, and ``standardized`` is McClish's
            version, which is 1/2 by chance and 1 at best. Its range is in ``fpr_low`` and
            ``fpr_high``, or in ``tpr_low`` and ``tpr_high``.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> rf.accuracy("oldpeak", "D", data=heart).auc()["estimate"].round(2).tolist()
        [0.74]
        >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
        >>> res.auc({"age": [45, 65]})["estimate"].round(2).tolist()
        [0.81, 0.61]
        """
        area_range = AreaRange.from_keywords(fpr_range, tpr_range)
        if average is False or average is np.False_:
            return tabulate_areas(self._get_binary_estimand(at), alpha, area_range, simultaneous)
        if simultaneous:
            raise ValueError("simultaneous=True does not combine with average=.")
        self._fit.check_binary()
        return self._tabulate_averaged_areas(at, average, alpha, area_range)

    def _tabulate_averaged_areas(
        self, at: Any, average: Any, alpha: float, area_range: AreaRange
    ) -> pd.DataFrame:
        raise ValueError("average= would have no effect on a result that is not a regression.")

    def roc(
        self,
        at: Any = None,
        fpr: ArrayLike | None = None,
        *,
        alpha: float = 0.05,
        simultaneous: bool = False,
        strict: bool | None = None,
    ) -> pd.DataFrame:
        """Estimate the sensitivity at each false positive rate.

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.
        fpr : array_like, optional
            False positive rates, which are 1 - specificity. By default 0, 0.01, ..., 1.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Add ``band_lower`` and ``band_upper``, which hold at all the rates of a curve at once.
        strict : bool, optional
            Where the curve is vertical, give its lower end, as equation (3) of Duan and Zhou does,
            and not the upper end that a cut-off attains. By default, only for a regression fitted
            with ``curve="empirical"``.

        Returns
        -------
        DataFrame
            The covariates, ``fpr``, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper``, and a
            ``note`` where the sample does not support that rate.

        Notes
        -----
        An empirical curve is equation (3) of Duan and Zhou, and its standard error their Theorem
        2. The interval is not the estimate plus or minus a multiple of that, which would cover too
        rarely.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
        >>> res.roc({"age": 55}, fpr=[0.1, 0.2])["estimate"].round(2).tolist()
        [0.4, 0.54]
        """
        return tabulate_roc(self._get_binary_estimand(at), fpr, alpha, simultaneous, strict)

    def specificity(
        self,
        at: Any = None,
        *,
        sensitivity: ArrayLike,
        alpha: float = 0.05,
        strict: bool | None = None,
    ) -> pd.DataFrame:
        """Estimate the specificity at each sensitivity.

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.
        sensitivity : array_like
            Between 0 and 1.
        alpha : float
            One minus the confidence level.
        strict : bool, optional
            As in `roc`.

        Returns
        -------
        DataFrame
            As from `roc`, with ``sensitivity`` in place of ``fpr``.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
        >>> res.specificity({"age": 55}, sensitivity=0.8)["estimate"].round(2).tolist()
        [0.45]
        """
        return tabulate_specificity(self._get_binary_estimand(at), sensitivity, alpha, strict)

    def threshold(
        self,
        at: Any = None,
        *,
        specificity: ArrayLike | None = None,
        sensitivity: ArrayLike | None = None,
        criterion: CutoffCriterion | None = None,
        cost_ratio: float | None = None,
        prevalence: ArrayLike | str | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate cut-offs that reach a target rate, or that optimize a criterion.

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.
        specificity, sensitivity : array_like, optional
            Take the cut-off that just reaches each of these.
        criterion : {"youden", "cost"}, optional
            Maximize sensitivity plus specificity, or minimize the expected cost. Among equally
            good cut-offs, the most specific is taken, and the ``note`` says that others tie.
        cost_ratio : float, default 1
            For "cost": the cost of a false negative over that of a false positive.
        prevalence : float, array_like or str
            For "cost": the proportion of cases in the population to be tested, as in `evaluate`.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            A subject is positive when ``marker <inequality> estimate``, in the units of the
            marker's column, or of a left side that combines columns. ``sensitivity`` and
            ``specificity`` are what that achieves in the sample. A limit is infinite where the
            sample is too small to bound the cut-off. Youden's index comes with its interval, and
            an ordered Categorical with the first ``level`` that is positive.

            M classes take ``criterion="youden"``, which maximizes the sum of their correct rates.
            Each row of `at` then has M - 1 cut-offs, each between an ``earlier`` and a ``later``
            class, whose rates are in ``correct_earlier`` and ``correct_later``.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> res = rf.accuracy("thalach", "D", data=heart, direction="lower")
        >>> res.threshold(specificity=0.9)[["inequality", "estimate"]].to_numpy().tolist()
        [['<=', 130.5]]
        """
        if criterion == "cost":
            prevalence = self._get_prevalence(prevalence)
        rule = CutoffRule(specificity, sensitivity, criterion, cost_ratio, prevalence)
        return tabulate_thresholds(self._fit, at, rule, alpha)

    def evaluate(
        self,
        cutoff: ArrayLike,
        at: Any = None,
        *,
        prevalence: ArrayLike | str | None = None,
        inclusive: bool = True,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the accuracy of cut-offs that were fixed in advance.

        Parameters
        ----------
        cutoff : array_like
            In the units of the marker's column.
        at : DataFrame or dict, optional
            As in `auc`.
        prevalence : float, array_like or str, optional
            Add the predictive values in a population with this proportion of cases, or with one
            for each row of `at`. If the sample is a cohort, a formula such as ``"~ age"`` or
            ``"~ 1"`` fits it by logistic regression, and the intervals allow for that. With
            ``time=`` and no covariates, the default is the cumulative incidence.
        inclusive : bool
            Whether a marker equal to the cut-off is positive.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            A row for each ``measure``: sensitivity, specificity, lr_positive, lr_negative, and
            with a prevalence ppv and npv. Without covariates or sampling weights, ``tp``, ``fp``,
            ``fn`` and ``tn`` count the rows in the 2 x 2 table; under cross-validation they are
            means over the repeats.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> rf.accuracy("oldpeak", "D", data=heart).evaluate(1)["estimate"].round(2).tolist()
        [0.66, 0.73, 2.41, 0.47]
        """
        prevalence = self._get_prevalence(prevalence)
        return evaluate_cutoffs(self._fit, cutoff, at, prevalence, inclusive, alpha)

    def get_coordinates(self, at: Any = None) -> pd.DataFrame:
        """List every cut-off with its sensitivity and specificity.

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.

        Returns
        -------
        DataFrame
            The covariates, ``cutoff``, ``inequality``, ``sensitivity`` and ``specificity``, from
            no subject positive to all. The cut-offs lie midway between the marker's values, and
            the first and the last are infinite.

        Examples
        --------
        >>> rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).get_coordinates()["cutoff"].tolist()
        [inf, 3.5, 2.5, 1.5, -inf]
        """
        return tabulate_coordinates(self._fit, at)

    def get_precision_recall(
        self, at: Any = None, *, prevalence: ArrayLike | str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """List every cut-off with its recall (sensitivity) and its precision (PPV).

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.
        prevalence : float, array_like or str, optional
            As in `evaluate`. Case-control data need it. By default the sample is taken as a
            cohort: the prevalence is its own, or a logistic regression on any covariates.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The covariates, ``cutoff``, ``inequality``, ``recall`` and ``precision``, at the
            cut-offs of `get_coordinates` at which some subject is positive. ``std_err``,
            ``ci_lower`` and ``ci_upper`` are for the precision at that cut-off, and are analytic
            even under the bootstrap.

        Examples
        --------
        >>> curve = rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).get_precision_recall()
        >>> curve[["recall", "precision"]].round(2).to_numpy().tolist()
        [[0.5, 1.0], [0.5, 0.5], [1.0, 0.67], [1.0, 0.5]]
        """
        prevalence = self._get_prevalence(prevalence)
        return PrecisionEstimand(self._fit, at, prevalence, alpha).tabulate_curves()

    def get_average_precision(
        self, at: Any = None, *, prevalence: ArrayLike | str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimate the average precision: the area under the precision-recall step curve.

        Parameters
        ----------
        at, prevalence, alpha
            As in `get_precision_recall`.

        Returns
        -------
        DataFrame
            The covariates, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper``, the
            ``prevalence``, which is the value by chance, and a ``note``. For one score the
            estimate is scikit-learn's ``average_precision_score``.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> res = rf.accuracy("oldpeak", "D", data=heart)
        >>> res.get_average_precision(prevalence=0.1)["estimate"].round(2).tolist()
        [0.31]
        """
        prevalence = self._get_prevalence(prevalence)
        return PrecisionEstimand(self._fit, at, prevalence, alpha).tabulate_area()

    def compare(
        self,
        other: Any,
        at: Any = None,
        *,
        fpr: ArrayLike | None = None,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        measure: IndexName | str | None = None,
        thresholds: ArrayLike | None = None,
        cutoffs: Sequence[Any] | None = None,
        inclusive: bool | None = None,
        paired: bool = True,
        alternative: Alternative = "two-sided",
        margin: float = 0.0,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate and test this result's accuracy minus another's.

        Parameters
        ----------
        other : result
            A regression, a result of `accuracy`, a validation, or a fitted combination, whose
            cross-validated accuracy is used.
        at : DataFrame or dict, optional
            Values for the covariates of both models. Without it, their adjusted curves are
            compared.
        fpr : array_like, optional
            Compare the sensitivities at these false positive rates, and not the areas.
        fpr_range, tpr_range : (low, high), optional
            Compare partial areas, as in `auc`.
        measure : {"hum", "pa", "pm"}, optional
            Which index of several classes to compare; for a regression, by default the HUM.
            Two results of `validate_predictions` also take a row of ``get_metrics``, such as
            "brier".
        thresholds : array_like, optional
            For two results of `validate_predictions`, compare the net benefit at these.
        cutoffs : (this marker's, the other's), optional
            Compare the sensitivity and the specificity at these cut-offs, fixed in advance.
        inclusive : bool, default True
            Whether a marker equal to its cut-off is positive.
        paired : bool
            Whether both markers were measured on the same subjects, who are matched by their IDs
            if both results have ``groups=``, and otherwise by the index of their rows. If they
            used different subjects, both are refitted to the shared ones.
        alternative : {"two-sided", "larger", "smaller"}
            The alternative hypothesis for the difference, relative to `margin`. A one-sided test
            has a one-sided interval.
        margin : float
            The difference under the null hypothesis. With "larger", -0.05 tests non-inferiority.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            Each side's value in ``first`` and ``second``, the difference with its interval,
            ``statistic``, ``pvalue``, and a ``note`` on who was compared. Without covariates, the
            test of areas is DeLong's.

            If neither result is a regression and no part of the curve is named, there is a row for
            each index of ``conf_int`` instead. ``n_paired`` counts the shared subjects, and the
            note is in ``attrs["note"]``. Two results of `validate_predictions` get the rows of
            ``get_metrics``.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().eval("D = num > 0")
        >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
        >>> other = rf.accuracy("chol", "D", data=heart)
        >>> res.compare(other, {"age": 55})["estimate"].round(2).tolist()
        [0.15]
        """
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
        return compare_results(self.__comparand__(), get_comparand(other), at, request)

    def plot_roc(
        self,
        at: Any = None,
        *,
        interval: Interval | None = "pointwise",
        cutoff: ArrayLike | None = None,
        label: str | None = None,
        pooled: bool = False,
        adjusted: bool = False,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Draw a ROC curve for each row of `at`, with its AUC in the legend.

        Of several classes, each is drawn against the next.

        Parameters
        ----------
        at : DataFrame or dict, optional
            As in `auc`.
        interval : {"pointwise", "simultaneous", None}
            The confidence region to shade.
        cutoff : float, array_like or "youden", optional
            Mark these cut-offs, in the marker's units, at the rates that `evaluate` gives. "youden"
            marks each curve's own cut-off from `threshold`.
        label : str, optional
            A name for these curves, to tell markers apart when several results share `ax`.
        pooled, adjusted : bool
            For a regression, add its pooled or its covariate-adjusted curve, without shading.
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
        >>> ax = rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).plot_roc(cutoff=2, color="black")
        """
        references = [name for name, flag in (("Pooled", pooled), ("Adjusted", adjusted)) if flag]
        return figures.plot_roc(
            self._fit, at, interval, label, references, alpha, ax, cutoff, line_properties
        )

    def plot_precision_recall(
        self,
        at: Any = None,
        *,
        prevalence: ArrayLike | str | None = None,
        interval: Literal["pointwise"] | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Draw a precision-recall curve for each row of `at`, with its average precision.

        Parameters
        ----------
        at, prevalence
            As in `get_precision_recall`.
        interval : {"pointwise", None}
            The confidence region to shade.
        label, alpha, ax, **line_properties
            As in `plot_roc`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).plot_precision_recall()
        """
        properties = read_line_properties(line_properties)
        estimand = PrecisionEstimand(self._fit, at, self._get_prevalence(prevalence), alpha)
        return estimand.plot_curves(interval, label, ax, properties)

    def plot_surface(self, at: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw the ROC surface of three classes, whose volume is the HUM.

        Parameters
        ----------
        at : DataFrame or dict, optional
            One row of covariate values, as in `auc`.
        ax : mpl_toolkits.mplot3d.Axes3D, optional
            By default, those of a new figure.

        Returns
        -------
        mpl_toolkits.mplot3d.Axes3D
            The axes of the plot.

        Examples
        --------
        >>> heart = rf.datasets.load_heart().query("num < 3")
        >>> ax = rf.accuracy("oldpeak", "num", data=heart).plot_surface()
        """
        return figures.plot_surface(self._fit, at, ax)
