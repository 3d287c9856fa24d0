"""The ``cov_p=`` and ``invcov=`` of statsmodels, which replace a fit's covariance in one test."""

from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.regression.parameters import Parameters
from rocformula._core.typing import Floats
from rocformula._data.formula.parsing import parse_linear_constraint
from rocformula._data.validation import check_unused


def override_covariance(
    parameters: Parameters, cov_p: Any, invcov: Any = None, hypothesis: Any = None
) -> Parameters:
    """Return ``parameters`` with the covariance ``cov_p``, or the one that ``invcov`` implies.

    ``invcov`` is the inverse covariance of the effects in ``hypothesis``.
    """
    if invcov is not None:
        check_unused("together with invcov=", cov_p=cov_p)
        matrix, _ = parse_linear_constraint(parameters.names, hypothesis)
        effect_covariance = np.linalg.pinv(_read_square_matrix(invcov, "invcov", len(matrix)))
        inverse = np.linalg.pinv(matrix)
        return parameters.replace_covariance(inverse @ effect_covariance @ inverse.T)
    if cov_p is None:
        return parameters
    names = parameters.names
    if isinstance(cov_p, pd.DataFrame) and set(cov_p.index) == set(cov_p.columns) == set(names):
        cov_p = cov_p.loc[names, names]
    return parameters.replace_covariance(_read_square_matrix(cov_p, "cov_p", len(names)))


def _read_square_matrix(values: Any, name: str, size: int) -> Floats:
    matrix = np.atleast_2d(np.asarray(values, dtype=float))
    if matrix.shape != (size, size):
        raise ValueError(
            f"{name}= must have shape {(size, size)}, not {np.shape(values)}. The arguments are "
            "in statsmodels' order, so pass use_t= or use_f= by keyword."
        )
    return matrix
