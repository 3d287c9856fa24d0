"""ROC regression on an estimated monotone transformation of the marker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, override

import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.accuracy.curve_types import LATENT, TRANSFORMATION
from rocformula._api.options import Baseline, Correction, CovType, Direction, Link, Missing
from rocformula._api.regression.base_model import SUBGROUP_HINT, ROCModel, select_keywords
from rocformula._api.regression.detection_limits import Limits, has_row_limits, read_row_limits
from rocformula._api.regression.results import ROCResults
from rocformula._api.regression.transformation_fit import TransformationRegressionFit
from rocformula._api.stacking.entry_points import stack_results
from rocformula._core.models.cumulative_link.links import LINKS
from rocformula._core.typing import Seed
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.formula.parsing import parse_code, parse_terms, split_formula
from rocformula._data.tables import RowSelection, as_columns, as_frame
from rocformula._data.validation import reject_keywords, validate_choice


class TransformationModel(ROCModel):
    r"""Covariate-specific ROC curves from the marker's ranks alone.

    It suits skewed markers, ratings and detection limits, and gives the same curves for ``T`` and
    ``np.log(T)``. This constructor takes arrays. `from_formula` takes a formula and a table.

    Parameters
    ----------
    endog, exog, status, scale
        As in `CQR`. Under a shared baseline, a column of `scale` may be the status.
    link, baseline, limits
        As in `from_formula`.
    positive, order, reference, direction, missing, check_leverage
        As in `CQR`.
    groups, strata, weights, freq_weights, verification, correction
        As in `CQR`.
    time, horizon, censoring
        As in `CQR`.

    Notes
    -----
    With G the link's distribution function, and h an increasing step function with a step at each
    distinct value, the model is fitted by maximum likelihood:

    .. math:: P(T \le y \mid x, d) = G\left(\frac{h_d(y) - \mu(x, d)}{\sigma_d(x)}\right).

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer().eval("D = Classification == 2")
    >>> model = rf.TransformationModel.from_formula("Resistin ~ Age * D", data)
    >>> model.fit().auc(at={"Age": [45, 70]})["estimate"].round(2).tolist()
    [0.65, 0.69]
    """

    __fit_class__ = TransformationRegressionFit

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None,
        status: ArrayLike,
        *,
        link: Link = "probit",
        baseline: Baseline = "separate",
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
    ) -> None:
        self._set_model_options(**_read_model_options(link, baseline))
        keywords = select_keywords(ROCModel.__init__, locals())
        other_arrays = exog, status, scale, weights, groups, strata, freq_weights
        rows = RowSelection(RowSelection.find_index(endog, "endog", other_arrays))
        has_class_scale = False
        if scale is not None and baseline == "shared":
            keywords["scale"], has_class_scale = _remove_status_columns(scale, status, rows)
        super().__init__(endog, exog, status, **_remove_row_limits(keywords))
        self._extend_specification(limits, pd.DataFrame(index=rows.index), has_class_scale)

    @classmethod
    @override
    @stack_results
    @reject_keywords(by=SUBGROUP_HINT)
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        link: Link = "probit",
        baseline: Baseline = "separate",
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
        eval_env: Any = 0,
    ) -> Self:
        """Create the model from a formula and a table.

        Parameters
        ----------
        formula, data, subset, status, positive, order, reference, direction, missing
            As in `CQR.from_formula`. The marker may be an ordered Categorical.
        check_leverage
            As in `CQR.from_formula`.
        groups, strata, weights, freq_weights, verification, correction, eval_env
            As in `CQR.from_formula`.
        time, horizon, censoring
            As in `CQR.from_formula`.
        link : {"probit", "logit", "cloglog"}
            The distribution of the latent error.
        baseline : {"separate", "shared"}
            Whether each class has its own transformation. Under "shared" the status shifts a latent
            marker, and the curves and areas are that marker's: smooth, and binormal for "probit".
        scale : str, optional
            A formula such as ``"~ X"`` for each class's latent log scale. Under a shared
            baseline, add the status, as in ``"~ D"``, to let the classes' scales differ.
        limits : (lower, upper), "auto" or None
            As in `CQR.from_formula`. Either end may be a column's name or an array, for limits
            that differ by row; a missing value means no limit.

        Returns
        -------
        TransformationModel
            The model, ready to `fit`.

        Examples
        --------
        >>> model = model.from_formula("Resistin ~ D", data, baseline="shared", scale="~ D")
        """
        model_options = _read_model_options(link, baseline)
        eval_env = capture_environment(eval_env, reference=1)
        keywords = select_keywords(ROCModel.from_formula, locals())
        has_class_scale = False
        if scale is not None and baseline == "shared":
            keywords["scale"], has_class_scale = _remove_status_terms(scale, status)
        model = super().from_formula(formula, data, subset, **_remove_row_limits(keywords))
        cls._set_model_options(model, **model_options)
        cls._extend_specification(model, limits, as_frame(data), has_class_scale)
        return model

    def _extend_specification(
        self, limits: Limits, frame: pd.DataFrame, has_class_scale: bool
    ) -> None:
        data = self._specification.data
        row_limits = read_row_limits(limits, data, frame) if has_row_limits(limits) else None
        self._set_specification(
            replace(self._specification, row_limits=row_limits, has_class_scale=has_class_scale)
        )
        sample = self._specification.sample
        for label, rows in zip(data.labels.levels, sample.class_indices):
            if sample.censoring is not None and sample.censoring[rows].all():
                raise ValueError(f"Every row with {data.labels.name} = {label!r} is at its limit.")

    def fit(
        self,
        *,
        cov_type: CovType = "robust",
        n_boot: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        use_t: bool = True,
    ) -> ROCResults:
        """Fit the model by maximum likelihood.

        Parameters
        ----------
        cov_type : {"robust", "iid", "cluster", "bootstrap"}
            As in `CQR.fit`. "iid" is the inverse of the information, unless there are weights.
        n_boot, rng, n_jobs, use_t
            As in `CQR.fit`.

        Returns
        -------
        ROCResults
            The fitted regression, which also has ``llf``, ``aic`` and ``bic``.

        Examples
        --------
        >>> round(model.fit().aic, 1)
        1174.4
        """
        curve_type = LATENT if self._model_options["has_shared_baseline"] else TRANSFORMATION
        return self._fit("transformation", curve_type, cov_type, n_boot, rng, n_jobs, use_t)


def _read_model_options(link: str, baseline: str) -> dict[str, Any]:
    is_shared = validate_choice(baseline, "baseline", ("separate", "shared")) == "shared"
    return {"link": validate_choice(link, "link", LINKS), "has_shared_baseline": is_shared}


def _remove_row_limits(keywords: dict[str, Any]) -> dict[str, Any]:
    return keywords | {"limits": None} if has_row_limits(keywords["limits"]) else keywords


def _remove_status_columns(
    scale: ArrayLike, status: ArrayLike, rows: RowSelection
) -> tuple[pd.DataFrame | None, bool]:
    """Return the ``scale`` columns that vary within a class, and whether any other varies."""
    codes = pd.factorize(rows.align(status, "status"))[0]
    is_known = codes >= 0
    covariates = {}
    has_status = False
    for name, values in as_columns(scale, "scale", "z").items():
        column = rows.align(values, "scale")
        if column[is_known].groupby(codes[is_known]).nunique().max() > 1:
            covariates[name] = column
        elif column.nunique() > 1:
            has_status = True
    return pd.DataFrame(covariates).set_axis(rows.index) if covariates else None, has_status


def _remove_status_terms(scale: str, status: str) -> tuple[str | None, bool]:
    """Return the ``scale`` formula without the status, and whether it contained the status."""
    left, right = split_formula(scale)

    def is_status(code: str) -> bool:
        return status in (parse_code(code).column, parse_code(code).categorical_column)

    terms = parse_terms(right)
    if left or not any(is_status(code) for term in terms for code in term):
        return scale, False
    covariate_terms = (":".join(code for code in term if not is_status(code)) for term in terms)
    return " + ".join(filter(None, dict.fromkeys(covariate_terms))) or None, True
