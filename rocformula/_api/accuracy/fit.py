"""What the accuracy methods need from any result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curve_types import CurveType
from rocformula._core.design.sample import NO_LIMITS, DesignRows, Sample
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.engine import Inference
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.sensitivity import Sensitivity
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.response import Response
from rocformula._data.grid import build_covariate_grid
from rocformula._output.notes import RARE_LEVEL, Notes

ONE_ROW = pd.DataFrame(index=range(1))
INDEX_TITLES = frozendict({"hum": "HUM", "pa": "P_A", "pm": "P_M"})


class Grid(NamedTuple):
    """Covariate values, as a table for the user and as design rows."""

    frame: pd.DataFrame
    at: DesignRows


class CurveEstimand(NamedTuple):
    """Which curves are meant: their inference, their covariate values, and their measures.

    Attributes
    ----------
    full_area : Comparable
        The AUC, or an index of several classes. An averaged one applies to every row of the grid.
    area_type, point_type : type
        The measures of a partial area and of a point.
    """

    fit: MarkerFit
    inference: Inference
    grid: Grid
    full_area: Comparable
    area_type: type[AUC] = AUC
    point_type: type[Sensitivity] = Sensitivity
    notes: Notes = Notes()
    is_latent: bool = False


class MarkerFit(ABC):
    """A marker's distribution in each class. The defaults are for a fit with no covariates.

    Attributes
    ----------
    classes : tuple of int
        The codes of the classes whose accuracy is meant, from the controls upward.
    sign : int
        1 if the modeled marker rises along `classes`, and -1 if it falls.
    """

    data: Dataset[Any]
    classes: tuple[int, ...]
    sign: int

    #: What to do instead, where a method needs two classes. It is formatted with their labels.
    multiclass_hint: ClassVar[str]
    is_cross_validated: ClassVar[bool] = False

    @property
    @abstractmethod
    def response(self) -> Response:
        """The map between the modeled marker and the units in which cut-offs are shown."""

    @property
    @abstractmethod
    def curve_type(self) -> CurveType:
        """The curves in use."""

    @property
    @abstractmethod
    def cutoff_inference(self) -> Inference:
        """The inference for the marker as measured, which gives the cut-offs and their rates."""

    @abstractmethod
    def get_estimand(self, at: Any, index: str = "hum") -> CurveEstimand:
        """Return the curves at these covariate values; for several classes, with this ``index``."""

    @abstractmethod
    def select_pair(self, controls: int, cases: int) -> Self:
        """Return the same fit with two of its classes as the controls and the cases."""

    @abstractmethod
    def select_subjects(self, indices: Ints) -> Self:
        """Return the same analysis of some of ``data.subjects``, in this order."""

    def get_averaged_estimand(self, index: str = "hum") -> CurveEstimand:
        """Return the covariate-adjusted curves."""
        return self.get_estimand(None, index)

    def get_pooled_estimand(self) -> CurveEstimand:
        """Return the curve of all the cases against all the controls."""
        return self.get_estimand(None)

    def get_marker_fit(self) -> Self:
        """Return this fit, as a `Comparand`."""
        return self

    @property
    def sample(self) -> Sample:
        """The rows behind the estimates, each with its class."""
        return self.cutoff_inference.model.sample

    @property
    def observed_sample(self) -> Sample:
        """The same, without any rows whose class was imputed."""
        return self.sample

    @property
    def is_multiclass(self) -> bool:
        """Whether `classes` are more than two."""
        return len(self.classes) > 2

    @property
    def class_titles(self) -> Sequence[str]:
        """A short name for each of `classes`."""
        return [self.data.labels.titles[code] for code in self.classes]

    @property
    def class_plurals(self) -> Sequence[str]:
        """What a sentence calls the subjects of each of `classes`."""
        return [self.data.labels.plurals[code] for code in self.classes]

    @property
    def area_name(self) -> str:
        """What a figure calls the area under a curve."""
        return "latent AUC" if self.curve_type.is_latent else "AUC"

    def check_binary(self) -> None:
        """Raise if there are more classes than a ROC curve can distinguish."""
        if self.is_multiclass:
            raise ValueError(
                f"This is defined for two groups, but the fit has {len(self.classes)} grades. "
                + self.multiclass_hint.format(*self.data.labels.levels)
            )

    @property
    def has_covariates(self) -> bool:
        """Whether accuracy can depend on covariates."""
        return False

    @property
    def variables(self) -> list[str]:
        """The covariates that ``at=`` gives values for."""
        return []

    def read_grid(self, at: Any) -> Grid:
        """Read ``at=``."""
        frame = build_covariate_grid(at, [])
        return Grid(frame, DesignRows.create_empty(self.data.sample.n_classes, len(frame)))

    def read_control_grid(self, at: Any) -> tuple[Grid, DesignRows, Notes]:
        """Read ``at=`` for a cut-off that depends on the controls only.

        Also return the design rows at which to find it.
        """
        grid = self.read_grid(at)
        return grid, grid.at, Notes()

    def get_covariate_frame(self) -> pd.DataFrame:
        """Return the `variables` that every row of `observed_sample` has."""
        return pd.DataFrame(index=range(len(self.observed_sample)))

    def fill_incomplete_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with placeholders for missing covariates."""
        return frame

    @property
    def has_strict_curves(self) -> bool:
        """Whether a point on a vertical segment of a curve is its lower end by default."""
        return False

    @property
    def smooths_cutoffs(self) -> bool:
        """Whether an optimal cut-off is the peak of a smoothed criterion."""
        return False

    @property
    def cutoff_bounds(self) -> tuple[float, float]:
        """The range, in the marker's units, to which cut-offs are clipped."""
        return NO_LIMITS

    def flag_extrapolation(self, frame: pd.DataFrame) -> Notes:
        """Return notes on the rows that are outside the observed range of some class."""
        return Notes()

    def find_rare_levels(self, frame: pd.DataFrame, for_cutoffs: bool) -> Bools:
        """Return the rows whose errors would come from too few subjects."""
        return np.zeros(len(frame), dtype=bool)

    def flag_dominant_units(self) -> Notes:
        """Return a note on the effective size of any class that a few units dominate."""
        notes = Notes()
        weights = self.sample.unit_weights
        for code, name in zip(self.classes, self.class_plurals):
            if weights.leverage_variance[code] > 0:
                notes = notes.add(
                    f"the {weights.counts[code]:,} {name} weigh unevenly, and have an effective "
                    f"size of {weights.sizes[code]:,.1f}"
                )
        return notes

    def collect_notes(
        self,
        frame: pd.DataFrame,
        tail: Floats | None = None,
        position: int = 0,
        for_cutoffs: bool = False,
    ) -> Notes:
        """Flag extrapolation, rare levels and dominant units.

        Also flag each ``tail`` probability that is under one subject of the class at ``position``.
        """
        if not self.data.has_rows:
            return Notes()
        notes = self.flag_extrapolation(frame)
        notes = notes.add(RARE_LEVEL, self.find_rare_levels(frame, for_cutoffs)[:, None])
        curve_type = self.curve_type
        if tail is not None and not (curve_type.is_smooth and curve_type.is_location_scale):
            code = self.classes[position]
            weights = self.sample.unit_weights
            size = max(weights.counts[code], int(weights.subject_sizes[code]))
            rate = ("specificity", "sensitivity")[position]
            notes = notes.add(
                f"{size} {self.class_plurals[position]} support a {rate} of at most "
                f"{1 - 1 / size:.4g}",
                (tail > 0) & (tail * size < 1 - 1e-9),
            )
        return notes | self.flag_dominant_units()
