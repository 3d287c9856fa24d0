"""Predicted probabilities of one event, beside its outcomes and their weights in the population."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocformula._core.design.expansion import get_subject_rows, get_subjects
from rocformula._core.design.sample import Sample
from rocformula._core.inference.influence import Influence
from rocformula._core.typing import Floats


@dataclass(frozen=True, eq=False)
class Event:
    """That a subject is in one of some ``classes``.

    Attributes
    ----------
    risks : ndarray, shape (subjects,)
        Each subject's predicted probability of it.
    prevalence : ndarray, shape (M,), or None
        Each class's proportion of the population, if the classes were sampled separately.
    """

    risks: Floats
    classes: range
    prevalence: Floats | None = None


@dataclass(frozen=True, eq=False)
class RiskSample:
    """An event in the rows of an expanded sample."""

    sample: Sample
    event: Event

    @cached_property
    def risks(self) -> Floats:
        """The predicted probability of each row."""
        return self.event.risks[get_subject_rows(self.sample)]

    @cached_property
    def outcomes(self) -> Floats:
        """1 in the rows that have the event, and otherwise 0."""
        codes = self.sample.class_codes
        classes = self.event.classes
        return ((codes >= classes.start) & (codes < classes.stop)).astype(float)

    @cached_property
    def weights(self) -> Floats:
        """Each row's proportion of the population."""
        sample = self.sample
        weights = sample.design.row_weights
        if self.event.prevalence is None:
            return weights / weights.sum()
        factors = self.event.prevalence / np.bincount(sample.class_codes, weights)
        return weights * factors[sample.class_codes]

    @cached_property
    def subject_weights(self) -> Floats:
        """The same for each subject, whether or not its class is known."""
        subjects = get_subjects(self.sample)
        if self.event.prevalence is None and subjects is not self.sample:
            return RiskSample(subjects, self.event).weights
        return np.bincount(get_subject_rows(self.sample), self.weights, len(subjects))

    @cached_property
    def event_rate(self) -> float:
        """The event's proportion of the population."""
        return float(self.weights @ self.outcomes)

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective number of independent units."""
        return float(min(self.sample.unit_weights.sizes.sum(), self.sample.design.max_df + 1))

    @cached_property
    def effective_row_count(self) -> float:
        """Kish's effective number of rows, ignoring clusters."""
        return float(1 / (self.subject_weights @ self.subject_weights))

    @cached_property
    def bessel_ratios(self) -> Floats:
        """The factor that gives each class's effects the Bessel correction of their stratum.

        `Influence` treats the class sizes as fixed. In a cohort they are random.
        """
        design = self.sample.design
        if self.event.prevalence is not None:
            return np.ones(self.sample.n_classes)
        by_class = list(map(design.get_bessel_factor, self.sample.class_unit_counts))
        return np.sqrt(design.get_bessel_factor(design.n_sampling_units) / np.array(by_class))

    def linearize_means(self, terms: Floats) -> Influence:
        """Return the error of the population means of ``terms``, shape (k, rows)."""
        overall_means = terms @ self.weights
        by_class = {}
        for code, rows in enumerate(self.sample.class_indices):
            effects = terms.take(rows, axis=1)
            weights = self.weights[rows]
            if self.event.prevalence is None:
                effects -= overall_means[:, None]
            else:
                effects -= (effects @ weights / weights.sum())[:, None]
            effects *= weights * self.bessel_ratios[code]
            by_class[code] = effects
        return Influence(self.sample, by_class)

    def linearize_mean_risk(self) -> tuple[float, Influence]:
        """Return the mean predicted probability, which needs no outcome, and its error."""
        subjects = get_subjects(self.sample)
        mean_risk = float(self.subject_weights @ self.event.risks)
        if self.event.prevalence is not None or subjects is self.sample:
            return mean_risk, self.linearize_means(self.risks[None])
        effects = self.subject_weights * (self.event.risks - mean_risk)
        no_effects = self.linearize_means(np.zeros((1, len(self.sample)))).by_class
        unit_effects = subjects.design.aggregate_influence(effects[None])
        return mean_risk, Influence(self.sample, no_effects, unit_effects=unit_effects)
