"""Simulated problems, and oracles that are independent of the solver."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

SCENARIOS = [
    "continuous",
    "rounded",
    "tied",
    "decimal",
    "cauchy",
    "factor",
    "rare",
    "leverage",
    "exact",
]


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return request.param


@pytest.fixture(scope="session")
def simulate_data():
    """A factory of (marker, design, diseased), with the design `X1..Xp + X1:D..Xp:D`."""

    def simulate_data(scenario, n_rows, seed=0, n_covariates=2):
        rng = np.random.default_rng(seed)
        diseased = rng.permutation(n_rows) < 0.4 * n_rows
        shape = n_rows, n_covariates
        x = rng.standard_cauchy(shape) if scenario == "leverage" else rng.normal(size=shape)
        if scenario in ("rounded", "tied", "decimal", "exact"):
            x = np.round(3 * x)
        if scenario == "factor":
            x = np.eye(n_covariates + 1)[rng.integers(n_covariates + 1, size=n_rows), 1:]
        design = np.column_stack([x, x * diseased[:, None]])
        if scenario == "rare":
            rows = np.arange(n_rows)
            design = np.column_stack([design, rows == 0, np.isin(rows, [1, 2])])
        errors = (
            rng.standard_cauchy(n_rows) if scenario == "cauchy" else 2 * rng.normal(size=n_rows)
        )
        marker = design @ rng.integers(-2, 3, design.shape[1]) + diseased
        if scenario == "exact":
            errors[:] = 0
        marker = marker + errors
        if scenario in ("rounded", "decimal", "factor"):
            marker = np.round(marker)
        if scenario == "tied":
            marker = np.round(marker / 10)
        if scenario == "decimal":
            marker = marker / 10 + 7.4
            design = design / 10
        return marker, np.asfortranarray(design), diseased

    return simulate_data


@pytest.fixture(scope="session")
def compute_check_loss():
    """The composite check loss from its definition; with limits, Powell's loss."""

    def compute_check_loss(
        marker, mean, intercepts, class_codes, quantiles, weights=1, lower=-np.inf, upper=np.inf
    ):
        residuals = marker - np.clip(mean + intercepts[class_codes.astype(int)].T, lower, upper)
        return np.sum(weights * residuals * (quantiles[:, None] - (residuals < 0)))

    return compute_check_loss


@pytest.fixture(scope="session")
def minimize_with_highs():
    """The minimum composite check loss, from HiGHS on the dual of the stacked problem."""

    def minimize_with_highs(
        marker, design, class_codes, quantiles, weights=None, quantile_weights=None
    ):
        n_quantiles = len(quantiles)
        indicators = np.eye(class_codes.max() + 1)[class_codes.astype(int)]
        intercept_columns = sparse.kron(sparse.eye(n_quantiles), indicators)
        slope_columns = sparse.vstack([sparse.csr_array(design)] * n_quantiles)
        stacked_design = sparse.hstack([slope_columns, intercept_columns])
        pair_weights = np.tile(np.ones(len(marker)) if weights is None else weights, n_quantiles)
        if quantile_weights is not None:
            pair_weights = pair_weights * quantile_weights[class_codes.astype(int)].T.ravel()
        tau = np.repeat(quantiles, len(marker))
        result = linprog(
            -np.tile(marker, n_quantiles),
            A_eq=stacked_design.T,
            b_eq=np.zeros(stacked_design.shape[1]),
            bounds=np.column_stack([(tau - 1) * pair_weights, tau * pair_weights]),
            options={"dual_feasibility_tolerance": 1e-10},
        )
        assert result.status == 0
        return -result.fun

    return minimize_with_highs


@pytest.fixture(scope="session")
def simulate_unbalanced_classes():
    """A factory of class codes: the last class has two rows, and the other sizes halve in turn."""

    def simulate_unbalanced_classes(n_rows, n_classes):
        relative_sizes = 0.5 ** np.arange(n_classes - 1)
        probabilities = relative_sizes / relative_sizes.sum()
        class_codes = np.random.default_rng(0).choice(n_classes - 1, n_rows, p=probabilities)
        class_codes[-2:] = n_classes - 1
        return class_codes.astype(np.int8)

    return simulate_unbalanced_classes
