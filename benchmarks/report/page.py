"""Reads and rewrites the marked regions of a Markdown page."""

import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks.errors import BenchmarkError


def _find(text: str, name: str) -> re.Match[str]:
    if found := re.search(f"<!-- bench:{name} -->(.*)<!-- /bench:{name} -->", text, re.DOTALL):
        return found
    raise BenchmarkError(f"The page has no region marked bench:{name}.")


def read_region(text: str, name: str) -> str:
    return _find(text, name)[1].strip()


def rewrite(path: Path, regions: Mapping[str, str]) -> None:
    text = path.read_text(encoding="utf-8")
    for name, content in regions.items():
        start, end = _find(text, name).span(1)
        text = f"{text[:start]}\n\n{content}\n\n{text[end:]}"
    path.write_text(text, encoding="utf-8")
