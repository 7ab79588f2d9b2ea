"""The manual's examples in each language run, and print what their comments say."""

import re

import pytest

from tensorwire import __version__
from tests.ecosystem.clients.projects import QUICK_JVM, ROOT
from tests.ecosystem.javascript_package import run

PRINTING = r"(?:console\.log|fmt\.Println|System\.out\.println)\(.*\);? // (.*)"


def _imports_and_statements(code):
    imports = re.findall(r"^import .*\n", code, re.MULTILINE)
    return "".join(dict.fromkeys(imports)), re.sub(r"(?m)^import .*\n", "", code)


def _javascript(code, project):
    (project / "manual.mjs").write_text(code)
    return run("node", "manual.mjs", cwd=project)


def _go(code, project):
    imports, statements = _imports_and_statements(code)
    used = set(re.findall(r"\b(context|errors|fmt|log|time)\.[A-Z]", statements))
    imports += "".join(f'import "{package}"\n' for package in used)
    (project / "manual.go").write_text(f"package main\n{imports}func main() {{\n{statements}}}\n")
    return run("go", "run", "manual.go", cwd=project)


def _java(code, project):
    imports, statements = _imports_and_statements(code)
    imports += "".join(f"import java.{package}.*;\n" for package in ("nio.file", "time", "util"))
    main = f"public static void main(String[] args) {{\n{statements}}}"
    (project / "Manual.java").write_text(f"{imports}class Manual {{ {main} }}\n")
    return run("java", *QUICK_JVM, "-cp", "tensorwire.jar", "Manual.java", cwd=project)


RUNNERS = {"javascript": ("js", _javascript), "go": ("go", _go), "java": ("java", _java)}


def _code(page, language):
    pattern = rf"^```{RUNNERS[language][0]}\n(.*?)^```"
    return "\n".join(re.findall(pattern, (ROOT / page).read_text(), re.MULTILINE | re.DOTALL))


PAGES = [(language, f"docs/{language}.md") for language in RUNNERS]
PAGES += [(language, "README.md") for language in RUNNERS if _code("README.md", language)]


@pytest.mark.parametrize(("language", "page"), PAGES)
def test_examples(language, page, installed, server):
    project, _ = installed(language)
    code = _code(page, language).replace("localhost:8000", f"localhost:{server.port}")
    shown = re.findall(PRINTING, code)
    assert shown
    assert RUNNERS[language][1](code, project).splitlines() == shown


def test_the_pom_has_the_version_and_no_dependency():
    pom = (ROOT / "java/pom.xml").read_text()
    assert re.findall(r"<version>(.*?)<", pom) == [__version__]
    assert "<dependency>" not in pom


def test_go_and_java_read_their_own_kinds_of_values(installed):
    run("go", "test", "-count=1", ".", cwd=ROOT / "go")
    assert run("gofmt", "-l", ".", cwd=ROOT / "go") == ""
    project, _ = installed("java")
    run("java", *QUICK_JVM, "-ea", "-cp", "tensorwire.jar:.", "TensorChecks", cwd=project)
