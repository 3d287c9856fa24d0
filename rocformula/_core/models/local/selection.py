"""Checking a location-scale model against its subjects, and choosing what to correct."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from rocformula._core.basis import Term
from rocformula._core.design.sample import Sample
from rocformula._core.distributions.errors import EmpiricalDistribution
from rocformula._core.models.cumulative_link.fit import fit_flexible
from rocformula._core.models.cumulative_link.model import CumulativeLinkModel
from rocformula._core.models.local.discrepancy import ClassDiscrepancy
from rocformula._core.models.local.model import LocalModel
from rocformula._core.models.local.splines import SplineDesign
from rocformula._core.models.local.trends import TrendFitter
from rocformula._core.models.location_scale.fit import LocationScaleFit, fit_location_scale
from rocformula._core.models.location_scale.mean import LinearMean
from rocformula._core.models.location_scale.model import LocationScaleModel
from rocformula._core.typing import Floats
from rocformula.exceptions import SolverError

type BaseKind = Literal["location", "transformation", "spline"]

# Intervals presume that the base model is wrong in some way, at these prior log odds.
_PRIOR_LOG_ODDS = 2.0
# The location model is kept only if the evidence is this much in its favor.
_MAX_LOG_EVIDENCE = -np.log(6)
# Ranks cannot resolve a marker whose covariates leave less than this much of their variance.
_MIN_UNEXPLAINED_VARIANCE = 0.12
# Interpolating a tie of more than this many times sqrt(n) rows errs by more than the sample does.
_MAX_INTERPOLATED_TIE = 1.5


class LocalFit(NamedTuple):
    """A model whose sign is 1, its kind of base, and the evidence against the location model."""

    model: LocalModel
    base_kind: BaseKind
    log_evidence: float


class _Candidate:
    """A base model with its classes' discrepancies."""

    def __init__(
        self,
        kind: BaseKind,
        model: LocalModel,
        fit: LocationScaleFit,
        fitters: Sequence[TrendFitter],
    ) -> None:
        """``fit`` has the same linear terms as the base of ``model``."""
        self.kind = kind
        self.model = model
        self.discrepancies = []
        for code, (fitter, rows) in enumerate(zip(fitters, fit.sample.class_indices)):
            axes = fit.class_axes[code] @ fit.whitener
            smoother = fitter.create_location_smoother(
                axes @ fit.compute_centered_gradient(code, rows), kind == "transformation"
            )
            self.discrepancies.append(ClassDiscrepancy(model, code, fitter, smoother))

    @cached_property
    def log_evidence(self) -> float:
        return sum(discrepancy.log_evidence for discrepancy in self.discrepancies)


def fit_local_model(fit: LocationScaleFit, terms: Sequence[Term], is_coarse: bool) -> LocalFit:
    """Keep ``fit`` if the evidence favors it. Otherwise correct it, or a base that fits better.

    A shift cannot describe a marker that ``is_coarse``, so the other base is then always used.
    """
    sample = fit.sample
    fitters = [TrendFitter(sample, code, terms) for code in range(sample.n_classes)]
    best = location = _Candidate("location", LocalModel(LocationScaleModel(fit, 1)), fit, fitters)
    log_evidence = location.log_evidence
    if log_evidence <= _MAX_LOG_EVIDENCE and not is_coarse:
        probability = special.expit(log_evidence + _PRIOR_LOG_ODDS)
        errors = [
            discrepancy.compute_uncertainty(probability) for discrepancy in best.discrepancies
        ]
        model = replace(best.model, corrections=errors)
        return LocalFit(model, best.kind, log_evidence)
    is_discrete = is_coarse or _has_large_ties(sample)
    with suppress(SolverError):
        if is_discrete or not _has_dominant_covariates(sample, fitters):
            link_fit = fit_flexible(sample, terms, is_smooth=False)
            alternative = _Candidate(
                "transformation", LocalModel(CumulativeLinkModel(link_fit, 1)), fit, fitters
            )
        else:
            alternative = _fit_spline_candidate(fit, fitters)
        if is_discrete or alternative.log_evidence < log_evidence:
            best = alternative
    corrections = [discrepancy.compute_correction() for discrepancy in best.discrepancies]
    model = replace(
        best.model,
        corrections=corrections,
        is_corrected=True,
        is_discrete=is_discrete and best.kind == "transformation",
    )
    return LocalFit(model, best.kind, log_evidence)


def _fit_spline_candidate(fit: LocationScaleFit, fitters: Sequence[TrendFitter]) -> _Candidate:
    design = SplineDesign.from_sample(fit.sample, [fitter.basis.covariates for fitter in fitters])
    refit = fit_location_scale(design.transform_sample(fit.sample), LinearMean(), fit.estimator)
    model = LocalModel(LocationScaleModel(refit, 1), splines=design, source=fit.sample)
    return _Candidate("spline", model, refit, fitters)


def _get_distribution(sample: Sample, class_code: int) -> EmpiricalDistribution:
    return EmpiricalDistribution(sample.marker[sample.class_indices[class_code]], None, 0.0)


def _has_dominant_covariates(sample: Sample, fitters: Sequence[TrendFitter]) -> bool:
    """Return whether the covariates nearly determine the marker's rank in some class."""

    def compute_unexplained_variance(class_code: int, fitter: TrendFitter) -> Floats:
        ranks = np.mean(_get_distribution(sample, class_code).compute_rank_intervals(), axis=0)
        ranks -= fitter.weights @ ranks
        (trend,) = fitter.fit(ranks[None], [fitter.smoother], [0.5])
        residuals = ranks - fitter.predict(trend.coefficients)
        return (fitter.weights @ residuals**2 + 1e-12) / (fitter.weights @ ranks**2 + 1e-12)

    variances = map(compute_unexplained_variance, range(len(fitters)), fitters)
    return bool(min(variances) < _MIN_UNEXPLAINED_VARIANCE)


def _has_large_ties(sample: Sample) -> bool:
    lower, upper = sample.detection_limits
    for rows in sample.class_indices:
        values, counts = np.unique(sample.marker[rows], return_counts=True)
        largest = counts[(lower < values) & (values < upper)].max(initial=0)
        if largest > _MAX_INTERPOLATED_TIE * np.sqrt(len(rows)):
            return True
    return False
