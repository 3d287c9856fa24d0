"""Build a model through its public constructor, and return the `Dataset` that it read."""

import rocformula as rf

CALLER_FRAME = {"eval_env": 1}


def read_regression_data(formula, data, **options):
    model = rf.CQR.from_formula(formula, data, limits=None, **CALLER_FRAME | options)
    return model._specification.data


def read_regression_arrays(marker, exog, status, **options):
    return rf.CQR(marker, exog, status, limits=None, **options)._specification.data


def read_panel_data(formula, data, **options):
    return rf.MarkerCombination.from_formula(formula, data, **CALLER_FRAME | options)._data


def read_panel_arrays(classes, markers, **options):
    return rf.MarkerCombination(classes, markers, **options)._data
