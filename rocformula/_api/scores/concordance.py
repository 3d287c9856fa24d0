"""The concordance of a score with a time-to-event outcome."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import ONE_ROW
from rocformula._api.scores.fit import ScoreFit
from rocformula._core.design.bootstrap import Bootstrap, drop_failures
from rocformula._core.design.expansion import get_subjects
from rocformula._core.design.sample import Sample
from rocformula._core.design.survival import CensoredOutcome
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.measures.concordance import (
    Concordance,
    ConcordanceMethod,
    compute_concordance,
)
from rocformula._core.typing import Floats
from rocformula._data.validation import validate_choice
from rocformula._output.notes import Notes
from rocformula._output.tables import build_result_frame
from rocformula.exceptions import TooFewSubjectsError

_REPLICATES_PER_TASK = 50


class ConcordanceMixin:
    """`get_concordance`, for a result with one score for each subject."""

    @property
    def _scores(self) -> ScoreFit:
        raise NotImplementedError

    def get_concordance(
        self, method: ConcordanceMethod = "uno", *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Under ``time=``, estimate how often the earlier of two events has the higher risk score.

        Parameters
        ----------
        method : {"uno", "harrell"}
            Uno's C uses the events up to the horizon, with Kaplan-Meier censoring weights whatever
            ``censoring=`` is. Harrell's uses all the follow-up without weights, so it depends on
            how long the subjects were followed.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``method``, ``estimate``, ``std_err``, ``ci_lower``, ``ci_upper`` and a ``note``.

        Notes
        -----
        A subject with a competing event counts as never having the event of interest. The standard
        error is that of the influence function, which includes the censoring weights. For small
        samples, Uno's interval depends on the class sizes at the horizon, and Harrell's on the
        numbers of events and of subjects compared with them.

        Examples
        --------
        >>> data = rf.datasets.load_heart_failure()
        >>> outcome = {"data": data, "time": "time", "horizon": 180}
        >>> res = rf.accuracy("serum_creatinine", "DEATH_EVENT", **outcome)
        >>> res.get_concordance("harrell")["estimate"].round(3).tolist()
        [0.667]
        """
        method = validate_choice(method, "method", ("uno", "harrell"))
        check_alpha(alpha)
        fit = self._scores
        if not isinstance(fit.data.sample.outcome, CensoredOutcome):
            raise ValueError("get_concordance needs time= and horizon=. Without them, use auc().")
        fit.check_has_scores("The concordance")
        if method == "uno":
            fit.data.check_two_per_class("A standard error")
        concordance = _compute_fit_concordance(fit, method)
        design = get_subjects(fit.source).design
        if method == "uno":
            sizes = np.array(fit.data.class_unit_counts)
        elif (sizes := concordance.count_paired_units(design)).min() < 2:
            raise TooFewSubjectsError(
                'method="harrell" needs at least two subjects with an event, and two to compare '
                f"them with; the comparable pairs have {sizes[0]:,} and {sizes[1]:,}."
            )
        notes = Notes()
        if fit.options.bootstrap is None:
            variance = design.compute_covariance(concordance.effects[None])[0]
            std_err = np.sqrt(variance * design.get_bessel_factor(design.n_sampling_units))
            notes = notes.add("the error takes the adjustment as known", bool(fit.adjustment))
        else:
            sample = fit.data.sample
            replicates = Bootstrap.from_sample(sample, fit.options.bootstrap).map_resamples(
                partial(_compute_replicate, fit, method), sample, 1, _REPLICATES_PER_TASK
            )
            std_err = drop_failures(replicates).std(axis=0, ddof=1)
        components = VarianceComponents.from_std_err(
            np.array([concordance.value]), std_err, sizes, design.max_df
        )
        # A subject can be either member of Harrell's pairs, so Welch's df would count it twice.
        max_df = design.n_units - 1 if method == "harrell" else np.inf
        interval = components.compute_interval(alpha / 2, sizes.min(), max_df)
        return build_result_frame(ONE_ROW, 1, {"method": method, **vars(interval)}, notes)


def _compute_fit_concordance(fit: ScoreFit, method: ConcordanceMethod) -> Concordance:
    # Under cross-validation these are the held-out rows of every repeat.
    subjects = get_subjects(fit.source)
    scores = subjects.marker if fit.options.reference is None else fit.subject_scores
    tie_credit = 0.5 if fit.options.ties == "fair" else 0.0
    return compute_concordance(subjects, fit.sign * scores, method, tie_credit)


def _compute_replicate(fit: ScoreFit, method: ConcordanceMethod, sample: Sample) -> Floats:
    replicate = ScoreFit(replace(fit.data, sample=sample), fit.options)
    return np.array([_compute_fit_concordance(replicate, method).value])
