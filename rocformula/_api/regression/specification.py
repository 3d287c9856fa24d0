"""The specification of a regression: its mean function, scale, detection limits and direction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rocformula._api.regression.detection_limits import Limits, read_limits
from rocformula._core.design.sample import NO_LIMITS, Sample
from rocformula._core.distributions.censoring import find_detection_limits
from rocformula._core.linalg import find_redundant_columns
from rocformula._core.models.location_scale.estimators import generate_starting_points
from rocformula._core.models.location_scale.mean import LinearMean, Mean, NonlinearMean
from rocformula._core.ranks import find_tie_starts
from rocformula._core.sparse import check_dense
from rocformula._core.typing import Floats, Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.response import Response
from rocformula._data.labels import ClassOrder, read_direction
from rocformula._data.validation import validate_numbers

_MIN_CONTINUOUS_VALUES = 30

type UserMean = Callable[[Floats, Floats, Floats], Floats]


@dataclass(frozen=True)
class _UserMeanAdapter:
    """Calls a user's ``function(params, exog, status)`` on a matrix that ends in the status."""

    function: UserMean

    def __call__(self, params: Floats, columns: Floats) -> Floats:
        return self.function(params, columns[:, :-1], columns[:, -1])


@dataclass(frozen=True, eq=False)
class Specification:
    """A model and its data, independent of the estimator.

    Attributes
    ----------
    detection_limits : (lower, upper)
        On the scale of the formula's left side.
    has_detected_limits : bool
        Whether they come from ``limits="auto"``.
    functions : dict
        The ``mean``, and any ``jacobian``, of a nonlinear model that was built from arrays.
    scale_origin : ndarray or None
        The means of the scale covariates.
    row_limits : ndarray of shape (2, n), or None
        Detection limits that differ by row.
    has_class_scale : bool
        Whether each class has a separate scale under a shared baseline.
    reference : int
        The code of the healthy class.
    pair : (controls, cases) or None
        The codes of two classes, if accuracy is restricted to them.
    """

    data: Dataset[Response]
    formula: str | None
    direction: str
    detection_limits: tuple[float, float]
    has_detected_limits: bool
    start: dict[str, float] | None
    functions: dict[str, UserMean]
    scale_origin: Floats | None
    row_limits: Floats | None = None
    has_class_scale: bool = False
    reference: int = 0
    pair: tuple[int, int] | None = None

    @classmethod
    def from_keywords(
        cls,
        data: Dataset[Response],
        formula: str | None,
        direction: str,
        class_order: ClassOrder,
        limits: Limits,
        start: dict[str, float] | None,
        functions: dict[str, UserMean],
    ) -> Specification:
        """Validate a model's keywords against its data."""
        sample = data.sample
        is_higher = read_direction(direction) > 0
        scale_origin = None
        if sample.scale_exog is not None:
            check_dense(sample.exog, "scale=")
            if not sample.scale_exog.shape[1]:
                raise ValueError(
                    "scale= has no covariate. Each group has its own spread without it."
                )
            scale_origin = np.average(sample.scale_exog, axis=0, weights=sample.weights)
        is_auto = isinstance(limits, str) and limits == "auto"
        if not is_auto:
            detection_limits = read_limits(limits, data)
        elif sample.exog.size or scale_origin is not None:
            detection_limits = find_detection_limits(sample.marker, sample.class_indices)
        else:  # without covariates, censoring does not bias the curve of the measured marker
            detection_limits = NO_LIMITS
        specification = cls(
            data=data,
            formula=formula,
            direction="higher" if is_higher != class_order.is_reversed else "lower",
            detection_limits=detection_limits,
            has_detected_limits=is_auto,
            start=start,
            functions=functions,
            scale_origin=scale_origin,
            reference=class_order.reference,
        )
        specification._check_identifiable()
        return specification

    @cached_property
    def sample(self) -> Sample:
        """The arrays to fit: the marker clipped to its limits, and centered scale covariates."""
        sample = self.data.sample
        limits = self.detection_limits
        origin = self.scale_origin
        if self.row_limits is not None:
            lower, upper = self.row_limits
            censoring = 1 * (sample.marker >= upper) - (sample.marker <= lower)
            values = sample.marker.clip(lower, upper)[:, None]
            sample = replace(sample, values=values, censoring=censoring)
        return replace(
            sample,
            values=sample.values if limits == NO_LIMITS else sample.values.clip(*limits),
            exog=self.append_status(sample.exog, sample.class_codes),
            scale_exog=None if origin is None else np.asarray(sample.scale_exog) - origin,
            detection_limits=limits,
        )

    def append_status(self, exog: Floats, class_codes: Ints | int) -> Floats:
        """Append a status column to ``exog``, if the mean is a user's function that takes one."""
        if not self.functions:
            return exog
        status = self.data.labels.numeric_values[class_codes]
        return np.column_stack([exog, np.broadcast_to(status, len(exog))])

    @cached_property
    def mean(self) -> Mean:
        """The mean function."""
        if self.start is None:
            return LinearMean()
        start = np.array(list(self.start.values()))
        if self.data.expression is not None:
            expression = self.data.expression
            return NonlinearMean(
                expression, start, parts=tuple(map(expression.select_summands, self.start))
            )
        wrapped = {name: _UserMeanAdapter(function) for name, function in self.functions.items()}
        return NonlinearMean(wrapped["mean"], start, wrapped.get("jacobian"))

    @property
    def slope_names(self) -> list[str]:
        """The names of the mean function's parameters."""
        return self.data.design.names if self.start is None else list(self.start)

    @property
    def term_slices(self) -> dict[str, slice]:
        """The slice of the slopes that belongs to each term."""
        if self.start is None:
            return self.data.design.term_slices
        return {name: slice(j, j + 1) for j, name in enumerate(self.start)}

    @property
    def sign(self) -> int:
        """1 if the left side increases along `classes`, and -1 if it decreases."""
        return 1 if (self.direction == "higher") == (self.classes[0] < self.classes[1]) else -1

    @property
    def classes(self) -> tuple[int, ...]:
        """The codes of the classes whose accuracy is estimated, from the controls upward."""
        return self.pair or tuple(range(self.data.sample.n_classes))

    @property
    def has_design_per_class(self) -> bool:
        """Whether covariate values determine a subject's design row in every class."""
        return self.formula is not None or bool(self.functions) or not self.data.design.names

    @property
    def has_covariates(self) -> bool:
        """Whether the mean or the scale depends on anything but the class."""
        return bool(self.slope_names) or self.scale_origin is not None

    @property
    def has_common_curve(self) -> bool:
        """Whether there are covariates, but none interacts with the class or is in the scale."""
        is_linear = self.formula is not None and self.start is None and self.scale_origin is None
        return is_linear and self.has_covariates and not any(self.data.design.depends_on_class)

    @cached_property
    def is_coarse(self) -> bool:
        """Whether the marker has too few distinct values to be treated as continuous."""
        marker = self.sample.marker
        min_values = min(_MIN_CONTINUOUS_VALUES, len(marker) / 2)
        return all(
            len(find_tie_starts(np.sort(values))) < min_values for values in (marker[:1000], marker)
        )

    @cached_property
    def natural_bounds(self) -> Floats:
        """The apparent range of a nonnegative marker: from 0 to 1, 100 or infinity."""
        response = self.data.markers
        values = self.data.sample.marker if response.observed is None else response.observed
        low, high = values.min(), values.max()
        upper_bound = 1.0 if high <= 1 else 100.0 if 90 < high <= 100 else np.inf
        return np.array([0.0, upper_bound] if low >= 0 and response.is_invertible else NO_LIMITS)

    def _check_identifiable(self) -> None:
        sample = self.sample
        labels = self.data.labels
        for code, label in enumerate(labels.levels):
            class_text = f"{labels.name} = {label!r}"
            if sample.class_unit_counts[code] < 2:
                raise ValueError(
                    f"Only one subject has {class_text}; a ROC curve needs at least two."
                )
            rows = sample.class_indices[code]
            if sample.is_censored and np.isin(sample.marker[rows], self.detection_limits).all():
                raise ValueError(
                    f"Every row with {class_text} is at a detection limit, so its mean cannot be "
                    "fitted. Leave out the covariates, or pass limits=None."
                )
        if len(sample.marker) <= len(self.slope_names) + sample.n_classes:
            raise ValueError(
                f"{len(sample.marker)} rows cannot support {len(self.slope_names)} slopes and the "
                "groups' intercepts. Use fewer terms."
            )
        if isinstance(self.mean, NonlinearMean):
            self._check_nonlinear_mean(self.mean)

    def _check_nonlinear_mean(self, mean: NonlinearMean) -> None:
        sample = self.sample
        names = self.slope_names
        shape = len(sample.marker), len(names)
        value = mean.evaluate(mean.start, sample.exog)
        if value.shape != shape[:1] or not np.isfinite(value).all():
            raise ValueError(
                f"At start={self.start} the mean must be one finite number for each of the "
                f"{shape[0]} rows. Check the function, or start elsewhere."
            )
        # One start can be degenerate, such as a = 0 in a * exp(b * x), so several are tried.
        other_starts = generate_starting_points(
            replace(mean, start=np.where(mean.start == 0, 1e-3, mean.start))
        )
        redundant: dict[int, list[int]] = {}
        for start in (mean.start, *other_starts):
            gradient = mean.compute_gradient(start, sample.exog)
            if gradient.shape != shape:
                raise ValueError(f"jacobian= must return shape {shape}, not {gradient.shape}.")
            if np.isfinite(gradient).all():
                gradient[:, np.ptp(gradient, axis=0) == 0] = 0
                redundant = _find_redundant_parameters(gradient, sample)
                if not redundant:
                    return
        for index, dependencies in redundant.items():
            cause = "only shifts a group's mean, which its intercepts already do"
            if dependencies:
                cause = f"has the same effect as {', '.join(repr(names[j]) for j in dependencies)}"
            raise ValueError(f"The parameter {names[index]!r} {cause}. Remove it from the mean.")

    def drop_rows(self) -> Specification:
        """Return the specification with no subject-level data."""
        limits = None if self.row_limits is None else self.row_limits[:, :0].copy()
        return replace(self, data=self.data.drop_rows(), row_limits=limits)

    def subset(self, rows: Ints) -> Specification:
        """Return the specification for ``rows``, in that order, without refitting any weights."""
        return self._select_rows(self.data.subset(rows), rows)

    def select_subjects(self, indices: Ints) -> Specification:
        """Return the specification for some of ``data.subjects``, with any weights refitted."""
        data, rows = self.data.select_subjects(indices)
        return self._select_rows(data, rows)

    def _select_rows(self, data: Dataset[Response], rows: Ints) -> Specification:
        limits = None if self.row_limits is None else self.row_limits[:, rows]
        return replace(self, data=data, row_limits=limits)


def _find_redundant_parameters(gradient: Floats, sample: Sample) -> dict[int, list[int]]:
    centered = gradient - sample.compute_class_means(gradient)[sample.class_codes]
    # A numerical derivative of a constant varies by rounding alone.
    is_constant = np.abs(centered).max(axis=0) <= 1e-7 * np.abs(gradient).max(axis=0)
    return find_redundant_columns(np.where(is_constant, 0, gradient), sample.class_codes)


def read_start(start: Any) -> dict[str, float] | None:
    """Return starting values by name. Unnamed ones become p1, p2, ..."""
    if start is None:
        return None
    if isinstance(start, Mapping) or hasattr(start, "to_dict"):
        by_name = dict(start)
        values = validate_numbers(list(by_name.values()), "start")
        return dict(zip(by_name, values.tolist(), strict=True))
    return {f"p{j}": value for j, value in enumerate(validate_numbers(start, "start").tolist(), 1)}
