"""From subjects whose class may be unknown to weighted rows that each have one."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import override

import numpy as np

from rocformula._core.design.outcome import Outcome, OutcomeFit
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import StudyDesign, sum_by_code
from rocformula._core.design.verification import VerificationFit
from rocformula._core.typing import Bools, Floats, Ints
from rocformula.exceptions import SolverError


@dataclass(frozen=True, eq=False)
class ExpandedDesign(StudyDesign):
    """Rows that are (subject, class) pairs, weighted by an `OutcomeFit`.

    The sampling units are those of all the ``subjects``, with or without rows.

    Attributes
    ----------
    subject_rows, class_codes : ndarray, shape (n_rows,)
        The subject and the class of each row.
    observed_only : bool
        Whether the weights are those of `OutcomeFit.observed_only`.
    """

    _: KW_ONLY
    subjects: Sample
    subject_rows: Ints
    class_codes: Ints
    observed_only: bool

    @classmethod
    def from_pairs(
        cls, subjects: Sample, subject_rows: Ints, class_codes: Ints, observed_only: bool
    ) -> ExpandedDesign:
        """Weight these (subject, class) pairs by the subjects' outcome."""
        class_weights = _get_outcome_fit(subjects, observed_only).class_weights
        if (totals := class_weights.sum(axis=1)).min() <= 0:
            raise SolverError(
                f"The estimated weights of a class sum to {totals.min():.3g}; the sum must be "
                "positive. Remove terms from verification=, or pass correction='ipw'."
            )
        return cls(
            len(subject_rows),
            class_weights.take(class_codes * len(subjects) + subject_rows),
            subjects.design.subset(subject_rows).cluster_codes,
            subjects=subjects,
            subject_rows=subject_rows,
            class_codes=class_codes,
            observed_only=observed_only,
        )

    @property
    def outcome_fit(self) -> OutcomeFit:
        """The source of the weights."""
        return _get_outcome_fit(self.subjects, self.observed_only)

    @property
    @override
    def has_independent_rows(self) -> bool:
        return False

    @property
    @override
    def has_estimated_weights(self) -> bool:
        return True

    @cached_property
    @override
    def sampling_unit_codes(self) -> Ints:
        return self.subjects.design.unit_codes[self.subject_rows]

    @property
    @override
    def n_sampling_units(self) -> int:
        return self.subjects.design.n_units

    @property
    @override
    def sampling_design(self) -> StudyDesign:
        return self.subjects.design

    @property
    @override
    def unobserved_proportions(self) -> Floats | float:
        fit = self.subjects.outcome_fit
        return fit.unobserved_proportions if isinstance(fit, VerificationFit) else 0.0

    @property
    @override
    def n_repeats(self) -> float:
        return self.subjects.design.n_repeats

    @cached_property
    def _is_observed(self) -> Bools:
        return self.subjects.class_codes[self.subject_rows] == self.class_codes

    @property
    def has_imputed_rows(self) -> bool:
        """Whether some rows put a subject in a class that it was not observed in."""
        return not self._is_observed.all()

    @override
    def select_observed(self, rows: Ints) -> Ints:
        return rows[self._is_observed[rows]]

    @property
    @override
    def influence_bins(self) -> tuple[Ints, int]:
        return np.arange(self.n_rows), self.n_rows

    @cached_property
    def _cell_indices(self) -> Ints:
        """Each row's index in the flattened `OutcomeFit.class_weights`."""
        return self.class_codes * len(self.subjects) + self.subject_rows

    @override
    def propagate_influence(self, sums: Floats) -> Floats:
        subjects = self.subjects
        n_cells = subjects.n_classes * len(subjects)
        cells = sum_by_code(sums / np.asarray(self.weights), self._cell_indices, n_cells)
        gradient = cells.reshape(len(sums), subjects.n_classes, len(subjects)).swapaxes(0, 1)
        return subjects.design.aggregate_influence(self.outcome_fit.propagate_influence(gradient))

    @override
    def get_bessel_factor(self, class_unit_count: int) -> float:
        # The class sizes are random here, so all subjects are one stratum.
        return super().get_bessel_factor(self.n_sampling_units)

    def select_subjects(self, indices: Ints, subjects: Sample) -> tuple[Ints, ExpandedDesign]:
        """Return the rows of the subjects at ``indices``, and their weights refitted to those."""
        new_indices = np.full(len(self.subjects), -1)
        new_indices[indices] = np.arange(len(indices))
        subject_rows = new_indices[self.subject_rows]
        rows = subject_rows.argsort(kind="stable")[np.count_nonzero(subject_rows < 0) :]
        return rows, self.from_pairs(
            subjects, subject_rows[rows], self.class_codes[rows], self.observed_only
        )

    @override
    def resample(self, counts: Floats) -> tuple[Ints, StudyDesign]:
        return self.select_subjects(counts.nonzero()[0], self.subjects.resample(counts))

    @override
    def compute_replicate_weights(self, counts: Floats) -> Floats:
        if counts.ndim > 1:
            return np.array(list(map(self.compute_replicate_weights, counts)))
        rows, design = self.resample(counts)
        weights = np.zeros(self.n_rows)
        weights[rows] = design.weights
        return weights


def _get_outcome_fit(subjects: Sample, observed_only: bool) -> OutcomeFit:
    return subjects.outcome_fit.observed_only if observed_only else subjects.outcome_fit


def expand_sample(sample: Sample, observed_only: bool = False) -> Sample:
    """Return a row for each class in which a subject has weight; ``sample`` if all are observed.

    With ``observed_only``, the rows are the subjects of known class, and their weights positive.
    """
    if not sample.outcome.needs_model:
        return sample
    has_weight = _get_outcome_fit(sample, observed_only).class_weights != 0
    cells = np.flatnonzero(has_weight.T)
    subject_rows = cells // sample.n_classes
    class_codes = cells - subject_rows * sample.n_classes
    design = ExpandedDesign.from_pairs(sample, subject_rows, class_codes, observed_only)
    return sample.select_rows(subject_rows, design, outcome=Outcome(class_codes, sample.n_classes))


def get_subjects(sample: Sample) -> Sample:
    """Return the sample that was expanded into this one, or else this one."""
    return sample.design.subjects if isinstance(sample.design, ExpandedDesign) else sample


def get_subject_rows(sample: Sample) -> Ints:
    """Return each row's index in `get_subjects`."""
    design = sample.design
    return design.subject_rows if isinstance(design, ExpandedDesign) else np.arange(len(sample))


def fix_observed_weights(sample: Sample) -> Sample:
    """Return the subjects of known class, with their estimated weights taken as known."""
    if not sample.outcome.needs_model:
        return sample
    observed = expand_sample(sample, observed_only=True)
    return observed.subset(np.arange(len(observed)))
