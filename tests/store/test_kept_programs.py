"""Which program an entry has after a PUT, in every form that a PUT can take."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tensorwire.api.openapi.document import specification_text
from tests.support import assert_problem, npy_bytes

AT, OLD, NEW = "/v1/store/renewed", "w + 1", "w + 2"
LONG = "# Past what a URL holds.\n" * 1500 + NEW
NPY = npy_bytes(np.ones(2))


def file_of(**metadata):
    return safetensors.numpy.save({"w": np.ones(2)}, metadata or None)


def form(file, part="inputs", **texts):
    return {"files": {part: ("w.npy", file)}, "data": texts}


@pytest.fixture
def http(server):
    assert server.http.put(AT, json={"tensors": {"w": 0}, "program": OLD}).is_success
    return server.http


def program_after(http, route, **request):
    reply = http.put(AT + route, **request)
    assert reply.is_success, reply.text
    assert reply.json() == http.get(AT).json()
    return reply.json()["program"]


@pytest.mark.parametrize(
    ("route", "put", "program"),
    [
        ("", {"json": {"tensors": {"w": 1}}}, OLD),
        ("", {"json": {"tensors": {"w": 1}}, "headers": {"if-match": "*"}}, OLD),
        ("", {"json": {"tensors": {"w": 1}, "program": NEW}}, NEW),
        ("", {"json": {"tensors": {"w": 1}, "program": None}}, None),
        ("/program", {"json": {"program": ""}}, None),
        ("/binary", {"content": NPY}, OLD),
        ("/binary", {"content": NPY, "params": {"program": NEW}}, NEW),
        ("/binary?program=", {"content": NPY}, None),
        ("/binary", {"content": file_of()}, OLD),
        ("/binary", {"content": file_of(program=NEW)}, NEW),
        ("/binary", {"content": file_of(program="")}, None),
        ("/binary?program=", {"content": file_of(program=NEW)}, None),
        ("/binary", form(NPY), OLD),
        ("/binary", form(file_of()), OLD),
        ("/binary", form(NPY, program=LONG), LONG),
        ("/binary", form(NPY, program=""), None),
        ("/binary", form(file_of(program=NEW)), NEW),
        ("/binary", form(file_of(program="w"), program=NEW), NEW),
        ("/binary", form(file_of(program=NEW), part="w"), OLD),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_put_keeps_replaces_or_removes(http, route, put, program):
    assert program_after(http, route, **put) == program


@pytest.mark.parametrize("program", [NEW, None])
@pytest.mark.parametrize("send", [lambda file: {"content": file}, form])
def test_a_download_restores_its_program_or_none(http, program, send):
    http.put("/v1/store/backed-up", json={"tensors": {"w": 5}, "program": program})
    download = http.get("/v1/store/backed-up/binary").content
    assert program_after(http, "/binary", **send(download)) == program


@pytest.mark.parametrize("name", ["key", "columns", "example", "seed"])
def test_a_file_of_tensors_is_one_though_its_part_has_the_name_of_a_field(http, name):
    ran = http.post(f"{AT}/evaluate/binary?encoding=flat", **form(NPY, name, program=f"{name} + w"))
    assert ran.json()["outputs"]["result"]["data"] == [1, 1]
    stored = http.put(f"{AT}/binary", **form(NPY, name)).json()
    assert ([*stored["tensors"]], stored["key"], stored["has_example"]) == ([name], None, False)


def test_a_deleted_entry_leaves_no_program(http):
    http.delete(AT)
    assert program_after(http, "", json={"tensors": {"w": 1}}) is None


def test_a_form_that_is_unclear_is_refused(http):
    other = safetensors.numpy.save({"b": np.ones(1)}, {"program": "b"})
    files = [("inputs", file_of(program=NEW)), ("inputs", other)]
    assert_problem(http.put(f"{AT}/binary", files=files), 422, "INVALID_REQUEST", "different")
    later = http.put(f"{AT}/binary", **form(file_of(tensorwire_format="2")))
    assert_problem(later, 415, "UNSUPPORTED_MEDIA_TYPE", "in format 2")
    assert http.get(AT).json()["program"] == OLD


def test_the_specs_examples_touch_no_entry_that_the_manual_makes():
    names = {
        parameter["example"]
        for path, operations in json.loads(specification_text())["paths"].items()
        if path.startswith("/v1/store/")
        for operation in operations.values()
        for parameter in operation["parameters"]
        if parameter["in"] == "path"
    }
    assert names == {"openapi-example"}
    root = Path(__file__).parents[2]
    for page in (root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/*.py")):
        assert not re.search("""(store/|put |["'])openapi-example""", page.read_text()), page
