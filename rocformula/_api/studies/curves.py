"""The ROC curves of any result, for figures and pilot studies."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from rocformula._api.accuracy.curves import tabulate_areas, tabulate_vertices
from rocformula._api.accuracy.figures import check_complete, locate_cutoffs, split_adjacent_pairs
from rocformula._api.accuracy.fit import CurveEstimand, MarkerFit
from rocformula._api.comparison.differences import get_comparand
from rocformula._data import messages
from rocformula._data.validation import check_unused


class ResultCurves(NamedTuple):
    """A fit at some covariate values, or adjusted for its covariates if ``at`` is None."""

    fit: MarkerFit
    at: Any

    @property
    def is_adjusted(self) -> bool:
        """Whether the curves are averaged over covariates."""
        return self.at is None and self.fit.has_covariates

    @property
    def area_name(self) -> str:
        """The name of the area in a legend."""
        return "adjusted AUC" if self.is_adjusted else self.fit.area_name

    def get_estimand(self, fit: MarkerFit | None = None) -> CurveEstimand:
        """Return the curves of the fit, or of a pair of its classes."""
        fit = fit or self.fit
        return fit.get_averaged_estimand() if self.is_adjusted else fit.get_estimand(self.at)

    def get_pair_estimands(self) -> dict[str, CurveEstimand]:
        """Return the curves of each class against the next, by name."""
        return {name: self.get_estimand(pair) for name, pair in split_adjacent_pairs(self.fit)}

    def tabulate_pair_areas(self, alpha: float) -> pd.DataFrame:
        """Return the area under each of `list_vertices`."""
        estimands = self.get_pair_estimands()
        check_complete(next(iter(estimands.values())).grid.frame)
        tables = {name: tabulate_areas(estimand, alpha) for name, estimand in estimands.items()}
        return pd.concat(tables) if len(tables) > 1 else tables[""]

    def list_vertices(self) -> list[pd.DataFrame]:
        """Return the corners of each curve, as ``fpr`` and ``estimate``."""
        return [*tabulate_vertices(estimand) for estimand in self.get_pair_estimands().values()]

    def locate_cutoffs(self, cutoff: Any, n_curves: int) -> list[pd.DataFrame | None]:
        """Return the points of ``cutoff`` on each of the ``n_curves`` of `list_vertices`."""
        if self.is_adjusted and cutoff is not None:
            raise ValueError(
                "A covariate-adjusted curve has no single cut-off. Pass at= with values of "
                f"{messages.format_values(self.fit.variables)}, or a cutoff= dict without that "
                "regression."
            )
        pairs = split_adjacent_pairs(self.fit)
        return [*locate_cutoffs(pair, self.at, cutoff, n_curves // len(pairs)) for _, pair in pairs]


def read_result_curves(results: Iterable[tuple[str, Any]], at: Any) -> list[ResultCurves]:
    """Read (name, result) pairs. A combination gives its cross-validated curves."""
    fits = []
    for name, result in results:
        if not hasattr(type(result), "__comparand__"):
            raise TypeError(
                f"{name} must be a result of accuracy() or of fit(), not a {type(result).__name__}."
            )
        fits.append(get_comparand(result).get_marker_fit())
    variables = [*fit.variables for fit in fits]
    if not variables and not isinstance(at, tuple):
        check_unused("without a regression on covariates", at=at)
    if isinstance(at, Mapping) and (unknown := [name for name in at if name not in variables]):
        raise ValueError(
            f"at= has {messages.format_values(unknown)}, but the covariates are "
            f"{messages.format_values(dict.fromkeys(variables))}."
        )

    def select_values(fit: MarkerFit) -> Any:
        if not fit.variables:
            return None
        if isinstance(at, Mapping):  # it may also contain the covariates of other models
            return {name: values for name, values in at.items() if name in fit.variables}
        return at

    return [ResultCurves(fit, select_values(fit)) for fit in fits]
