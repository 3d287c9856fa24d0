"""The schemas of a study design, and of the variances that are estimated under it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rocformula._core.design.strata import Strata
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.inference.influence import VarianceComponents
from rocformula._serialization.records import IDENTITY, Field, Schema, State, define_record


def _define_variants(define: Callable[..., Schema], key: str, schema: Schema) -> Schema:
    """Return the schema of a record that has ``key`` only if that attribute is not None.

    That variant is nested under a tag, so that a file which lost the key is not the other variant.
    """
    with_key = define(**{key: schema})
    without_key = define(omit=[key])
    tag = f"with_{key}"

    def dump(item: Any) -> State:
        return without_key.dump(item) if getattr(item, key) is None else {tag: with_key.dump(item)}

    def load(state: State) -> Any:
        return with_key.load(state[tag]) if state.keys() == {tag} else without_key.load(state)

    return Schema(dump, load)


STUDY_DESIGN = _define_variants(
    partial(define_record, StudyDesign, "n_rows", "weights", "cluster_codes"),
    "strata",
    define_record(Strata, "name", "codes", "sizes"),
)
VARIANCE_COMPONENTS = _define_variants(
    partial(
        define_record,
        VarianceComponents,
        "values",
        "sizes",
        parts=Field("class_variances"),
        most_df=Field("max_df"),
    ),
    "subject_sizes",
    IDENTITY,
)
