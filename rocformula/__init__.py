"""ROC regression and optimal biomarker combinations, in the style of statsmodels."""

lazy from rocformula import datasets
lazy from rocformula._api.combination.cross_validation import CrossValidation
lazy from rocformula._api.combination.model import MarkerCombination
lazy from rocformula._api.combination.points import PointsTable
lazy from rocformula._api.combination.results import CombinationResults
lazy from rocformula._api.comparison.compare import compare
lazy from rocformula._api.comparison.results import Comparison
lazy from rocformula._api.imputations import pool_imputations
lazy from rocformula._api.predictions.results import PredictionResults
lazy from rocformula._api.predictions.validation import validate_predictions
lazy from rocformula._api.regression.coefficient_tables import summary_col
lazy from rocformula._api.regression.cqr import CQR
lazy from rocformula._api.regression.efficiency import relative_efficiency
lazy from rocformula._api.regression.glm import ROCGLM
lazy from rocformula._api.regression.glm_results import ROCGLMResults
lazy from rocformula._api.regression.location_scale import LocationScale
lazy from rocformula._api.regression.marginal_effects_results import MarginalEffects
lazy from rocformula._api.regression.model_comparison import compare_models
lazy from rocformula._api.regression.results import ROCResults
lazy from rocformula._api.regression.transformation import TransformationModel
lazy from rocformula._api.scores.accuracy import accuracy
lazy from rocformula._api.scores.results import AccuracyResults
lazy from rocformula._api.scores.screening import screen
lazy from rocformula._api.stacking.results import StackedResults
lazy from rocformula._api.studies.figures import plot_curves, plot_forest
lazy from rocformula._api.studies.power import solve_power
lazy from rocformula._api.studies.tables import format_table
lazy from rocformula._saving import load
lazy from rocformula.exceptions import (
    DataRemovedError,
    SmallSetsError,
    SolverError,
    TooFewSubjectsError,
)

__version__ = "0.3.0"

__all__ = [
    "CQR",
    "ROCGLM",
    "AccuracyResults",
    "CombinationResults",
    "Comparison",
    "CrossValidation",
    "DataRemovedError",
    "LocationScale",
    "MarginalEffects",
    "MarkerCombination",
    "PointsTable",
    "PredictionResults",
    "ROCGLMResults",
    "ROCResults",
    "SmallSetsError",
    "SolverError",
    "StackedResults",
    "TooFewSubjectsError",
    "TransformationModel",
    "accuracy",
    "compare",
    "compare_models",
    "datasets",
    "format_table",
    "load",
    "plot_curves",
    "plot_forest",
    "pool_imputations",
    "relative_efficiency",
    "screen",
    "solve_power",
    "summary_col",
    "validate_predictions",
]
