"""The npm package, packed and installed as a user would have it."""

import subprocess
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "javascript"


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    return done.stdout


def install_into(project):
    (project / "package.json").write_text("{}")
    archive = run("npm", "pack", "--silent", PACKAGE, cwd=project).strip()
    run("npm", "install", "--offline", "--no-audit", f"./{archive}", cwd=project)
