"""The kinds of ROC curves that a fit can give."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from rocformula._data.validation import validate_choice


@dataclass(frozen=True)
class CurveType:
    """A kind of curve, under the ``key`` that ``curve=`` and saved files give it.

    Attributes
    ----------
    is_location_scale : bool
        Whether the curves come from the location-scale model's residuals. Otherwise any covariate
        can change them, whether or not it interacts with the status.
    is_smooth : bool
        Whether they come from a parametric distribution, not from ranks.
    is_latent : bool
        Whether they describe a latent marker, while cut-offs describe the observed one.
    is_adaptive : bool
        Whether they, or their intervals, allow for departures from the formula.
    """

    key: str
    is_location_scale: bool = False
    is_smooth: bool = False
    is_latent: bool = False
    is_adaptive: bool = False

    @property
    def name(self) -> str:
        """What ``res.curve`` reports. Checked curves have the empirical estimates."""
        return EMPIRICAL.key if self is CHECKED else self.key

    def __reduce__(self) -> tuple[Any, ...]:
        # The types are compared by identity, which must survive the trip to a worker process.
        return read_curve_type, (self.key, (self.key,))


EMPIRICAL = CurveType("empirical", is_location_scale=True)
BINORMAL = CurveType("binormal", is_location_scale=True, is_smooth=True)
FLEXIBLE = CurveType("flexible", is_adaptive=True)
CHECKED = CurveType("checked", is_location_scale=True, is_adaptive=True)
LOCAL = CurveType("local", is_adaptive=True)
SUBGROUP = CurveType("subgroup", is_adaptive=True)
TRANSFORMATION = CurveType("transformation")
LATENT = CurveType("latent", is_smooth=True, is_latent=True)
DIRECT = CurveType("direct", is_smooth=True)

CURVE_TYPES = frozendict(
    {
        curve.key: curve
        for curve in (
            EMPIRICAL,
            BINORMAL,
            FLEXIBLE,
            CHECKED,
            LOCAL,
            SUBGROUP,
            TRANSFORMATION,
            LATENT,
            DIRECT,
        )
    }
)


def read_curve_type(curve: str, choices: Collection[str]) -> CurveType | None:
    """Read ``curve=``. None stands for "auto"."""
    return CURVE_TYPES.get(validate_choice(curve, "curve", choices))
