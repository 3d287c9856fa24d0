"""ROC-GLM, the direct regression of a ROC curve on covariates."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from rocformula._api.options import Correction, Direction, Missing
from rocformula._api.regression.base_model import ROCModel
from rocformula._api.regression.glm_fit import N_BASELINE_PARAMS, GLMRegressionFit, get_roc_mask
from rocformula._api.regression.glm_results import ROCGLMResults
from rocformula._api.regression.specification import Specification
from rocformula._api.stacking.entry_points import stack_results
from rocformula._core.typing import Floats, Seed
from rocformula._data.dataset import Dataset
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.formula.response import Response
from rocformula._data.labels import ClassOrder
from rocformula._data.roc_covariates import build_array_table, read_glm_formula
from rocformula._data.study import StudyKeywords
from rocformula._data.validation import (
    reject_keywords,
    validate_choice,
    validate_count,
    validate_numbers,
)

type GLMLink = Literal["probit", "logit"]

_MAX_RATES = 1_000
_SUBGROUP_HINT = (
    'Put the factor in both formulas, as in "T ~ C(sex)" with roc="~ C(sex)", and pass its levels '
    "to auc() or contrast() as at=."
)


def _read_rates(fpr: int | ArrayLike) -> Floats:
    """Return K evenly spaced rates for an integer K, or else the given rates, sorted."""
    if isinstance(fpr, Integral):
        count = validate_count(fpr, "fpr", 2, _MAX_RATES, ", or a list of rates")
        return np.arange(1, count + 1) / (count + 1)
    rates = np.unique(validate_numbers(fpr, "fpr"))
    if not (2 <= len(rates) <= _MAX_RATES and rates[0] > 0 and rates[-1] < 1):
        raise ValueError(
            f"fpr= must be a count, such as 10, or from 2 to {_MAX_RATES:,} distinct rates "
            f"strictly between 0 and 1, not {fpr!r}."
        )
    return rates


class ROCGLM(ROCModel):
    """A regression of the ROC curve itself: ROC(f | x) = G(a + b G^-1(f) + x beta).

    Each case is placed among the least-squares residuals of the controls. A binary regression then
    models whether its placement value is at most each false positive rate f (Alonzo and Pepe). A
    positive coefficient means that the marker is more accurate at larger values of that covariate.

    Parameters
    ----------
    endog, status
        As in `CQR`.
    exog : array_like, shape (n, q), or None
        The covariates of the controls' mean. Unnamed columns become x1, x2, ...
    roc : array_like, shape (n, r), optional
        The covariates of the curve, which may be missing for controls. Unnamed columns become z1,
        z2, ...
    link, fpr, limits
        As in `from_formula`.
    positive, direction, missing, check_leverage
        As in `CQR`.
    groups, strata, weights, freq_weights, verification, correction, time, horizon, censoring
        As in `CQR`.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer()
    >>> data["D"] = data["Classification"] == 2
    >>> model = rf.ROCGLM(data["Glucose"], data[["Age"]], data["D"], roc=data[["Age"]])
    >>> model.fit().params.index.tolist()
    ['Intercept', 'probit_fpr', 'Age']
    """

    __fit_class__ = GLMRegressionFit

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None,
        status: ArrayLike,
        *,
        roc: ArrayLike | None = None,
        link: GLMLink = "probit",
        fpr: int | ArrayLike = 10,
        positive: Any = None,
        direction: Direction = "higher",
        missing: Missing = "drop",
        check_leverage: bool = True,
        limits: Literal["auto"] | None = "auto",
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        freq_weights: ArrayLike | None = None,
        verification: ArrayLike | None = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
    ) -> None:
        arguments = dict(locals())
        table = build_array_table(endog, exog, status, roc)
        keywords = StudyKeywords.from_arguments(arguments)
        data = read_glm_formula(table.formula, table.roc, table.frame, table.status, keywords, {})
        self._set_data(data, table.formula, arguments)

    @classmethod
    @stack_results
    @reject_keywords(by=_SUBGROUP_HINT)
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        roc: str | None = None,
        link: GLMLink = "probit",
        fpr: int | ArrayLike = 10,
        status: str = "D",
        positive: Any = None,
        direction: Direction = "higher",
        missing: Missing = "drop",
        check_leverage: bool = True,
        limits: Literal["auto"] | None = "auto",
        groups: Any = None,
        strata: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        verification: str | None = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
        eval_env: Any = 0,
    ) -> Self:
        """Create the model from two formulas and a table.

        Parameters
        ----------
        formula : str
            The marker and the covariates of its mean among the controls, such as
            ``"np.log(T) ~ age"``. It does not use the status.
        data : DataFrame
            The table whose columns the other arguments name.
        roc : str, optional
            The covariates of the curve, such as ``"~ age + stage"``. One that is not in `formula`
            may be missing for the controls. By default all subjects share one curve.
        link : {"probit", "logit"}
            The inverse of G. The probit gives binormal curves.
        fpr : int or array_like
            The false positive rates at which the curve is fitted. A count K means k / (K + 1) for
            k from 1 to K.
        limits : {"auto", None}
            Whether to raise if the marker piles up at its extreme, since a detection limit biases
            the controls' slopes.
        subset, status, positive, direction, missing, check_leverage
            As in `CQR.from_formula`.
        groups, strata, weights, freq_weights, verification, correction, eval_env
            As in `CQR.from_formula`.
        time, horizon, censoring
            As in `CQR.from_formula`.

        Returns
        -------
        ROCGLM
            The model.

        Examples
        --------
        >>> res = rf.ROCGLM.from_formula("np.log(Glucose) ~ Age", data, roc="~ BMI").fit()
        >>> res.auc({"BMI": [22, 32]})["estimate"].round(2).tolist()
        [0.74, 0.82]
        """
        arguments = dict(locals())
        keywords = StudyKeywords.from_arguments(arguments)
        namespace = capture_environment(eval_env, reference=1).namespace
        model = cls.__new__(cls)
        dataset = read_glm_formula(formula, roc, data, status, keywords, namespace)
        cls._set_data(model, dataset, formula, arguments)
        return model

    def _set_data(
        self, data: Dataset[Response], formula: str, arguments: Mapping[str, Any]
    ) -> None:
        link = validate_choice(arguments["link"], "link", ("probit", "logit"))
        self._set_model_options(link=link, quantiles=_read_rates(arguments["fpr"]))
        limits = arguments["limits"]
        if not (limits is None or (isinstance(limits, str) and limits == "auto")):
            raise ValueError(
                f'limits= must be "auto" or None for a ROCGLM, not {limits!r}. For a marker with '
                "detection limits, use CQR."
            )
        specification = Specification.from_keywords(
            data,
            formula,
            arguments["direction"],
            ClassOrder.from_keywords(None, None, arguments["positive"]),
            None if get_roc_mask(data.design).all() or limits is None else "auto",
            None,
            {},
        )
        if specification.sample.is_censored:
            raise ValueError(
                "The marker piles up at its extreme, as at a detection limit, which biases the "
                "controls' least-squares slopes. Use CQR, which allows for it, or pass "
                "limits=None to take the values as they are."
            )
        self._set_specification(specification)

    @property
    def df_model(self) -> int:
        """The number of the curve's coefficients, without its intercept.

        Examples
        --------
        >>> model.df_model
        2
        """
        return int(get_roc_mask(self._specification.data.design).sum()) + N_BASELINE_PARAMS - 1

    def fit(
        self,
        *,
        cov_type: Literal["robust", "cluster", "bootstrap"] = "robust",
        n_boot: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        use_t: bool = True,
    ) -> ROCGLMResults:
        """Fit the controls' mean, and then the curve.

        Parameters
        ----------
        cov_type : {"robust", "cluster", "bootstrap"}
            As in `CQR.fit`. Each allows for the error in the controls' slopes and quantiles.
        n_boot, rng, n_jobs, use_t
            As in `CQR.fit`.

        Returns
        -------
        ROCGLMResults
            Its ``params`` are a (``Intercept``), b (``probit_fpr`` or ``logit_fpr``) and beta.

        Examples
        --------
        >>> res = model.fit(cov_type="bootstrap", n_boot=50)
        """
        validate_choice(cov_type, "cov_type", ("robust", "cluster", "bootstrap"))
        results = self._fit("glm", None, cov_type, n_boot, rng, n_jobs, use_t)
        return ROCGLMResults(self, results.__saved_state__())
