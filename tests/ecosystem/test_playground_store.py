"""Stored entries can be listed, uploaded, used, given programs, downloaded and deleted."""

import io
import os
import re

import numpy as np
import pytest
import safetensors.numpy
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells
from tests.server import wait_until
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]


def upload(playground, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    playground.control("File to store").set_input_files(file)
    playground.button("Upload").click()
    return playground.page.locator("#upload-status")


def test_a_file_is_uploaded_used_and_replaced_only_when_asked(page, server, prefixed_url):
    server.http.delete("/v1/store/my_rows")
    playground = Playground(page).open(prefixed_url, "program/blank")
    page.get_by_text("Stored entries").click()
    expect(upload(playground, "a.npy", b"\0")).to_contain_text("is not")
    expect(upload(playground, "My rows.npy", npy_bytes(np.int8([1, 2])))).to_have_text(
        "Stored my_rows. Programs read its tensor as my_rows."
    )
    playground.button("Use my_rows").click()
    expect(playground.result().locator("td")).to_have_text(["1", "2"])

    np.savez(archive := io.BytesIO(), **{"layer.0": [3, 4], "lambda": 5})
    expect(upload(playground, "my_rows.npz", archive.getvalue())).to_contain_text("already")
    assert list(server.http.get("/v1/store/my_rows").json()["tensors"]) == ["my_rows"]
    playground.button("Replace it").click()
    expect(page.locator("#upload-status")).to_contain_text(
        'as tensors["layer.0"], tensors["lambda"].'
    )
    playground.button("Use my_rows").click()
    expect(playground.result().locator("td")).to_have_text(["3", "4"])


def test_an_entrys_program_opens_with_its_inputs(page, server):
    vectors = {"dtype": "float32", "data": [[1, 0], [0, 1], [1, 1]]}
    entry = {"tensors": {"vectors": vectors}, "program": "scores, ids = top_k(vectors @ q, 2)"}
    server.http.put("/v1/store/docs", json=entry).raise_for_status()
    playground = Playground(page).open(server.url, "program/blank")
    page.get_by_text("Stored entries").click()
    playground.button("Use docs").click()
    expect(page.locator("#status")).to_have_text("Complete the inputs, then run it")
    playground.type_tensor("q", "1 2")
    notes = ["float32 [2] · int64 [2]"]
    expect(page.locator(".line-note")).to_have_text(notes)
    page.reload()
    playground.wait_for("done")
    assert cells(playground.result("ids")) == ["2", "1"]


def entry_of(server, name):
    return server.http.get(f"/v1/store/{name}").json()


def open_store(page, server):
    playground = Playground(page).open(server.url, "program/blank")
    page.get_by_text("Stored entries").click()
    return playground


def test_replacing_names_what_is_lost_and_keeps_the_program(page, server):
    entry = {"tensors": {"weights": [1, 2], "bias": 3}, "program": "weights * 2"}
    server.http.put("/v1/store/weights", json=entry).raise_for_status()
    playground = open_store(page, server)
    status = upload(playground, "weights.npy", npy_bytes(np.int8([5, 6])))
    expect(status).to_contain_text("removes bias, and overwrites weights. Its program is kept")

    addition = {"program": "late = bias + 1", "save": ["late"]}
    server.http.post("/v1/store/weights/update", json=addition).raise_for_status()
    playground.button("Replace it").click()
    expect(status).to_contain_text(re.compile("removes .*late"))
    assert "late" in entry_of(server, "weights")["tensors"]

    playground.button("Replace it").click()
    expect(status).to_contain_text("Stored weights.")
    stored = entry_of(server, "weights")
    assert (list(stored["tensors"]), stored["program"]) == (["weights"], "weights * 2")


def test_only_the_entry_that_the_message_names_is_replaced(page, server):
    for name in ("named", "bystander"):
        server.http.put(f"/v1/store/{name}", json={"tensors": {"old": 1}}).raise_for_status()
    playground, held = open_store(page, server), []
    page.route("**/v1/store/named/binary", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/store/named/binary"):
        status = upload(playground, "named.npy", npy_bytes(np.int8([5])))
    playground.control("Entry name").fill("bystander")
    wait_until(lambda: page.evaluate("true") and held)[0].continue_()
    expect(status).to_contain_text("already an entry named named.")
    playground.button("Replace it").click()
    expect(status).to_contain_text("Stored named.")
    assert list(entry_of(server, "named")["tensors"]) == ["named"]
    assert list(entry_of(server, "bystander")["tensors"]) == ["old"]


@pytest.mark.parametrize("reloads", [False, True])
def test_use_runs_the_current_program_and_loses_no_edit(page, server, reloads):
    def use(program):
        entry = {"tensors": {"w": [1, 2]}, "program": program}
        server.http.put("/v1/store/model", json=entry).raise_for_status()
        if reloads and "entry/" in page.url:
            page.reload()
        else:
            with page.expect_response("**/v1/store/model"):
                playground.button("Use model").click()

    server.http.put("/v1/store/model", json={"tensors": {"w": 0}}).raise_for_status()
    playground = open_store(page, server)
    result = playground.result().locator("td")
    use("w + q")
    playground.type_tensor("q", "10")
    playground.run()
    expect(result).to_have_text(["11", "12"])
    use("w * q")
    expect(result).to_have_text(["10", "20"])

    playground.write("w * q + 1")
    use("w * q")
    expect(result).to_have_text(["11", "21"])
    use("-w")
    expect(result).to_have_text(["-1", "-2"])
    expect(page.locator("#notice")).to_contain_text("The entry has changed")
    playground.button("Undo reset").click()
    assert playground.editor()["text"] == "w * q + 1"


def test_a_program_is_saved_with_its_example_rolled_back_downloaded_and_deleted(
    page, server, tmp_path
):
    server.http.delete("/v1/store/scaler")
    entry = {"tensors": {"w": [1, 2]}, "program": "w + 0"}
    server.http.put("/v1/store/scaler", json=entry).raise_for_status()
    playground = open_store(page, server)
    playground.button("Use scaler").click()
    result, panel = playground.result().locator("td"), page.get_by_role("group", name="scaler")
    status = panel.get_by_role("status")
    expect(result).to_have_text(["1", "2"])
    playground.button("Add an input").click()
    page.keyboard.type("k")
    playground.type_tensor("k", "9007199254740993")
    playground.write("w * k[5]")
    playground.button("Save the open program").click()
    expect(status).to_contain_text("Not saved, as its example fails.")
    playground.write("w * k")
    playground.button("Save the open program").click()
    expect(status).to_have_text("Saved as program 2, with its example.")
    assert entry_of(server, "scaler")["program"] == "w * k"

    # A new tab knows the inputs only from the example.
    page.evaluate("sessionStorage.clear()")
    page.reload()
    expect(result).to_have_text(["9007199254740993", "18014398509481986"])
    page.get_by_text("Stored entries").click()
    playground.button("Manage scaler").click()
    expect(panel.locator("pre")).to_have_text(["w * k", "w + 0"])
    server.http.put("/v1/store/scaler/program", json={"program": "w - k"}).raise_for_status()
    playground.button("Roll back to program 1").click()
    expect(status).to_contain_text("changed meanwhile, so nothing was done")
    playground.button("Roll back to program 1").click()
    expect(status).to_have_text("Program 1 is in use again, as program 4.")
    expect(result).to_have_text(["1", "2"])

    saved = playground.download("Download", tmp_path)
    assert saved.read_bytes() == server.http.get("/v1/store/scaler/binary").content
    playground.choose("program/blank")
    playground.button("Delete").click()
    expect(status).to_have_text("Delete scaler for good, with w and its programs?")
    assert server.http.get("/v1/store/scaler").status_code == 200
    playground.button("Delete it").click()
    expect(playground.button("Use scaler")).to_have_count(0)
    assert server.http.get("/v1/store/scaler").status_code == 404


def test_an_upload_names_its_tensors_warns_on_leaving_and_notices_a_changed_file(
    page, server, tmp_path
):
    def warns():
        return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    server.http.delete("/v1/store/my-vectors")
    playground, held = Playground(page).open(server.url, "program/blank"), []
    store, status = page.locator("#store"), page.locator("#upload-status")
    weights = safetensors.numpy.save({"layer.0.weight": np.ones(1), "fc.bias": np.ones(1)})
    playground.drop(store, "model.safetensors", weights)
    expect(status).to_contain_text('fc.bias, tensors["layer.0.weight"].')
    playground.drop(store, "t.csv", b"id,% change\na,1\n")
    expect(status).to_have_text('Programs will read its tensors as id, tensors["% change"].')
    playground.drop(store, "my-vectors.npy", npy_bytes(np.int8([5, 6])))
    expect(status).to_have_text("Programs will read its tensor as my_vectors.")

    page.route("**/v1/store/my-vectors/binary", lambda route: held.append(route), times=1)
    assert not warns()
    playground.button("Upload").click()
    route = wait_until(lambda: page.evaluate("true") and held)[0]
    assert warns()
    route.continue_()
    playground.button("Use my-vectors").click()
    expect(playground.result().locator("td")).to_have_text(["5", "6"])
    assert playground.editor()["text"] == "my_vectors[:8]"
    assert not warns()

    np.save(path := tmp_path / "moving.npy", [1])
    playground.control("File to store").set_input_files(path)
    expect(status).to_contain_text("as moving.")
    np.save(path, [1, 2, 3])
    os.utime(path, (0, 1))
    playground.button("Upload").click()
    expect(status).to_contain_text("moving.npy has changed on disk")
