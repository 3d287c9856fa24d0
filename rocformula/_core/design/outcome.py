"""What is known of each subject's class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, override

import numpy as np

from rocformula._core.design.study_design import StudyDesign
from rocformula._core.typing import Floats, Ints

#: The class code of a subject whose class was not observed.
UNKNOWN_CLASS = -1


class OutcomeFit(Protocol):
    """Each subject's estimated weight in each class."""

    @property
    def class_weights(self) -> Floats:
        """The weights, shape (M, n), sampling weights included. They may be negative."""

    @property
    def observed_only(self) -> OutcomeFit:
        """A consistent fit whose weights are positive, and only on the classes observed."""

    def propagate_influence(self, gradient: Floats) -> Floats:
        """Turn k estimates' ``gradient`` (M, k, n) in `class_weights` into row effects (k, n).

        A row acts through its weights, and through every model that they were fitted by.
        """


@dataclass(frozen=True, eq=False)
class Outcome:
    """Classes that were observed for every subject.

    A subclass describes subjects of `UNKNOWN_CLASS`. It sets `needs_model`, implements `fit`, and
    lists its per-row arrays in `row_fields`. Every estimator then weights its rows by that fit.

    Attributes
    ----------
    class_codes : ndarray, shape (n,)
        From 0 to ``n_classes - 1``, or `UNKNOWN_CLASS`.
    """

    class_codes: Ints
    n_classes: int

    needs_model: ClassVar[bool] = False
    row_fields: ClassVar[tuple[str, ...]] = ("class_codes",)
    #: What a figure calls the subjects of `UNKNOWN_CLASS`.
    unknown_label: ClassVar[str] = "unverified"

    @cached_property
    def class_indices(self) -> list[Ints]:
        """The rows observed in each class."""
        return [(self.class_codes == code).nonzero()[0] for code in range(self.n_classes)]

    @property
    def class_indicators(self) -> Floats:
        """1 where a row was observed in a class, shape (M, n)."""
        return (self.class_codes == np.arange(self.n_classes)[:, None]).astype(float)

    @property
    def uses_marker(self) -> bool:
        """Whether `fit` depends on the marker's values."""
        return False

    @property
    def allows_batches(self) -> bool:
        """Whether all markers share one fit, in which each subject has at most one class."""
        return not self.uses_marker

    @property
    def cohort_keywords(self) -> Mapping[str, Any]:
        """The keywords that give an external cohort's classes the same meaning."""
        return {}

    def fit(self, design: StudyDesign, marker: Floats, covariates: Floats) -> OutcomeFit:
        """Estimate the class weights. ``marker`` and ``covariates`` have a row for each subject."""
        raise NotImplementedError(f"{type(self).__name__} has no weights to estimate.")

    def subset(self, rows: Ints) -> Self:
        """Return the outcome of these rows, in this order."""
        return replace(self, **{name: getattr(self, name)[rows] for name in self.row_fields})

    def renumber(self, new_codes: Ints) -> Self:
        """Return the same outcome with class k numbered ``new_codes[k]``."""
        return replace(self, class_codes=np.append(new_codes, UNKNOWN_CLASS)[self.class_codes])


@dataclass(frozen=True, eq=False)
class LinearizedOutcome(Outcome):
    """Observed classes with estimated weights, whose model is known only to first order.

    A file that holds no unverified rows gives this, since their model cannot be fitted again.

    Attributes
    ----------
    weights : ndarray, shape (n,)
    log_weight_gradient, parameter_influence : ndarray, shape (n, p)
        The derivative of each row's log weight in the model's parameters, and the row's effect on
        those parameters.
    """

    weights: Floats
    log_weight_gradient: Floats
    parameter_influence: Floats

    needs_model = True
    row_fields = ("class_codes", "weights", "log_weight_gradient", "parameter_influence")

    @override
    def fit(self, design: StudyDesign, marker: Floats, covariates: Floats) -> Self:
        return self

    @property
    def observed_only(self) -> Self:
        """As in `OutcomeFit`."""
        return self

    @cached_property
    def class_weights(self) -> Floats:
        """As in `OutcomeFit`."""
        return self.class_indicators * self.weights

    def propagate_influence(self, gradient: Floats) -> Floats:
        """As in `OutcomeFit`."""
        effects = np.einsum("gkn,gn->kn", gradient, self.class_weights)
        return effects + effects @ self.log_weight_gradient @ self.parameter_influence.T
