"""The program editor: its examples, its notes on each line, and its errors."""

import json
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
JOBS = Path(__file__).parents[2] / "examples/programs"


def test_it_opens_on_a_program_and_runs_every_worked_job(page, server):
    playground = Playground(page).open(server.url)
    expect(playground.control("program")).to_be_in_viewport()
    expect(playground.result("scores")).to_be_in_viewport()
    samples = sorted(JOBS.glob("*.json"))
    expect(page.locator("#choice option")).to_have_text(["blank", *(p.stem for p in samples)])
    for sample in samples:
        program = sample.with_suffix(".py").read_text()
        request = {"program": program, "inputs": json.loads(sample.read_text())}
        outputs = server.http.post("/v1/evaluate", json=request).json()["outputs"]
        playground.choose(f"program/{sample.stem}")
        assert playground.editor()["text"] == program.rstrip()
        facts = [f"{tensor['dtype']} {tensor['shape']}" for tensor in outputs.values()]
        expect(page.locator("#results .facts")).to_have_text(facts)


def test_each_line_has_its_number_dtype_and_shape_as_you_type(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    playground.write("y = x / 2\n\n")
    page.keyboard.type("for i in range(2):\ny = y[None]\n")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("a, b = y[y > 1], x > 2")
    assert playground.editor()["text"].endswith("(2):\n    y = y[None]\na, b = y[y > 1], x > 2")
    expect(page.locator(".tok-keyword")).to_have_text(["for", "in", "None"])
    notes = ["float64 [2, 2]", "float64 [1, 1, 2, 2]", "float64 [?] · bool [2, 2]"]
    expect(page.locator(".line-note")).to_have_text(notes)
    expect(page.locator(".caret-note")).to_have_text("Line 5: a float64 [?] · b bool [2, 2]")
    playground.type_tensor("x", "1 2 3", "float32")
    expect(page.locator(".line-note").first).to_have_text("float32 [3]")


def test_an_error_is_marked_at_its_line_and_column(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    playground.write("y = x + 1\n'😀<b>'; z = y + nope\nz")
    assert playground.error_at("program").startswith("Line 2, column 17:")
    expect(page.locator(".faulty")).to_contain_text("z = y + nope")
    expect(page.locator(".editor mark")).to_have_text("nope")
    expect(page.locator(".line-note")).to_have_text(["int64 [2, 2]"])
    expect(page.locator(".editor b")).to_have_count(0)
    playground.run("failed")
    assert playground.editor()["selected"] == "nope"

    # Only a run can find this one.
    playground.write("y = x * 0\nz = inv(y)")
    playground.run("failed")
    assert "singular" in playground.error_at("program")
    assert playground.editor()["selected"] == "inv"
    playground.write("y = x * 0")
    playground.run()
    expect(page.locator(".faulty")).to_have_count(0)
    assert cells(playground.result("y")) == ["0"] * 4

    playground.type_tensor("x", "[[1, 2, 3], [4, 5, 6]]")
    playground.write("x - x.mean(axis=1)")
    expect(page.locator(".program .error")).to_contain_text("keepdims=True")


def test_a_valid_program_is_not_marked_although_its_plan_fails(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    playground.pick_file("x", npy_bytes(np.arange(100) % 3))
    busy = {"status": 503, "json": {"code": "OVERLOADED", "detail": "", "context": {"line": 1}}}
    page.route("**/v1/plan", lambda route: route.fulfill(**busy), times=1)
    with page.expect_response(lambda reply: reply.status == 503):
        playground.write("x + 0")
    for lines in (
        ["np.bincount(x)"],
        ["segment_sum(x, x)"],
        ["np.zeros(x.max()) + np.ones(2)"],
        ["np.repeat(x, x).reshape(9, 11)"],
        ["np.unique(x) @ np.ones(3)"],
        [
            "if x.sum() < 0:",
            "    nope",
            "try:",
            "    x @ np.ones(2)",
            "except ValueError: pass",
            "x",
        ],
    ):
        with page.expect_response("**/v1/plan") as reply:
            playground.write("\n".join(["y = -x", *lines]))
        reply.value.finished()
        expect(page.locator(".line-note").first).to_have_text("int64 [100]")
        expect(page.locator(".faulty, [aria-invalid=true]")).to_have_count(0)
        playground.run()


def test_a_module_is_pasted_or_dropped_and_what_it_prints_is_shown(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    module = "".join(f"def f{i}(x):\n    return x + {i}\n\n" for i in range(300))
    playground.write(module + "print('<b>', f299(1))\nf7(x)")
    playground.run()
    expect(playground.control("Messages")).to_have_text("<b> 300")
    assert cells(playground.result()) == ["8", "9", "10", "11"]

    playground.drop(playground.control("program"), "job.py", b"print('so far')\nassert not x.any()")
    expect(playground.control("program")).to_contain_text("so far")
    playground.run("failed")
    expect(playground.control("Messages")).to_have_text("so far")
    page.keyboard.press("Control+Z")
    assert playground.editor()["text"].startswith(module)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(playground.control("outputs")).to_be_focused()
