"""Adaptation of the classes that are inherited from statsmodels to these models.

Some statsmodels tools read attributes and call no method that a model could override, so only the
call stack identifies them.
"""

import copy
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from types import SimpleNamespace
from typing import Any, NoReturn

from rocformula._data.validation import check_keyword_hints

_MICE_MODULE = "statsmodels.imputation.mice"
_LEAST_SQUARES_TOOLS = {
    "statsmodels.graphics.regressionplots": (
        "statsmodels' regression plots would refit this model by least squares without its "
        "groups' intercepts, and show other slopes. Use plot_quantiles() or plot_diagnostics()."
    ),
    "statsmodels.stats.anova": (
        "anova_lm needs the sums of squares of a model with one error variance. Test each term "
        "with res.wald_test_terms(), or compare fits with rocformula.compare_models()."
    ),
    "statsmodels.stats.outliers_influence": (
        "statsmodels' influence measures assume ordinary least squares. Use plot_diagnostics()."
    ),
}
_COVARIANCE_HINT = 'Choose the covariance with cov_type=, such as "robust" or "bootstrap".'
_SOLVER_HINT = "The solver runs to the optimum and has no options, so omit it."
_FIT_KEYWORD_HINTS = {
    "q": (
        "The levels belong to the model: pass quantiles=[0.5] to CQR or CQR.from_formula for a "
        "median regression."
    ),
    "cov_kwds": (
        "For clustered errors, pass groups= to the model or to its from_formula. For the "
        "bootstrap, pass n_boot= and rng= to fit."
    ),
    "start_params": "A linear model needs no starting values, and a nonlinear one takes start=.",
    **dict.fromkeys(["vcov", "kernel", "bandwidth"], _COVARIANCE_HINT),
    **dict.fromkeys(["max_iter", "maxiter", "p_tol", "tol", "disp"], _SOLVER_HINT),
}


def _get_caller_module(depth: int = 1) -> str:
    """Return the name of the module ``depth`` frames above the function that calls this."""
    return sys._getframemodulename(depth + 1) or ""  # noqa: SLF001


def reject_least_squares_tools() -> None:
    """Raise if a statsmodels tool that assumes least squares is reading the calling property."""
    if message := _LEAST_SQUARES_TOOLS.get(_get_caller_module(2)):
        raise TypeError(message)


class _HiddenAttribute:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        reject_least_squares_tools()
        raise AttributeError(f"{owner.__name__} has no {self._name!r}: it does not apply here.")


def hide_attribute() -> Any:
    """Return a class attribute that hides an inherited one."""
    return _HiddenAttribute()


class HiddenAttributeMixin:
    """Omits hidden attributes from ``dir``, and so from tab completion."""

    def __dir__(self) -> Iterable[str]:
        hidden_names = {
            name
            for base in type(self).__mro__
            for name, value in vars(base).items()
            if isinstance(value, _HiddenAttribute)
        }
        return [
            name for name in super().__dir__() if name not in hidden_names or name in vars(self)
        ]


class ModelData(SimpleNamespace):
    """A model's ``data``: its ``ynames``, ``xnames`` and, in a result, its ``param_names``."""

    model_spec = hide_attribute()


def attach_param_names(model: Any, names: Sequence[str]) -> Any:
    """Return a shallow copy of ``model`` from which statsmodels can label a fit's parameters."""
    labeled = copy.copy(model)
    labeled.data = ModelData(**vars(model.data) | {"param_names": list(names)})
    return labeled


class StatsmodelsModelMixin(HiddenAttributeMixin):
    """Makes a model's ``fit`` and ``exog_names`` work with statsmodels' keywords and tools."""

    data: ModelData

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if fit := vars(cls).get("fit"):
            cls.fit = _check_fit_keywords(fit)  # type: ignore[attr-defined]

    @property
    def exog_names(self) -> list[str]:
        """The name of each column of `exog`.

        Examples
        --------
        >>> len(model.exog_names) == model.exog.shape[1]
        True
        """
        # These two label `params` by this property, and the intercepts have no column.
        if _get_caller_module() in (_MICE_MODULE, "statsmodels.iolib.summary"):
            return list(self.data.param_names)
        return list(self.data.xnames)


def _check_fit_keywords(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``fit`` so that a keyword of statsmodels raises an error that names its replacement."""

    @wraps(fit)
    def checked_fit(model: Any, *arguments: Any, **keywords: Any) -> Any:
        # MICE always passes start_params, and the optimum does not depend on it.
        if keywords.get("start_params") is None or _get_caller_module() == _MICE_MODULE:
            keywords.pop("start_params", None)
        has_level = any(isinstance(value, float) for value in arguments)  # as in fit(0.5)
        names = ["q"] if has_level else keywords
        check_keyword_hints(f"{type(model).__name__}.fit", names, _FIT_KEYWORD_HINTS)
        return fit(model, *arguments, **keywords)

    return checked_fit
