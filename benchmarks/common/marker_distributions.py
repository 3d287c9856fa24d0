"""Marker distributions that violate the location model, with their true accuracy measures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

AGES = [26, 38, 50, 62, 74]
POPULATION_SIZE = 1_000_000

type MarkerSampler = Callable[[pd.DataFrame, np.ndarray, np.random.Generator], np.ndarray]


@dataclass
class MarkerDistribution:
    """A sampler of (covariates, status, rng), the formula to fit, and the rows to evaluate at.

    Without a `seed`, `name` seeds the samples, so renaming a distribution changes its results.
    """

    name: str
    draw_marker: MarkerSampler
    formula: str = "T ~ X * D"
    at: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"X": AGES}))
    class_sizes: tuple[int, int] = (200, 200)
    seed: int | None = None
    case_age_power: float = 1.0

    def draw_sample(self, replicate: int, class_size: int | None = None) -> pd.DataFrame:
        """Draw a sample whose mean class size is `class_size`."""
        seed = sum(self.name.encode()) if self.seed is None else self.seed
        rng = np.random.default_rng([seed, replicate])
        sizes = np.array(self.class_sizes)
        status = np.repeat([0, 1], sizes * 2 * class_size // sizes.sum() if class_size else sizes)
        n_rows = len(status)
        data = pd.DataFrame({"X": rng.uniform(20, 80, n_rows), "D": status})
        if self.seed is not None:
            return data.assign(T=self.draw_marker(data, status, rng))
        data["X"] = 20 + 60 * ((data["X"] - 20) / 60) ** np.where(status, self.case_age_power, 1)
        data["B"] = np.exp(rng.normal(3.25, 0.18, n_rows))
        data["S"] = rng.choice(["f", "m"], n_rows)
        return data.assign(T=self.draw_marker(data, status, rng))

    @cached_property
    def true_values(self) -> pd.DataFrame:
        """The AUC, ROC(0.1) and cut-off at 90% specificity at each row of `at`."""
        rng = np.random.default_rng(1)
        rows = []
        for _, point in self.at.iterrows():
            covariates = pd.DataFrame(
                {name: np.full(POPULATION_SIZE, value) for name, value in point.items()}
            )
            controls, cases = (
                np.sort(self.draw_marker(covariates, np.full(POPULATION_SIZE, status), rng))
                for status in (0, 1)
            )
            # Jitter breaks ties at random.
            jittered_controls = np.sort(controls + 1e-9 * rng.random(POPULATION_SIZE))
            jittered_cases = np.sort(cases + 1e-9 * rng.random(POPULATION_SIZE))
            rows.append(
                {
                    "auc": jittered_controls.searchsorted(jittered_cases).mean() / POPULATION_SIZE,
                    "roc": np.mean(jittered_cases > np.quantile(jittered_controls, 0.9)),
                    "cutoff": np.quantile(controls, 0.9, method="inverted_cdf"),
                }
            )
        return pd.DataFrame(rows)


def standardize_age(data: pd.DataFrame) -> np.ndarray:
    return (data["X"].to_numpy() - 50) / 30


def make_age_distribution(name: str, draw_marker: Callable, **options) -> MarkerDistribution:
    """Wrap `draw_marker(age, status, rng)`, where age is standardized."""
    return MarkerDistribution(
        name, lambda data, status, rng: draw_marker(standardize_age(data), status, rng), **options
    )


def make_three_covariate_distribution(
    name: str, draw_marker: Callable, class_sizes: tuple[int, int]
) -> MarkerDistribution:
    """Wrap `draw_marker(age, log_bmi, is_male, status, rng)`; age and log_bmi are standardized."""

    def draw_from_frame(data, status, rng):
        log_bmi = (np.log(data["B"].to_numpy()) - 3.25) / 0.18
        is_male = data["S"].to_numpy() == "m"
        return draw_marker(standardize_age(data), log_bmi, is_male, status, rng)

    return MarkerDistribution(
        name,
        draw_from_frame,
        formula="T ~ (X + B + S) * D",
        at=pd.DataFrame({"X": AGES, "B": [24.0, 29, 26, 22, 30], "S": list("fmfmf")}),
        class_sizes=class_sizes,
    )


def draw_weibull(age, status, rng):
    return np.exp(age / 2 + status * (0.8 - age / 4)) * rng.weibull(1.3, len(age))


def draw_squared_normal(age, status, rng):
    return (4 + age + status * (1 + age / 3) + rng.normal(size=len(age))) ** 2


def draw_piecewise_linear(age, status, rng):
    return 2 * age.clip(0) + status * (1.4 - age.clip(0)) + rng.logistic(0, 0.6, len(age))


def draw_percentage(age, status, rng):
    return np.round(100 * rng.beta(2 + 3 * status, 4 * np.exp(-age / 2)))


def draw_zero_inflated_gamma(age, status, rng):
    is_nonzero = rng.random(len(age)) < 0.6 + 0.25 * status
    return is_nonzero * rng.gamma(1.5 + 2 * status, np.exp(age / 2))


def draw_rating(age, status, rng):
    return 1 + np.digitize(rng.normal(size=len(age)) + 1.2 * status, [-0.5, 0.3, 1, 1.8])


def draw_lognormal(age, status, rng):
    return np.exp(age / 2 + status * (1 + age / 3) + 0.7 * rng.normal(size=len(age)))


def draw_three_covariate_normal(age, log_bmi, is_male, status, rng):
    mean = age + log_bmi / 2 + is_male + status * (1.2 - is_male / 2)
    return mean + rng.normal(size=len(age))


def draw_three_covariate_lognormal(age, log_bmi, is_male, status, rng):
    log_median = age / 2 + log_bmi / 4 + is_male / 2 + status * (0.9 - log_bmi / 8)
    return np.exp(log_median + 0.6 * rng.normal(size=len(age)))


def draw_three_covariate_heteroscedastic(age, log_bmi, is_male, status, rng):
    scale = np.exp(0.3 * age + 0.5 * is_male - 0.25)
    return log_bmi / 2 + 1.3 * status + scale * rng.standard_t(6, len(age))


def draw_step(age, status, rng):
    return np.tanh(6 * age) + status * (1.2 - 0.5 * np.tanh(6 * age)) + rng.gumbel(size=len(age))


def draw_reversing_skewness(age, status, rng):
    errors = rng.normal(size=len(age))
    return status + errors + 0.35 * age * (errors**2 - 1)


def draw_count(age, status, rng):
    return rng.poisson(np.exp(0.8 + 0.6 * age + status * (0.7 - 0.4 * age**2)))


def draw_interacting_mean(age, log_bmi, is_male, status, rng):
    return age * log_bmi + status * (1 + age * (is_male - 0.5)) + rng.normal(size=len(age))


def draw_interacting_spread(age, log_bmi, is_male, status, rng):
    return np.exp((age + status + np.exp(age * (is_male - 0.5)) * rng.normal(size=len(age))) / 2)


# No rule or constant of the default curves was tuned on these distributions.
HOLDOUT_DISTRIBUTIONS = [
    make_age_distribution("Weibull", draw_weibull),
    make_age_distribution("squared", draw_squared_normal),
    make_age_distribution("kink", draw_piecewise_linear),
    make_age_distribution("per cent", draw_percentage),
    make_age_distribution("zeros", draw_zero_inflated_gamma),
    make_age_distribution("flat rating", draw_rating),
    make_age_distribution("step, older cases", draw_step, case_age_power=0.6),
    make_age_distribution("reversing skewness", draw_reversing_skewness),
    make_age_distribution("count", draw_count, class_sizes=(300, 100)),
    make_age_distribution("few cases", draw_lognormal, class_sizes=(540, 60)),
    make_three_covariate_distribution("three, normal", draw_three_covariate_normal, (450, 150)),
    make_three_covariate_distribution("three, skewed", draw_three_covariate_lognormal, (450, 150)),
    make_three_covariate_distribution(
        "three, uneven", draw_three_covariate_heteroscedastic, (150, 450)
    ),
    make_three_covariate_distribution("three, interacting mean", draw_interacting_mean, (300, 100)),
    make_three_covariate_distribution(
        "three, interacting spread", draw_interacting_spread, (200, 200)
    ),
]


# Each takes the standardized age z, the status d and a generator r.
DEVELOPMENT_MARKERS = {
    "linear": lambda z, d, r: z + d * (1 + z / 2) + r.normal(size=len(z)),
    "t3": lambda z, d, r: z + d * (1 + z / 2) + r.standard_t(3, size=len(z)),
    "lognormal": lambda z, d, r: np.exp(1 + 0.7 * z + d + 0.8 * r.normal(size=len(z))),
    "gamma": lambda z, d, r: r.gamma(2 + d * (2 + z), np.exp(z / 2)),
    "curved": lambda z, d, r: (
        1.2 * z**2 + d * (1.2 + 0.8 * np.sin(2.5 * z)) + r.normal(size=len(z)) * (1 + 0.2 * d)
    ),
    "spread": lambda z, d, r: z + 1.2 * d + np.exp(0.6 * z) * r.normal(size=len(z)),
    "mixture": lambda z, d, r: (
        3 * d * (r.random(len(z)) < 0.6 + 0.3 * z) + z / 2 + r.normal(size=len(z))
    ),
    "mild lognormal": lambda z, d, r: np.exp(0.2 * z + 0.35 * d + 0.3 * r.normal(size=len(z))),
    "mild spread": lambda z, d, r: z + 1.2 * d + np.exp(0.15 * z) * r.normal(size=len(z)),
    "cauchy": lambda z, d, r: 2 * z + d * (2 + z) + r.standard_cauchy(size=len(z)),
    "rating": lambda z, d, r: (
        1 + np.digitize(r.normal(size=len(z)) + 1.2 * d + 0.4 * z, [-0.5, 0.3, 1, 1.8])
    ),
    "additive lognormal": lambda z, d, r: 1.7 * z + d + np.exp(r.normal(size=len(z))),
    "cauchy spread": lambda z, d, r: z + 2 * d + np.exp(0.6 * z) * r.standard_cauchy(len(z)),
    "u-shaped spread": lambda z, d, r: d + (0.5 + 2 * z**2) * r.normal(size=len(z)),
    "v-shaped mean": lambda z, d, r: z + 3 * d * np.abs(z) + r.normal(size=len(z)),
    "dominant covariate": lambda z, d, r: 70 * z + d + r.normal(size=len(z)),
    "dominant lognormal": lambda z, d, r: np.exp(z + (d + r.normal(size=len(z))) / 80),
}
# The default curves were tuned on these. The seeds give the samples that ROCnReg was run on.
DEVELOPMENT_DISTRIBUTIONS = [
    make_age_distribution(name, draw_marker, seed=index)
    for index, (name, draw_marker) in enumerate(DEVELOPMENT_MARKERS.items())
]
