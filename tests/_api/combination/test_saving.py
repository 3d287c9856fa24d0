import copy
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest

import rocformula as rf
from rocformula import MarkerCombination, accuracy, load


@pytest.fixture
def results(simulate_panel):
    frame = simulate_panel().assign(unused="secret")
    model = MarkerCombination.from_formula("grade ~ bs(a, df=4) + center(b)", frame, order="search")
    fit = model.fit("equal")
    return frame, [
        fit,
        model.fit("min-max"),
        fit.validate(),
        fit.validate(frame),
        accuracy(frame["b"], frame["grade"], "search"),
        accuracy(frame["a"], frame["grade"], method="normal"),
    ]


def test_save_round_trip_preserves_summary_with_primitive_state(results, tmp_path):
    frame, results = results
    for result in results:
        expected = str(result.summary())
        result.save(tmp_path / "full")
        result.save(tmp_path / "bare", remove_data=True)
        for other in copy.deepcopy(result), load(tmp_path / "full"), load(tmp_path / "bare"):
            assert str(other.summary()) == expected
            if hasattr(result, "predict"):
                pd.testing.assert_series_equal(other.predict(frame), result.predict(frame))
        opcode_arguments = {
            str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(result))
        }
        assert {argument for argument in opcode_arguments if argument.startswith("rocformula")} == {
            "rocformula._saving"
        }
        assert "secret" not in opcode_arguments


def test_remove_data_drops_subjects_and_dependent_calls_raise(simulate_panel, build_combination):
    frame = simulate_panel()
    fit, single = build_combination(frame).fit(), accuracy(frame["a"], frame["grade"])
    values = [*frame["a"], *fit.predict()]
    for result in fit, single:
        result.remove_data()
        content = pickle.dumps(result)
        assert not any(np.float64(value).tobytes() in content for value in values)
    for call in (
        fit.validate,
        fit.conf_int,
        fit.predict,
        fit.plot_roc,
        lambda: single.compare(single),
    ):
        with pytest.raises(ValueError, match="remove_data"):
            call()
    assert fit.validate(frame).hum == fit.hum
    assert "not validated" in str(fit.summary())


def build_model(frame, markers="a + b + c", **options):
    return rf.MarkerCombination.from_formula(f"grade ~ {markers}", frame, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"max_markers": 2}, {"fpr_range": (0, 0.3), "max_markers": "auto"}]
)
def test_save_round_trip_with_all_options_preserves_results(simulate_panel, tmp_path, options):
    frame = simulate_panel([20, 20]).assign(
        id=np.arange(40) // 2, w=1 + np.arange(40) % 3, age=np.arange(40) % 9
    )
    fit = build_model(frame, groups="id", weights="w", adjust="~ age").fit("step-down", **options)
    validation, text = (
        fit.validate(n_folds=2, n_repeats=1),
        str(fit.summary(n_folds=2, n_repeats=1)),
    )
    for remove_data in False, True:
        fit.save(tmp_path / "fit", remove_data=remove_data)
        validation.save(tmp_path / "folds", remove_data=remove_data)
        loaded, folds = rf.load(tmp_path / "fit"), rf.load(tmp_path / "folds")
        assert str(loaded.summary(n_folds=2, n_repeats=1)) == text
        assert str(folds.summary()) == str(validation.summary())
        pd.testing.assert_frame_equal(loaded.predict_proba(frame), fit.predict_proba(frame))
        content = (tmp_path / "fit").read_bytes() + (tmp_path / "folds").read_bytes()
        assert (validation.scores.iloc[0].tobytes() in content) != remove_data
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(validation)).roc_curves(), validation.roc_curves()
    )
    with pytest.raises(ValueError, match="remove_data"):
        folds.roc_curves()
