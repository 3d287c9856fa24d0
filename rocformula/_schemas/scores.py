"""The schemas of a score's accuracy, of a combination and its validation, and of a comparison."""

from functools import partial
from typing import Any

import pandas as pd

from rocformula._api.combination.cross_validation import CrossValidation
from rocformula._api.combination.fit import CombinationFit
from rocformula._api.combination.results import CombinationResults
from rocformula._api.combination.validated_fit import ValidatedFit, ValidationRecord
from rocformula._api.comparison.results import Comparison, ComparisonTables
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._api.scores.results import AccuracyResults
from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.combination.risk_model import RiskModel
from rocformula._core.combination.transform import MarkerTransform
from rocformula._core.design.bootstrap import BootstrapOptions
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.rank_kernel.trend_test import TrendTest
from rocformula._data.dataset import Dataset
from rocformula._schemas.data import PANEL_DATA, SAMPLE
from rocformula._schemas.design import VARIANCE_COMPONENTS
from rocformula._serialization.records import Field, Schema, define_record

BOOTSTRAP_OPTIONS = define_record(BootstrapOptions, "n_boot", "seed", omit=["n_jobs"])
_ADJUSTMENT = define_record(
    Adjustment,
    "center",
    "location",
    "log_scale",
    "noise",
    "loss_scale",
    "steps",
    origin=Field("exog_mean"),
    unit=Field("exog_std"),
    reach=Field("tail_distance"),
    bend=Field("curvature"),
)


def _load_accuracy(
    data: Dataset[Any], options: ScoreOptions, **precomputed: Any
) -> AccuracyResults:
    if data.has_rows:  # a value that an older format lacked is computed on first use
        precomputed = {name: value for name, value in precomputed.items() if value is not None}
    return AccuracyResults(ScoreFit(data, options, **precomputed))


ACCURACY = define_record(
    _load_accuracy,
    "cutoffs",
    "classification_table",
    "correct_rate_errors",
    "has_tied_cutoffs",
    "doubly_robust_hum",
    data=PANEL_DATA,
    options=define_record(
        ScoreOptions,
        "ties",
        "is_normal",
        "sign",
        "search_criterion",
        "reference",
        "fixed_cutoffs",
        "n_training_rows",
        bootstrap=BOOTSTRAP_OPTIONS,
    ),
    adjustment=_ADJUSTMENT,
    index_components=VARIANCE_COMPONENTS,
    pair_components=VARIANCE_COMPONENTS,
    trend_test=define_record(TrendTest, "statistic", "pvalue"),
)

_COMBINATION_OPTIONS = define_record(
    CombinationOptions,
    "method",
    "criterion",
    "ties",
    "standardize",
    "seed",
    "max_markers",
    "reference",
    "has_transform",
    "has_imputation",
    search=Field("has_order_search"),
    area=define_record(PartialArea, "rate", "low", "high"),
)


def _load_combination(ranges: Any, **keywords: Any) -> CombinationResults:
    precomputed = {} if ranges is None else {"ranges": ranges}  # an older format lacked them
    return CombinationResults(CombinationFit(**keywords, **precomputed))


COMBINATION = define_record(
    _load_combination,
    "ranges",
    "freq_weights_name",
    "redundant",
    "best_marker",
    "apparent_area",
    "replicates",
    data=PANEL_DATA,
    candidates=PANEL_DATA,
    options=_COMBINATION_OPTIONS,
    combination=define_record(
        Combination,
        "center",
        "scale",
        "weights",
        "signs",
        "order",
        "noise",
        "selected",
        "fill_values",
        transform=define_record(MarkerTransform, "knots", "knot_values"),
        drift=Field("covariate_offset"),
        adjustment=_ADJUSTMENT,
    ),
    risk_model=define_record(RiskModel, "knots", "intercepts", "slopes", "prevalence"),
    index_components=Field("apparent.index_components", VARIANCE_COMPONENTS),
    cutoffs=Field("apparent.cutoffs"),
    classification_table=Field("apparent.classification_table"),
    # Each is a saved result in its own right, with its own format version.
    validations=Schema(
        lambda fits: {key: CrossValidation(fit) for key, fit in fits.items()},
        lambda results: {key: result.__saved_state__() for key, result in results.items()},
    ),
)
CROSS_VALIDATION = define_record(
    lambda **keywords: CrossValidation(ValidatedFit(**keywords)),
    "held_out_rows",
    "fold_table",
    data=PANEL_DATA,
    record=define_record(
        ValidationRecord,
        "reference",
        "title",
        "is_pooled",
        "fold_indices",
        "repeats",
        "selection_frequency",
        options=_COMBINATION_OPTIONS,
    ),
    held_out=SAMPLE,
    index_components=VARIANCE_COMPONENTS,
    area_components=VARIANCE_COMPONENTS,
)


def _load_comparison(joint: pd.DataFrame, **others: Any) -> Comparison:
    return Comparison(ComparisonTables(joint.astype({"df": "Int64"}), **others))


_FRAME = Schema(
    lambda frame: frame.to_dict("tight"), partial(pd.DataFrame.from_dict, orient="tight")
)
COMPARISON = define_record(_load_comparison, "names", "method", "alpha", joint=_FRAME, pairs=_FRAME)
