import numpy as np


def test_summary_lists_validated_baseline_and_apparent_hum(simulate_panel, build_combination):
    model = build_combination(simulate_panel())
    result = model.fit("step-down")
    validated = result.summary().tables[1]
    expected = {
        "validated": result.validate().hum,
        "best marker": model.fit("best-marker").validate().hum,
        "equal weights": model.fit("equal").validate().hum,
        "apparent": result.hum,
    }
    for column, value in expected.items():
        assert validated.loc["HUM", column] == f"{value:.3f}"


def test_summary_single_subject_class_explains_missing_validation(
    simulate_panel, build_combination
):
    notes = build_combination(simulate_panel((9, 9, 1))).fit().summary().notes
    assert any("not validated" in note and "two subjects" in note for note in notes)


def test_summary_shows_validated_classification_table(simulate_panel, build_combination):
    fit = build_combination(simulate_panel([12] * 3, [0] * 25)).fit("equal")
    text, table = str(fit.summary()), fit.validate().classification_table()
    assert text.index("Validated classification") < text.index("coefficients")
    assert all(f"{count:.1f}" in text for count in np.diag(table))
    assert "Apparent classification" not in text
    np.testing.assert_allclose(table.sum(axis=1), 12)
    assert np.trace(table) < 0.5 * 36 < np.trace(fit.classification_table())
