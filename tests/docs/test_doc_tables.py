"""The manual's tables are whole."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_row_has_as_many_cells_as_its_heading(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
        heading, *rows = table.replace("\\|", "").splitlines()
        assert [row for row in rows if row.count("|") != heading.count("|")] == []
