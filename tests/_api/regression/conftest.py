from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import rocformula as rf


def simulate_data(n=120, seed=0, errors=lambda rng, n: rng.normal(size=n)):
    """T = X + D (1 + X / 2) + error, with alternating status, a factor, subjects and weights."""
    rng = np.random.default_rng(seed)
    status, x = np.arange(n) % 2, rng.uniform(0, 2, n)
    columns = {
        "T": x + status * (1 + x / 2) + errors(rng, n),
        "X": x,
        "D": status,
        "site": rng.choice(["north", "south", "west"], n),
        "id": np.arange(n) // 4 * 2 + status,
        "w": rng.integers(1, 4, n),
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class RegressionConfig:
    """A model with its options. `censored_fraction` of the rows are below a detection limit."""

    formula: str = "T ~ X + X:D"
    model: type = rf.CQR
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)
    censored_fraction: float = 0.0

    def build_model(self, data, **options):
        if self.censored_fraction:
            limit = np.quantile(data["T"], self.censored_fraction, method="lower")
            options["limits"] = (float(limit), None)
        return self.model.from_formula(self.formula, data, **self.options | options)

    def fit(self, data, **options):
        return self.build_model(data, **options).fit(**self.fit_options)

    def __post_init__(self):
        if self.model is not rf.TransformationModel:
            object.__setattr__(self, "fit_options", {"curve": "empirical"} | self.fit_options)

    @property
    def may_use_ranks(self):
        """Whether a transformation model may give the curves."""
        return self.fit_options.get("curve") not in ("empirical", "binormal")


NONLINEAR_FORMULA = "T ~ a * X * np.exp(b * X) + c * X * D"
BOOTSTRAP = {"cov_type": "bootstrap", "n_boot": 6}
FLEXIBLE = {"curve": "flexible"}
ALL_OPTIONS = {"scale": "~ X", "groups": "id", "weights": "w"}
CONFIGS = {
    "pooled": RegressionConfig("T ~ 1"),
    "linear": RegressionConfig(),
    "iid": RegressionConfig(fit_options={"cov_type": "iid"}),
    "scale": RegressionConfig(options={"scale": "~ X"}),
    "limits": RegressionConfig(censored_fraction=0.2),
    "groups": RegressionConfig(options={"groups": "id"}),
    "weights": RegressionConfig(options={"weights": "w"}),
    "nonlinear": RegressionConfig(
        NONLINEAR_FORMULA, options={"start": {"a": 1, "b": 0.1, "c": 0.5}}
    ),
    "all options": RegressionConfig(options=ALL_OPTIONS, censored_fraction=0.1),
    "bootstrap": RegressionConfig(fit_options=BOOTSTRAP),
    "cluster bootstrap": RegressionConfig(options={"groups": "id"}, fit_options=BOOTSTRAP),
    "least squares": RegressionConfig(model=rf.LocationScale),
    "binormal": RegressionConfig(
        model=rf.LocationScale, fit_options={"method": "ql", "curve": "binormal"}
    ),
    "auto": RegressionConfig(fit_options={"curve": "auto"}),
    "flexible": RegressionConfig(fit_options=FLEXIBLE),
    "flexible, all options": RegressionConfig(
        options=ALL_OPTIONS, fit_options=FLEXIBLE, censored_fraction=0.1
    ),
    "flexible bootstrap": RegressionConfig(
        model=rf.LocationScale, fit_options=FLEXIBLE | BOOTSTRAP
    ),
    "one flexible curve": RegressionConfig("T ~ X", fit_options=FLEXIBLE),
    "transformation": RegressionConfig(model=rf.TransformationModel),
    "logit, all options": RegressionConfig(
        model=rf.TransformationModel, options=ALL_OPTIONS | {"link": "logit"}, censored_fraction=0.1
    ),
    "latent": RegressionConfig(
        model=rf.TransformationModel, options={"baseline": "shared", "scale": "~ D"}
    ),
    "latent bootstrap": RegressionConfig(
        model=rf.TransformationModel,
        options={"baseline": "shared", "link": "cloglog"},
        fit_options=BOOTSTRAP,
    ),
}
# The default run skips these, and keeps one configuration of each model and curve type.
SLOW_CONFIGS = {
    "iid",
    "scale",
    "limits",
    "groups",
    "weights",
    "nonlinear",
    "cluster bootstrap",
    "least squares",
    "auto",
    "flexible, all options",
    "flexible bootstrap",
    "one flexible curve",
    "logit, all options",
    "latent bootstrap",
}


def compute_tables(results, x=(0.5, 1.5), cutoff=1.5):
    """Return one table from each accuracy method, at the values `x` of any covariate X."""
    at = {"X": list(x)} if results.df_model else None
    rates = [0.1, 0.25, 0.5]
    tables = {
        "roc": results.roc(at, rates, simultaneous=True),
        "auc": results.auc(at, simultaneous=True),
        "partial auc": results.auc(at, fpr_range=(0, 0.3)),
        "partial auc by sensitivity": results.auc(at, tpr_range=(0.7, 1)),
        "specificity": results.specificity(at, sensitivity=0.8),
        "adjusted roc": results.adjusted_roc(rates),
        "adjusted auc": results.adjusted_auc(),
        "pooled auc": results.pooled_auc(),
        "cut-off by specificity": results.threshold(at, specificity=0.8),
        "cut-off by sensitivity": results.threshold(at, sensitivity=0.8),
        "cut-off by Youden": results.threshold(at, criterion="youden"),
        "evaluate": results.evaluate(cutoff, at, prevalence=0.2),
        "tests": results.tests(),
    }
    if at:
        tables["contrast"] = results.contrast({"X": x[0]}, {"X": x[1]})
    return tables


@pytest.fixture(name="simulate_data", scope="session")
def get_simulate_data():
    return simulate_data


@pytest.fixture(name="compute_tables", scope="session")
def get_compute_tables():
    return compute_tables


@pytest.fixture(scope="session")
def configs():
    return CONFIGS


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.slow) if name in SLOW_CONFIGS else name
        for name in CONFIGS
    ],
    scope="session",
)
def config(request):
    return CONFIGS[request.param]


@pytest.fixture
def data():
    return simulate_data()


@pytest.fixture
def eight_subjects():
    """Eight subjects whose pooled AUC is 13/16."""
    return pd.DataFrame(
        {
            "D": [0, 0, 0, 0, 1, 1, 1, 1],
            "T": [1, 2, 4, 6, 3, 5, 7, 8],
            "X": [1, 3, 2, 4, 2, 4, 1, 3],
        }
    )


@pytest.fixture(scope="session")
def results():
    return CONFIGS["linear"].fit(simulate_data())


@pytest.fixture(scope="session")
def glucose_results():
    formula, data = "Glucose ~ Age + Age:Classification", rf.datasets.load_breast_cancer()
    model = rf.CQR.from_formula(formula, data, status="Classification", positive=2)
    return model.fit(curve="empirical")
