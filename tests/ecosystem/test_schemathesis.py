"""Fuzzes every operation from the spec. The FUZZ_* variables give another or a longer run."""

import os
import re
import subprocess
from pathlib import Path

from tensorwire.api.openapi.paths import FORM_PATH
from tests.server import Server

ROOT = Path(__file__).parents[2]
# Not whether requests are accepted: the server takes shorthand that the schema leaves out, and
# refuses shapes that the schema cannot.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_no_reply_is_a_server_error_or_outside_the_schema(tmp_path):
    with Server(api_keys="key", max_result_bytes=1 << 20, access_log=True) as server:
        paths = server.http.get("/openapi.json").json()["paths"]
        # Its requests go to the two paths that it stands for.
        del paths[FORM_PATH]
        command = [
            ROOT / ".venv-clients/bin/schemathesis",
            "run",
            f"{server.url}/openapi.json",
            "--header=Authorization: Bearer key",
            f"--checks={','.join(CHECKS)}",
            f"--phases={os.environ.get('FUZZ_PHASES', 'examples,fuzzing')}",
            f"--seed={os.environ.get('FUZZ_SEED', 1)}",
            f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 20)}",
            "--generation-database=none",
            "--suppress-health-check=too_slow",
            "--output-truncate=false",
            "--no-color",
        ]
        hooks = ROOT / "openapi/schemathesis_hooks.py"
        environment = os.environ | {"SCHEMATHESIS_HOOKS": str(hooks), "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        lines = server.log_lines()
    for line in lines:
        line["path"] = re.sub(r"^/v1/store/[^/]+", "/v1/store/{name}", line.get("path", ""))
    print(done.stdout, done.stderr)
    assert [line for line in lines if "traceback" in line] == []
    assert done.returncode == 0
    assert paths.keys() - {line["path"] for line in lines} == set()
    # A run whose requests were all refused would prove little. File routes have only random
    # requests, and a few ops, such as cholesky, seldom take a random tensor.
    never_answered = paths.keys() - {line["path"] for line in lines if line.get("status") == 200}
    files = {path for path in paths if path.endswith("/binary")}
    assert never_answered <= files
    assert len(never_answered) < len(files) / 3
