"""The copied code is run, and must give the very bits that were asked for."""

import base64
import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from tests.ecosystem.playground_page import Playground
from tests.server import clean_environment
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]

RUNNERS = {
    "curl": ("sh", "call.sh"),
    "Python": (sys.executable, "call.py"),
    "JavaScript": ("node", "call.mjs"),
}
# Added to the Python snippet, so that its arrays can be compared with the others' replies.
PYTHON_REPORT = """
import base64, json
arrays = result if isinstance(result, dict) else {"result": result}
with open("reply.json", "w") as file:
    json.dump({name: {"dtype": a.dtype.name, "shape": a.shape,
                      "base64": base64.b64encode(a.tobytes()).decode()}
               for name, a in arrays.items()}, file)
"""
AWKWARD_NAME = 'it\'s "$HOME" `id` ${x} \\n $& ! é😀'


def bits(array):
    return array.dtype.name, array.shape, array.tobytes()


def reply_bits(tensor):
    dtype = np.dtype(tensor["dtype"])
    if "base64" in tensor:
        array = np.frombuffer(base64.b64decode(tensor["base64"]), dtype)
    else:
        values = np.array(tensor["data"], object).ravel()
        array = np.array([float(v) if isinstance(v, str) else v for v in values], dtype)
    return bits(array.reshape(tensor["shape"]))


def check_snippets(playground, folder, expected, **settings):
    snippets = {language: playground.copy(language) for language in RUNNERS}
    for language, (program, file_name) in RUNNERS.items():
        report = PYTHON_REPORT if language == "Python" else ""
        (folder / file_name).write_text(snippets[language] + report)
        saved = folder / "reply.json"
        saved.unlink(missing_ok=True)
        environment = clean_environment(**settings) | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(
            [program, file_name], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        reply = json.loads(saved.read_text() if saved.exists() else done.stdout)
        assert "code" not in reply, reply
        found = {name: reply_bits(tensor) for name, tensor in reply.get("outputs", reply).items()}
        assert found == {name: bits(array) for name, array in expected.items()}, language
    return snippets


def test_a_pipeline_with_awkward_names_and_values(playground, tmp_path):
    playground.choose("pipeline/gram_inverse")
    tensors = {
        AWKWARD_NAME: ("[18446744073709551615,\n 9007199254740993.0]", "uint64", None),
        "halves": ('[0.1, -0, NaN, "-inf", 1e30]', "bfloat16", None),
        # Just above a midpoint, which reading it as float64 first would round down.
        "near": ("1.00000005960464477539062500001", "float32", None),
        "flags": ("[true, false]", "bool", "2, 1"),
        "empty": ("[]", "int8", "0, 3"),
    }
    playground.control("Remove a").click()
    for name, (values, dtype, shape) in tensors.items():
        playground.page.get_by_role("button", name="Add a tensor").click()
        playground.control("Input name").last.fill(name)
        playground.type_tensor(name, values, dtype, shape)
    step = {"id": "top", "op": "max", "x": AWKWARD_NAME, "keepdims": True, "axes": None}
    playground.control("steps").fill(json.dumps([step], indent=1))
    playground.control("outputs").fill(json.dumps(["top", *tensors], ensure_ascii=False))
    expected = {
        "top": np.array([2**64 - 1], np.uint64),
        AWKWARD_NAME: np.array([2**64 - 1, 2**53 + 1], np.uint64),
        "halves": np.array([0.1, -0.0, np.nan, -np.inf, 1e30], ml_dtypes.bfloat16),
        "near": np.array(1 + 2**-23, np.float32),
        "flags": np.array([[True], [False]]),
        "empty": np.zeros((0, 3), np.int8),
    }
    check_snippets(playground, tmp_path, expected)


def test_the_key_comes_from_the_environment(page, keyed_server, tmp_path):
    playground = Playground(page)
    page.goto(f"{keyed_server.url}/#pad")
    playground.enter_key("plain-key")
    playground.wait_for("done")
    playground.control("value").fill("-Infinity")
    x = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    expected = {"result": np.pad(x, [(1, 0), (0, 2)], constant_values=-np.inf)}
    snippets = check_snippets(playground, tmp_path, expected, api_key="plain-key")
    assert not any("plain-key" in snippet for snippet in snippets.values())


@pytest.mark.parametrize("columns", [3, 30_000])
def test_files_go_inline_or_in_a_saved_request(playground, tmp_path, columns):
    array = np.asfortranarray(np.arange(2 * columns).reshape(2, columns).astype(">f4"))
    file_name = f"{AWKWARD_NAME}.npy"
    np.save(tmp_path / file_name, array)
    playground.choose("concat")
    playground.pick_file("tensors[0]", npy_bytes(array), file_name)
    playground.run()
    save = playground.page.get_by_role("button", name="Save request.json")
    assert save.is_visible() == (columns > 3)
    if columns > 3:
        with playground.page.expect_download() as download:
            save.click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    expected = np.concatenate([array, [[5], [6]]], axis=1).astype(np.float32)
    check_snippets(playground, tmp_path, {"result": expected})
