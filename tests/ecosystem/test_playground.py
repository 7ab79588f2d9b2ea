"""The playground's form, errors, key and layout, and the pages around it."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.ecosystem.playground_page import KEY, Playground, cells, exact_cells

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
ROOT = Path(__file__).parents[2]


def error_at(playground, label):
    """The message that a control is marked with."""
    control = playground.control(label)
    expect(control).to_have_attribute("aria-invalid", "true")
    message = playground.page.locator("#" + control.get_attribute("aria-describedby"))
    expect(message).to_be_visible()
    return message.inner_text()


def test_first_visit_shows_a_result_and_its_timing(page, server):
    playground = Playground(page).open(server.url)
    assert cells(playground.input("x")) == ["4", "2", "2", "2"]
    assert cells(playground.result()) == ["0.5", "-0.5", "-0.5", "1"]
    expect(playground.result()).to_contain_text("float32 [2, 2]")
    assert playground.input("x").bounding_box()["y"] == playground.result().bounding_box()["y"]
    phases = ["queue", "decode", "compute", "encode", "round trip"]
    expect(page.locator("#timing dt")).to_have_text(phases)
    expect(page.locator("#timing dd")).to_have_text([re.compile(r"^[\d.]+ [µm]?s$")] * 5)


def test_every_listed_example_gives_the_servers_own_answer(playground, server):
    listed = server.http.get("/v1/ops").json()
    examples = [(op["name"], f"/v1/ops/{op['name']}", op["example"]) for op in listed["ops"]]
    examples += [
        (f"pipeline/{p['name']}", "/v1/pipeline", p["example"]) for p in listed["pipelines"]
    ]
    assert playground.page.locator("#choice option").count() == len(examples)
    for choice, path, example in examples:
        reply = server.http.post(path, json=example).json()
        playground.choose(choice)
        for name, tensor in reply.get("outputs", reply).items():
            figure = playground.result(name)
            assert f"{tensor['dtype']} {tensor['shape']}" in figure.text_content(), choice
            shown = [float(text) for text in exact_cells(figure)]
            assert shown, choice
            assert shown == pytest.approx(tensor["data"][: len(shown)], rel=1e-7), choice


def test_errors_appear_at_their_fields(playground):
    playground.type_tensor("x", "[[1, 2],\n [3 4]]")
    assert error_at(playground, "x values").startswith("Line 2, column 5: expected “,” or “]”")
    playground.type_tensor("x", '[1], "perm": [0]')
    playground.run("failed")
    assert "expected nothing more" in error_at(playground, "x values")
    playground.type_tensor("x", "[1, 2]", shape="2.5")
    playground.run("failed")
    assert "shape[0]" in error_at(playground, "x shape")

    playground.type_tensor("x", "[1, 2]", shape="(1, 2)")
    playground.control("perm").fill("0, 0")
    playground.run("failed")
    assert "perm" in error_at(playground, "perm")
    expect(playground.control("perm")).to_be_focused()
    expect(playground.page.locator("[aria-invalid=true]")).to_have_count(1)
    expect(playground.page.locator("#results")).to_contain_text("INVALID_AXIS")
    expect(playground.page.locator("#results figure")).to_have_count(0)

    playground.choose("concat")
    playground.type_tensor("tensors[1]", "[[5], [300]]", "int8")
    playground.run("failed")
    assert error_at(playground, "tensors[1] values").startswith("tensors[1][1, 0] is 300")
    playground.type_tensor("tensors[1]", "[[5], [6]]")
    playground.run("failed")
    assert "int8" in error_at(playground, "tensors[1] dtype")


def test_an_error_in_a_step_selects_the_text_at_fault(playground):
    playground.choose("pipeline/gram_inverse")
    steps = playground.control("steps")
    steps.fill(steps.input_value().replace('"x": "gram"', '"x": "grim"'))
    playground.run("failed")
    assert "grim" in error_at(playground, "steps")
    assert (
        steps.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == '"grim"'
    )


def test_tensors_can_be_added_and_removed_and_edits_are_kept(playground):
    page = playground.page
    playground.choose("concat")
    page.get_by_role("button", name="Add a tensor").click()
    playground.control("Remove tensors[0]").click()
    playground.run()
    assert cells(playground.result()) == ["5", "1", "0", "6", "0", "1"]
    playground.choose("add")
    playground.choose("concat")
    assert cells(playground.result()) == ["5", "1", "0", "6", "0", "1"]
    page.get_by_role("button", name="Reset example").click()
    playground.wait_for("done")
    assert cells(playground.result()) == ["1", "2", "5", "3", "4", "6"]


def test_an_edit_outdates_the_result_and_drops_a_late_answer(playground):
    page, held = playground.page, []
    page.route("**/v1/ops/transpose", lambda route: held.append(route))
    with page.expect_request("**/v1/ops/transpose"):
        page.keyboard.press("Control+Enter")
    with page.expect_event("requestfailed"):
        playground.type_tensor("x", "[7]")
    expect(playground.input("x").locator("td")).to_have_text(["7"])
    expect(page.locator("#status")).to_have_text("Request changed: run it again")
    for route in held:
        route.abort()


def test_a_lost_server_or_a_proxys_page_is_explained(playground):
    page = playground.page
    page.route("**/v1/ops/transpose", lambda route: route.fulfill(status=502, body="<h1>"), times=1)
    playground.run("failed")
    expect(page.locator("#results")).to_contain_text("status 502")
    page.context.set_offline(True)
    playground.run("failed")
    expect(page.locator("#results")).to_contain_text("The server did not answer")


def test_markup_is_shown_as_text(playground):
    page, markup = playground.page, "<img src=x onerror=alert(1)>"
    playground.choose("pipeline/gram_inverse")
    playground.control("Input name").fill(markup)
    playground.control("outputs").fill(f'["{markup}"]')
    playground.control("steps").fill(f'[{{"id": "t", "op": "transpose", "x": "{markup}"}}]')
    playground.run()
    expect(playground.result(markup).locator("figcaption")).to_contain_text(markup)
    playground.pick_file(markup, b"text", f"{markup}.npy")
    playground.run("failed")
    expect(page.locator("#results")).to_contain_text(f"{markup}.npy is not a .npy file")
    assert page.locator("main img").count() == 0


def test_a_keyed_server_asks_for_its_key(page, keyed_server):
    playground = Playground(page)
    page.goto(keyed_server.url)
    expect(page.locator("#notice")).to_contain_text("This server needs an API key")
    expect(playground.control("API key")).to_be_focused()
    playground.enter_key("wrong")
    expect(page.locator("#notice")).to_contain_text("did not accept")
    playground.enter_key(KEY)
    playground.wait_for("done")
    expect(page.locator("#notice")).to_be_hidden()
    assert page.url == f"{keyed_server.url}/"
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]


def test_the_keyboard_is_enough(page, server):
    playground = Playground(page).open(server.url)

    def tab_to(locator):
        for _ in range(15):
            page.keyboard.press("Tab")
            if locator.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {locator}")

    tab_to(playground.control("Op or pipeline"))
    page.keyboard.type("cast")
    expect(page).to_have_url(re.compile("#cast$"))
    tab_to(playground.control("x values"))
    page.keyboard.press("Control+A")
    page.keyboard.insert_text("[[[1, 2], [3, 4]], [[5, 6], [7, 8.5]]]")
    tab_to(page.get_by_role("button", name="Run"))
    page.keyboard.press("Enter")
    playground.wait_for("done")
    tab_to(playground.result().get_by_role("application"))
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    tab_to(playground.result().get_by_role("slider"))
    page.keyboard.press("ArrowRight")
    expect(playground.result().locator(".readout")).to_have_text("result[1, 1, 1] = 8")
    tab_to(page.get_by_role("radio", name="curl"))
    page.keyboard.press("ArrowRight")
    tab_to(page.get_by_role("button", name="Copy"))
    page.keyboard.press("Space")
    expect(page.locator("#copied")).to_have_text("Copied")
    assert "service.run(" in page.evaluate("navigator.clipboard.readText()")


def test_phone_width_and_dark_mode(playground):
    page = playground.page
    page.set_viewport_size({"width": 320, "height": 640})
    playground.choose("pipeline/normalize_images")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    playground.choose("transpose")
    playground.type_tensor("x", str([2**63 - 1] * 11 + [0]), "int64")
    playground.run()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    expect(playground.result()).to_be_in_viewport()

    for scheme, background, zero in [
        ("dark", "rgb(14, 17, 23)", "rgb(32, 38, 50)"),
        ("light", "rgb(244, 245, 248)", "rgb(240, 243, 247)"),
    ]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)
        expect(playground.result().locator("td").last).to_have_css("background-color", zero)


def test_both_pages_work_under_a_path_prefix(page, prefixed_url):
    playground = Playground(page).open(prefixed_url)
    assert f"{prefixed_url}/v1/ops/inverse" in playground.copy("curl")

    page.get_by_role("link", name="API reference").click()
    operation = page.locator(".opblock[id$='-inverse']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{prefixed_url}/v1/ops/inverse") as reply:
        operation.get_by_role("button", name="Execute").click()
    assert reply.value.status == 200
    expect(operation.locator(".live-responses-table")).to_contain_text("-0.5")


@pytest.mark.parametrize("path", ["/", "/docs", "/static/playground/worker.js"])
def test_pages_need_no_key_and_carry_a_strict_policy(keyed_server, path):
    reply = keyed_server.http.get(path)
    assert reply.status_code == 200
    policy = dict(
        part.split(" ", 1) for part in reply.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"


def test_the_wheel_holds_every_file(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    folder = "tensorwire/api/playground"
    files = {f"{folder}/{file.name}" for file in (ROOT / "service" / folder).iterdir()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert files <= set(wheel.namelist())
