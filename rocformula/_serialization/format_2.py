"""The migration from format 1, in which regressions and scores had different data layouts."""

from typing import Any

import numpy as np

from rocformula._serialization.records import State

_DATA_DEFAULTS = dict.fromkeys(["copies", "subject_ids", "verification", "former_clusters"])
_OPTION_DEFAULTS = dict.fromkeys(["max_markers", "area", "reference"])


def migrate_state(kind: str, state: State) -> State:
    """Return a state of format 1 in format 2."""
    if kind == "roc":
        return _migrate_regression(state)
    state = dict(state)
    state["data"] = _migrate_panel_data(
        state.pop("data" if kind == "marker-combination" else "sample")
    )
    for key in {"spread", "pairs"} & state.keys():
        state[key] = {"most_df": np.inf} | state[key]
    if kind == "accuracy":
        absent = ["trend", "reference", "adjustment", "raw", "resampling", "chance_report"]
        return state | dict.fromkeys(absent) | {"training_rows": 0, "tied_cutoffs": False}
    state["recipe"] = state["recipe"] | _OPTION_DEFAULTS
    if kind == "marker-combination":
        combination = state["combination"] | dict.fromkeys(["selected", "adjustment", "drift"])
        return state | {"combination": combination, "area": None, "risks": None}
    n_folds = state["n_folds"]
    return (
        state
        | dict.fromkeys(["table", "area", "chosen", "reference", "held"])
        | {
            "n_repeats": len(state["folds"]) // n_folds,
            "repeats": np.arange(len(state["folds"])) // n_folds,
            "title": "",
            "pooled": False,
        }
    )


def _migrate_regression(state: State) -> State:
    specification = state["specification"]
    replicates = state["replicates"]
    estimates = dict(state["estimates"])
    settings = {key: estimates.pop(key) for key in ("method", "curve", "cov_type", "n_boot")}
    settings |= {"quantiles": state["settings"].get("quantiles"), "link": None, "shared": False}
    covariance = estimates.pop("covariance")
    data = _migrate_regression_data(specification["data"])
    has_rows = len(data["sample"]["group"]) > 0
    return {
        "specification": specification
        | {"data": data, "row_limits": None, "stretched": False, "reference": 0},
        "settings": settings | {"seed": replicates["seed"] if replicates else 0},
        "estimates": estimates | {"n_cuts": 0},
        "covariance": covariance,
        "level_df": None if has_rows else np.full(len(covariance), np.inf),
        "replicates": replicates and replicates["coefficients"],
        "use_t": True,
    } | dict.fromkeys(["choice", "maximum", "pair"])


def _migrate_labels(labels: tuple[Any, ...] | None) -> State | None:
    return {"name": labels[0], "levels": labels[1:]} if labels else None


def _migrate_regression_data(data: State) -> State:
    data = dict(data)
    sample = {key: data.pop(key) for key in ("exog", "weights", "scale_exog")} | {
        "values": data.pop("marker")[:, None],
        "group": data.pop("diseased").astype(int),
        "n_groups": 2,
        "clusters": data.pop("groups"),
        "selection_scores": None,
    }
    markers = data.pop("response") | {"levels": None}
    return (
        data
        | _DATA_DEFAULTS
        | {
            "sample": sample,
            "markers": markers,
            "design": data["design"] | {"status": _migrate_labels(data["design"]["status"])},
            "labels": _migrate_labels(data["labels"]),
            "dropped": data["dropped"][:2],
            "dropped_unknown": data["dropped"][2],
        }
    )


def _migrate_panel_data(data: State) -> State:
    data = dict(data)
    name = data.pop("name")
    levels = data.pop("levels")
    values = data["markers"]
    sample = {
        "values": values,
        "exog": values[:, :0],
        "group": data.pop("codes"),
        "n_groups": len(levels),
    }
    sample |= dict.fromkeys(["weights", "clusters", "scale_exog", "selection_scores"])
    absent = ["weights_name", "groups_name", "scale_design", "expression"]
    return (
        data
        | _DATA_DEFAULTS
        | dict.fromkeys(absent)
        | {
            "sample": sample,
            "markers": data["design"],
            "design": create_empty_design(),
            "labels": _migrate_labels((name, *levels)),
            "other_covariates": {},
            "notes": (),
        }
    )


def create_empty_design() -> State:
    """Return the saved form of a design that has no columns."""
    return {"products": [], "factors": [], "labelled": {}, "status": None, "inputs": None}
