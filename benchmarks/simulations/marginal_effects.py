"""Coverage and size of marginal effects, averaged AUCs and contrasts at a cut-off.

Each class has 100 subjects. Age is uniform on 20 to 80, and 40% are female. The true values are
integrals of each scenario's exact distribution functions. Under "no effect" age and sex shift the
marker in both classes alike, so they do not change any curve.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

CLASS_SIZE = 100
FEMALE_PROPORTION = 0.4
FPR = 0.2
LEVELS = (np.arange(2000) + 0.5) / 2000
AGES = 20 + 60 * (np.arange(60) + 0.5) / 60
SEXES = {"male": 1 - FEMALE_PROPORTION, "female": FEMALE_PROPORTION}


@dataclass(frozen=True)
class Scenario:
    """The marker is ``transform(location + error)``, and the transform changes no curve."""

    errors: stats.rv_continuous
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray


SCENARIOS = {
    "normal": Scenario(stats.norm()),
    "skewed errors": Scenario(stats.lognorm(0.8)),
    "lognormal marker": Scenario(stats.norm(), lambda values: np.exp(0.7 * values)),
}


def compute_location(age, sex, status, strength: float):
    """`strength` scales the effects on accuracy."""
    z = (age - 50) / 30
    is_female = sex == "female"
    return 0.6 * z + 0.3 * is_female + status * (1 + strength * (0.5 * z + 0.4 * is_female))


def draw_sample(scenario: Scenario, strength: float, rng: np.random.Generator) -> pd.DataFrame:
    status = np.repeat([0, 1], CLASS_SIZE)
    age = rng.uniform(20, 80, len(status))
    is_female = rng.random(len(status)) < FEMALE_PROPORTION
    sex = pd.Categorical(np.where(is_female, "female", "male"), list(SEXES))
    latent = compute_location(age, sex, status, strength) + scenario.errors.rvs(
        len(age), random_state=rng
    )
    return pd.DataFrame({"T": scenario.transform(latent), "age": age, "sex": sex, "D": status})


def compute_true_values(scenario: Scenario, strength: float, cutoff: float) -> np.ndarray:
    """Return the true values, in the order of `estimate_all`."""
    errors = scenario.errors

    def compute_measures(age: float, sex: str) -> np.ndarray:
        controls, cases = (compute_location(age, sex, status, strength) for status in (0, 1))
        auc = errors.cdf(errors.ppf(LEVELS) + cases - controls).mean()
        sensitivity = errors.sf(errors.isf(FPR) + controls - cases)
        return np.array(
            [auc, sensitivity, errors.sf(cutoff - cases), errors.cdf(cutoff - controls)]
        )

    def average_over_sex(age: float) -> np.ndarray:
        return sum(weight * compute_measures(age, sex) for sex, weight in SEXES.items())

    per_decade = (average_over_sex(80) - average_over_sex(20)) / 6
    by_sex = np.mean([compute_measures(a, "female") - compute_measures(a, "male") for a in AGES], 0)
    by_age = average_over_sex(65) - average_over_sex(35)
    at_cutoff = compute_measures(65, "male") - compute_measures(35, "male")
    effects = [per_decade[0], by_sex[0], per_decade[1], by_sex[1]]
    return np.array([*effects, by_age[0], average_over_sex(65)[0], *at_cutoff[2:]])


QUANTITIES = [
    "Effect of age on the AUC",
    "Effect of sex on the AUC",
    f"Effect of age on ROC({FPR})",
    f"Effect of sex on ROC({FPR})",
    "AUC at 65 less that at 35, averaged over sex",
    "AUC at 65, averaged over sex",
    "Sensitivity of a cut-off at 65 less that at 35",
    "Specificity of a cut-off at 65 less that at 35",
]


def estimate_all(data: pd.DataFrame, cutoff: float, is_null: bool) -> np.ndarray:
    """Return the lower and upper limit of each of `QUANTITIES`, or of those that are then 0."""
    results = rf.CQR.from_formula("T ~ (age + sex) * D", data).fit()
    tables = [
        results.get_margeff(increments={"age": 10}).summary_frame(),
        results.get_margeff(increments={"age": 10}, fpr=FPR).summary_frame(),
        results.contrast({"age": 65}, {"age": 35}, average=True),
    ]
    if not is_null:
        tables += [
            results.auc({"age": 65}, average=True),
            results.contrast({"age": 65, "sex": "male"}, {"age": 35, "sex": "male"}, cutoff=cutoff),
        ]
    return np.vstack([table[["ci_lower", "ci_upper"]].to_numpy() for table in tables])


def simulate_coverage(name: str, strength: float, n_replicates: int) -> np.ndarray:
    scenario = SCENARIOS[name]
    latent_cutoff = 0.6 + scenario.errors.median()
    truth = compute_true_values(scenario, strength, latent_cutoff)
    cutoff = float(scenario.transform(latent_cutoff))
    rng = np.random.default_rng([list(SCENARIOS).index(name), int(strength)])
    samples = (draw_sample(scenario, strength, rng) for _ in range(n_replicates))
    limits = np.array([estimate_all(data, cutoff, is_null=not strength) for data in samples])
    truth = truth[: limits.shape[1]]
    return ((limits[..., 0] <= truth) & (truth <= limits[..., 1])).mean(axis=0)


def iter_rows(names: list[str], n_replicates: int) -> Iterator[list[str]]:
    coverage = [simulate_coverage(name, 1, n_replicates) for name in names]
    for quantity, *rates in zip(QUANTITIES, *coverage):
        yield ["Coverage", quantity, *map(format_percent, rates)]
    sizes = [1 - simulate_coverage(name, 0, n_replicates) for name in names]
    for quantity, *rates in zip(QUANTITIES, *sizes):
        yield ["Size, under no effect", quantity, *map(format_percent, rates)]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=200)
    cli.add_filter_option(parser)
    options = parser.parse_args()
    names = cli.filter_names(SCENARIOS, options.name_filter)
    print_table(["%", "Quantity", *names], iter_rows(names, options.n_replicates))
    print(
        f"\n{options.n_replicates:,} samples for each figure, whose Monte Carlo error is "
        f"{format_monte_carlo_error(options.n_replicates)}."
    )


if __name__ == "__main__":
    main()
