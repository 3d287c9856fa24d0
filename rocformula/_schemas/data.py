"""The schemas of a dataset and its parts."""

from dataclasses import replace
from functools import partial
from typing import Any

from scipy import sparse

from rocformula._core.design.expansion import expand_sample
from rocformula._core.design.outcome import LinearizedOutcome, Outcome
from rocformula._core.design.sample import Sample
from rocformula._core.design.survival import CensoredOutcome
from rocformula._core.design.verification import PartlyVerifiedOutcome
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec, Product
from rocformula._data.formula.expression import Expression
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.namespace import Namespace, Unsaveable, is_primitive
from rocformula._data.formula.response import Response
from rocformula._data.labels import ClassLabels
from rocformula._data.subject_ids import hash_subject_ids
from rocformula._schemas.design import STUDY_DESIGN
from rocformula._schemas.row_labels import dump_index, load_index
from rocformula._serialization.records import Field, Schema, State, define_record

_define_outcome = partial(
    define_record, class_codes=Field("class_codes"), n_classes=Field("n_classes")
)

#: Each kind of outcome, with the tag that a file gives it.
OUTCOME_SCHEMAS: dict[type[Outcome], tuple[str, Schema]] = {
    Outcome: ("observed", _define_outcome(Outcome)),
    PartlyVerifiedOutcome: (
        "partly-verified",
        _define_outcome(PartlyVerifiedOutcome, "correction", "exog", "has_marker"),
    ),
    CensoredOutcome: (
        "censored",
        _define_outcome(
            CensoredOutcome,
            "times",
            "causes",
            "horizon",
            "exog",
            "ranked_exog",
            "is_default_model",
            "adds_marker",
            "keywords",
        ),
    ),
    LinearizedOutcome: (
        "linearized",
        _define_outcome(LinearizedOutcome, "weights", "log_weight_gradient", "parameter_influence"),
    ),
}


def _dump_outcome(outcome: Outcome) -> tuple[str, State]:
    tag, schema = OUTCOME_SCHEMAS[type(outcome)]
    return tag, schema.dump(outcome)


def _load_outcome(tagged: tuple[str, State]) -> Outcome:
    return dict(OUTCOME_SCHEMAS.values())[tagged[0]].load(tagged[1])


def _dump_matrix(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    return {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}


def _load_matrix(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    matrix = sparse.csr_array((state["data"], state["indices"], state["indptr"]), state["shape"])
    matrix.check_format()
    return matrix


SAMPLE = define_record(
    Sample,
    "values",
    "scale_exog",
    exog=Schema(_dump_matrix, _load_matrix),
    outcome=Schema(_dump_outcome, _load_outcome),
    design=STUDY_DESIGN,
    # A fit adds these to its own copy.
    omit=["detection_limits", "censoring", "source_rows"],
)

NAMESPACE = Schema(lambda names: Namespace(names).to_state(), Namespace.from_state)
_FACTOR_FIELDS = define_record(
    Factor,
    "code",
    "columns",
    "levels",
    plain=Field("is_column"),
    learned=Field("transform_states"),
    namespace=NAMESPACE,
)


def _dump_factor(factor: Factor) -> State:
    state = _FACTOR_FIELDS.dump(factor)
    if not is_primitive(factor.transform_states):
        state["learned"] = Unsaveable(factor.code, factor.transform_states)
    return state


def _load_factor(state: State) -> Factor:
    if isinstance(transform_states := state.get("learned"), Unsaveable):
        state = state | {"learned": transform_states.value}
    factor = _FACTOR_FIELDS.load(state)
    factor.check_transform_states()
    return factor


_LABELS = define_record(ClassLabels, "name", "levels")
_DESIGN = define_record(
    DesignSpec,
    labelled=Field("labeled"),
    inputs=Field("input_names"),
    status=Field("class_labels", _LABELS),
    products=Schema(
        lambda products: [(product.name, product.term, product.components) for product in products],
        lambda rows: tuple(
            Product(name=name, term=term, components=components) for name, term, components in rows
        ),
    ),
    factors=Schema(
        lambda factors: list(map(_dump_factor, factors.values())),
        lambda states: {factor.code: factor for factor in map(_load_factor, states)},
    ),
)
_define_dataset = partial(
    define_record,
    Dataset,
    "row_mask",
    "class_counts",
    "dropped_counts",
    "n_unknown",
    "n_dropped_unknown",
    "weights_name",
    "groups_name",
    "row_copies",
    "other_covariates",
    "notes",
    "outcome_description",
    "removed_cluster_counts",
    labels=_LABELS,
    index=Schema(dump_index, load_index),
    subject_ids=Schema(hash_subject_ids, hash_subject_ids),
    sample=SAMPLE,
    design=_DESIGN,
    scale_design=_DESIGN,
    expression=define_record(Expression, "code", "parameters", "columns", namespace=NAMESPACE),
)
PANEL_DATA = _define_dataset(markers=_DESIGN, omit=["cohort", "table_excerpt"])
_REGRESSION_FIELDS = _define_dataset(
    markers=define_record(
        Response, "observed", "levels", factor=Schema(_dump_factor, _load_factor)
    ),
    cohort=PANEL_DATA,
    omit=["table_excerpt"],
)


def _load_regression_data(state: State) -> Dataset[Any]:
    data = _REGRESSION_FIELDS.load(state)
    if data.cohort is None:
        return data
    design = expand_sample(data.cohort.sample, observed_only=True).design
    return replace(data, sample=replace(data.sample, design=design))


REGRESSION_DATA = Schema(_REGRESSION_FIELDS.dump, _load_regression_data)
