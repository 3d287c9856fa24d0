"""The migration from format 2, in which a sample had no separate outcome and study design."""

import re

import numpy as np

from rocformula._core.typing import Floats, Ints
from rocformula._serialization.format_2 import create_empty_design
from rocformula._serialization.records import State, check_keys

_CORRECTIONS = {
    "spe": "doubly robust",
    "ipw": "inverse probability weighting",
    "msi": "mean score imputation",
    "fi": "full imputation",
}
_LINEAR_OPTIONS = {"has_transform": False, "has_imputation": False}


def migrate_state(kind: str, state: State) -> State:
    """Return a state of format 2 in format 3."""
    return _MIGRATIONS[kind](dict(state)) if kind in _MIGRATIONS else state


def _rename_keys(state: State, **new_names: str) -> State:
    state = dict(state)
    renamed = {new: state.pop(old) for old, new in new_names.items()}
    return state | renamed


def _migrate_sample(sample: State, verification: State | None = None) -> State:
    sample = dict(sample)
    outcome = {"class_codes": sample.pop("group"), "n_classes": sample.pop("n_groups")}
    design = {"weights": sample.pop("weights"), "cluster_codes": sample.pop("clusters")}
    del sample["selection_scores"]
    if verification:
        outcome |= {key: verification[key] for key in ("correction", "exog", "has_marker")}
    return sample | {
        "outcome": ("partly-verified" if verification else "observed", outcome),
        "design": design | {"n_rows": len(sample["values"])},
    }


def _migrate_data(data: State, keeps_unverified: bool = True) -> State:
    data = _rename_keys(
        data,
        kept="row_mask",
        counts="class_counts",
        dropped="dropped_counts",
        dropped_unknown="n_dropped_unknown",
        copies="row_copies",
        former_clusters="removed_cluster_counts",
    )
    verification = data.pop("verification")
    description = {}
    if verification:
        check_keys(verification, ["formula", "correction", "exog", "has_marker", "unverified"])
        n_verified = sum(data["class_counts"])
        correction = verification["correction"]
        description = {
            "Verified": f"{n_verified:,} of {n_verified + verification['unverified']:,} rows",
            "Verification": verification["formula"],
            "Correction": f"{correction} ({_CORRECTIONS[correction]})",
        }
    verification = verification if keeps_unverified else None
    return data | {
        "sample": _migrate_sample(data["sample"], verification),
        "n_unknown": verification["unverified"] if verification else 0,
        "outcome_description": description,
    }


def _linearize_weights(sample: State, selection_scores: Floats) -> State:
    """Return the verified rows with an outcome that gives their estimates the same variance.

    Format 2 kept the verification model's whitened scores S, and subtracted the projection on
    them. With G = S'S over the verified units, the influence S(I + sqrt(I - G))⁻¹ does the same.
    """
    design = sample["design"]
    outcome = sample["outcome"][1]
    units = _get_unit_codes(design)
    unit_scores = np.zeros((units.max() + 1, selection_scores.shape[1]))
    np.add.at(unit_scores, units, selection_scores)
    eigenvalues, eigenvectors = np.linalg.eigh(unit_scores.T @ unit_scores)
    shrinkage = eigenvectors / (1 + np.sqrt(np.maximum(1 - eigenvalues, 0))) @ eigenvectors.T
    outcome = outcome | {
        "weights": design["weights"],
        "log_weight_gradient": -unit_scores[units],
        "parameter_influence": selection_scores @ shrinkage,
    }
    return sample | {
        "exog": sample["exog"][:, :0],
        "scale_exog": None,
        "outcome": ("linearized", outcome),
        "design": design | {"weights": None},
    }


def _get_unit_codes(design: State) -> Ints:
    cluster_codes = design["cluster_codes"]
    return np.arange(design["n_rows"]) if cluster_codes is None else cluster_codes


def _compute_class_mix_strata(sample: State) -> Ints:
    """Return the strata in which format 2's replicates were drawn: the classes of each unit."""
    units = _get_unit_codes(sample["design"])
    class_bits = np.zeros(units.max() + 1, dtype=np.intp)
    np.bitwise_or.at(class_bits, units, 1 << sample["outcome"][1]["class_codes"])
    return class_bits[units]


def _migrate_regression(state: State) -> State:
    state = _rename_keys(
        state, settings="options", choice="curve_selection", maximum="link_parameters"
    )
    old_data = state["specification"]["data"]
    data = _migrate_data(old_data, keeps_unverified=False)
    cohort = None
    selection_scores = old_data["sample"]["selection_scores"]
    if selection_scores is not None and len(selection_scores):
        cohort = (
            data
            | dict.fromkeys(["scale_design", "expression"])
            | {
                "sample": _linearize_weights(data["sample"], selection_scores),
                "markers": create_empty_design(),
                "design": create_empty_design(),
                "other_covariates": {},
            }
        )
    options = dict(state["options"])
    bootstrap = {"n_boot": options.pop("n_boot"), "seed": options.pop("seed")}
    options["bootstrap"] = bootstrap if bootstrap["n_boot"] else None
    options["curve"] = None if options["curve"] == "auto" else options["curve"]
    estimates = _rename_keys(state["estimates"], boot_failures="n_bootstrap_failures")
    del estimates["subjects"]
    options["quantile_weights"] = estimates["quantile_weights"] = None
    if (replicates := state["replicates"]) is not None:
        replicates = {
            "coefficients": replicates,
            "strata": _compute_class_mix_strata(data["sample"]),
        }
    return state | {
        "specification": state["specification"] | {"data": data | {"cohort": cohort}},
        "options": options,
        "estimates": estimates,
        "replicates": replicates,
    }


def _migrate_adjustment(adjustment: State | None) -> State | None:
    """Format 2 fitted every marker by least squares."""
    if adjustment is None:
        return None
    n_markers = len(adjustment["center"])
    return adjustment | {"loss_scale": np.zeros(n_markers), "steps": np.empty((3, 0, n_markers))}


def _migrate_accuracy(state: State) -> State:
    state = _rename_keys(
        state,
        table="classification_table",
        spread="index_components",
        pairs="pair_components",
        tied_cutoffs="has_tied_cutoffs",
        trend="trend_test",
    )
    data = _migrate_data(state["data"])
    reference = state.pop("reference")
    if (unadjusted := state.pop("raw")) is not None:
        data["sample"]["values"] = unadjusted
    doubly_robust_hum = None
    if report := state.pop("chance_report"):
        lowest, highest, notes = report
        data["outcome_description"]["Verified"] += (
            f", with probabilities from {lowest:.3f} to {highest:.3f}"
        )
        for note in notes:
            if match := re.search(r"gives a HUM of (\S+)\.$", note):
                doubly_robust_hum = float(match[1])
            else:
                data["notes"] = (*data["notes"], note)
    options = {
        "ties": state.pop("ties"),
        "is_normal": state.pop("normal"),
        "sign": 1,
        "search_criterion": state.pop("searched_by"),
        "reference": None if reference is None else data["labels"]["levels"].index(reference),
        "bootstrap": state.pop("resampling"),
        "fixed_cutoffs": state["cutoffs"] if state.pop("external") else None,
        "n_training_rows": state.pop("training_rows"),
    }
    return state | {
        "data": data,
        "options": options,
        "correct_rate_errors": None,
        "doubly_robust_hum": doubly_robust_hum,
        "adjustment": _migrate_adjustment(state["adjustment"]),
    }


def _migrate_combination(state: State) -> State:
    state = _rename_keys(
        state,
        recipe="options",
        table="classification_table",
        spread="index_components",
        area="apparent_area",
        risks="risk_model",
    )
    combination = state["combination"]
    combination = combination | {"adjustment": _migrate_adjustment(combination["adjustment"])}
    return state | {
        **dict.fromkeys(["ranges", "candidates", "freq_weights_name"]),
        "data": _migrate_data(state["data"]),
        "options": state["options"] | _LINEAR_OPTIONS,
        "combination": combination | dict.fromkeys(["fill_values", "transform"]),
    }


def _migrate_held_out(sample: State, n_repeats: int) -> State:
    """Format 2 did not link scores to subjects, so neighbors in rank stand in for a subject."""
    order = np.lexsort([sample["values"][:, 0], sample["group"]])
    absent = dict.fromkeys(["scale_exog", "selection_scores"])
    return _migrate_sample(sample | absent | {"clusters": order.argsort() // n_repeats})


def _migrate_validation(state: State) -> State:
    state = _rename_keys(state, spread="index_components", table="fold_table")
    record = {
        "options": state.pop("recipe") | _LINEAR_OPTIONS,
        "reference": state.pop("reference"),
        "title": state.pop("title"),
        "is_pooled": state.pop("pooled"),
        "fold_indices": state.pop("folds"),
        "repeats": state.pop("repeats"),
        "selection_frequency": state.pop("chosen"),
    }
    held_out = state.pop("held")
    area = state.pop("area")
    n_repeats = state.pop("n_repeats")
    del state["n_folds"]
    if area:  # it was a fraction of the range's width
        width = record["options"]["area"]["high"] - record["options"]["area"]["low"]
        area = area | {"values": area["values"] * width, "parts": area["parts"] * width**2}
    return state | {
        "data": _migrate_data(state["data"]),
        "record": record,
        "held_out": held_out and _migrate_held_out(held_out, n_repeats),
        "held_out_rows": None,
        "area_components": area,
    }


_MIGRATIONS = {
    "roc": _migrate_regression,
    "accuracy": _migrate_accuracy,
    "marker-combination": _migrate_combination,
    "cross-validation": _migrate_validation,
}
