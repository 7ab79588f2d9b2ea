"""Stored entries can be listed, uploaded and used."""

import io

import numpy as np
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells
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
    expect(upload(playground, "a.npy", b"text")).to_contain_text("is not")
    expect(upload(playground, "My rows.npy", npy_bytes(np.int8([1, 2])))).to_have_text(
        "Stored my_rows."
    )
    playground.button("Use my_rows").click()
    expect(playground.result().locator("td")).to_have_text(["1", "2"])

    np.savez(archive := io.BytesIO(), **{"layer.0": [3, 4], "lambda": 5})
    expect(upload(playground, "my_rows.npz", archive.getvalue())).to_contain_text("already")
    assert list(server.http.get("/v1/store/my_rows").json()["tensors"]) == ["my_rows"]
    playground.button("Replace it").click()
    expect(page.locator("#upload-status")).to_have_text("Stored my_rows.")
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
    notes = ["float32 [3, 2]", "float32 [2] · int64 [2]"]
    expect(page.locator(".line-note")).to_have_text(notes)
    page.reload()
    playground.wait_for("done")
    assert cells(playground.result("ids")) == ["2", "1"]
