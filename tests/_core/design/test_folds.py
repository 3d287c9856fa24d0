import numpy as np

from rocformula._core.design.folds import split_stratified_folds

from ..helpers import make_sample


def test_stratified_folds_keep_clusters_and_balance_rare_class():
    rng, clusters = np.random.default_rng(0), np.arange(120) // 4
    class_codes = np.where(
        np.isin(np.arange(120), [0, 9, 50, 77, 118]), 2, rng.integers(2, size=120)
    )
    sample = make_sample(rng.normal(size=(120, 2)), class_codes, cluster_codes=clusters)
    for test_rows, _ in split_stratified_folds(sample, 5, 3, 0):
        assert set(np.bincount(clusters[test_rows])) <= {0, 4}
        assert np.count_nonzero(class_codes[test_rows] == 2) == 1
