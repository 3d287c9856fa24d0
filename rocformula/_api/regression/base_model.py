"""The base class of the ROC regression models."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from scipy import sparse
from statsmodels.base.model import Model

from rocformula._api.accuracy.curve_types import FLEXIBLE, CurveType
from rocformula._api.options import Correction, Direction, Missing
from rocformula._api.regression.detection_limits import Limits
from rocformula._api.regression.fit import FitOptions, RegressionFit
from rocformula._api.regression.inheritance import (
    ModelData,
    StatsmodelsModelMixin,
    hide_attribute,
    reject_least_squares_tools,
)
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._api.regression.results import ROCResults
from rocformula._api.regression.specification import Specification, UserMean, read_start
from rocformula._api.stacking.entry_points import stack_results
from rocformula._core.design.bootstrap import read_bootstrap_options
from rocformula._core.typing import Floats, Seed
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.labels import ClassOrder
from rocformula._data.regression import read_regression_arrays, read_regression_formula
from rocformula._data.study import StudyKeywords
from rocformula._data.validation import (
    check_unused,
    reject_keywords,
    validate_choice,
    validate_flag,
)
from rocformula.exceptions import DataRemovedError

_MAX_BOOTSTRAP_FAILURE_RATE = 0.1
SUBGROUP_HINT = (
    'Cross the factor with the status in the formula, as in "T ~ C(sex) * D", and pass its levels '
    "to auc() or contrast() as at=."
)


def get_read_only_view(values: Floats) -> Floats:
    """Return a view of ``values`` that cannot be modified, since fits share the array."""
    view = values.view()
    view.flags.writeable = False
    return view


def select_keywords(method: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ``arguments`` that are keyword-only parameters of a base class's ``method``.

    Subclasses repeat those parameters, instead of taking ``**kwargs``, so that help() shows them.
    """
    names = inspect.unwrap(method).__kwdefaults__
    return {name: arguments[name] for name in names if name in arguments}


class ROCModel(StatsmodelsModelMixin, Model):
    """A regression of a marker on covariates, with an error distribution for each class."""

    predict = hide_attribute()
    __fit_class__: ClassVar[type[RegressionFit]] = LocationScaleRegressionFit
    _model_options: Mapping[str, Any] = frozendict()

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
    ) -> None:
        keywords = StudyKeywords.from_arguments(locals())
        if mean is None:
            check_unused("without a mean= function", start=start, jacobian=jacobian)
        elif start is None or not callable(mean):
            raise ValueError("mean= takes a function f(params, exog, status), and needs start=.")
        data = read_regression_arrays(
            endog, exog, status, keywords, scale, is_nonlinear=mean is not None
        )
        class_order = ClassOrder.from_keywords(order, reference, positive)
        callbacks = {"mean": mean, "jacobian": jacobian}
        functions = {name: function for name, function in callbacks.items() if function is not None}
        specification = Specification.from_keywords(
            data, None, direction, class_order, limits, read_start(start), functions
        )
        self._set_specification(specification)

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
    ) -> Self:
        """Create the model from a formula and a table.

        Parameters
        ----------
        formula : str
            ``marker ~ covariates``, such as ``"T ~ X + X:D"``.
        data : DataFrame
            The table whose columns the other arguments name.
        subset, status, positive, order, reference, direction, missing, scale, limits
            As in `CQR.from_formula`.
        check_leverage
            As in `CQR.from_formula`.
        groups, strata, weights, freq_weights, verification, correction, start, eval_env
            As in `CQR.from_formula`.
        time, horizon, censoring
            As in `CQR.from_formula`.

        Returns
        -------
        model
            An instance of this class.

        Examples
        --------
        >>> model = model.from_formula("BMI ~ Age", data, status="Classification", positive=2)
        """
        if start is not None and not hasattr(start, "keys"):
            raise TypeError('start= takes a dict of parameters, such as {"a": 1, "b": 0.1}.')
        keywords = StudyKeywords.from_arguments(locals())
        start = read_start(start)
        namespace = capture_environment(eval_env, reference=1).namespace
        parameters = None if start is None else tuple(start)
        dataset = read_regression_formula(
            formula, data, status, keywords, scale, parameters, namespace
        )
        class_order = ClassOrder.from_keywords(order, reference, positive)
        specification = Specification.from_keywords(
            dataset, formula, direction, class_order, limits, start, {}
        )
        return cls.__from_specification__(specification, None)

    @classmethod
    def __from_specification__(
        cls, specification: Specification, options: FitOptions | None
    ) -> Self:
        """Create the model from a ``specification`` and the ``options`` of any earlier fit."""
        model = cls.__new__(cls)
        cls._set_specification(model, specification)
        if options is not None:
            cls._set_model_options(
                model,
                quantiles=options.quantiles,
                link=options.link,
                has_shared_baseline=options.has_shared_baseline,
            )
        return model

    def _set_model_options(self, **options: Any) -> None:
        self._model_options = options

    def _set_specification(self, specification: Specification) -> None:
        """Replace statsmodels' constructor, which would copy and decompose the design."""
        self._specification = specification
        self.formula = specification.formula
        self.data = ModelData(
            ynames=specification.data.markers.name, xnames=specification.data.design.names
        )

    def __repr__(self) -> str:
        data = self._specification.data
        counts = ", ".join(map("{:,} {}".format, data.class_counts, data.labels.plurals))
        formula = self.formula or f"{self.endog_names} on {self.df_model} columns"
        return f"<{type(self).__name__}: {formula}, {counts}>"

    @property
    def endog(self) -> Floats:
        """The marker, transformed by the formula's left side.

        Examples
        --------
        >>> model.endog.shape
        (116,)
        """
        return get_read_only_view(self._specification.data.sample.marker)

    @property
    def exog(self) -> Any:
        """The design matrix, without the columns that the intercepts absorb; sparse if very large.

        Examples
        --------
        >>> model.exog.shape
        (116, 2)
        """
        reject_least_squares_tools()
        exog: Any = self._specification.data.sample.exog
        return exog.copy() if sparse.issparse(exog) else get_read_only_view(exog)

    @property
    def status(self) -> Floats:
        """Each row's class: 0 for a control and 1 for a case, or its index in ``order=``.

        Examples
        --------
        >>> model.status[:3]
        array([0., 0., 0.])
        """
        return self._specification.data.sample.class_codes.astype(float)

    @property
    def df_model(self) -> int:
        """The number of slopes.

        Examples
        --------
        >>> model.df_model
        2
        """
        return len(self._specification.slope_names)

    @property
    def df_resid(self) -> int:
        """The number of rows minus the number of slopes and of classes.

        Examples
        --------
        >>> model.df_resid
        112
        """
        counts = self._specification.data.class_counts
        return sum(counts) - self.df_model - len(counts)

    def _fit(
        self,
        method: str,
        curve: CurveType | None,
        cov_type: str,
        n_boot: int | None,
        rng: Seed | None,
        n_jobs: int | None,
        use_t: bool,
        **fit_options: Any,
    ) -> ROCResults:
        specification = self._specification
        if not specification.data.has_rows:
            raise DataRemovedError("This model's data were removed, so it cannot be fitted again.")
        cov_type = self._read_cov_type(cov_type)
        use_t = validate_flag(use_t, "use_t")
        if curve is FLEXIBLE and specification.start is not None:
            raise ValueError(
                'curve="flexible" finds the shape of the mean itself, so it does not combine with '
                "start=. List the covariates in a plain formula."
            )
        bootstrap = None
        if cov_type == "bootstrap":
            bootstrap = read_bootstrap_options(n_boot, rng, n_jobs)
        else:
            check_unused('without cov_type="bootstrap"', n_boot=n_boot, rng=rng, n_jobs=n_jobs)
        fit_options |= self._model_options
        options = FitOptions(method, curve, cov_type, bootstrap=bootstrap, **fit_options)
        fit = self.__fit_class__.fit(specification, options)
        fit.parameters.use_t = use_t
        n_failures = fit.estimates.n_bootstrap_failures
        if bootstrap and n_failures > _MAX_BOOTSTRAP_FAILURE_RATE * bootstrap.n_boot:
            warnings.warn(
                f"The model could not be fitted to {n_failures:,} of {bootstrap.n_boot:,} "
                "resamples, most likely because a group or a factor level has very few subjects. "
                "The errors come from the others, and may be too small. Merge rare levels, or use "
                "fewer terms.",
                RuntimeWarning,
                stacklevel=4,
            )
        return ROCResults(self, fit)

    def _read_cov_type(self, cov_type: str) -> str:
        validate_choice(cov_type, "cov_type", ("robust", "iid", "cluster", "bootstrap"))
        design = self._specification.data.sample.design
        if design.has_estimated_weights and cov_type == "iid":
            raise ValueError(
                f"cov_type={cov_type!r} does not combine with verification= or time=, since it "
                "would not allow for the fitted weights. The default does."
            )
        if design.strata and cov_type == "iid":
            raise ValueError('cov_type="iid" would ignore strata=. Use "robust" or "bootstrap".')
        if design.cluster_codes is None:
            if cov_type == "cluster":
                raise ValueError('cov_type="cluster" needs groups= on the model.')
            return cov_type
        if cov_type == "iid":
            raise ValueError('cov_type="iid" would ignore groups=. Use "cluster" or "bootstrap".')
        return "cluster" if cov_type == "robust" else cov_type
