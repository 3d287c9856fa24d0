"""Simulated cohorts with censored follow-up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize

HORIZON = 0.5


@dataclass(frozen=True)
class Cohort:
    """Two exchangeable markers `a` and `b`, which with `x` determine the hazard of the event.

    Attributes
    ----------
    censoring_slope : float
        The log hazard of censoring for each standard deviation of `a`, before any skewing.
    censored_fraction : float
        The proportion of subjects who are censored before their event.
    end_time : float
        When all remaining subjects are censored.
    """

    censoring_slope: float = 0.0
    is_skewed: bool = False
    competing_rate: float = 0.0
    censored_fraction: float = 0.4
    end_time: float = np.inf

    def draw_uncensored(
        self, rng: np.random.Generator, n_rows: int, x: float | None = None
    ) -> pd.DataFrame:
        """Return complete follow-up, with the censoring times that a rate of 1 would give."""
        covariate = rng.normal(size=n_rows) if x is None else np.full(n_rows, x)
        a, b = 0.5 * covariate + np.sqrt(0.75) * rng.normal(size=(2, n_rows))
        event_time = rng.exponential(size=n_rows) * np.exp(-0.6 * (a + b) - 0.2 * covariate)
        competing_time = rng.exponential(size=n_rows) * np.exp(-0.3 * covariate)
        is_competing = competing_time < self.competing_rate * event_time
        event_time[is_competing] = competing_time[is_competing] / self.competing_rate
        return pd.DataFrame(
            {
                "a": np.exp(a) if self.is_skewed else a,
                "b": np.exp(b) if self.is_skewed else b,
                "x": covariate,
                "time": event_time,
                "event": 1 + is_competing,
                "D": (event_time <= HORIZON) & ~is_competing,
                "censoring_time": rng.exponential(size=n_rows) * np.exp(-self.censoring_slope * a),
            }
        )

    @cached_property
    def censoring_rate(self) -> float:
        frame = self.draw_uncensored(np.random.default_rng(0), 200_000)
        ratios = (frame["censoring_time"] / frame["time"]).to_numpy()
        return optimize.brentq(lambda rate: np.mean(ratios < rate) - self.censored_fraction, 0, 100)

    def draw(self, rng: np.random.Generator, n_rows: int) -> pd.DataFrame:
        """Return what a study would observe."""
        frame = self.draw_uncensored(rng, n_rows).drop(columns="D")
        end = np.minimum(frame.pop("censoring_time") / self.censoring_rate, self.end_time)
        return frame.assign(
            event=frame["event"] * (frame["time"] <= end), time=np.minimum(frame["time"], end)
        )
