"""The table of allowed names is that of the pinned NumPy and SciPy."""

import json
import subprocess
import sys

from tensorwire.library_host import names, survey


def test_the_table_is_up_to_date():
    """In a new process, since the classes that are found depend on what has been imported."""
    script = f"import json, {survey.__name__} as it; print(json.dumps(it.survey()))"
    found = subprocess.check_output([sys.executable, "-W", "ignore", "-c", script])
    assert json.loads(found) == json.loads(names.TABLE_FILE.read_text())
