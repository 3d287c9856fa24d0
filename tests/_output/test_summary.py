import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from rocformula._output.blocks import KeyValues, Table
from rocformula._output.render import escape_latex
from rocformula._output.summary import Summary

LABELS = [
    "<LOD & 5%",
    "=A1",
    "a_b^c",
    "[0, 1]",
    "*{x}~#$1|\\input",
    "bs(X, df=4)[0]",
    "<script>",
    "Q('a') \"b\" `c` --d",
    "τ₀ ≤ χ² Δ 10⁻³ µg",
    "Patrício Åß ą 中",
]


@pytest.fixture
def summary():
    frame = pd.DataFrame({"coef": "-1.5", "95% CI": "[-2, -1]"}, index=LABELS).rename_axis("term")
    blocks = [KeyValues({LABELS[0]: LABELS[1], "Rows": 8}), Table(frame, LABELS[2])]
    return Summary(LABELS[0], blocks, [" ".join(LABELS)])


def test_as_text_special_labels_fit_width(summary):
    text = str(summary)
    assert all(f"\n{label} " in text for label in LABELS)
    assert max(map(len, text.splitlines())) == 80
    assert summary.tables[1].loc["=A1", "coef"] == "-1.5"
    assert summary.tables[0].loc["Rows", "value"] == "8"


def test_summary_wide_table_splits_columns():
    frame = pd.DataFrame([[f"cell{j:02}" for j in range(30)]], index=["row"])
    text = Summary("Wide", [Table(frame)]).as_text()
    assert max(map(len, text.splitlines())) <= 100
    assert all(text.count(cell) == 1 for cell in frame.iloc[0])
    assert text.count("\nrow") == 3
    assert Summary("Wide", [Table(frame)]).as_latex().count("\nrow &") == 4


def test_as_html_special_labels_are_escaped(summary):
    root = ElementTree.fromstring(summary._repr_html_())
    assert [cell.text for cell in root.findall("table[2]/tbody/tr/th")] == LABELS
    assert root.find("h4").text == LABELS[0]
    assert root.find("ol/li").text == " ".join(LABELS)


def test_as_csv_formula_cells_are_escaped(summary):
    rows = list(csv.reader(io.StringIO(summary.as_csv())))
    assert ["bs(X, df=4)[0]", "-1.5", "[-2, -1]"] in rows
    assert ["'=A1", "-1.5", "[-2, -1]"] in rows
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_escape_latex_special_characters_are_escaped():
    assert escape_latex("<LOD & 5%") == r"\textless{}LOD \& 5\%"
    assert escape_latex("a_b^c") == r"a\_b\textasciicircum{}c"
    assert escape_latex("τ é 中") == r"\ensuremath{\tau} \'{e} (U+4E2D)"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_as_latex_special_characters_compile(summary, tmp_path):
    summary.notes.append("".join(map(chr, range(0x500))))
    source = rf"\documentclass{{article}}\begin{{document}}{summary.as_latex()}\end{{document}}"
    (tmp_path / "summary.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "summary.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout[-600:]
