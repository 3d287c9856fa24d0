"""A constructor of `Sample` from arrays."""

import numpy as np

from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import StudyDesign


def make_sample(values, class_codes, exog=None, weights=None, cluster_codes=None, **fields):
    n_rows = len(class_codes)
    class_codes = np.asarray(class_codes, dtype=int)
    return Sample(
        np.reshape(values, (n_rows, -1)),
        np.empty((n_rows, 0)) if exog is None else exog,
        Outcome(class_codes, class_codes.max() + 1),
        StudyDesign(n_rows, weights, cluster_codes),
        **fields,
    )
