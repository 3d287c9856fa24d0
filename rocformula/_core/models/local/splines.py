"""A design with a spline of each numeric covariate in each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy from scipy.interpolate import CubicSpline

from rocformula._core.basis import Covariate
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.models.local.features import join_design_columns
from rocformula._core.typing import Floats


@dataclass(frozen=True)
class _ClassSplines:
    """Each covariate's cardinal splines, or None, and a matrix that makes them independent."""

    covariates: Sequence[Covariate]
    splines: Sequence[Any]
    projection: Any = None

    @classmethod
    def from_rows(cls, exog: Floats, covariates: Sequence[Covariate]) -> Self:
        n_knots = int(3 + len(exog) ** 0.2)
        splines = []
        for covariate in covariates:
            values = covariate.compute_linear_basis(exog)[:, 0]
            knots = np.unique(np.quantile(values, np.linspace(0, 1, n_knots)).round(9))
            is_smooth = covariate.kind == "numeric" and len(knots) > 2
            splines.append(CubicSpline(knots, np.eye(len(knots))[:, 1:]) if is_smooth else None)
        columns = cls(covariates, splines).build_columns(exog)
        columns -= columns.mean(axis=0)
        return cls(covariates, splines, compute_varying_axes(columns.T @ columns, 1e-8).T)

    def build_columns(self, exog: Floats) -> Floats:
        """Continue each spline in a straight line beyond its knots."""
        blocks = [exog[:, :0]]
        for covariate, spline in zip(self.covariates, self.splines, strict=True):
            columns = covariate.compute_linear_basis(exog)
            if spline is not None:
                inside = columns[:, 0].clip(spline.x[0], spline.x[-1])
                columns = spline(inside) + spline(inside, 1) * (columns - inside[:, None])
            blocks.append(columns)
        return np.hstack(blocks) if self.projection is None else np.hstack(blocks) @ self.projection


@dataclass(frozen=True)
class SplineDesign:
    """A block of columns for each class, and no model of the scale."""

    classes: Sequence[_ClassSplines]

    @classmethod
    def from_sample(cls, sample: Sample, class_covariates: Sequence[Sequence[Covariate]]) -> Self:
        """Place the knots at each class's quantiles."""
        return cls(
            [
                _ClassSplines.from_rows(
                    join_design_columns(sample.get_class_design_rows(code), code), covariates
                )
                for code, covariates in enumerate(class_covariates)
            ]
        )

    def transform_rows(self, rows: DesignRows, class_code: int) -> DesignRows:
        """Return design rows that are valid for this class."""
        blocks = [np.zeros((len(rows), block.projection.shape[1])) for block in self.classes]
        exog = join_design_columns(rows, class_code)
        blocks[class_code] = self.classes[class_code].build_columns(exog)
        return DesignRows([np.hstack(blocks)] * len(blocks))

    def transform_sample(self, sample: Sample) -> Sample:
        """Return the sample with this design."""
        blocks = [
            self.transform_rows(sample.get_class_design_rows(code), code).exog[code]
            for code in range(sample.n_classes)
        ]
        exog = np.vstack(blocks)[sample.class_sorted_positions]
        return replace(sample, exog=exog, scale_exog=None)
