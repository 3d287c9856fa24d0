"""From the keywords that describe the outcome, such as ``verification=``, to an `Outcome`."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, override

import numpy as np

from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import Sample
from rocformula._core.design.verification import (
    CORRECTIONS,
    Correction,
    PartlyVerifiedOutcome,
    VerificationFit,
)
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, Column
from rocformula._data.covariates import CovariateTerms
from rocformula._data.labels import ClassLabels
from rocformula._data.limits import MAX_IMPUTED_CLASSES
from rocformula._data.tables import RowSelection
from rocformula._output.formatting import format_probability

_MIN_PROPENSITY = 0.02
_MAX_LOW_PROPENSITY_FRACTION = 0.05
PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


class OutcomeReport(NamedTuple):
    """A summary's labeled lines on an outcome, and its notes."""

    description: dict[str, str]
    notes: tuple[str, ...]


class OutcomeReader:
    """Reads classes that were observed. A subclass reads another kind of `Outcome`."""

    #: Whether a row with no class is kept, not dropped.
    keeps_unknown: ClassVar[bool] = False

    @property
    def column_names(self) -> list[str]:
        """The columns that are part of the outcome, and so cannot be markers or covariates."""
        return []

    def read_classes(self, rows: RowSelection, values: Any, name: str) -> CodedColumn | None:
        """Derive the classes from the status ``values``; None if those are the classes."""
        return None

    def read_columns(self, rows: RowSelection, class_name: str) -> dict[str, Column]:
        """Return the columns, besides the class, that the outcome needs in every row."""
        return {}

    def build_outcome(
        self,
        class_codes: Ints,
        labels: ClassLabels,
        columns: Mapping[str, Column],
        marker_names: Collection[str],
    ) -> Outcome:
        """Return the outcome of the complete rows, given `read_columns` and all the others."""
        return Outcome(class_codes, len(labels.levels))

    def report_outcome(self, sample: Sample, labels: ClassLabels) -> OutcomeReport:
        """Describe the outcome of a finished sample, and warn if its model is unstable."""
        return OutcomeReport({}, ())


@dataclass(frozen=True)
class VerificationReader(OutcomeReader):
    """Reads a study whose unverified subjects are the rows with a missing class."""

    terms: CovariateTerms
    correction: Correction

    keeps_unknown = True

    @override
    def read_columns(self, rows: RowSelection, class_name: str) -> dict[str, Column]:
        return self.terms.read_columns(rows, [class_name])

    @override
    def build_outcome(
        self,
        class_codes: Ints,
        labels: ClassLabels,
        columns: Mapping[str, Column],
        marker_names: Collection[str],
    ) -> Outcome:
        n_classes = len(labels.levels)
        if self.correction != "ipw" and n_classes > MAX_IMPUTED_CLASSES:
            raise ValueError(
                f"correction={self.correction!r} takes at most {MAX_IMPUTED_CLASSES} categories, "
                f"but {labels.name!r} has {n_classes}. Merge some, or use correction='ipw'."
            )
        exog = self.terms.build_matrix(columns, len(class_codes))
        # A score made of several markers is not a function of the formula's terms.
        has_marker = len(marker_names) == 1 and set(marker_names) <= set(self.terms.names)
        return PartlyVerifiedOutcome(class_codes, n_classes, self.correction, exog, has_marker)

    @override
    def report_outcome(self, sample: Sample, labels: ClassLabels) -> OutcomeReport:
        fit: Any = sample.outcome_fit
        assert isinstance(fit, VerificationFit)
        n_verified = np.count_nonzero(sample.class_codes >= 0)
        lowest = format_probability(fit.propensity_scores.min())
        highest = format_probability(fit.propensity_scores.max())
        description = {
            "Verified": f"{n_verified:,} of {len(sample):,} rows, with probabilities from "
            f"{lowest} to {highest}",
            "Verification": self.terms.formula,
            "Correction": f"{self.correction} ({CORRECTIONS[self.correction]})",
        }
        notes = _check_propensity_scores(fit.propensity_scores)
        if n_verified == len(sample):
            notes += (
                f"No row lacks {labels.name!r}, so there is no verification bias to correct.",
            )
        return OutcomeReport(description, notes)


def _check_propensity_scores(propensity_scores: Floats) -> tuple[str, ...]:
    """Return a note on any scores near zero, and warn if there are many."""
    limit = min(_MIN_PROPENSITY, float(propensity_scores.mean()) / 10)
    if not (count := int(np.count_nonzero(propensity_scores < limit))):
        return ()
    note = (
        f"The probability of verification is near zero (below {limit:.2g}, down to "
        f"{propensity_scores.min():.2g}) in {messages.format_row_count(count)}. The estimates "
        "extrapolate to such subjects, and may be unstable."
    )
    if count > _MAX_LOW_PROPENSITY_FRACTION * len(propensity_scores):
        warnings.warn(note, RuntimeWarning, skip_file_prefixes=(PACKAGE_DIRECTORY,))
    return (note,)


def describe_dropped_unknown(count: int, class_name: str) -> str:
    """Return the summary's note on rows that were dropped for a missing class."""
    return (
        f"Dropped for lack of {class_name!r}: {messages.format_row_count(count)}. If the marker "
        "helped to decide who had the reference test, that biases the estimates; verification= "
        "corrects for it."
    )
