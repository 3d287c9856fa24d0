"""Composite quantile regression for covariate-specific ROC curves."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from statsmodels.regression.quantile_regression import QuantReg

from rocformula._api.accuracy.curve_types import read_curve_type
from rocformula._api.options import Correction, CovType, CQRCurve, Direction, Missing
from rocformula._api.regression.base_model import (
    SUBGROUP_HINT,
    ROCModel,
    get_read_only_view,
    select_keywords,
)
from rocformula._api.regression.detection_limits import Limits
from rocformula._api.regression.inheritance import hide_attribute
from rocformula._api.regression.quantile_weights import QuantileWeights, read_quantile_weights
from rocformula._api.regression.results import ROCResults
from rocformula._api.regression.specification import UserMean
from rocformula._api.stacking.entry_points import stack_results
from rocformula._core.typing import Floats, Seed
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.validation import reject_keywords, validate_quantiles


class CQR(ROCModel, QuantReg):
    r"""Covariate-specific ROC curves by composite quantile regression.

    This constructor takes arrays. `from_formula` takes a formula and a table.

    Parameters
    ----------
    endog : array_like, shape (n,)
        The marker.
    exog : array_like, shape (n, q), or None
        The design, interactions with the status included. Constant columns are absorbed.
    status : array_like, shape (n,)
        The disease status.
    positive, order, reference, direction, missing, check_leverage, limits, correction
        As in `from_formula`.
    scale : array_like, shape (n, s), optional
        The covariates of each class's log scale.
    groups, strata, weights, freq_weights : array_like, shape (n,), optional
        As in `from_formula`.
    verification : array_like, shape (n, r), optional
        The variables that verification depended on, which usually include the marker.
    time, horizon, censoring : optional
        As in `from_formula`, with arrays and one horizon. In `exog`, an interaction with the status
        must use the indicator of an event by the horizon.
    mean : callable, optional
        A nonlinear mean ``f(params, exog, status)`` of shape (n,). It needs `start`.
    jacobian : callable, optional
        Its derivative, with the same arguments, of shape (n, len(params)).
    start : dict or array_like, optional
        Starting values for `mean`.
    quantiles : int or array_like, default 9
        K, for the levels k / (K + 1), or the levels themselves.

    Notes
    -----
    The slopes are shared by all the quantiles, and each class has K intercepts. They minimize

    .. math:: \sum_i \sum_k \rho_{\tau_k}\{T_i - \mu(X_i, D_i, \beta) - b_{D_i,k}\}.

    References
    ----------
    Duan, X. and Zhou, X.-H. Composite quantile regression for the receiver operating
    characteristic curve.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer()
    >>> formula = "Glucose ~ Age + Age:Classification"
    >>> model = rf.CQR.from_formula(formula, data, status="Classification", positive=2)
    >>> model.fit().auc(at={"Age": [30, 70]})["estimate"].round(3).tolist()
    [0.849, 0.801]
    """

    get_distribution = hide_attribute()
    hessian = hide_attribute()
    information = hide_attribute()
    initialize = hide_attribute()
    loglike = hide_attribute()
    score = hide_attribute()
    whiten = hide_attribute()

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None,
        status: ArrayLike,
        *,
        positive: Any = None,
        order: Sequence[Any] | None = None,
        reference: Any = None,
        direction: Direction = "higher",
        missing: Missing = "drop",
        check_leverage: bool = True,
        scale: ArrayLike | None = None,
        limits: Limits = "auto",
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        freq_weights: ArrayLike | None = None,
        verification: ArrayLike | None = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
        mean: UserMean | None = None,
        jacobian: UserMean | None = None,
        start: Mapping[str, float] | Sequence[float] | None = None,
        quantiles: int | ArrayLike = 9,
    ) -> None:
        self._set_model_options(quantiles=validate_quantiles(quantiles))
        super().__init__(endog, exog, status, **select_keywords(ROCModel.__init__, locals()))

    @classmethod
    @stack_results
    @reject_keywords(by=SUBGROUP_HINT)
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        status: str = "D",
        positive: Any = None,
        order: Sequence[Any] | None = None,
        reference: Any = None,
        direction: Direction = "higher",
        missing: Missing = "drop",
        check_leverage: bool = True,
        scale: str | None = None,
        limits: Limits = "auto",
        groups: Any = None,
        strata: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        verification: str | None = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
        start: Mapping[str, float] | None = None,
        eval_env: Any = 0,
        quantiles: int | ArrayLike = 9,
    ) -> Self:
        """Create the model from a formula and a table.

        Parameters
        ----------
        formula : str
            ``marker ~ covariates`` in patsy's syntax, such as ``"T ~ X + X:D"``. Empirical curves
            depend on a covariate only through its interaction with the status, or through
            `scale`. Terms that the class intercepts absorb are omitted.
        data : DataFrame
            The table whose columns the other arguments name.
        subset : array_like, optional
            The rows to use, as a boolean mask or as index labels.
        status : str
            The column of the disease status.
        positive : label, optional
            The label of the cases. Required unless the status is 0/1 or boolean.
        order : sequence, optional
            For ordinal classes, their labels from the healthiest to the most diseased;
            `direction` says whether the marker rises or falls along them. With more than two, the
            status is a factor in the formula, as in ``"T ~ age * stage"``.
        reference : label, optional
            The healthy class; by default the first in `order`.
        direction : {"higher", "lower"}
            Which values of the formula's left side indicate disease, or a later class in `order`.
        missing : {"drop", "raise"}
            How to handle rows with a missing value in a column that the model uses.
        check_leverage : bool
            Whether to raise if an isolated value of a covariate, such as a missing-value code
            of 999, would dominate the fit. False keeps the row.
        scale : str, optional
            A formula such as ``"~ X"`` for each class's log scale, to model heteroscedasticity.
        limits : (lower, upper), "auto" or None
            Detection limits in the marker's units, with None for an open end. Values at or beyond
            a limit are censored. "auto" takes a point mass at either extreme as a limit.
        groups : str, list of str or array_like, optional
            The subject, or other cluster, of each row, for repeated measures.
        strata : str, list of str or array_like, optional
            The stratum of each row in a survey. Any `groups` are the sampling units within it.
        weights : str or array_like, optional
            Sampling weights.
        freq_weights : str or array_like, optional
            Counts, as in a table of ratings by status. Every result equals that of the table with
            each row repeated by its count.
        verification : str, optional
            A formula such as ``"~ T + X"`` for the probability of having had the reference test.
            Unverified rows have a missing status. Verified rows are weighted by the inverse of
            that probability, fitted by logistic regression. Standard errors account for this fit,
            and ``cov_type="bootstrap"`` repeats it in each resample.
        correction : {"ipw"}, optional
            Inverse probability weighting, the only correction that a regression supports.
        time, horizon, censoring : optional
            A time-to-event outcome, as in `accuracy`. In the formula, the status is then 1 for an
            event by the horizon. With a list of horizons, `fit` returns `StackedResults`.
        start : dict, optional
            Starting values. They make the right side a Python expression in these parameters,
            as in ``"T ~ a * np.exp(b * X) + c * X * D"``.
        eval_env : int or patsy.EvalEnvironment
            The namespace of the functions that the formula calls; by default the caller's.
        quantiles : int or array_like
            K, for the levels k / (K + 1), or the levels themselves.

        Returns
        -------
        CQR
            The model, ready to `fit`.

        Examples
        --------
        >>> model = rf.CQR.from_formula("HOMA ~ Age * D", data.eval("D = Classification == 2"))
        """
        levels = validate_quantiles(quantiles)
        eval_env = capture_environment(eval_env, reference=1)
        keywords = select_keywords(ROCModel.from_formula, locals())
        model = super().from_formula(formula, data, subset, **keywords)
        cls._set_model_options(model, quantiles=levels)
        return model

    @property
    def quantiles(self) -> Floats:
        """The levels of the quantiles, in ascending order.

        Examples
        --------
        >>> model.quantiles[:3]
        array([0.1, 0.2, 0.3])
        """
        return get_read_only_view(self._model_options["quantiles"])

    def fit(
        self,
        *,
        quantile_weights: QuantileWeights = "equal",
        curve: CQRCurve = "auto",
        cov_type: CovType = "robust",
        n_boot: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        use_t: bool = True,
    ) -> ROCResults:
        """Fit the model by minimizing the composite check loss exactly.

        Parameters
        ----------
        quantile_weights : {"equal", "optimal"} or array_like
            The weights of the check losses. "equal" is Duan and Zhou's estimator. "optimal"
            estimates the weights that minimize the slopes' variance, which helps under skewed
            errors and unequal spreads. An array has a nonnegative weight for each of `quantiles`,
            in ascending order, or a row of them for each class.
        curve : {"auto", "empirical", "flexible"}
            The type of the curves, areas and cut-offs; it does not affect the coefficients.
            "empirical" is Duan and Zhou's equation (3), which holds if the covariates only shift
            the marker. "flexible" also lets them change its scale and its shape. "auto" checks
            the model on first use, and corrects its curves where the data contradict it.
        cov_type : {"robust", "iid", "cluster", "bootstrap"}
            "robust" is valid under heteroscedasticity, and becomes "cluster" if the model has
            ``groups=``. "iid" is Duan and Zhou's Theorem 1, and supports neither ``groups=`` nor
            ``verification=``.
        n_boot : int, default 1000
            The number of bootstrap resamples.
        rng : int or numpy.random.Generator, default 0
            The seed of the resamples.
        n_jobs : int, optional
            The number of joblib workers for the bootstrap. It does not affect the results.
        use_t : bool
            The initial value of `ROCResults.use_t`.

        Returns
        -------
        ROCResults
            The fitted regression.

        Examples
        --------
        >>> res = model.fit(cov_type="bootstrap", n_boot=200)
        >>> model.fit(quantile_weights="optimal").quantile_weights.shape
        (2, 9)
        """
        curve_type = read_curve_type(curve, ("auto", "empirical", "flexible"))
        n_classes = len(self._specification.data.class_counts)
        weights = read_quantile_weights(quantile_weights, n_classes, len(self.quantiles))
        return self._fit(
            "cqr", curve_type, cov_type, n_boot, rng, n_jobs, use_t, quantile_weights=weights
        )
