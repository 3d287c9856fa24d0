"""Validation of ``max_markers=``, ``transform=`` and the partial area of a combination."""

from typing import Any, Literal

from rocformula._api.accuracy.curves import AreaRange
from rocformula._core.combination.fitting import SELECTING_METHODS
from rocformula._core.combination.partial_area import PartialArea
from rocformula._data.limits import MAX_DESIGN_COLUMNS
from rocformula._data.validation import validate_count

type PanelMissing = Literal["drop", "raise", "impute"]
type Transform = Literal["auto", "default"] | None


def read_transform(value: Any, method: str) -> bool:
    """Return whether ``transform=`` makes ``method`` transform the markers."""
    if value is not None and not (isinstance(value, str) and value in ("auto", "default")):
        raise ValueError(
            f"transform= must be 'auto', None or 'default', not {value!r}. Write a fixed transform "
            "in the formula, as in np.log(x)."
        )
    return value == "auto" or (value == "default" and method == "regularized")


def check_supports_selection(method: str) -> None:
    """Raise if ``method`` does not support marker selection."""
    if method not in SELECTING_METHODS:
        raise ValueError(
            f"method={method!r} uses the markers as they are listed. Selection, and so "
            f"max_markers=, is for {', '.join(map(repr, SELECTING_METHODS))}."
        )


def read_max_markers(value: Any, method: str) -> int | Literal["auto"] | None:
    """Validate ``max_markers=``, the maximum size of the panel."""
    if value is None:
        return None
    check_supports_selection(method)
    if isinstance(value, str) and value == "auto":
        return "auto"
    return validate_count(value, "max_markers", 1, MAX_DESIGN_COLUMNS, ", or 'auto'")


def read_area(
    criterion: str, fpr_range: Any, tpr_range: Any, n_classes: int, is_search: bool
) -> PartialArea | None:
    """Return the partial area that is to be the criterion, if there is one."""
    if fpr_range is None and tpr_range is None:
        if criterion == "pauc":
            raise ValueError("criterion='pauc' needs a range, such as fpr_range=(0, 0.2).")
        return None
    rate, bounds = AreaRange.from_keywords(fpr_range, tpr_range)
    assert bounds is not None
    if n_classes != 2:
        raise ValueError(
            f"{rate}_range= is for two categories, but order= has {n_classes}. Merge some."
        )
    if is_search:
        raise ValueError(
            f"{rate}_range= and order='search' do not combine, since the range depends on who is "
            "diseased. List the healthy category and then the diseased one in order=."
        )
    return PartialArea(rate, *bounds)
