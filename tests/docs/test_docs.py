"""The manual's examples run, give the output shown, and its generated parts are fresh."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs import reference
from tensorwire.settings import Settings
from tests.server import Server, clean_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```json\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
SHELL = """
printed = __import__("subprocess").check_output(["bash", "-euo", "pipefail", "-c", {code!r}])
assert {shown!r} is None or __import__("json").loads(printed) == {shown!r}, printed
"""


def program(page, address):
    """A page's blocks in order, as one Python program."""
    parts = []
    for language, code, shown in BLOCK.findall(page.read_text().replace("localhost:8000", address)):
        if language == "python":
            parts.append(code)
        elif language == "sh":
            parts.append(SHELL.format(code=code, shown=json.loads(shown or "null")))
    return "\n".join(parts)


@pytest.fixture(scope="module")
def server():
    """Its own, since the entries that the manual stores would get in other tests' way."""
    with Server() as running:
        yield running
        assert '"code":"INTERNAL"' not in running.log, running.log[-4000:]


@pytest.mark.parametrize("page", [p for p in PAGES if program(p, "")], ids=lambda page: page.name)
def test_examples(server, page, tmp_path):
    env = clean_environment(url=server.url)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    code = program(page, f"localhost:{server.port}")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_generated_pages_are_fresh():
    for page, text in reference.pages().items():
        assert page.read_text() == text, f"{page.name} is stale; run `make generate`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []
