"""The short table that opens the page. It is read off the page's own tables, so it cannot drift."""

import re
from typing import NamedTuple

from benchmarks.errors import BenchmarkError
from benchmarks.report import page
from benchmarks.report.tables import table


class Headline(NamedTuple):
    work: str
    against: str
    region: str
    # Finds the rows, by their first cells.
    pattern: str = "Geometric mean"
    column: str = "Ratio"


_ONE_SEARCH = "1 connection(, text filter)?(, Python client)?$"
_HEADLINES = (
    Headline("Loops over single numbers", "Python with NumPy", "loops", "`scalars`"),
    Headline("Loops over small arrays", "Python with NumPy", "loops", "`small_steps`"),
    Headline("Loops over large arrays", "Python with NumPy", "loops", "`big_steps`"),
    Headline("Loops over dicts, sets and heaps", "Python with NumPy", "loops", "`containers`"),
    Headline("Strings, recursion, classes", "Python with NumPy", "loops", "`interpreted`"),
    Headline("Nine whole programs", "The best of NumPy, PyTorch and JAX", "programs"),
    Headline("Single NumPy calls, on random shapes", "NumPy", "sweep", "^All", "Geometric mean"),
    Headline("The five core ops", "The best of NumPy, PyTorch and ONNX Runtime", "kernels"),
    Headline("Other ops", "The better of NumPy and PyTorch", "ops"),
    Headline("Exact search over HTTP, 1 connection", "NumPy in process", "search", _ONE_SEARCH),
    Headline("The same, 64 connections", "NumPy in process", "search", "64 connections$"),
    Headline("Large requests, served", "Triton's Python backend", "served", "binary"),
    Headline("Tiny requests, served", "Triton's Python backend", "served", "inverse 4×4"),
)


def summarize(text: str) -> str:
    rows = [[each.work, each.against, _span(text, each)] for each in _HEADLINES]
    return table(["Work", "Against", "Speed"], rows, text_columns=2)


def _span(text: str, headline: Headline) -> str:
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in page.read_region(text, headline.region).splitlines()
    )
    ratios = [
        float(row[header.index(headline.column)].removesuffix("×"))
        for row in rows
        if re.search(headline.pattern, row[0])
    ]
    if not ratios:
        raise BenchmarkError(f"No row of bench:{headline.region} matches {headline.pattern!r}.")
    ends = (f"{ratio:.{int(ratio < 10)}f}" for ratio in (min(ratios), max(ratios)))
    return " to ".join(dict.fromkeys(ends)) + "×"
