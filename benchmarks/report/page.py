"""Rewrites the marked regions of a Markdown page."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.errors import BenchmarkError


def rewrite(path: Path, regions: Mapping[str, str]) -> None:
    text = path.read_text(encoding="utf-8")
    for name, content in regions.items():
        before, opening, rest = text.partition(f"<!-- bench:{name} -->")
        _, closing, after = rest.partition(f"<!-- /bench:{name} -->")
        if not closing:
            raise BenchmarkError(f"{path} has no region marked bench:{name}.")
        text = f"{before}{opening}\n\n{content}\n\n{closing}{after}"
    path.write_text(text, encoding="utf-8")
