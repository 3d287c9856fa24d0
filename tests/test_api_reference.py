"""The manual's API reference lists exactly the public names."""

import re
from pathlib import Path

import rocformula as rf
from rocformula import sklearn


def test_api_page_lists_every_public_name():
    text = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    expected = {*rf.__all__, *rf.datasets.__all__, *sklearn.__all__} - {"datasets"}
    assert sorted(re.findall(r"^   (\w+)$", text, re.MULTILINE)) == sorted(expected)
