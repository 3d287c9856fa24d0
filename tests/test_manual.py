"""The `pycon` sessions of the README and the manual, as doctests."""

import doctest
import re
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SESSION = re.compile(r"^```pycon\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```pycon" in p.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_page_sessions_pass_doctest(page):
    # A blank line inside a summary is part of the output, not its end.
    sessions = [
        re.sub(r"(?m)^\n", "<BLANKLINE>\n", s) for s in SESSION.findall(page.read_text("utf-8"))
    ]
    test = doctest.DocTestParser().get_doctest("\n".join(sessions), {}, page.name, None, 0)
    with pd.option_context("display.width", 120, "display.max_columns", None):
        outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted
    assert not outcome.failed
