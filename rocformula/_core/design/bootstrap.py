"""The bootstrap: which units each replicate draws, and the loop over the replicates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import run_tasks, split_batches
from rocformula._core.design.expansion import get_subjects
from rocformula._core.design.sample import Sample
from rocformula._core.design.units import number_units
from rocformula._core.typing import Floats, Ints, Seed
from rocformula.exceptions import SolverError

DEFAULT_SEED = 0
_DEFAULT_REPLICATES = 1_000
MAX_REPLICATES = 100_000
_CELLS_PER_BATCH = 100_000


def as_seed(rng: Seed | None) -> int:
    """Return an integer seed: ``rng`` itself, one drawn from a generator, or the default."""
    if rng is None:
        return DEFAULT_SEED
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**63))
    if not isinstance(rng, Integral) or rng < 0:
        raise TypeError(f"rng= must be a non-negative integer or a NumPy Generator, not {rng!r}.")
    return int(rng)


@dataclass(frozen=True)
class BootstrapOptions:
    """The number of replicates, their seed, and the number of joblib workers."""

    n_boot: int
    seed: int
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_boot, Integral) or not 2 <= self.n_boot <= MAX_REPLICATES:
            raise ValueError(
                f"n_boot= must be an integer from 2 to {MAX_REPLICATES:,}, not {self.n_boot!r}."
            )


def read_bootstrap_options(
    n_boot: int | None, rng: Seed | None, n_jobs: int | None
) -> BootstrapOptions:
    """Return the options for these keywords, with the defaults for those that are None."""
    return BootstrapOptions(_DEFAULT_REPLICATES if n_boot is None else n_boot, as_seed(rng), n_jobs)


def assign_strata(sample: Sample) -> Ints:
    """Return the stratum of each subject: the survey's, or its class if the class sizes are fixed.

    They are random where clusters span classes, or some classes are unknown. Strata by the mix of
    classes would then be too small to show their variance, so there is one stratum.
    """
    subjects = get_subjects(sample)
    if subjects.design.strata:
        return subjects.design.strata.codes
    if subjects.outcome.needs_model or sum(subjects.class_unit_counts) > subjects.design.n_units:
        return np.zeros(len(subjects), dtype=np.intp)
    return subjects.class_codes


class _SamplingFrame(NamedTuple):
    """The ``units`` sorted by stratum, and for each draw its stratum's start and size in them."""

    units: Ints
    starts: Ints
    sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Draws the units of a sample with replacement, within ``strata`` that label its subjects."""

    sample: Sample
    options: BootstrapOptions
    strata: Ints

    @classmethod
    def from_sample(cls, sample: Sample, options: BootstrapOptions) -> Bootstrap:
        """Use the strata of `assign_strata`."""
        return cls(sample, options, assign_strata(sample))

    @cached_property
    def units(self) -> Ints:
        """The unit of each subject."""
        return number_units(self.sample)

    @cached_property
    def _frame(self) -> _SamplingFrame:
        n_units = self.units.max() + 1
        unit_strata = np.empty(n_units, dtype=np.intp)
        unit_strata[self.units] = self.strata
        labels, sizes = np.unique(unit_strata, return_counts=True)
        draw_counts = sizes
        if survey := get_subjects(self.sample).design.strata:
            # As in Rao and Wu's bootstrap, n - 1 draws of n units give an unbiased variance.
            absent_counts = np.maximum(survey.sizes[labels] - sizes, 0)
            unit_strata = np.append(unit_strata, labels.repeat(absent_counts))
            sizes = sizes + absent_counts
            draw_counts = sizes - 1
        return _SamplingFrame(
            units=unit_strata.argsort(kind="stable"),
            starts=(sizes.cumsum() - sizes).repeat(draw_counts),
            sizes=sizes.repeat(draw_counts).astype(np.uint64),
        )

    def draw_counts(self, replicates: range) -> Floats:
        """Return how often each subject is drawn in each of these replicates, shape (B, n)."""
        size = len(replicates)
        units, starts, stratum_sizes = self._frame
        # Raw bits never change between NumPy releases, so a saved seed redraws the same samples.
        generator = np.random.PCG64(self.options.seed).advance(replicates.start * len(starts))
        offsets = (generator.random_raw((size, len(starts))) % stratum_sizes).astype(np.intp)
        drawn = units[starts + offsets] + len(units) * np.arange(size)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=size * len(units)).reshape(size, -1)
        return counts[:, self.units].astype(float)

    def run(
        self, statistic: Callable[[Floats, Ints], Floats], batch_size: int, label: str = "Bootstrap"
    ) -> Floats:
        """Stack ``statistic(counts, replicate_indices)`` over batches of the replicates.

        It returns a row for each replicate, with NaN for a failure. A resample that misses a class
        fails. If over half fail, that is an error.
        """
        n_boot = self.options.n_boot
        batch_size = min(batch_size, _CELLS_PER_BATCH // len(self.units))
        batches = [range(n_boot)[part] for part in split_batches(n_boot, batch_size)]
        run_batch = partial(self._run_batch, statistic)
        values = np.concatenate(
            run_tasks(run_batch, batches, n_jobs=self.options.n_jobs, label=label)
        )
        if (n_failed := n_boot - len(drop_failures(values))) > min(n_boot / 2, n_boot - 2):
            raise SolverError(
                f"The fit failed on {n_failed:,} of n_boot={n_boot:,} resamples, most likely "
                "because a class or a factor level has very few subjects. Merge the rare levels, "
                'or use cov_type="robust".'
            )
        return values

    def _run_batch(self, statistic: Callable[[Floats, Ints], Floats], replicates: range) -> Floats:
        counts = self.draw_counts(replicates)
        class_indices = get_subjects(self.sample).class_indices
        is_valid = np.all([counts[:, rows].any(axis=1) for rows in class_indices], axis=0)
        counts[~is_valid] = 1
        values = statistic(counts, np.array(replicates))
        values[~is_valid] = np.nan
        return values

    def map_resamples(
        self,
        statistic: Callable[[Sample], Floats],
        sample: Sample,
        size: int,
        batch_size: int,
    ) -> Floats:
        """`run` a statistic of ``size`` values on one resample of ``sample`` at a time."""
        return self.run(partial(_apply_to_each, statistic, sample, size), batch_size)


def _apply_to_each(
    statistic: Callable[[Sample], Floats], sample: Sample, size: int, counts: Floats, _: Ints
) -> Floats:
    values = np.full((len(counts), size), np.nan)
    for row, replicate_counts in zip(values, counts, strict=True):
        with suppress(SolverError):
            row[:] = statistic(sample.resample(replicate_counts))
    return values


def drop_failures(values: Floats) -> Floats:
    """Return the replicates, along the first axis, that have no NaN."""
    return values[~np.isnan(values).any(axis=tuple(range(1, values.ndim)))]
