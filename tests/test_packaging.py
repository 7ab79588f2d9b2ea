"""The wheel, installed outside the checkout."""

import subprocess
import sys
from pathlib import Path

from tests.server import Server

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_everything_and_serves(tmp_path):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT], check=True)

    def files(package):
        return {
            p.relative_to(package) for p in package.rglob("*.*") if "__pycache__" not in p.parts
        }

    folders = ["examples/programs", "javascript/src"]
    shipped = {
        "shipped" / Path(folder, file) for folder in folders for file in files(ROOT / folder)
    }
    assert files(tmp_path / "tensorwire") == files(ROOT / "service/tensorwire") | shipped
    environment = {"PYTHONPATH": str(tmp_path)}
    where = [sys.executable, "-c", "import tensorwire; print(tensorwire.__file__)"]
    assert str(tmp_path) in subprocess.check_output(where, env=environment, text=True)
    with Server(command=[tmp_path / "bin/tensorwire"], env=environment) as server:
        assert server.http.post("/v1/ops/inverse", json={"x": [[4]]}).json()["result"]["data"] == [
            [0.25]
        ]
        assert server.http.get("/").status_code == server.http.get("/docs").status_code == 200
        assert server.http.get("/static/javascript/index.js").status_code == 200
        assert "pca" in [job["name"] for job in server.http.get("/static/programs.json").json()]
