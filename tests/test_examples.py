import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "docs" / "examples").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_script_prints_table_and_saves_figure(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script, run_name="__main__")
    output = capsys.readouterr().out
    assert "ci_lower" in output
    assert not {"nan", "NaN"} & set(output.split())
    assert any(file.stat().st_size > 10_000 for file in tmp_path.glob("*.png"))
