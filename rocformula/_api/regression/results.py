"""The results of every ROC regression."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.curves import AreaRange, tabulate_areas, tabulate_roc
from rocformula._api.accuracy.thresholds import CutoffRule
from rocformula._api.accuracy_mixin import AccuracyMixin
from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.options import Alternative, CutoffCriterion, IndexName, Interval, Missing
from rocformula._api.regression import diagnostics, figures
from rocformula._api.regression.adjusted import compute_placement_values, iter_adjusted_estimands
from rocformula._api.regression.averaging import read_population, tabulate_averaged_areas
from rocformula._api.regression.coefficient_tables import CoefficientSummary, summarize_coefficients
from rocformula._api.regression.contrast import tabulate_contrast
from rocformula._api.regression.covariance_override import override_covariance
from rocformula._api.regression.efficiency import estimate_relative_efficiency
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.indices import tabulate_index
from rocformula._api.regression.inheritance import (
    HiddenAttributeMixin,
    attach_param_names,
    hide_attribute,
)
from rocformula._api.regression.marginal_effects import estimate_marginal_effects
from rocformula._api.regression.marginal_effects_results import MarginalEffects
from rocformula._api.regression.prediction import (
    Prediction,
    get_prediction,
    predict_marker,
    read_prediction_rows,
)
from rocformula._api.regression.summary import SummaryLabels, summarize_regression
from rocformula._data.validation import check_unused, validate_choice, validate_flag
from rocformula._output.summary import Summary
from rocformula._output.tables import concat_result_frames
from rocformula._saving import Saveable


class ROCResults(Saveable, AccuracyMixin, HiddenAttributeMixin, LikelihoodModelResults):
    """A fitted regression: its coefficients, curves, cut-offs, tests and figures.

    It is returned by the ``fit`` method of `CQR`, `LocationScale` and `TransformationModel`.

    Parameters
    ----------
    model, fit
        The model and its internal state, which ``model.fit()`` supplies.

    Attributes
    ----------
    objective : float
        The minimized sum of check losses or of squares; with a scale model, standardized. For a
        `TransformationModel`, ``-llf``.
    llf, aic, bic : float
        For a `TransformationModel` alone. Each step of the baseline counts as a parameter.
    cov_type : {"robust", "iid", "cluster", "bootstrap"}
        The estimator of the covariance.
    nobs, df_model, df_resid : int
        The number of rows used, the number of slopes, and the rows minus the slopes and classes.
    df_resid_inference : int
        The degrees of freedom of t and F tests, which count subjects and not rows.
    scale : float
        1, since `cov_params` has no separate scale.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
    """

    __result_kind__ = "roc"
    _fit: RegressionFit

    initialize = hide_attribute()
    llf = hide_attribute()
    ssr = hide_attribute()
    t_test_pairwise = hide_attribute()
    scale = 1.0

    def __init__(self, model: Any, fit: RegressionFit) -> None:
        self._set_fit(model, fit)

    def _set_fit(self, model: Any, fit: RegressionFit) -> None:
        estimates = fit.estimates
        self.model = attach_param_names(model, fit.parameters.names)
        self._fit = fit
        self.objective = estimates.objective
        self.cov_type = fit.options.cov_type
        self.nobs = sum(fit.data.class_counts)
        self.df_model = model.df_model
        self.df_resid = model.df_resid
        self.df_resid_inference = estimates.df_inference
        if estimates.n_cuts:
            n_params = estimates.n_cuts + len(fit.parameters.names)
            self.llf = -estimates.objective
            self.aic = 2 * n_params - 2 * self.llf
            self.bic = math.log(self.nobs) * n_params - 2 * self.llf

    @property
    def _results(self) -> Self:
        """The result without statsmodels' pandas wrapper, which its MICE reads."""
        return self

    def __saved_state__(self) -> RegressionFit:
        return self._fit

    @property
    def use_t(self) -> bool:
        """Whether the coefficients' tests and intervals use t and F, or else normal theory.

        It is writable. The intervals of curves and areas do not depend on it.

        Examples
        --------
        >>> res.use_t = False
        >>> res.wald_test("age:D = 0").distribution
        'chi2'
        """
        return self._fit.parameters.use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self._fit.parameters.use_t = validate_flag(value, "use_t")

    @property
    def params(self) -> pd.Series:
        """The slopes, the controls' intercepts ``b0``, the cases' ``b1``, then any scale model.

        Examples
        --------
        >>> print(res.params["age:D"].round(2))
        0.78
        """
        return self._fit.parameters.params

    @property
    def quantile_weights(self) -> pd.DataFrame | None:
        """The weight of each check loss in a `CQR`, with a row for each class; otherwise None.

        Examples
        --------
        >>> res.quantile_weights.shape
        (2, 9)
        """
        fit = self._fit
        if fit.options.method != "cqr":
            return None
        weights = fit.estimates.quantile_weights
        classes = pd.Index(fit.data.labels.levels, name=fit.data.labels.name)
        columns = pd.Index(np.asarray(fit.options.quantiles), name="quantile")
        return pd.DataFrame(1.0 if weights is None else weights, classes, columns, copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`; NaN where a rare level leaves too few subjects.

        Examples
        --------
        >>> print(res.bse["age:D"].round(2))
        0.32
        """
        return self._fit.parameters.bse

    @property
    def tvalues(self) -> pd.Series:
        """Each parameter divided by its standard error.

        Examples
        --------
        >>> print(res.tvalues["age:D"].round(2))
        2.46
        """
        return self._fit.parameters.tvalues

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for `tvalues`.

        Examples
        --------
        >>> print(res.pvalues["age:D"].round(3))
        0.014
        """
        return self._fit.parameters.pvalues

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The same as `cov_params`, since the covariance has no separate scale.

        Examples
        --------
        >>> res.normalized_cov_params.shape
        (20, 20)
        """
        return self.cov_params()

    def cov_params(
        self,
        r_matrix: ArrayLike | None = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: ArrayLike | None = None,
        other: ArrayLike | None = None,
    ) -> Any:
        """Return the covariance of `params`.

        Parameters
        ----------
        r_matrix : array_like, optional
            Return ``r_matrix @ cov @ other.T`` instead.
        column : name, position, or a list of them, optional
            Return only the rows and columns of these parameters.
        scale : float, optional
            A factor for the fit's covariance.
        cov_p : array_like, optional
            A covariance of `params` to use instead of the fit's.
        other : array_like, optional
            By default `r_matrix`.

        Returns
        -------
        DataFrame, ndarray or float
            The covariance: an array for `r_matrix`, and a number for a single `column`.

        Examples
        --------
        >>> res.cov_params(column=["age", "age:D"]).shape
        (2, 2)
        """
        if cov_p is not None:
            check_unused("together with cov_p=", scale=scale)
        parameters = override_covariance(self._fit.parameters, cov_p)
        covariance = parameters.cov_params(r_matrix, column, other)
        return covariance if scale is None else float(scale) * covariance

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute the confidence intervals of `params`.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The lower and upper limits, in columns 0 and 1.

        Examples
        --------
        >>> res.conf_int().loc["age:D"].round(2).tolist()
        [0.16, 1.41]
        """
        return self._fit.parameters.conf_int(alpha)

    def t_test(
        self, r_matrix: Any, cov_p: ArrayLike | None = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test linear hypotheses about `params` one by one.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            The hypotheses: a string such as ``"X:D = 0"``, a matrix R, or (R, r).
        cov_p : array_like, optional
            A covariance of `params` to use instead of the fit's.
        use_t : bool, optional
            Whether to use the t distribution instead of the normal; by default `use_t`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            The effect, standard error and p-value of each hypothesis.

        Examples
        --------
        >>> res.t_test("age + age:D = 0").effect.round(2)
        array([-0.27])
        """
        return override_covariance(self._fit.parameters, cov_p).t_test(r_matrix, use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: ArrayLike | None = None,
        invcov: ArrayLike | None = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test linear hypotheses about `params` jointly.

        Parameters
        ----------
        r_matrix, cov_p
            As in `t_test`.
        invcov : array_like, optional
            The inverse covariance of the tested effects, to use instead of the fit's.
        use_f : bool, optional
            Whether to use the F distribution instead of chi-squared; by default `use_t`.
        df_constraints : int, optional
            The number of independent constraints, which is checked against the computed one.
        scalar : bool
            Whether the statistic is a number instead of a 1 x 1 array.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            The statistic, its degrees of freedom and its p-value.

        Examples
        --------
        >>> print(res.wald_test("age = 0, age:D = 0").df_num)
        2
        """
        parameters = override_covariance(self._fit.parameters, cov_p, invcov, r_matrix)
        if df_constraints is not None:
            rank = parameters.wald_test(r_matrix, use_f=True).df_num
            if df_constraints != rank:
                raise ValueError(
                    f"df_constraints={df_constraints!r}, but the hypothesis has {rank} independent "
                    "constraints. Omit df_constraints=."
                )
        return parameters.wald_test(r_matrix, use_f, scalar)

    def f_test(
        self, r_matrix: Any, cov_p: ArrayLike | None = None, invcov: ArrayLike | None = None
    ) -> ContrastResults:
        """Test linear hypotheses about `params` jointly, by an F test.

        Parameters
        ----------
        r_matrix, cov_p, invcov
            As in `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            As from `wald_test`.

        Examples
        --------
        >>> print(res.f_test("age:D = 0").pvalue < 0.05)
        True
        """
        return self.wald_test(r_matrix, cov_p, invcov, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: list[tuple[str, Any]] | None = None,
        combine_terms: list[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test that each term of the formula has no effect.

        Parameters
        ----------
        skip_single : bool
            Whether to omit the terms that have one column.
        extra_constraints : list of (name, hypothesis), optional
            More hypotheses to test.
        combine_terms : list of str, optional
            For each string, jointly test all the terms whose name contains it.
        scalar : bool
            As in `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its ``table`` has a row for each test.

        Examples
        --------
        >>> res.wald_test_terms().table.index.tolist()
        ['age', 'age:D']
        """
        return self._fit.parameters.wald_test_terms(
            self._get_term_slices(), skip_single, extra_constraints, combine_terms, scalar
        )

    def _get_term_slices(self) -> dict[str, slice]:
        return self._fit.specification.term_slices

    def predict(
        self, exog: Any = None, transform: bool = True, *, status: Any = None, scale: Any = None
    ) -> Any:
        """Return the conditional quantiles of the formula's left side, or its mean.

        Parameters
        ----------
        exog : DataFrame, or a matrix for a model built from arrays; optional
            New rows. By default, the rows of the fit.
        transform : bool
            Whether to apply the formula. If False, `exog` has the columns of ``model.exog``.
        status : label or array_like, optional
            The status of the new rows, coded as in the fit. By default, its column in `exog`.
        scale : array_like, optional
            The new rows' scale covariates, with ``transform=False`` or a model of arrays.

        Returns
        -------
        DataFrame or Series
            A column for each quantile of a `CQR` or decile of a `TransformationModel`; the mean of
            a `LocationScale`. A row with a missing value gets NaN.

        Examples
        --------
        >>> res.predict({"age": [55], "D": [1]})[0.5].round().tolist()
        [142.0]
        """
        rows = read_prediction_rows(self._fit, exog, transform, status, scale)
        return predict_marker(self._fit, rows)

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        row_labels: ArrayLike | None = None,
        status: Any = None,
        scale: Any = None,
        quantile: float | None = None,
    ) -> Prediction:
        """Return one column of `predict`, with standard errors and confidence intervals.

        Parameters
        ----------
        exog, transform, status, scale
            As in `predict`.
        row_labels : array_like, optional
            The index of the result; by default that of the rows.
        quantile : float, optional
            By default the median. For a `CQR` it is one of the model's quantiles, and a
            `LocationScale` takes none.

        Returns
        -------
        Prediction
            It has statsmodels' ``predicted_mean``, ``se_mean``, ``conf_int`` and
            ``summary_frame``. The intervals are for the quantile or the mean, not for a new
            subject's marker.

        Examples
        --------
        >>> res.get_prediction({"age": [55], "D": [1]}).summary_frame()["mean"].round().tolist()
        [142.0]
        """
        rows = read_prediction_rows(self._fit, exog, transform, status, scale)
        if row_labels is not None:
            rows = replace(rows, index=pd.Index(np.asarray(row_labels)))
        return get_prediction(self._fit, rows, quantile)

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row's conditional median, or its mean for a `LocationScale`.

        Examples
        --------
        >>> res.fittedvalues[:2].round().tolist()
        [150.0, 138.0]
        """
        centers = self._fit.compute_centers().clip(*self._fit.specification.detection_limits)
        return pd.Series(centers, self._fit.data.index)

    @property
    def resid(self) -> pd.Series:
        """The marker minus `fittedvalues`.

        Examples
        --------
        >>> res.resid[:2].round().tolist()
        [0.0, -30.0]
        """
        return self._fit.specification.sample.marker - self.fittedvalues

    @property
    def curve(self) -> str:
        """The kind of curves in use, which `curve_description` explains.

        Under ``curve="auto"`` it is selected on first use: "empirical" if the data support the
        formula, "local" if they correct it, or "subgroup" if each subgroup has its own.

        Examples
        --------
        >>> res.curve
        'empirical'
        """
        return self._fit.curve_type.name

    @property
    def curve_description(self) -> str:
        """How the curves were made, as a sentence for a methods section.

        Examples
        --------
        >>> res.model.fit(curve="empirical").curve_description
        "Duan and Zhou's empirical curves, from each group's residuals."
        """
        return self._fit.curve_selection.reason

    def adjusted_roc(
        self,
        fpr: ArrayLike | None = None,
        *,
        alpha: float = 0.05,
        simultaneous: bool = False,
        as_controls: ArrayLike | None = None,
        at: Any = None,
    ) -> pd.DataFrame:
        """Estimate the covariate-adjusted ROC curve of Janes and Pepe.

        It is the sensitivity among all cases when each has the cut-off of the controls with the
        same covariates. Those cut-offs come from a fit to the controls alone.

        Parameters
        ----------
        fpr, alpha, simultaneous
            As in `roc`.
        as_controls : array_like, optional
            For a linear model built from arrays, its ``exog`` with the status set to 0.
        at : DataFrame or dict, optional
            Values of the covariates that only cases have, such as their stage.

        Returns
        -------
        DataFrame
            As from `roc`.

        Examples
        --------
        >>> res.adjusted_roc(fpr=0.1)["estimate"].round(2).tolist()
        [0.38]
        """
        estimands = iter_adjusted_estimands(self._fit, at, as_controls)
        tables = [tabulate_roc(estimand, fpr, alpha, simultaneous) for estimand in estimands]
        return concat_result_frames(tables)

    def adjusted_auc(
        self,
        *,
        fpr_range: tuple[float, float] | None = None,
        alpha: float = 0.05,
        as_controls: ArrayLike | None = None,
        at: Any = None,
    ) -> pd.DataFrame:
        """Estimate the area under the covariate-adjusted ROC curve.

        Parameters
        ----------
        fpr_range, alpha
            As in `auc`.
        as_controls, at
            As in `adjusted_roc`.

        Returns
        -------
        DataFrame
            As from `auc`.

        Examples
        --------
        >>> res.adjusted_auc()["estimate"].round(2).tolist()
        [0.7]
        """
        area_range = AreaRange.from_keywords(fpr_range, None)
        estimands = iter_adjusted_estimands(self._fit, at, as_controls)
        tables = [tabulate_areas(estimand, alpha, area_range) for estimand in estimands]
        return concat_result_frames(tables)

    def hum(
        self, at: Any = None, *, alpha: float = 0.05, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Estimate the hypervolume under the ROC manifold (HUM) at given covariate values.

        It is the probability that one subject from each class is ranked in the correct order. It is
        1/M! for an uninformative marker of M classes, and the AUC for two.

        Parameters
        ----------
        at, alpha, simultaneous
            As in `auc`.

        Returns
        -------
        DataFrame
            As from `auc`.

        Examples
        --------
        >>> heart["stage"] = heart["num"].clip(upper=2)
        >>> options = {"status": "stage", "order": [0, 1, 2], "direction": "lower"}
        >>> ordinal = rf.CQR.from_formula("thalach ~ age * stage", heart, **options).fit()
        >>> ordinal.hum({"age": [45, 65]})["estimate"].round(2).tolist()
        [0.44, 0.21]
        """
        return tabulate_index(self._fit.get_estimand(at), "hum", alpha, simultaneous)

    def pa(self, at: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate P_A, the mean AUC over adjacent classes, at given covariate values.

        Parameters
        ----------
        at, alpha
            As in `auc`.

        Returns
        -------
        DataFrame
            As from `auc`.

        Examples
        --------
        >>> res.pa({"age": 45})["estimate"].round(2).tolist()
        [0.81]
        """
        return tabulate_index(self._fit.get_estimand(at, "pa"), "pa", alpha)

    def pm(self, at: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate P_M, the minimum AUC over adjacent classes, at given covariate values.

        Parameters
        ----------
        at, alpha
            As in `auc`.

        Returns
        -------
        DataFrame
            As from `auc`. The interval accounts for uncertainty about which pair has the minimum.

        Examples
        --------
        >>> res.pm({"age": 45})["estimate"].round(2).tolist()
        [0.81]
        """
        return tabulate_index(self._fit.get_estimand(at, "pm"), "pm", alpha)

    def adjusted_hum(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the covariate-adjusted HUM.

        It is the mean of `hum` over the covariates of the subjects outside the reference class. For
        two classes it equals `adjusted_auc`.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            As from `auc`.

        Examples
        --------
        >>> res.adjusted_hum()["estimate"].round(2).tolist()
        [0.7]
        """
        return tabulate_index(self._fit.get_averaged_estimand(), "hum", alpha)

    def pair(self, controls: Any, cases: Any) -> Self:
        """Select two classes of this fit as the controls and the cases.

        Nothing is refitted, so the other classes still contribute to any shared slopes.

        Parameters
        ----------
        controls, cases : label
            Two labels of the status. If `cases` precedes `controls` in the order, the direction is
            reversed.

        Returns
        -------
        ROCResults
            Results that support every method for two classes.

        Examples
        --------
        >>> heart["stage"] = heart["num"].clip(upper=2)
        >>> options = {"status": "stage", "order": [0, 1, 2], "direction": "lower"}
        >>> ordinal = rf.CQR.from_formula("thalach ~ age * stage", heart, **options).fit()
        >>> ordinal.pair(0, 2).auc({"age": 55})["estimate"].round(2).tolist()
        [0.79]
        """
        control_code = self._fit.data.labels.find_code(controls)
        case_code = self._fit.data.labels.find_code(cases)
        if control_code == case_code:
            raise ValueError(f"pair needs two different grades, not {controls!r} twice.")
        return type(self)(self.model, self._fit.full_fit.select_pair(control_code, case_code))

    def pooled_roc(
        self, fpr: ArrayLike | None = None, *, alpha: float = 0.05, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Estimate the pooled ROC curve of the same rows, which ignores the covariates.

        Parameters
        ----------
        fpr, alpha, simultaneous
            As in `roc`.

        Returns
        -------
        DataFrame
            As from `roc`.

        Examples
        --------
        >>> res.pooled_roc(fpr=0.1)["estimate"].round(2).tolist()
        [0.34]
        """
        return tabulate_roc(self._fit.get_pooled_estimand(), fpr, alpha, simultaneous)

    def pooled_auc(
        self,
        *,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the area under the pooled ROC curve.

        Parameters
        ----------
        fpr_range, tpr_range, alpha
            As in `auc`.

        Returns
        -------
        DataFrame
            As from `auc`.

        Examples
        --------
        >>> res.pooled_auc()["estimate"].round(2).tolist()
        [0.75]
        """
        area_range = AreaRange.from_keywords(fpr_range, tpr_range)
        return tabulate_areas(self._fit.get_pooled_estimand(), alpha, area_range)

    def curves(
        self, at: Any = None, fpr: ArrayLike | None = None, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Tabulate the pooled, the adjusted and the covariate-specific curves together.

        Parameters
        ----------
        at, fpr, alpha
            As in `roc`.

        Returns
        -------
        DataFrame
            As from `roc`, with a column ``curve`` that is "pooled", "adjusted" or "specific". The
            covariates are missing for the first two.

        Examples
        --------
        >>> res.curves({"age": 55}, fpr=0.1)["curve"].tolist()
        ['pooled', 'adjusted', 'specific']
        """
        specific = self.roc(at, fpr, alpha=alpha).rename(columns={"curve": "at_curve"})
        tables = {
            "pooled": self.pooled_roc(fpr, alpha=alpha),
            "adjusted": self.adjusted_roc(fpr, alpha=alpha),
            "specific": specific,
        }
        table = pd.concat(tables, names=["curve", None])[specific.columns]
        return table.reset_index("curve").reset_index(drop=True)

    def placement_values(
        self,
        data: Any = None,
        *,
        missing: Missing | None = None,
        as_controls: ArrayLike | None = None,
    ) -> pd.Series:
        """Compute each subject's placement value among controls with the same covariates.

        Parameters
        ----------
        data : DataFrame, optional
            New rows, with the marker and the covariates. By default, the rows of the fit.
        missing : {"raise", "drop"}, optional
            How to handle new rows with a missing value; by default "raise".
        as_controls : array_like, optional
            As in `adjusted_roc`.

        Returns
        -------
        Series
            The proportion of those controls with a more abnormal marker. Ties count one half.

        Examples
        --------
        >>> res.placement_values(heart[:2]).round(2).tolist()
        [0.5, 0.04]
        """
        return compute_placement_values(self._fit, data, missing, as_controls)

    def contrast(
        self,
        at: Any,
        versus: Any,
        *,
        fpr: ArrayLike | None = None,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        measure: IndexName | None = None,
        cutoff: ArrayLike | None = None,
        inclusive: bool | None = None,
        average: bool | Literal["cases"] = False,
        alternative: Alternative = "two-sided",
        margin: float = 0.0,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate and test the accuracy at some covariate values minus that at others.

        Parameters
        ----------
        at, versus : DataFrame or dict
            As in `roc`. `versus` has one row, or as many as `at`.
        fpr : array_like, optional
            Compare the sensitivities at these false positive rates, and not the areas.
        fpr_range, tpr_range : (low, high), optional
            Compare partial areas, as in `auc`.
        measure : {"hum", "pa", "pm"}, optional
            Which index of several classes to compare; by default the HUM.
        cutoff : array_like, optional
            Compare the sensitivities and the specificities at these cut-offs, fixed in advance.
        inclusive : bool, default True
            Whether a marker equal to the cut-off is positive.
        average : bool or "cases"
            Whether to average over the covariates that `at` and `versus` omit: over all the
            subjects' values, or over the cases'.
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
            Both sets of covariates, the difference with its interval, ``statistic`` and ``pvalue``.

        Notes
        -----
        Without ``scale=`` or a detection limit, two empirical curves are equal if the shifts
        between the classes are. The test then compares the shifts, so ``statistic`` is not
        ``estimate / std_err``.

        Examples
        --------
        >>> res.contrast({"age": 65}, versus={"age": 45})["estimate"].round(2).tolist()
        [-0.2]
        >>> res.contrast({"age": 65}, {"age": 45}, cutoff=150)["measure"].tolist()
        ['sensitivity', 'specificity']
        """
        if cutoff is None:
            check_unused("without cutoff=", inclusive=inclusive)
        else:
            ranges = {"fpr_range": fpr_range, "tpr_range": tpr_range}
            check_unused("together with cutoff=", fpr=fpr, **ranges, measure=measure)
        request = ComparisonRequest.from_keywords(
            fpr=fpr,
            fpr_range=fpr_range,
            tpr_range=tpr_range,
            measure=measure,
            cutoffs=cutoff,
            inclusive=inclusive,
            alternative=alternative,
            margin=margin,
            alpha=alpha,
        )
        population = read_population(self._fit, average)
        return tabulate_contrast(self._fit, at, versus, request, population)

    @override
    def _tabulate_averaged_areas(
        self, at: Any, average: Any, alpha: float, area_range: AreaRange
    ) -> pd.DataFrame:
        population = read_population(self._fit, average)
        assert population is not None
        return tabulate_averaged_areas(population, self._fit, at, alpha, area_range)

    def get_margeff(
        self,
        at: Literal["overall", "cases", "mean", "median"] = "overall",
        method: Literal["dydx"] = "dydx",
        atexog: Any = None,
        dummy: Literal[True] = True,
        *,
        increments: Mapping[str, float] | None = None,
        fpr: ArrayLike | None = None,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        measure: IndexName | None = None,
    ) -> MarginalEffects:
        """Estimate each covariate's average effect on the AUC, the HUM or the sensitivity.

        The coefficients describe the marker, and these describe its accuracy under the curves in
        use. A numeric covariate's effect is a slope. A factor has an effect for each level: the
        accuracy if every subject had that level, minus that if every subject had the reference.

        Parameters
        ----------
        at : {"overall", "cases", "mean", "median"}
            Average over the covariates of all the subjects or of the cases, with any sampling
            weights. Or set each to its mean or median, and each factor to its mode.
        method, dummy
            As in statsmodels, with one value each: effects are slopes, and that of a covariate
            with two values is the difference between them.
        atexog : dict, optional
            One value for each of some covariates, which replaces every subject's.
        increments : dict, optional
            The change that a numeric covariate's effect is for, such as ``{"age": 10}`` for a
            decade; by default 1.
        fpr : array_like, optional
            Estimate the effects on the sensitivities at these false positive rates.
        fpr_range, tpr_range : (low, high), optional
            Estimate the effects on a partial area, as in `auc`.
        measure : {"hum", "pa", "pm"}, optional
            Which index of several classes; by default the HUM.

        Returns
        -------
        MarginalEffects
            It has ``summary_frame`` and ``summary``.

        Examples
        --------
        >>> res.get_margeff(increments={"age": 10}).summary_frame()["estimate"].round(1).to_dict()
        {'age': -0.1}
        """
        validate_choice(method, "method", ("dydx",))
        if not validate_flag(dummy, "dummy"):
            raise ValueError("dummy=False is not supported: no curve lies between two levels.")
        request = ComparisonRequest.from_keywords(
            fpr=fpr,
            fpr_range=fpr_range,
            tpr_range=tpr_range,
            measure=measure,
            alternative=None,
            margin=0.0,
            alpha=0.05,
        )
        return MarginalEffects(
            estimate_marginal_effects(self._fit, request, at, atexog, increments)
        )

    def __repr__(self) -> str:
        return f"<ROCResults of {repr(self.model)[1:]}"

    def summary(
        self,
        yname: Any = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        *,
        at: Any = None,
    ) -> Summary:
        """Summarize the sample, the accuracy, the coefficients and the tests.

        Parameters
        ----------
        yname : str, optional
            A name for the marker. Covariate values in this position are taken as `at`.
        xname : list of str, optional
            Names for the slopes, or for all of `params`.
        title : str, optional
            The heading.
        alpha : float
            One minus the confidence level.
        at : DataFrame or dict, optional
            The covariate values at which to show the accuracy; by default typical ones.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> latex = res.summary(at={"age": [45, 65]}).as_latex()
        """
        if at is None and not isinstance(yname, str):
            at, yname = yname, None
        labels = SummaryLabels.from_keywords(self._fit, yname, xname, title)
        return summarize_regression(self._fit, at, alpha, labels)

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> CoefficientSummary:
        """Summarize the model and its coefficients, in statsmodels' second layout.

        Parameters
        ----------
        yname, xname, title, alpha
            As in `summary`.
        float_format : str
            The format of the numbers.

        Returns
        -------
        statsmodels.iolib.summary2.Summary
            Its ``tables[1]`` is a numeric DataFrame with a row for each parameter.

        Examples
        --------
        >>> print(res.summary2().tables[1].loc["age:D", "Coef."].round(2))
        0.78
        """
        labels = SummaryLabels.from_keywords(self._fit, yname, xname, title)
        return summarize_coefficients(self, self._fit, labels, alpha, float_format)

    def plot_auc(
        self,
        covariate: str,
        at: dict[str, Any] | None = None,
        *,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        interval: Interval | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Plot the AUC against a covariate, dashed where a class has no subjects.

        Parameters
        ----------
        covariate : str
            The covariate on the x-axis.
        at : dict, optional
            Values of the other covariates, with a line for each combination; by default their
            medians or modes. It may also give the values of `covariate`.
        fpr_range, tpr_range : (low, high), optional
            Plot a partial area, as in `auc`.
        interval, label, alpha, ax, **line_properties
            As in `plot_roc`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_auc("age", interval="simultaneous")
        """
        area_range = AreaRange.from_keywords(fpr_range, tpr_range)
        return figures.plot_auc(
            self._fit, covariate, at, area_range, interval, alpha, ax, label, line_properties
        )

    def plot_hum(
        self,
        covariate: str,
        at: dict[str, Any] | None = None,
        *,
        interval: Interval | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Plot the HUM against a covariate.

        Parameters
        ----------
        covariate, at, interval, label, alpha, ax, **line_properties
            As in `plot_auc`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_hum("age")
        """
        return figures.plot_hum(
            self._fit, covariate, at, interval, alpha, ax, label, line_properties
        )

    def plot_threshold(
        self,
        covariate: str,
        at: dict[str, Any] | None = None,
        *,
        specificity: float | None = None,
        sensitivity: float | None = None,
        criterion: CutoffCriterion | None = None,
        cost_ratio: float | None = None,
        prevalence: ArrayLike | str | None = None,
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Plot the cut-off against a covariate, with its pointwise interval.

        Parameters
        ----------
        covariate, at, label, alpha, ax, **line_properties
            As in `plot_auc`.
        specificity, sensitivity, criterion, cost_ratio, prevalence
            One rule for the cut-off, as in `threshold`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_threshold("age", specificity=0.9)
        """
        rule = CutoffRule(specificity, sensitivity, criterion, cost_ratio, prevalence)
        return figures.plot_threshold(
            self._fit, covariate, at, rule, alpha, ax, label, line_properties
        )

    def plot_quantiles(
        self,
        covariate: str,
        at: dict[str, Any] | None = None,
        *,
        levels: ArrayLike = (0.1, 0.5, 0.9),
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the marker against a numeric covariate, with each class's fitted quantile curves.

        Parameters
        ----------
        covariate, at, ax
            As in `plot_auc`, with one value for each other covariate.
        levels : array_like
            The levels of the quantiles.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_quantiles("age")
        """
        return figures.plot_quantile_curves(self._fit, covariate, at, levels, ax)

    def plot_diagnostics(self, ax: Any = None) -> np.ndarray:
        """Plot each class's residuals against the fitted values, and against normal quantiles.

        Parameters
        ----------
        ax : pair of matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
            The two axes.

        Notes
        -----
        Under the model, each class's running quartiles are horizontal. The residuals need not be
        normal, except for binormal curves. A row at a detection limit has a hollow marker, since
        its residual is only a bound. Unless the curves are empirical or binormal, the
        residuals are the normal scores of the subjects' fitted ranks.

        Examples
        --------
        >>> left, right = res.plot_diagnostics()
        """
        return figures.plot_diagnostics(self._fit, ax)

    def tests(self) -> pd.DataFrame:
        """Test the model's assumptions, and whether accuracy depends on the covariates.

        Returns
        -------
        DataFrame
            ``statistic`` (chi-squared), ``df`` and ``pvalue`` for each hypothesis that can be
            tested: that ``accuracy`` is the same at all covariate values, that the
            ``spread`` and the ``shape`` are constant, that the ``mean`` follows the formula, and
            that the ``slopes`` agree across quantiles. The first is about the curves in use. A test
            of coefficients takes its p-value from the F distribution, as `wald_test` does.

        Examples
        --------
        >>> res.tests().index.tolist()
        ['accuracy', 'spread', 'shape', 'mean', 'slopes']
        """
        return diagnostics.tabulate_tests(self._fit)

    def diagnostics(self) -> Summary:
        """Interpret the model's tests, and report on ties, covariate overlap and sample size.

        Returns
        -------
        Summary
            A paragraph for each check.

        Examples
        --------
        >>> text = res.diagnostics().as_text()
        """
        return diagnostics.build_diagnostics_report(self._fit)

    def relative_efficiency(self, quantiles: int | ArrayLike | None = None) -> pd.Series:
        """Estimate the efficiency of CQR relative to least squares, in each class.

        Parameters
        ----------
        quantiles : int or array_like, optional
            By default those of the fit, or nine for a `LocationScale`.

        Returns
        -------
        Series
            The variance of the least-squares slopes divided by that of CQR's.

        Examples
        --------
        >>> res.relative_efficiency().round(1).tolist()
        [1.1, 0.8]
        """
        return estimate_relative_efficiency(self._fit, quantiles)

    def remove_data(self) -> None:
        """Drop the subject-level data, in place.

        The coefficients, their covariance and tests, `predict` for new rows, and that part of
        `summary` remain available. Curves do not, since they need the residuals.

        Examples
        --------
        >>> res.remove_data()
        """
        fit = self._fit.drop_rows()
        self._set_fit(self.model.__from_specification__(fit.specification, fit.options), fit)
