"""The names and the tables of HUM, P_A, P_M and the adjacent AUCs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._core.inference.intervals import Estimate

OVERALL_INDICES = tuple(INDEX_TITLES)
_COLUMNS = pd.Index(["estimate", "std_err", "ci_lower", "ci_upper", "statistic", "pvalue"])


def get_pair_names(levels: Sequence[Any]) -> list[str]:
    """Return a name for each class together with the next."""
    return [f"{low} < {high}" for low, high in pairwise(levels)]


def get_index_names(levels: Sequence[Any]) -> list[str]:
    """Return the name of each index, in the order in which the rank kernel gives them."""
    return [*OVERALL_INDICES, *(f"auc[{pair}]" for pair in get_pair_names(levels))]


def get_index_title(name: str) -> str:
    """Return an index's name as a summary shows it."""
    return INDEX_TITLES.get(name) or f"AUC {name.removeprefix('auc[').removesuffix(']')}"


def build_index_frame(estimate: Estimate, names: Sequence[str]) -> pd.DataFrame:
    """Return estimates, or tested differences, with a row for each name."""
    values = np.array(list(vars(estimate).values())).reshape(-1, len(names)).T
    return pd.DataFrame(values, index=list(names), columns=_COLUMNS[: values.shape[1]])
