import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import rocformula as rf

matplotlib.use("Agg")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
HCV_STAGES = ["1=Hepatitis", "2=Fibrosis", "3=Cirrhosis"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def read_shared_csv():
    """A reader for public data sets whose licenses keep them out of this repository."""

    def read_csv(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"{name} is not distributed with rocformula")
        return pd.read_csv(SHARED_DATA / name)

    return read_csv


@pytest.fixture
def binary_data():
    rng = np.random.default_rng(0)
    status, x = np.repeat([0, 1], 100), rng.normal(size=200)
    return pd.DataFrame({"y": x + status + rng.normal(size=200), "x": x, "D": status})


@pytest.fixture
def fit_cqr():
    return lambda formula, data, **options: rf.CQR.from_formula(formula, data, **options).fit()


@pytest.fixture
def hcv():
    data = rf.datasets.load_hcv()
    data = data[data["Category"].isin(HCV_STAGES)]
    return data.assign(Category=pd.Categorical(data["Category"], HCV_STAGES, ordered=True))


@pytest.fixture
def build_hcv_panel():
    return lambda terms, data, **options: rf.MarkerCombination.from_formula(
        f"Category ~ {terms}", data, **options
    )


@pytest.fixture
def compute_pairwise_auc():
    """A function that computes the AUC from every pair of a case and a control."""

    def compute_pairwise_auc(score, status):
        score, status = np.asarray(score, dtype=float), np.asarray(status)
        return (np.sign(score[status == 1, None] - score[status == 0]).mean() + 1) / 2

    return compute_pairwise_auc


@pytest.fixture
def run_in_subprocess(tmp_path):
    """A function that runs a script in a new interpreter and returns its stdout."""

    def run_script(script, *options, **environment):
        search_path = {"PYTHONPATH": str(Path(rf.__file__).parents[1])}
        process = subprocess.run(
            [sys.executable, *options, "-c", script],
            cwd=tmp_path,
            env=os.environ | search_path | environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run_script


@pytest.fixture
def simulate_panel():
    """A factory of data frames with the markers a, b, c... and the ordinal class `grade`."""

    def simulate_panel(sizes=(25, 20, 15), shifts=(1.0, -0.6, 0.0), seed=0):
        grade = np.repeat(np.arange(len(sizes)), sizes)
        noise = np.random.default_rng(seed).normal(size=(len(grade), len(shifts)))
        names = [chr(ord("a") + j) for j in range(len(shifts))]
        return pd.DataFrame(noise + np.outer(grade, shifts), columns=names).assign(grade=grade)

    return simulate_panel


@pytest.fixture
def build_combination():
    def build_combination(frame, order=None, **options):
        return rf.MarkerCombination(frame["grade"], frame.drop(columns="grade"), order, **options)

    return build_combination


@pytest.fixture
def alzheimer(read_shared_csv):
    frame = read_shared_csv("alzheimer_al.csv")
    formula = "group ~ " + " + ".join(frame.columns[1:])
    return rf.MarkerCombination.from_formula(formula, frame, order=["D+", "D0", "D-"])


@pytest.fixture
def cohort():
    """A table with numeric, string and boolean covariates that are unrelated to the classes."""
    rng = np.random.default_rng(0)
    n = 120
    return pd.DataFrame(
        {
            "y": rng.lognormal(size=n),
            "D": np.arange(n) % 2,
            "x": rng.uniform(20, 80, n),
            "z": rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], n),
            "site": rng.choice([10, 20, 30], n),
            "flag": rng.random(n) < 0.5,
            "grade": np.arange(n) % 3,
        }
    )
