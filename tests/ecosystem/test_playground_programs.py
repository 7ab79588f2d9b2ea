"""The program editor: its examples, its notes on each line, and its errors."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
JOBS = Path(__file__).parents[2] / "examples/programs"


def selected_text(control):
    return control.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")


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
        assert playground.control("program").input_value() == program.rstrip()
        facts = [f"{tensor['dtype']} {tensor['shape']}" for tensor in outputs.values()]
        expect(page.locator("#results .facts")).to_have_text(facts)


def test_each_line_has_its_number_dtype_and_shape_as_you_type(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    playground.control("program").fill("y = x / 2\n\n")
    page.keyboard.type("for i in range(2):\ny = y[None]\n")
    page.keyboard.press("Shift+Home")
    page.keyboard.type("a, b = y[y > 1], x > 2")
    expect(page.locator(".editor .number")).to_have_text(["1", "2", "3", "4", "5"])
    notes = ["float64 [2, 2]", "", "", "float64 [1, 1, 2, 2]", "float64 [?] · bool [2, 2]"]
    expect(page.locator(".line-note")).to_have_text(notes)
    expect(page.locator(".caret-note")).to_have_text("Line 5: a float64 [?] · b bool [2, 2]")
    playground.type_tensor("x", "1 2 3", "float32")
    expect(page.locator(".line-note").first).to_have_text("float32 [3]")


def test_an_error_is_marked_at_its_line_and_column(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    program = playground.control("program")
    program.fill("y = x + 1\n'😀<b>'; z = y + nope\nz")
    assert playground.error_at("program").startswith("Line 2, column 17:")
    expect(page.locator(".faulty .number")).to_have_text("2")
    expect(page.locator(".editor mark")).to_have_text("nope")
    expect(page.locator(".line-note")).to_have_text(["int64 [2, 2]", "", ""])
    expect(page.locator(".editor b")).to_have_count(0)
    playground.run("failed")
    assert selected_text(program) == "nope"

    # Only a run can find this one.
    program.fill("y = x * 0\nz = inv(y)")
    playground.run("failed")
    assert "singular" in playground.error_at("program")
    assert selected_text(program) == "inv"
    program.fill("y = x * 0")
    playground.run()
    expect(page.locator(".faulty")).to_have_count(0)
    assert cells(playground.result("y")) == ["0"] * 4
