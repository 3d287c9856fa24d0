"""The schema of a regression's marginal effects."""

from rocformula._api.regression.marginal_effects_results import EffectTable, MarginalEffects
from rocformula._serialization.records import Schema, define_record

_EFFECT_TABLE = define_record(
    EffectTable,
    "names",
    "labels",
    "increments",
    "curve_columns",
    "estimate",
    "std_err",
    "lower_std_err",
    "upper_std_err",
    "statistic",
    "pvalue",
    "df",
    "notes",
    "measure_title",
    "population_title",
)
MARGINAL_EFFECTS = Schema(
    _EFFECT_TABLE.dump, lambda state: MarginalEffects(_EFFECT_TABLE.load(state))
)
