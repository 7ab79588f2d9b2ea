"""The npm package, installed outside the checkout, against real servers."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tensorwire import __version__
from tests.ecosystem.javascript_package import PACKAGE, run
from tests.server import clean_environment

ROOT = PACKAGE.parent
SUITES = Path(__file__).with_name("javascript")
TSC = ROOT / "build/clients/typescript/node_modules/.bin/tsc"


@pytest.fixture(scope="module")
def project(installed):
    return shutil.copytree(SUITES, installed("javascript")[0], dirs_exist_ok=True)


@pytest.mark.parametrize("suite", sorted(path.name for path in SUITES.glob("*.test.mjs")))
def test_in_node(project, server, suite):
    environment = clean_environment(url=server.url)
    report = run("node", "--test-reporter=tap", suite, cwd=project, env=environment)
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


def test_the_manuals_install_command_works_and_so_does_require(tmp_path):
    command = re.search(r"^npm install .*", (ROOT / "docs/javascript.md").read_text(), re.MULTILINE)
    words = [word.replace("path/to/tensorwire", str(ROOT)) for word in command[0].split()]
    (tmp_path / "package.json").write_text("{}")
    run(*words, "--offline", "--no-audit", cwd=tmp_path)
    # Node before 20.19 cannot require an ES module, and says to use import().
    code = """try { console.log(require("tensorwire").Tensorwire.name) }
              catch (error) { console.log(error.code) }"""
    assert run("node", "-e", code, cwd=tmp_path).strip() in ("Tensorwire", "ERR_REQUIRE_ESM")
    manifest = json.loads((tmp_path / "node_modules/tensorwire/package.json").read_text())
    assert manifest["version"] == __version__
    assert not [key for key in manifest if "dependencies" in key.lower()]


def test_the_types_fit_the_source_and_its_users(project, server):
    run(TSC, "--project", PACKAGE, cwd=project)
    # The results of each op are declared by hand, so they are held to the server's.
    several = [op for op in server.http.get("/v1/ops").json()["ops"] if len(op["outputs"]) > 1]
    with (project / "usage.mts").open("a") as usage:
        for op in several:
            for name in op["outputs"]:
                usage.write(f'(await service.run("{op["name"]}")).{name} satisfies Tensor;\n')
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"]
    run(TSC, *options, "--skipDefaultLibCheck", "usage.mts", cwd=project)
