"""Reproduction of the two simulations and two applications of Chen (2017).

Published values are printed in parentheses. Chen gives no degrees of freedom for the skew-t
distribution, so 5 are used. The published min-max values are for unstandardized markers.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli, datasets
from benchmarks.common.panel_samples import PanelSample, draw_chen_normal, draw_chen_skew_t
from benchmarks.common.tables import format_class_sizes, print_table


class Estimator(NamedTuple):
    method: str
    criterion: str

    def fit_model(self, model: rf.MarkerCombination) -> rf.CombinationResults:
        """Fit `model`, standardizing the markers for the same methods as Chen."""
        standardize = self.method not in ("min-max", "equal")
        return model.fit(self.method, self.criterion, standardize=standardize)


SIMULATION_ESTIMATORS = [
    Estimator("normal", "pa"),
    Estimator("step-down", "pa"),
    Estimator("min-max", "pa"),
    Estimator("normal", "pm"),
    Estimator("step-down", "pm"),
    Estimator("min-max", "pm"),
    Estimator("step-down", "hum"),
]
UNPUBLISHED_ESTIMATORS = [
    Estimator("global", "pa"),
    Estimator("global", "pm"),
    Estimator("global", "hum"),
    Estimator("regularized", "pa"),
]
INDEX_LABELS = ["P_A", "P_M", "HUM"]

# Mean indices by class sizes: rows are INDEX_LABELS, and columns are SIMULATION_ESTIMATORS.
PUBLISHED_NORMAL = {
    (20, 20, 20): [
        [0.920, 0.920, 0.917, 0.920, 0.919, 0.914, 0.920],
        [0.915, 0.916, 0.900, 0.915, 0.914, 0.898, 0.915],
        [0.840, 0.841, 0.835, 0.840, 0.839, 0.829, 0.840],
    ],
    (30, 40, 50): [
        [0.931, 0.929, 0.908, 0.930, 0.931, 0.907, 0.929],
        [0.924, 0.921, 0.891, 0.923, 0.920, 0.891, 0.922],
        [0.863, 0.858, 0.817, 0.861, 0.863, 0.815, 0.858],
    ],
    (50, 50, 50): [
        [0.933, 0.930, 0.909, 0.933, 0.931, 0.907, 0.930],
        [0.928, 0.926, 0.891, 0.929, 0.926, 0.891, 0.926],
        [0.866, 0.861, 0.818, 0.866, 0.862, 0.815, 0.861],
    ],
}
PUBLISHED_SKEW_T = {
    (20, 20, 20): [
        [0.563, 0.568, 0.578, 0.532, 0.548, 0.561, 0.570],
        [0.502, 0.501, 0.502, 0.486, 0.493, 0.499, 0.499],
        [0.249, 0.256, 0.271, 0.210, 0.230, 0.247, 0.260],
    ],
    (30, 40, 50): [
        [0.558, 0.564, 0.576, 0.547, 0.557, 0.561, 0.566],
        [0.491, 0.492, 0.496, 0.486, 0.490, 0.493, 0.493],
        [0.240, 0.248, 0.266, 0.225, 0.238, 0.245, 0.251],
    ],
    (50, 50, 50): [
        [0.571, 0.576, 0.579, 0.542, 0.553, 0.559, 0.578],
        [0.504, 0.503, 0.502, 0.496, 0.500, 0.501, 0.501],
        [0.261, 0.267, 0.273, 0.219, 0.233, 0.244, 0.271],
    ],
}
PUBLISHED_ALZHEIMER = {
    Estimator("equal", "pa"): (0.886, 0.882, 0.792),
    Estimator("normal", "pa"): (0.913, 0.900, 0.827),
    Estimator("step-down", "pa"): (0.913, 0.906, 0.826),
    Estimator("normal", "pm"): (0.905, 0.904, 0.813),
    Estimator("step-down", "pm"): (0.901, 0.901, 0.805),
    Estimator("step-down", "hum"): (0.906, 0.892, 0.823),
}
PUBLISHED_HEART = {
    Estimator("equal", "pa"): (0.5493, 0.5226, 0.0147),
    Estimator("normal", "pa"): (0.6190, 0.5127, 0.0451),
    Estimator("step-down", "pa"): (0.6166, 0.5235, 0.0704),
    Estimator("normal", "pm"): (0.5817, 0.5209, 0.0350),
    Estimator("step-down", "pm"): (0.6100, 0.5363, 0.0624),
}
PUBLISHED_HEART_COEFFICIENTS = {
    Estimator("normal", "pa"): (0.2548, 0.1268, -0.3577, 0.8894),
    Estimator("step-down", "pa"): (0.0034, 0.1563, -0.9406, 0.3013),
    Estimator("normal", "pm"): (0.1421, -0.6734, -0.6319, 0.3564),
    Estimator("step-down", "pm"): (0.2526, 0.1467, -0.9287, 0.2285),
}
PUBLISHED_HEART_MARKER_HUMS = (0.0111, 0.0109, 0.0297, 0.0251)


def get_indices(results: rf.AccuracyResults | rf.CombinationResults) -> list[float]:
    return [results.pa, results.pm, results.hum]


def maximize_over_orders(scores: pd.Series, class_codes: pd.Series, criterion: str) -> float:
    """Return the maximum of the index `criterion` over all class orders, as Chen defines it."""
    results = rf.accuracy(scores, class_codes, "search", criterion=criterion, ties="strict")
    return getattr(results, criterion)


def format_with_published(
    values: Sequence[float], published_values: Sequence[float] | None, decimals: int
) -> list[str]:
    cells = [f"{value:.{decimals}f}" for value in values]
    if published_values is None:
        return cells
    return [f"{cell} ({value:.{decimals}f})" for cell, value in zip(cells, published_values)]


def generate_simulation_rows(
    rng: np.random.Generator, draw_sample: Callable, published_means: dict, n_replicates: int
) -> Iterator[list]:
    for class_sizes, published_rows in published_means.items():
        indices = np.empty((n_replicates, len(INDEX_LABELS), len(SIMULATION_ESTIMATORS)))
        for replicate in range(n_replicates):
            model = draw_sample(rng, class_sizes).create_model()
            test = draw_sample(rng, class_sizes)
            for column, estimator in enumerate(SIMULATION_ESTIMATORS):
                scores = estimator.fit_model(model).predict(test.markers)
                indices[replicate, :, column] = get_indices(rf.accuracy(scores, test.class_codes))
        means = indices.mean(axis=0)
        max_std_errs = indices.std(axis=0, ddof=1).max(axis=1) / np.sqrt(n_replicates)
        for row, label in enumerate(INDEX_LABELS):
            yield [
                format_class_sizes(class_sizes),
                label,
                *format_with_published(means[row], published_rows[row], decimals=3),
                f"{max_std_errs[row]:.3f}",
                n_replicates,
            ]


def generate_alzheimer_rows(sample: PanelSample) -> Iterator[list]:
    model = sample.create_model(ties="strict")
    for estimator in [*PUBLISHED_ALZHEIMER, *UNPUBLISHED_ESTIMATORS]:
        results = estimator.fit_model(model)
        published_indices = PUBLISHED_ALZHEIMER.get(estimator)
        yield [
            estimator.method,
            estimator.criterion,
            *format_with_published(get_indices(results), published_indices, decimals=3),
            f"{results.validate(n_repeats=2).hum:.3f}",
        ]


def generate_heart_rows(sample: PanelSample) -> Iterator[list]:
    standardized = (sample.markers - sample.markers.mean()) / sample.markers.std()
    model = rf.MarkerCombination(sample.class_codes, standardized, "search", ties="strict")
    for estimator in [*PUBLISHED_HEART, *UNPUBLISHED_ESTIMATORS]:
        results = estimator.fit_model(model)
        indices = [
            maximize_over_orders(results.predict(), sample.class_codes, criterion)
            for criterion in ("pa", "pm", "hum")
        ]
        published_params = PUBLISHED_HEART_COEFFICIENTS.get(estimator)
        # Negating the coefficients and reversing the class order gives an equivalent fit.
        sign = -1 if published_params and results.params @ published_params < 0 else 1
        yield [
            estimator.method,
            estimator.criterion,
            *format_with_published(indices, PUBLISHED_HEART.get(estimator), decimals=4),
            *format_with_published(sign * results.params, published_params, decimals=2),
        ]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    cli.add_replicates_option(parser, default=300)
    args = parser.parse_args()
    rng = np.random.default_rng(2017)

    columns = ["index", *map(", ".join, SIMULATION_ESTIMATORS), "Monte Carlo error", "replicates"]
    for name, draw_sample, published_means in (
        ("Normal", draw_chen_normal, PUBLISHED_NORMAL),
        ("Skew t", draw_chen_skew_t, PUBLISHED_SKEW_T),
    ):
        rows = generate_simulation_rows(rng, draw_sample, published_means, args.n_replicates)
        print_table([f"{name}, test data (published)", *columns], rows)
        print()

    if args.data_directory:
        alzheimer = PanelSample.from_frame(datasets.load_alzheimer(args.data_directory))
        print_table(
            ["Alzheimer, apparent (published)", "criterion", *INDEX_LABELS, "validated HUM, 2 x 5"],
            generate_alzheimer_rows(alzheimer),
        )
        print()

    heart = PanelSample.from_frame(datasets.load_heart())
    marker_names = list(heart.markers.columns)
    print_table(
        ["Heart, apparent (published)", "criterion", *INDEX_LABELS, *marker_names],
        generate_heart_rows(heart),
    )
    print()
    hums = [
        maximize_over_orders(heart.markers[name], heart.class_codes, "hum") for name in marker_names
    ]
    cells = format_with_published(hums, PUBLISHED_HEART_MARKER_HUMS, decimals=4)
    print_table(["Heart, single markers (published)", *marker_names], [["HUM, best order", *cells]])


if __name__ == "__main__":
    main()
