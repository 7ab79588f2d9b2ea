"""The copied code is run, and must give the very bits that were asked for."""

import base64
import io
import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from tests.ecosystem.javascript_package import install_into
from tests.ecosystem.playground_page import Playground
from tests.media import wav_bytes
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
JAVASCRIPT_REPORT = """
const tensors = Object.entries("dtype" in result ? { result } : result);
const text = (value) => (Object.is(value, -0) ? "-0" : String(value));
const reply = tensors.map(([name, t]) => [name, { ...t, data: Array.from(t.data, text) }]);
(await import("node:fs")).writeFileSync("reply.json", JSON.stringify(Object.fromEntries(reply)));
"""
REPORTS = {"curl": "", "Python": PYTHON_REPORT, "JavaScript": JAVASCRIPT_REPORT}
AWKWARD_NAME = 'it\'s "$HOME" `id` ${x} \\n $& ! é😀'


def bits(array):
    return array.dtype.name, array.shape, array.tobytes()


def reply_bits(tensor):
    dtype = np.dtype(tensor["dtype"])
    if "base64" in tensor:
        array = np.frombuffer(base64.b64decode(tensor["base64"]), dtype)
    else:
        values = np.array(tensor["data"], object).ravel()
        array = np.array([*map(int if dtype.kind in "iub" else float, values)], dtype)
    return bits(array.reshape(tensor["shape"]))


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    install_into(project := tmp_path_factory.mktemp("project"))
    return project


@pytest.fixture
def folder(node_project, tmp_path):
    (tmp_path / "node_modules").symlink_to(node_project / "node_modules")
    return tmp_path


def bits_in_reply(folder, printed):
    """Whichever way the code gave its result, which is then cleared away."""
    saved = next((p for p in folder.iterdir() if p.stem in ("reply", "result", "outputs")), None)
    content = saved.read_bytes() if saved else printed.encode()
    if saved:
        saved.unlink()
    if content.startswith(b"{"):
        reply = json.loads(content)
        assert "code" not in reply, reply
        return {name: reply_bits(tensor) for name, tensor in reply.get("outputs", reply).items()}
    if saved.suffix == ".safetensors":
        return {name: bits(array) for name, array in safetensors.numpy.load(content).items()}
    loaded = np.load(io.BytesIO(content))
    arrays = {"result": loaded} if saved.suffix == ".npy" else loaded
    return {name: bits(array) for name, array in arrays.items()}


def check_snippets(playground, folder, expected, **settings):
    snippets = {}
    for language, (program, file_name) in RUNNERS.items():
        snippets[language] = playground.copy(language)
        if (save := playground.page.locator("#download")).is_visible():
            playground.download(save.inner_text(), folder)
        (folder / file_name).write_text(snippets[language] + REPORTS[language])
        environment = clean_environment(**settings) | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(
            [program, file_name], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr + snippets[language]
        found = bits_in_reply(folder, done.stdout)
        assert found == {name: bits(array) for name, array in expected.items()}, language
    return snippets


def test_a_pipeline_with_awkward_names_and_values(playground, folder):
    playground.choose("pipeline/gram_inverse")
    tensors = {
        AWKWARD_NAME: ("[18446744073709551615,\n 9007199254740993.0]", "uint64", None),
        "halves": ('[0.1, -0, NaN, "-inf", 1e30]', "bfloat16", None),
        # Just above a midpoint, which reading it as float64 first would round down.
        "near": ("1.00000005960464477539062500001", "float32", None),
        "flags": ("[true, false]", "bool", "2, 1"),
        "whole": ("[1., 2.]", "", None),
        "empty": ("[]", "int8", "0, 3"),
    }
    playground.control("Remove a").click()
    for name, (values, dtype, shape) in tensors.items():
        playground.page.get_by_role("button", name="Add an input").click()
        playground.control("Input name").last.fill(name)
        playground.type_tensor(name, values, dtype, shape)
    step = {"id": "top", "op": "max", "x": AWKWARD_NAME, "keepdims": True, "axes": None}
    playground.write(json.dumps([step], indent=1), "steps")
    playground.control("outputs").fill(json.dumps(["top", *tensors], ensure_ascii=False))
    expected = {
        "top": np.array([2**64 - 1], np.uint64),
        AWKWARD_NAME: np.array([2**64 - 1, 2**53 + 1], np.uint64),
        "halves": np.array([0.1, -0.0, np.nan, -np.inf, 1e30], ml_dtypes.bfloat16),
        "near": np.array(1 + 2**-23, np.float32),
        "flags": np.array([[True], [False]]),
        "whole": np.array([1.0, 2.0]),
        "empty": np.zeros((0, 3), np.int8),
    }
    check_snippets(playground, folder, expected)


def test_the_key_comes_from_the_environment(page, keyed_server, folder):
    playground = Playground(page)
    page.goto(f"{keyed_server.url}/#pad")
    playground.enter_key("plain-key")
    playground.wait_for("done")
    playground.control("x dtype").select_option("float32")
    playground.control("value").fill("-Infinity")
    x = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    expected = {"result": np.pad(x, [(1, 0), (0, 2)], constant_values=-np.inf)}
    snippets = check_snippets(playground, folder, expected, api_key="plain-key")
    assert not any("plain-key" in snippet for snippet in snippets.values())


def test_an_op_with_a_file(playground, folder):
    array = np.asfortranarray(np.arange(6).reshape(2, 3).astype(">f4"))
    file_name = f"{AWKWARD_NAME};,.npy"
    np.save(folder / file_name, array)
    playground.choose("concat")
    playground.pick_file("tensors[0]", npy_bytes(array), file_name)
    expected = np.concatenate([array, [[5], [6]]], axis=1).astype(np.float32)
    check_snippets(playground, folder, {"result": expected})


def test_a_program_with_a_tensor_from_an_archive(playground, folder):
    np.savez(folder / "two.npz", first=np.int16([1, 2]), second=np.int16([3]))
    playground.choose("program/blank")
    playground.write(f'"""Doc; it\'s."""\ny = x * k\nz = -y  # {AWKWARD_NAME}')
    playground.field("x").locator("[type=file]").set_input_files(folder / "two.npz")
    playground.button("Add an input").click()
    playground.page.keyboard.type("k")
    playground.type_tensor("k", "3")
    playground.control("outputs").fill("z, y")
    check_snippets(playground, folder, {"z": np.int16([-3, -6]), "y": np.int16([3, 6])})


def test_a_program_with_many_typed_values(playground, folder):
    playground.choose("program/blank")
    playground.write('"""Adds up."""\nx.sum()')
    playground.type_tensor("x", " ".join(map(str, range(4000))))
    snippets = check_snippets(playground, folder, {"result": np.int64(sum(range(4000)))})
    assert "@request.json" in snippets["curl"]


def test_an_entrys_program_with_sound_and_text(page, server, folder):
    entry = {
        "tensors": {"w": {"dtype": "float32", "data": [2]}},
        "program": "w * a * a_rate * len(s)",
    }
    server.http.put("/v1/store/sound", json=entry).raise_for_status()
    (folder / "a.wav").write_bytes(wav_bytes(np.int16([16384]).tobytes(), rate=8))
    playground = Playground(page)
    page.goto(f"{server.url}/#entry/sound")
    playground.control("Remove a_rate").click()
    playground.field("a").locator("[type=file]").set_input_files(folder / "a.wav")
    playground.type_tensor("s", '["é", "true", "it\'s"]')
    check_snippets(playground, folder, {"result": np.float32([[24]])})
