"""A user's project in each language, with the client installed as its page of the manual says."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.ecosystem.javascript_package import install_into, run

ROOT = Path(__file__).parents[3]
DRIVERS = Path(__file__).with_name("drivers")
# These JVMs end too soon to gain from the optimising compiler.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
JAVAC = [
    "javac",
    *[f"-J{flag}" for flag in QUICK_JVM],
    "-encoding",
    "UTF-8",
    "-Xlint:all",
    "-Werror",
]


def _follow_the_manual(language, project):
    """Runs the page's first `bash` block on a copy of the client."""
    clone = project.with_name(f"{project.name}-clone")
    shutil.copytree(ROOT / language, clone / language)
    page = (ROOT / f"docs/{language}.md").read_text()
    commands = re.search(r"^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    environment = os.environ | {"GOPROXY": "off", "JAVA_TOOL_OPTIONS": " ".join(QUICK_JVM)}
    script = commands.replace("path/to/tensorwire", str(clone))
    run("bash", "-euc", script, cwd=project, env=environment)


def _python(project):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    run(sys.executable, "-m", "pip", "install", *options, "--target", ".", ROOT, cwd=project)
    # A script's own folder comes first on its path.
    return [sys.executable, shutil.copy(DRIVERS / "driver.py", project)]


def _javascript(project):
    install_into(project)
    return ["node", shutil.copy(DRIVERS / "driver.mjs", project)]


def _go(project):
    run("go", "mod", "init", "example.com/project", cwd=project)
    _follow_the_manual("go", project)
    shutil.copy(DRIVERS / "driver.go", project)
    run("go", "build", "-o", "driver", "driver.go", cwd=project)
    return [project / "driver"]


def _java(project):
    _follow_the_manual("java", project)
    checks = Path(__file__).with_name("TensorChecks.java")
    run(*JAVAC, "-cp", "tensorwire.jar", "-d", ".", *DRIVERS.glob("*.java"), checks, cwd=project)
    return ["java", *QUICK_JVM, "-cp", f"{project}/tensorwire.jar:{project}", "Driver"]


# Each fills a folder, and gives the command of its driver.
INSTALLERS = {"python": _python, "javascript": _javascript, "go": _go, "java": _java}
