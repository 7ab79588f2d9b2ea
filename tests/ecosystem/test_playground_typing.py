"""What people type and paste is read as they mean it, and is not lost."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells, exact_cells
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]

MATRIX = "[[4, 7], [2, 6]]"
READINGS = {
    "[[4, 7,],\n [2, 6],]": MATRIX,
    "[[4 7]\n [2 6]]": MATRIX,
    "[4, 7]\n[2, 6]": MATRIX,
    "((4, 7), (2, 6))": MATRIX,
    "array([[4, 7],\n       [2, 6]])": MATRIX,
    "[[1. 2.]\n [3. 4.]]": "[[1.0, 2.0], [3.0, 4.0]]",
    "[ 1.e-03 -inf  nan]": "[1.0e-03, -Infinity, NaN]",
    "[np.float64(0.5), np.nan]": "[0.5, NaN]",
    "tensor([True, False], dtype=torch.bool)": "[true, false]",
    ".5": "0.5",
}
REFUSALS = {
    "": "there are no values",
    "[[1, 2], [3, 4]": "add the missing “]”",
    "[1, 2]]": "has no partner",
    "[1,, 2]": "a value is missing",
    "[1,5 2,5]": "by commas or by spaces, not both",
    "[1 2; 3 4]": "each row in square brackets",
    "[1 - 2]": "is not a number",
    "[0 1 ... 9]": "leaves out values",
    "[1.+2.j]": "[real, imaginary]",
    "1e400": "too large for any float",
    "array([1], order='F')": "only dtype and shape",
    "[" * 100: "nested too deeply",
}
PARSE_ALL = """async texts => {
    const { parseValues } = await import("./static/playground/values.js");
    const read = async text => parseValues(text).text;
    return Promise.all(texts.map(text => read(text).catch(error => error.message)));
}"""


def test_the_ways_of_writing_numbers(playground):
    assert playground.page.evaluate(PARSE_ALL, [*READINGS]) == [*READINGS.values()]
    messages = playground.page.evaluate(PARSE_ALL, [*REFUSALS])
    for message, wanted in zip(messages, REFUSALS.values(), strict=True):
        assert wanted in message

    for pasted, facts in [
        ("4\t7\n2\t6", "int64 [2, 2]"),
        ("[[4. 7.]\n [2. 6.]]", "float64 [2, 2]"),
        ("np.array([[4., 7.], [2., 6.]], dtype=float16)", "float16 [2, 2]"),
    ]:
        playground.type_tensor("x", pasted)
        playground.run()
        expect(playground.result()).to_contain_text(facts)
        assert cells(playground.result()) == ["4", "2", "7", "6"]
    playground.control("x dtype").select_option("int8")
    assert "The values say float16" in playground.error_at("x values")


def test_a_pasted_table_is_read_by_the_server(playground):
    summary = playground.field("x").locator(".typing .summary")
    playground.type_tensor("x", "% change\t#\n1,5\t\u22122\n\n5e1\t+3\n9007199254740993\t4")
    playground.run()
    expect(summary).to_have_text("Read as 3 rows, 2 columns; a header and one empty row skipped.")
    assert exact_cells(playground.result())[:2] == ["1.5", "50"]
    expect(playground.field("x").locator(".note")).to_contain_text("rounds 9007199254740993")
    for pasted, said in [
        ("1,200\n3,450\n2,800", "may be one number or two"),
        ("1\n\n3", "nothing in row 2"),
        ("2020\t2021\n1.5\t2", "years in row 1"),
        ("NA\tNA\n1\t2", "'NA' in cell A1"),
        ("1e400 1", "too large for any float"),
    ]:
        playground.type_tensor("x", pasted)
        playground.run("failed")
        assert said in playground.error_at("x values")
        expect(summary).to_be_hidden()


def test_text_is_typed_and_shown(playground):
    playground.type_tensor("x", '["é <b>", "007"]')
    playground.run()
    expect(playground.result()).to_contain_text("string [2]")
    assert cells(playground.result()) == ['"é <b>"', '"007"']


def test_ids_need_no_brackets(playground):
    playground.choose("segment_sum")
    playground.type_tensor("x", "1 2 4")
    playground.type_tensor("segment_ids", "2,0,2")
    playground.control("num_segments").fill("")
    playground.run()
    assert cells(playground.result()) == ["2", "0", "5"]


def test_a_whole_number_is_exact_or_said_to_be_rounded(playground):
    note = playground.field("x").locator(".note")
    playground.type_tensor("x", "9007199254740993")
    playground.run()
    assert cells(playground.result()) == ["9007199254740993"]
    expect(note).to_be_hidden()
    for values, dtype in [("9007199254740993, 0.5", ""), ("9007199254740993", "float32")]:
        playground.type_tensor("x", values, dtype)
        playground.run()
        assert exact_cells(playground.result())[0] == "9007199254740992"
        expect(note).to_contain_text("rounds 9007199254740993 to 9007199254740992")


def test_work_outlasts_a_reload_back_the_reference_and_reset(page, server):
    playground = Playground(page).open(server.url, "pipeline/gram_inverse")
    playground.type_tensor("a", "5 6")
    playground.write('[{"id": "mine", "op": "negative", "x": "a"}]', "steps")

    def check_it_is_there():
        expect(playground.result("mine").locator("td")).to_have_text(["-5", "-6"])

    page.reload()
    check_it_is_there()
    playground.choose("program/pca")
    page.go_back()
    check_it_is_there()
    # Swagger UI takes seconds to start, and plays no part in this.
    empty = {"body": "", "content_type": "text/javascript"}
    page.route(re.compile(r"(docs|bundle)\.js"), lambda route: route.fulfill(**empty))
    page.get_by_role("link", name="API reference").click()
    page.get_by_role("link", name="Back to the playground").click()
    check_it_is_there()
    playground.button("Reset example").dblclick()
    expect(playground.result("inv")).to_be_visible()
    playground.type_tensor("a", "[[2]]")
    page.reload()
    playground.button("Undo reset").click()
    check_it_is_there()
    playground.button("Undo reset").click()
    expect(playground.result("inv").locator("td")).to_have_text(["0.25"])


def test_a_reload_returns_to_the_program_that_was_open(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    playground.write("-x")
    playground.choose("sum")
    page.reload()
    page.get_by_role("radio", name="Program").check()
    expect(playground.result().locator("td")).to_have_text(["-1", "-2", "-3", "-4"])


def test_a_file_is_asked_for_again_after_a_reload(playground):
    playground.pick_file("x", npy_bytes(np.int8([1, 2])), "mine.npy")
    playground.run()
    playground.button("Reset example").click()
    playground.button("Undo reset").click()
    expect(playground.result().locator("td")).to_have_text(["1", "2"])
    playground.page.reload()
    playground.wait_for("incomplete")
    expect(playground.field("x").get_by_role("alert")).to_contain_text("Open mine.npy again")


def test_work_that_cannot_be_kept_is_said_to_be_so(playground):
    playground.page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error() } }")
    playground.type_tensor("x", "1")
    expect(playground.page.locator("#unkept")).to_be_visible()


def test_a_double_click_removes_one_tensor_and_that_can_be_undone(playground):
    playground.choose("concat")
    playground.button("Add a tensor").click()
    playground.control("Remove tensors[0]").dblclick()
    playground.run()
    assert cells(playground.result()) == ["5", "1", "0", "6", "0", "1"]
    playground.control("Undo removing tensors[0]").click()
    playground.run()
    assert cells(playground.result()) == ["1", "2", "5", "1", "0", "3", "4", "6", "0", "1"]
