"""The npm package, installed outside the checkout, against real servers."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tensorwire import __version__
from tests.ecosystem.javascript_package import PACKAGE, install_into, run
from tests.server import Server, clean_environment

ROOT = PACKAGE.parent
SUITES = Path(__file__).with_name("javascript")
TSC = ROOT / "build/clients/typescript/node_modules/.bin/tsc"
KEY = "sésame-1234"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    install_into(folder)
    return shutil.copytree(SUITES, folder, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def environment(server):
    with Server(api_keys=KEY) as keyed:
        yield clean_environment(url=server.url) | {"KEYED_URL": keyed.url, "KEY": KEY}


@pytest.mark.parametrize("suite", sorted(path.name for path in SUITES.glob("*.test.mjs")))
def test_in_node(project, environment, suite):
    report = run("node", "--test-reporter=tap", suite, cwd=project, env=environment)
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


@pytest.mark.parametrize("name", ["README.md", "docs/javascript.md"])
def test_the_manuals_examples_run(project, server, name):
    page = (ROOT / name).read_text()
    blocks = re.findall(r"^```js\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    code = "\n".join(blocks).replace("localhost:8000", f"localhost:{server.port}")
    (project / "manual.mjs").write_text(code)
    shown = re.findall(r"console\.log\(.*\); // (.*)", code)
    assert shown
    assert run("node", "manual.mjs", cwd=project).splitlines() == shown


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
