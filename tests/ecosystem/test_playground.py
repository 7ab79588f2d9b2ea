"""The playground's form, errors, key and layout, and the pages around it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.ecosystem.playground_page import KEY, Playground, cells
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
TRANSPOSE = "**/v1/ops/transpose/binary"


def test_an_op_shows_its_result_and_timing(page, server):
    playground = Playground(page).open(server.url, "inverse")
    assert cells(playground.input("x")) == ["4", "2", "2", "2"]
    assert cells(playground.result()) == ["0.5", "-0.5", "-0.5", "1"]
    expect(playground.result()).to_contain_text("float64 [2, 2]")
    phases = ["queue", "decode", "compute", "encode", "round trip"]
    expect(page.locator("#timing dt")).to_have_text(phases)
    expect(page.locator("#timing dd")).to_have_text([re.compile(r"^[\d.]+ [µm]?s$")] * 5)


# Reads the results in the page, which is several times quicker than asking for each.
CHOOSE_AND_READ = """async id => {
    const changed = new Promise(done => addEventListener("hashchange", done, {once: true}));
    location.hash = id;
    await changed;
    while (document.querySelector("[data-state=running], [aria-busy=true]")) {
        await new Promise(done => setTimeout(done, 5));
    }
    return [...document.querySelectorAll("#results figure")].map(figure => ({
        name: figure.ariaLabel,
        facts: figure.querySelector(".facts").textContent,
        cells: [...figure.querySelectorAll("td")].map(cell => cell.title),
    }));
}"""


def as_the_page_fills_it(value):
    """The page leaves the usual dtypes unstated, and JavaScript writes 1.0 as 1."""
    if isinstance(value, list):
        return [as_the_page_fills_it(item) for item in value]
    if isinstance(value, dict):
        usual = ("bool", "int32", "int64", "float32", "float64")
        unstated = "dtype" if "data" in value and value.get("dtype") in usual else None
        return {key: as_the_page_fills_it(item) for key, item in value.items() if key != unstated}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def test_every_listed_example_gives_the_servers_own_answer(playground, server):
    listed = server.http.get("/v1/ops").json()
    assert playground.page.locator("#choice option").count() == len(listed["ops"])
    examples = [(op["name"], f"/v1/ops/{op['name']}", op["example"]) for op in listed["ops"]]
    examples += [
        (f"pipeline/{p['name']}", "/v1/pipeline", p["example"]) for p in listed["pipelines"]
    ]
    for choice, path, example in examples:
        reply = server.http.post(path, json=as_the_page_fills_it(example)).json()
        expected = reply.get("outputs", reply)
        figures = playground.page.evaluate(CHOOSE_AND_READ, choice)
        assert [figure["name"] for figure in figures] == list(expected), choice
        for figure, tensor in zip(figures, expected.values(), strict=True):
            assert f"{tensor['dtype']} {tensor['shape']}" in figure["facts"], choice
            shown = [float({"true": 1, "false": 0}.get(text, text)) for text in figure["cells"]]
            wanted = np.array(tensor["data"], float).ravel()[: len(shown)]
            assert shown, choice
            assert shown == pytest.approx(wanted, rel=1e-7, nan_ok=True), choice


def test_ops_can_be_found_by_name_or_summary(playground):
    page = playground.page
    playground.control("Find an op").fill("Eigenval")
    expect(page.locator("#matches a")).to_have_text(["eig", "eigh", "eigvals", "eigvalsh"])
    page.get_by_role("link", name="eigh", exact=True).click()
    expect(playground.result("eigenvectors")).to_be_visible()
    playground.control("Find an op").fill("sum")
    playground.control("Find an op").press("Enter")
    expect(page).to_have_url(re.compile("#sum$"))
    playground.control("Find an op").fill("no such thing")
    expect(page.locator("#matches")).to_have_text("No op matches.")


def test_an_optional_input_may_be_left_empty(playground):
    playground.choose("bincount")
    playground.type_tensor("x", "2,0,2")
    playground.type_tensor("weights", "")
    playground.run()
    assert cells(playground.result())[:3] == ["1", "0", "2"]


def test_errors_appear_at_their_fields(playground):
    playground.type_tensor("x", "[[1, 2],\n [3, x]]")
    assert playground.error_at("x values").startswith("Line 2, column 6: “x” is not a number")
    playground.type_tensor("x", '[1], "perm": [0]')
    playground.run("failed")
    assert "is not a number" in playground.error_at("x values")
    playground.type_tensor("x", "[1, 2]", shape="2.5")
    playground.run("failed")
    assert "whole numbers" in playground.error_at("x shape")

    playground.type_tensor("x", "[1, 2]", shape="(1, 2)")
    playground.control("perm").fill("0, 0")
    playground.run("failed")
    assert "perm" in playground.error_at("perm")
    expect(playground.control("perm")).to_be_focused()
    expect(playground.page.locator("[aria-invalid=true]")).to_have_count(1)
    expect(playground.page.locator("#results")).to_contain_text("INVALID_AXIS")
    expect(playground.page.locator("#results figure")).to_have_count(0)

    playground.choose("concat")
    playground.type_tensor("tensors[1]", "[[5], [300]]", "int8")
    playground.run("failed")
    assert playground.error_at("tensors[1] values").startswith("tensors[1][1, 0] is 300")
    playground.type_tensor("tensors[0]", "[[1], [2]]", "float32")
    playground.type_tensor("tensors[1]", "[[5], [6]]")
    playground.run("failed")
    assert "int8" in playground.error_at("tensors[1] dtype")


def test_an_error_in_a_step_selects_the_text_at_fault(playground):
    playground.choose("pipeline/gram_inverse")
    playground.write(
        playground.editor("steps")["text"].replace('"x": "gram"', '"x": "grim"'), "steps"
    )
    playground.run("failed")
    assert "grim" in playground.error_at("steps")
    assert playground.editor("steps")["selected"] == '"grim"'


def test_a_step_that_is_added_gives_the_result(playground):
    playground.choose("pipeline/gram_inverse")
    added = ',\n  {"id": "mine", "op": "det", "x": "gram",},\n]'
    playground.write(playground.editor("steps")["text"].removesuffix("\n]") + added, "steps")
    playground.run()
    assert cells(playground.result("mine")) == ["6"]
    playground.control("outputs").fill("inv, mine")
    playground.run()
    expect(playground.page.locator("#results figure .name")).to_have_text(["inv", "mine"])


def test_an_edit_outdates_the_result_and_drops_a_late_answer(playground):
    page, held = playground.page, []
    page.route(TRANSPOSE, lambda route: held.append(route))
    with page.expect_request(TRANSPOSE):
        page.keyboard.press("Control+Enter")
    with page.expect_event("requestfailed"):
        playground.type_tensor("x", "[7]")
    expect(playground.input("x").locator("td")).to_have_text(["7"])
    expect(page.locator("#status")).to_have_text("Request changed: run it again")
    for route in held:
        route.abort()


def test_a_lost_server_or_a_proxys_page_is_explained(playground):
    page = playground.page
    page.route(TRANSPOSE, lambda route: route.fulfill(status=502, body="<h1>"), times=1)
    playground.run("failed")
    expect(page.locator("#results")).to_contain_text("status 502")
    page.context.set_offline(True)
    # With a dtype, even reading the values needs the server.
    for dtype in ["", "float32"]:
        playground.type_tensor("x", "[1, 2]", dtype)
        playground.run("unanswered")
        expect(page.locator("#results")).to_contain_text("did not answer. Check that it is running")
        expect(page.locator("[aria-invalid=true]")).to_have_count(0)


def test_a_hung_server_can_be_cancelled_or_waited_out(playground):
    page, held = playground.page, []
    # This clears the timer of the last edit, which the false clock could not.
    playground.run()
    page.route(TRANSPOSE, lambda route: held.append(route))
    page.clock.install()
    with page.expect_request(TRANSPOSE):
        playground.button("Run").click()
    page.clock.fast_forward(9000)
    expect(page.locator("#waited")).to_contain_text("no answer after")
    with page.expect_event("requestfailed"):
        page.locator("#cancel").click()
    playground.wait_for("cancelled")
    with page.expect_request(TRANSPOSE):
        playground.button("Run").click()
    page.clock.fast_forward(121_000)
    playground.wait_for("unanswered")
    expect(page.locator("#results")).to_contain_text("did not answer within 120 s")
    for route in held:
        route.abort()


def test_markup_is_shown_as_text(playground):
    page, markup = playground.page, "<img src=x onerror=alert(1)>"
    playground.choose("pipeline/gram_inverse")
    playground.control("Input name").fill(markup)
    playground.control("outputs").fill(f'["{markup}"]')
    playground.write(f'[{{"id": "t", "op": "transpose", "x": "{markup}"}}]', "steps")
    playground.run()
    expect(playground.result(markup).locator("figcaption")).to_contain_text(markup)
    playground.pick_file(markup, b"\0", f"{markup}.npy")
    playground.run("failed")
    expect(page.locator("#results")).to_contain_text(f"{markup}.npy: The file is not .npy")
    assert page.locator("main img").count() == 0


def test_a_keyed_server_asks_for_its_key(page, keyed_server):
    playground, notice = Playground(page), page.locator("#key-notice")
    page.goto(keyed_server.url)
    expect(notice).to_contain_text("This server needs an API key")
    expect(playground.control("API key")).to_be_focused()
    playground.enter_key("wrong")
    expect(notice).to_contain_text("did not accept")
    playground.enter_key(KEY)
    playground.wait_for("done")
    expect(notice).to_be_hidden()

    playground.control("API key").fill("wrong")
    playground.type_tensor("k", "1")
    expect(notice).to_contain_text("did not accept")
    playground.control("API key").fill(KEY)
    expect(notice).to_be_hidden()
    playground.run()
    kept = "JSON.stringify([location.href, localStorage, sessionStorage, document.cookie])"
    assert KEY[-4:] not in page.evaluate(kept).replace(keyed_server.url, "")


def test_the_keyboard_is_enough(page, server):
    playground = Playground(page).open(server.url)

    def tab_to(locator):
        for _ in range(20):
            page.keyboard.press("Tab")
            if locator.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {locator}")

    tab_to(playground.control("program"))
    tab_to(playground.control("outputs"))
    page.get_by_role("radio", name="Program").press("ArrowRight")
    tab_to(playground.control("Start from"))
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
    tab_to(playground.button("Copy"))
    page.keyboard.press("Space")
    expect(page.locator("#copied")).to_have_text("Copied")
    assert "service.run(" in page.evaluate("navigator.clipboard.readText()")


def test_phone_width_and_dark_mode(playground):
    page = playground.page
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_text("Stored entries").click()
    for choice in ["program/letterbox", "pipeline/normalize_images"]:
        playground.choose(choice)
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
    assert f"{prefixed_url}/v1/evaluate" in playground.copy("curl")

    page.get_by_role("link", name="API reference").click()
    page.get_by_label("Filter the routes").fill("ops/transpose")
    expect(page.locator(".opblock")).to_have_count(2)
    operation = page.locator(".opblock[id$='-transpose']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.locator("textarea").fill('{"x": [9007199254740993]}')
    with page.expect_response(f"{prefixed_url}/v1/ops/transpose") as reply:
        operation.get_by_role("button", name="Execute").click()
    assert reply.value.status == 200
    expect(operation.locator(".live-responses-table")).to_contain_text("9007199254740993")
    check_the_file_routes_work_with_the_values_that_they_offer(page)
    page.get_by_role("link", name="Back to the playground").click()
    playground.wait_for("done")


def check_the_file_routes_work_with_the_values_that_they_offer(page):
    """Swagger UI takes seconds to start, so this is no test of its own."""
    file = {"name": "x.npy", "mimeType": "text/plain", "buffer": npy_bytes(np.eye(2) * 2)}

    def try_out(path):
        page.get_by_label("Filter the routes").fill(path)
        expect(page.locator(".opblock")).to_have_count(1)
        page.locator(".opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").click()

    def execute(path):
        with page.expect_response(f"**{path}*") as reply:
            page.get_by_role("button", name="Execute").click()
        assert reply.value.status == 200, reply.value.text()
        assert reply.value.headers["content-type"] == "application/octet-stream"

    try_out("/v1/{recipe}/binary")
    if not page.locator("[type=file]").count():
        page.get_by_role("button", name="Add").click()
    page.locator("[type=file]").set_input_files(file)
    for recipe in ("evaluate", "pipeline"):
        page.locator("[data-param-name=recipe] select").select_option(recipe)
        execute(f"/v1/{recipe}/binary")

    try_out("/v1/evaluate/binary")
    expect(page.get_by_placeholder("program")).to_have_value("inv(a.T @ a)")
    page.locator("[type=file]").set_input_files(file)
    execute("/v1/evaluate/binary")


@pytest.mark.parametrize("path", ["/", "/docs", "/static/playground/worker.js"])
def test_pages_need_no_key_and_carry_a_strict_policy(keyed_server, path):
    reply = keyed_server.http.get(path)
    assert reply.status_code == 200
    policy = dict(
        part.split(" ", 1) for part in reply.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
