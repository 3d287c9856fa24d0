"""Tables of a regression's HUM, P_A and P_M."""

import math

import pandas as pd

from rocformula._api.accuracy.curves import tabulate_areas
from rocformula._api.accuracy.fit import CurveEstimand, MarkerFit


def get_chance_level(fit: MarkerFit, index: str) -> float:
    """Return the value of ``index`` for an uninformative marker."""
    return 1 / math.factorial(len(fit.classes)) if index == "hum" else 0.5


def tabulate_index(
    estimand: CurveEstimand, index: str, alpha: float, simultaneous: bool = False
) -> pd.DataFrame:
    """Tabulate ``index``, with a note where its whole interval is below the chance level."""
    table = tabulate_areas(estimand, alpha, simultaneous=simultaneous)
    chance = get_chance_level(estimand.fit, index)
    is_below = table["ci_upper"] < chance
    if estimand.fit.is_multiclass and is_below.any():
        note = f"below the chance level of {chance:.3g}: check order= and direction="
        table.loc[is_below, "note"] = (table["note"][is_below] + f"; {note}").str.removeprefix("; ")
    return table
