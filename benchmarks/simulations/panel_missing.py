"""Cross-validated AUC of a panel of noise markers with missing values; chance is 0.5."""

import numpy as np

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.panel_samples import make_class_codes
from benchmarks.common.tables import format_percent, print_table

N_MARKERS = 20
CLASS_CODES = make_class_codes([50, 50])
# The probability that a cell is missing, for controls and for cases.
MECHANISMS = {"30% at random": (0.3, 0.3), "5% of controls, 30% of cases": (0.05, 0.3)}
POLICIES = ["drop", "impute"]


def validate_noise_panel(rng: np.random.Generator, mechanism: str, missing: str) -> np.ndarray:
    """Return the apparent AUC, and the validated one with its confidence limits."""
    markers = rng.lognormal(size=(len(CLASS_CODES), N_MARKERS))
    probabilities = np.take(MECHANISMS[mechanism], CLASS_CODES)[:, None]
    markers[rng.random(markers.shape) < probabilities] = np.nan
    results = rf.MarkerCombination(CLASS_CODES, markers, missing=missing).fit(max_markers=2)
    interval = results.validate(n_repeats=1).conf_int().loc["hum"]
    return np.r_[results.hum, interval[["estimate", "ci_lower", "ci_upper"]]]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=50)
    n_replicates = parser.parse_args().n_replicates
    rng = np.random.default_rng(11)

    def summarize_scenario(mechanism: str, missing: str) -> list[str]:
        apparent, validated, lower, upper = np.transpose(
            [validate_noise_panel(rng, mechanism, missing) for _ in range(n_replicates)]
        )
        return [
            mechanism,
            missing,
            f"{apparent.mean():.3f}",
            f"{validated.mean():.3f} ± {validated.std(ddof=1) / np.sqrt(n_replicates):.3f}",
            format_percent(np.mean((lower <= 0.5) & (upper >= 0.5))),
        ]

    title = f"Missing cells; 2 of {N_MARKERS} noise markers, 50 a class, {n_replicates} samples"
    print_table(
        [title, "missing=", "apparent AUC", "validated AUC", "interval covers 0.5, %"],
        (summarize_scenario(name, missing) for name in MECHANISMS for missing in POLICIES),
    )


if __name__ == "__main__":
    main()
