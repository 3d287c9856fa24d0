import numpy as np
import pandas as pd
import pytest

import rocformula as rf


def build_model(frame, markers="a + b + c", **options):
    return rf.MarkerCombination.from_formula(f"grade ~ {markers}", frame, **options)


@pytest.fixture
def site_data(simulate_panel):
    frame = simulate_panel([30] * 3).assign(site=np.tile(["north", "east", "west"], 30))
    frame.loc[4, "a"] = np.nan
    return frame.sample(frac=1, random_state=0)


def test_compare_nested_panels_tests_added_value(simulate_panel):
    frame = simulate_panel([70] * 3, [0.7, 1.0, *[0] * 20])
    small, large = (build_model(frame, terms).fit("normal") for terms in ("a", "a + b"))
    actual, swapped = rf.compare(large, small), rf.compare(small, large)
    assert actual.loc["hum", "pvalue"] < 0.001
    assert actual.loc["hum", "estimate"] == pytest.approx(
        large.validate().hum - small.validate().hum, abs=0.02
    )
    np.testing.assert_allclose(actual[["estimate", "ci_lower"]], -swapped[["estimate", "ci_upper"]])
    np.testing.assert_allclose(actual["pvalue"], swapped["pvalue"])
    fixed = rf.compare(*(rf.accuracy(fit.predict(), frame["grade"]) for fit in (large, small)))
    np.testing.assert_allclose(actual["std_err"][:2], fixed["std_err"][:2], rtol=0.15)

    padded = build_model(frame, ".").fit("normal")
    assert (padded.compare(large, n_repeats=1)["pvalue"] > 0.5)[:2].all()
    assert padded.compare(large, n_repeats=1, alternative="smaller").loc["hum", "pvalue"] < 0.1
    assert not large.compare(large, n_repeats=1)["estimate"].any()


@pytest.mark.slow
def test_compare_missing_markers_uses_shared_subjects(site_data):
    terms = {"ab": "a + b", "b": "b", "bc": "b + c"}
    fits, complete = (
        {name: build_model(frame, text).fit("equal") for name, text in terms.items()}
        for frame in (site_data, site_data.dropna())
    )
    actual = fits["b"].compare(fits["ab"], cv="site")
    pd.testing.assert_frame_equal(actual, complete["b"].compare(complete["ab"], cv="site"))
    assert (actual["n_paired"] == 89).all()
    pd.testing.assert_frame_equal(rf.compare(fits).pairs, rf.compare(complete).pairs)
    unpaired = fits["b"].compare(fits["ab"], paired=False).loc["hum"]
    errors = [fits[name].validate().conf_int().loc["hum", "std_err"] for name in ("b", "ab")]
    assert unpaired["std_err"] == pytest.approx(np.hypot(*errors))
    with pytest.raises(ValueError, match="same weights="):
        fits["b"].compare(build_model(site_data, "b", weights=np.arange(90) + 1).fit("equal"))
    versus_marker = fits["ab"].compare(rf.accuracy(site_data["b"], site_data["grade"]))
    assert (versus_marker["n_paired"] == 89).all()
