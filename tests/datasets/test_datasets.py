import pytest

from rocformula import datasets


@pytest.mark.parametrize(
    ("load_dataset", "class_column", "expected_counts", "n_complete_rows"),
    [
        (datasets.load_breast_cancer, "Classification", [52, 64], 116),
        (datasets.load_hcv, "Category", [533, 7, 24, 21, 30], 589),
        (datasets.load_heart, "num", [164, 55, 36, 35, 13], 297),
    ],
)
def test_load_dataset_class_counts_match_publication(
    load_dataset, class_column, expected_counts, n_complete_rows
):
    data = load_dataset()
    assert data[class_column].value_counts().sort_index().tolist() == expected_counts
    assert len(data.dropna()) == n_complete_rows
