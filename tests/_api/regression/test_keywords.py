"""Every keyword takes effect or raises, and oversized input raises before any computation."""

import inspect
import signal
import time

import numpy as np
import pytest

import rocformula as rf

AT = {"X": 1}
FORMULA = "T ~ X + X:D"
TABLES = {
    "roc": {"at": AT, "fpr": 0.2},
    "auc": {"at": AT},
    "specificity": {"at": AT, "sensitivity": 0.8},
    "adjusted_roc": {"fpr": 0.2},
    "adjusted_auc": {},
    "pooled_roc": {"fpr": 0.2},
    "pooled_auc": {},
    "curves": {"at": AT, "fpr": 0.2},
    "threshold": {"at": AT, "specificity": 0.8},
    "evaluate": {"at": AT, "cutoff": 2},
    "contrast": {"at": AT, "versus": {"X": 2}},
}


@pytest.mark.parametrize("method", TABLES)
def test_alpha_sets_interval_width(results, method):
    call, arguments = getattr(results, method), TABLES[method]
    wide, narrow = (call(**arguments, alpha=alpha) for alpha in (0.01, 0.3))
    assert (wide["ci_lower"] < narrow["ci_lower"]).all()
    assert (wide["ci_upper"] > narrow["ci_upper"]).all()
    with pytest.raises(ValueError, match="alpha"):
        call(**arguments, alpha=95)


def test_unknown_keyword_raises_type_error(results, data):
    for name, method in inspect.getmembers(results, inspect.ismethod):
        if not name.startswith("_"):
            parameters = inspect.signature(method).parameters.values()
            required = ["X" for p in parameters if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
            with pytest.raises(TypeError, match="aplha"):
                method(*required, aplha=0.1)
    for call in (
        lambda: rf.CQR.from_formula(FORMULA, data, quantile=3),
        lambda: rf.CQR(data["T"], None, data["D"], weight=data["w"]),
        lambda: rf.LocationScale.from_formula(FORMULA, data, quantiles=3),
        lambda: results.model.fit(q=0.5),
        lambda: rf.compare(results, results, AT, pared=False),
    ):
        with pytest.raises(TypeError, match=r"unexpected keyword|quantiles="):
            call()


@pytest.mark.parametrize(
    ("options", "fit_options", "message"),
    [
        ({"direction": "auto"}, {}, "direction="),
        ({"missing": "keep"}, {}, "missing"),
        ({"quantiles": 0}, {}, "quantiles="),
        ({"quantiles": [25, 50]}, {}, "quantiles="),
        ({"quantiles": [0.5, 0.5]}, {}, "distinct"),
        ({"limits": 0.1}, {}, r"\(lower, upper\)"),
        ({"limits": (2, 1)}, {}, "below"),
        ({"limits": (100, None)}, {}, "Every row"),
        ({"scale": "~ 1"}, {}, "no covariate"),
        ({"groups": "D"}, {}, "one subject"),
        ({"groups": "id"}, {"cov_type": "iid"}, "ignore groups="),
        ({}, {"cov_type": "cluster"}, "needs groups="),
        ({}, {"cov_type": "HC3"}, "cov_type="),
        ({}, {"n_boot": 10}, "no effect"),
        ({}, {"rng": 1, "n_jobs": 2}, "rng= and n_jobs= would have no effect"),
    ],
)
def test_model_invalid_options_raises(data, options, fit_options, message):
    with pytest.raises(ValueError, match=message):
        rf.CQR.from_formula(FORMULA, data, **options).fit(**fit_options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.auc(), "depends on 'X'"),
        (lambda r: r.auc({"X": 1, "age": 2}), "'age'"),
        (lambda r: r.auc({"X": np.inf}), "'X'"),
        (lambda r: r.auc(AT, fpr_range=(0.2, 0)), "low < high"),
        (lambda r: r.auc(AT, fpr_range=(0, 0.2), tpr_range=(0.8, 1)), "not both"),
        (lambda r: r.roc(AT, 10), "0.9 for 90%"),
        (lambda r: r.roc(AT, []), "fpr="),
        (lambda r: r.threshold(AT), "exactly one"),
        (lambda r: r.threshold(AT, specificity=0.9, criterion="youden"), "exactly one"),
        (lambda r: r.threshold(AT, criterion="youden", prevalence=0.1), "no effect"),
        (lambda r: r.threshold(AT, criterion="cost"), "prevalence="),
        (lambda r: r.threshold(AT, criterion="cost", prevalence=0.1, cost_ratio=0), "cost_ratio="),
        (lambda r: r.evaluate(1, AT, prevalence=10), "prevalence="),
        (lambda r: r.contrast(AT, AT, fpr=0.1, fpr_range=(0, 0.2)), "no effect"),
        (lambda r: r.contrast({"X": [1, 2, 3]}, {"X": [1, 2]}), "versus="),
        (lambda r: r.adjusted_auc(as_controls=[1]), "only for"),
        (lambda r: r.predict(status=1), "need exog"),
        (lambda r: r.predict({"X": [1]}), "status"),
    ],
)
def test_method_invalid_arguments_raises(results, call, message):
    with pytest.raises(ValueError, match=message):
        call(results)


def test_flag_non_boolean_raises(results):
    for call in (
        lambda: results.evaluate(1, AT, inclusive="no"),
        lambda: results.auc(AT, simultaneous="no"),
        lambda: results.compare(results, AT, paired="no"),
    ):
        with pytest.raises(TypeError, match="True or False"):
            call()


def test_covariate_outside_model_domain_raises(data):
    nonlinear = rf.CQR.from_formula("T ~ a * np.log(X)", data, start={"a": 1}).fit()
    scaled = rf.CQR.from_formula(FORMULA, data, scale="~ X").fit()
    for results, x, message in ((nonlinear, -1, "not defined"), (scaled, 1e6, "overflows")):
        for call in (results.auc, results.predict, results.placement_values):
            with pytest.raises(ValueError, match=message):
                call(data[:1].assign(X=x))


def test_parameter_named_like_intercept_raises(data):
    with pytest.raises(ValueError, match="'b1' is reserved for an intercept"):
        rf.LocationScale.from_formula("T ~ b1 * X", data, start={"b1": 1}).fit()


def test_placement_values_missing_marker_requires_drop(results, data):
    new = data[:3].assign(T=[1, np.nan, 2])
    with pytest.raises(ValueError, match="missing='drop'"):
        results.placement_values(new)
    assert results.placement_values(new, missing="drop").index.tolist() == [0, 2]


def test_evaluate_inclusive_sets_inequality(eight_subjects):
    results = rf.CQR.from_formula("T ~ 1", eight_subjects).fit()
    rows = [results.evaluate(5, inclusive=flag).iloc[0] for flag in (True, False)]
    assert [(row["inequality"], row["estimate"]) for row in rows] == [(">=", 0.75), (">", 0.5)]


def test_covariate_named_like_output_column_is_prefixed(data):
    results = rf.CQR.from_formula("T ~ fpr * D", data.rename(columns={"X": "fpr"})).fit()
    assert results.roc({"fpr": 1.5}, 0.1).iloc[0, :2].to_dict() == {"at_fpr": 1.5, "fpr": 0.1}


def test_oversized_input_raises_within_one_second(results, simulate_data):
    large = simulate_data(50_000).assign(patient=lambda d: "P" + d.index.astype(str))
    for call in (
        lambda: rf.CQR.from_formula(FORMULA, large, quantiles=10**9),
        lambda: rf.CQR.from_formula("T ~ patient", large),
        lambda: rf.CQR.from_formula("T ~ C(X)", large),
        lambda: rf.CQR.from_formula("T ~ bs(X, df=5000)", large),
        lambda: rf.CQR.from_formula("T ~ X", large, scale="~ patient"),
        lambda: rf.CQR.from_formula("T ~ w", large, status="X"),
        lambda: results.model.fit(cov_type="bootstrap", n_boot=10**9),
        lambda: results.auc({"X": range(10**9)}),
        lambda: results.roc({"X": np.linspace(0, 2, 50_000)}),
        lambda: results.plot_roc({"X": np.linspace(0, 2, 50_000)}),
    ):
        start = time.process_time()
        with pytest.raises(ValueError, match="limit|from \\d|holds|two"):
            call()
        assert time.process_time() - start < 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_bootstrap_keyboard_interrupt_stops_within_one_second(simulate_data):
    model = rf.CQR.from_formula(FORMULA, simulate_data(5000))
    model.fit(cov_type="bootstrap", n_boot=2)
    previous, start = signal.signal(signal.SIGALRM, signal.default_int_handler), time.process_time()
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(cov_type="bootstrap", n_boot=100_000)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("model", "hint"),
    [
        (rf.CQR, r"C\(sex\) \* D"),
        (rf.LocationScale, r"C\(sex\) \* D"),
        (rf.TransformationModel, r"C\(sex\) \* D"),
        (rf.ROCGLM, r'roc="~ C\(sex\)"'),
    ],
)
def test_from_formula_by_keyword_raises_with_replacement(data, model, hint):
    with pytest.raises(TypeError, match=f"does not take by=.*{hint}"):
        model.from_formula("T ~ X", data, by="sex")
