import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

from rocformula import MarkerCombination, accuracy


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
@pytest.mark.parametrize("method", ["normal", "step-down", "min-max", "equal", "best-marker"])
def test_fit_integer_weights_match_repeated_rows(
    simulate_panel, build_combination, method, criterion
):
    frame, counts = simulate_panel(), np.random.default_rng(0).choice([1, 1, 6], 60)
    weighted, repeated = (
        build_combination(frame, **{keyword: counts}).fit(method, criterion)
        for keyword in ("weights", "freq_weights")
    )
    tolerance = 0.02 if method == "normal" else 1e-9  # its covariances use the row count
    assert getattr(weighted, criterion) == pytest.approx(
        getattr(repeated, criterion), abs=tolerance
    )
    np.testing.assert_allclose(weighted.params, repeated.params, atol=0.03)


@pytest.mark.parametrize("options", [{}, {"max_markers": 1}, {"method": "global"}])
def test_fit_rescaled_weights_preserve_params(simulate_panel, build_combination, options):
    frame = pd.concat(
        [simulate_panel([50] * 3, [1.2, 0]), simulate_panel([100] * 3, [0, 1.2], seed=1)],
        ignore_index=True,
    )
    weights = np.repeat([30.0, 1], [150, 300])
    fit = build_combination(frame, weights=weights).fit(**options)
    assert fit.params["a"] > 0.9 > build_combination(frame).fit(**options).params["a"]
    np.testing.assert_allclose(
        build_combination(frame, weights=weights / 7).fit(**options).params, fit.params, atol=1e-6
    )
    assert fit.hum == pytest.approx(accuracy(fit.predict(), frame["grade"], weights=weights).hum)


@pytest.mark.slow
def test_validate_duplicated_rows_in_cluster_preserve_std_err(simulate_panel, build_combination):
    frame = simulate_panel([20] * 3, [0.8, 0, 0, 0, 0, 0])
    copies = frame.loc[frame.index.repeat(4)]
    single_copy = build_combination(frame, groups=frame.index).fit("normal")
    fit = build_combination(copies.reset_index(drop=True), groups=copies.index.to_numpy()).fit(
        "normal"
    )
    expected, naive = (
        single_copy.validate().conf_int(),
        build_combination(copies).fit("normal").validate(),
    )
    for cv in (
        None,
        KFold(5, shuffle=True, random_state=0),
        GroupKFold(5, shuffle=True, random_state=0),
    ):
        actual = fit.validate(cv=cv)
        assert actual.scores.groupby(copies.index).nunique().eq(1).all()
        np.testing.assert_allclose(
            actual.conf_int()["std_err"][:2], expected["std_err"][:2], rtol=0.15
        )
    assert naive.hum > fit.validate().hum + 0.03
    np.testing.assert_allclose(
        fit.conf_int(n_boot=40)["std_err"], single_copy.conf_int(n_boot=40)["std_err"], rtol=0.5
    )
    errors = [item.cutoff_intervals(n_boot=100)["std_err"] for item in (fit, single_copy)]
    np.testing.assert_allclose(*errors, rtol=0.4)
    with pytest.raises(ValueError, match="an ID of"):
        fit.validate(cv=np.arange(240) % 3)


def test_validate_ignores_row_order_and_id_labels(simulate_panel):
    frame = simulate_panel().assign(
        id=np.arange(60) * 7 % 20, w=1 + np.arange(60) % 3, age=np.arange(60) % 11
    )
    other = frame.sample(frac=1, random_state=0).assign(id=lambda d: "p" + (-d["id"]).astype(str))
    first, second = (
        MarkerCombination.from_formula("grade ~ .", d, groups="id", weights="w", adjust="~ age")
        .fit("equal")
        .validate(n_repeats=1)
        for d in (frame, other)
    )
    pd.testing.assert_frame_equal(first.conf_int(), second.conf_int())


def simulate_confounded_data(seed, size, shift=0.0):
    rng, grade = np.random.default_rng(seed), np.repeat(range(3), size)
    age = grade + rng.normal(size=3 * size)
    markers = age[:, None] + rng.normal(size=(3 * size, 6)) + shift * grade[:, None]
    frame = pd.DataFrame(markers, columns=list("abcdef"))
    return frame.assign(grade=grade, age=50 + 10 * age, sex=rng.choice(["f", "m"], 3 * size))


@pytest.mark.slow
def test_adjust_confounded_markers_gives_chance_auc():
    new_rows, aucs = simulate_confounded_data(99, 1_000), []
    for seed in range(25):
        frame = simulate_confounded_data(seed, 50).drop(columns="sex")
        unadjusted_fit = MarkerCombination.from_formula("grade ~ . - age", frame).fit("normal")
        fit = MarkerCombination.from_formula("grade ~ .", frame, adjust="~ age").fit("normal")
        aucs.append([unadjusted_fit.validate(new_rows).pa, fit.validate(new_rows).pa])
    unadjusted, adjusted = np.mean(aucs, axis=0)
    assert unadjusted > 0.7
    assert adjusted == pytest.approx(0.5, abs=0.02)


def test_norms_and_raw_params_reproduce_score():
    frame = simulate_confounded_data(0, 300, 0.5).assign(
        a=lambda d: np.exp(d["a"] / 2), b=lambda d: -np.exp(d["b"] / 2)
    )
    frame["c"] *= np.exp(frame["age"] / 25)
    options = {"adjust": "~ age + sex", "order": [2, 1, 0], "reference": 0}
    fit = MarkerCombination.from_formula("grade ~ a + b + c + d", frame, **options).fit(
        transform=None
    )
    new_rows = frame[frame["grade"] == 0].head(20)
    terms = pd.DataFrame(
        {"Intercept": 1, "age": new_rows["age"], "sex[T.m]": 1.0 * (new_rows["sex"] == "m")}
    )
    for name, norm in fit.norms.iterrows():
        mean, log_sd = (
            sum(norm[f"{part}[{t}]"] * terms[t] for t in terms if f"{part}[{t}]" in norm)
            for part in ("mean", "log_sd")
        )
        terms[f"z({name})"] = (
            eval(norm["transform"], {"x": new_rows[name], "log": np.log}) - mean
        ) / np.exp(log_sd)
    assert fit.norms["transform"].str[:4].tolist()[:2] == ["log(", "-log"]
    np.testing.assert_allclose(
        terms[fit.raw_params.index] @ fit.raw_params, fit.predict(new_rows), atol=1e-3
    )
    header = fit.summary(n_folds=2, n_repeats=1).tables[0]["value"]
    assert header["Adjusted for"].endswith("against grade = 0")
    assert fit.predict(new_rows.assign(age=np.nan)).isna().all()


def test_adjust_arrays_expect_covariates_after_markers():
    frame = simulate_confounded_data(0, 30, 0.5)
    fit = MarkerCombination.from_formula("grade ~ a + b", frame, adjust="~ age").fit()
    table = frame[["a", "b", "age"]].to_numpy()
    array_fit = MarkerCombination(frame["grade"], table[:, :2], adjust=table[:, 2]).fit()
    np.testing.assert_allclose(array_fit.predict(table), fit.predict(frame))
    with pytest.raises(ValueError, match="no column 'z1'"):
        array_fit.predict(table[:, :2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": 0}, "no effect without adjust="),
        ({"adjust": "~ age", "reference": 7}, "reference=7"),
        ({"adjust": "~ age", "order": "search"}, "reference="),
        ({"adjust": "~ a"}, "may not use 'a'"),
        ({"adjust": "~ age + I(12 * age)"}, "linear combination"),
        ({"adjust": "~ ward"}, "level 'sick' of 'ward'"),
        ({"adjust": "~ bs(age, df=12)"}, "too few"),
    ],
)
def test_adjust_invalid_options_raises(options, message):
    frame = simulate_confounded_data(0, 10).assign(ward=["well"] * 15 + ["sick"] * 15)
    with pytest.raises(ValueError, match=message):
        MarkerCombination.from_formula("grade ~ a + b", frame, **options)
