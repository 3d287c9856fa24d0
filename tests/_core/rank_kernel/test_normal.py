import numpy as np
import pytest
from scipy import stats

from rocformula._core.rank_kernel.normal import compute_normal_hum

NODES = np.linspace(-8, 8, 2001)


def test_normal_hum_unequal_variances_matches_orthant_probability():
    def compute_orthant_probability(moments):
        means, variances = moments[:3], moments[3:] ** 2
        contrasts = np.diff(np.eye(3), axis=0)
        covariance = contrasts * variances @ contrasts.T
        return stats.multivariate_normal(cov=covariance).cdf(contrasts @ means)

    moments = np.array([0, 0.7, 2, 1, 0.2, 3])
    hum, *gradients = compute_normal_hum(moments[:3], moments[3:], NODES)
    assert hum == pytest.approx(compute_orthant_probability(moments), abs=1e-5)
    expected = [
        (compute_orthant_probability(moments + h) - compute_orthant_probability(moments - h)) / 0.02
        for h in np.eye(6) / 100
    ]
    np.testing.assert_allclose(np.concatenate(gradients), expected, atol=2e-3)
