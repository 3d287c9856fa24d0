import numpy as np
import pytest

import rocformula as rf
from rocformula._core.design.bootstrap import Bootstrap, BootstrapOptions

from ..helpers import make_sample

SAMPLE = make_sample(
    np.arange(7.0), [0, 0, 0, 1, 1, 1, 1], cluster_codes=np.array([0, 0, 1, 2, 3, 3, 4])
)


def test_bootstrap_clusters_within_classes_preserves_stratum_sizes():
    counts = Bootstrap.from_sample(SAMPLE, BootstrapOptions(4000, 0)).draw_counts(range(4000))
    assert (counts[:, 0] == counts[:, 1]).all()
    assert (counts[:, [0, 2]].sum(axis=1) == 2).all()
    assert (counts[:, [3, 4, 6]].sum(axis=1) == 3).all()
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(counts[:, 6].var(), 2 / 3, atol=0.05)


def test_bootstrap_batch_size_preserves_draws():
    bootstrap = Bootstrap.from_sample(SAMPLE, BootstrapOptions(30, 5))
    batched = bootstrap.run(lambda counts, _: counts, batch_size=7)
    np.testing.assert_array_equal(batched, bootstrap.draw_counts(range(30)))


def test_bootstrap_clusters_spanning_classes_uses_one_stratum():
    sample = make_sample(np.arange(8.0), [0, 0, 0, 1, 0, 1, 1, 1], cluster_codes=np.arange(8) // 2)
    counts = Bootstrap.from_sample(sample, BootstrapOptions(4000, 0)).draw_counts(range(4000))
    assert (counts.sum(axis=1) == 8).all()
    np.testing.assert_allclose(counts.var(axis=0), 3 / 4, atol=0.06)


@pytest.mark.parametrize(("n_boot", "rng"), [(1, 0), (10**6, 0), (9.5, 0), (10, -1), (10, "a")])
def test_bootstrap_invalid_options_raises(n_boot, rng):
    with pytest.raises((ValueError, TypeError), match="n_boot|rng"):
        rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1], cov_type="bootstrap", n_boot=n_boot, rng=rng)
