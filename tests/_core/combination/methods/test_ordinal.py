import numpy as np
from statsmodels.miscmodels.ordinal_model import OrderedModel

from rocformula._core.combination.methods.ordinal import OrdinalLikelihood, fit_averaged_ridge


def test_averaged_ridge_small_batches_matches_single_batch(monkeypatch):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 3))
    class_codes = np.sort(rng.integers(4, size=200))
    design[:, 0] += class_codes - class_codes.mean()
    expected = fit_averaged_ridge(design, class_codes)
    monkeypatch.setattr("rocformula._core.linalg._CELLS_IN_CACHE", 1)
    np.testing.assert_allclose(fit_averaged_ridge(design, class_codes), expected, rtol=1e-8)


def make_ordinal_data():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 3))
    class_codes = np.digitize(design @ [1, -0.5, 0] + rng.logistic(size=60), [-1, 0, 1.5])
    return design, class_codes


def test_ordinal_fit_without_penalty_matches_statsmodels():
    design, class_codes = make_ordinal_data()
    likelihood = OrdinalLikelihood(design, class_codes)
    expected = OrderedModel(class_codes, design, distr="logit").fit(method="newton", disp=False)
    np.testing.assert_allclose(
        likelihood.fit(likelihood.start, 0)[0][:3], expected.params[:3], atol=1e-3
    )


def test_ordinal_fit_with_penalty_approximates_leave_one_out():
    design, class_codes = make_ordinal_data()
    likelihood = OrdinalLikelihood(design, class_codes)
    params, approximate = likelihood.fit(likelihood.start, 2)
    exact = 0
    for row in range(60):
        training = OrdinalLikelihood(np.delete(design, row, axis=0), np.delete(class_codes, row))
        training_params = training.fit(params, 2)[0]
        total = likelihood.compute_log_likelihood(training_params)
        exact += total - training.compute_log_likelihood(training_params)
    assert abs(approximate - exact) < 0.15 * (likelihood.compute_log_likelihood(params) - exact)


def test_ordinal_likelihood_weights_match_repeated_rows():
    rng = np.random.default_rng(0)
    design, codes, counts = rng.normal(size=(50, 2)), np.arange(50) % 3, rng.integers(1, 4, 50)
    likelihoods = (
        OrdinalLikelihood(design, codes, 1.0 * counts),
        OrdinalLikelihood(design.repeat(counts, 0), codes.repeat(counts)),
    )
    np.testing.assert_allclose(*(item.fit(item.start, 1)[0] for item in likelihoods))
