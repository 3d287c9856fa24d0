"""The location-scale model, fitted by least squares or quasi-likelihood."""

from rocformula._api.accuracy.curve_types import read_curve_type
from rocformula._api.options import CovType, LocationScaleCurve, LocationScaleMethod
from rocformula._api.regression.base_model import ROCModel
from rocformula._api.regression.results import ROCResults
from rocformula._api.regression.specification import Specification
from rocformula._core.typing import Seed
from rocformula._data.validation import validate_choice


class LocationScale(ROCModel):
    """Covariate-specific ROC curves from a regression of the marker's mean.

    It is slightly more efficient than `CQR` for normal errors, and much less efficient for skewed
    or heavy-tailed ones. It does not support detection limits.

    Parameters
    ----------
    endog, exog, status, positive, order, reference, direction, missing, scale, limits
        As in `CQR`.
    check_leverage
        As in `CQR`.
    groups, strata, weights, freq_weights, verification, correction, mean, jacobian, start
        As in `CQR`.
    time, horizon, censoring
        As in `CQR`.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer()
    >>> formula = "np.log(Glucose) ~ Age + Age:Classification"
    >>> model = rf.LocationScale.from_formula(formula, data, status="Classification", positive=2)
    >>> model.fit(method="ql", curve="binormal").params.index.tolist()
    ['Age', 'Age:Classification', 'b0', 'b1']
    """

    def _set_specification(self, specification: Specification) -> None:
        super()._set_specification(specification)
        if specification.sample.is_censored:
            cause = "The marker has"
            if specification.has_detected_limits:
                cause = "The marker piles up at its extreme, as at"
            raise ValueError(
                f"{cause} a detection limit, which biases least squares. Use CQR, which allows "
                "for it, or pass limits=None to take the values as they are."
            )

    def fit(
        self,
        method: LocationScaleMethod = "ls",
        *,
        curve: LocationScaleCurve = "auto",
        cov_type: CovType = "robust",
        n_boot: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        use_t: bool = True,
    ) -> ROCResults:
        """Fit the model by least squares or quasi-likelihood.

        Parameters
        ----------
        method : {"ls", "ql"}
            Least squares, or quasi-likelihood, which weights each class by its inverse variance.
        curve : {"auto", "empirical", "flexible", "binormal"}
            As in `CQR.fit`. "binormal" assumes that each class's residuals are normal.
        cov_type : {"robust", "iid", "cluster", "bootstrap"}
            As in `CQR.fit`. "iid" is Duan and Zhou's Remark 1.
        n_boot, rng, n_jobs, use_t
            As in `CQR.fit`.

        Returns
        -------
        ROCResults
            The fitted regression.

        Examples
        --------
        >>> res = model.fit("ql", curve="binormal")
        """
        validate_choice(method, "method", ("ls", "ql"))
        curve_type = read_curve_type(curve, ("auto", "empirical", "flexible", "binormal"))
        return self._fit(method, curve_type, cov_type, n_boot, rng, n_jobs, use_t)
