"""A result can be read in full, and kept."""

import ml_dtypes
import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.ecosystem.playground_page import cells, exact_cells
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]


def run_on(playground, array):
    playground.pick_file("x", npy_bytes(array))
    playground.run()
    return playground.result()


def test_a_result_can_be_saved_and_copied_exactly(playground, tmp_path):
    for array in [
        np.float32([[0.1, -0.0, 3], [np.nan, -np.inf, 1e30]]),
        np.uint64([2**64 - 1, 0]),
        np.float16([0.1]),
        np.array(True),
        np.complex128([[1 + 2j]]),
        np.zeros((2, 0), np.int8),
    ]:
        run_on(playground, array)
        saved = np.load(playground.download("Save .npy: result", tmp_path))
        assert (saved.dtype, saved.shape) == (array.dtype, array.T.shape)
        assert saved.tobytes() == array.T.tobytes()

    array = np.random.default_rng(0).normal(size=(20, 3))
    run_on(playground, array)
    saved = playground.download("Save .csv: result", tmp_path)
    assert np.array_equal(np.loadtxt(saved, delimiter=","), array.T)
    playground.button("Copy: result").click()
    expect(playground.result().get_by_role("status")).to_have_text("Copied")
    assert playground.page.evaluate("navigator.clipboard.readText().then(JSON.parse)") == (
        array.T.tolist()
    )

    playground.button("Type instead").click()
    playground.type_tensor("x", "0.1 2", "bfloat16")
    playground.run()
    saved = playground.download("Save .safetensors: result", tmp_path)
    expected = np.array([0.1, 2], ml_dtypes.bfloat16)
    assert safetensors.numpy.load_file(saved)["result"].tobytes() == expected.tobytes()


def test_copying_works_where_the_page_has_no_clipboard(playground):
    page = playground.page
    page.evaluate("window.kept = navigator.clipboard, delete Navigator.prototype.clipboard")
    run_on(playground, np.float32([1, 2.5]))
    playground.button("Copy: result").click()
    expect(playground.result().get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("kept.readText()") == "[1.0, 2.5]"


def test_a_wide_result_has_numbers_for_every_cell(playground):
    array = np.arange(20 * 30).reshape(30, 20)
    result = run_on(playground, array)
    assert list(map(int, cells(result))) == array.T[:6, :8].ravel().tolist()
    result.get_by_role("application").press("End")
    assert list(map(int, cells(result))) == array.T[18:, 24:].ravel().tolist()
    assert result.locator("th").all_text_contents() == ["", *map(str, range(24, 30)), "18", "19"]
    expect(result.locator("caption")).to_have_text("The values at [18:20, 24:30]")


def test_a_table_fits_or_says_that_there_is_more(playground):
    result = run_on(playground, np.random.default_rng(0).normal(size=(8, 8)))
    cue = result.get_by_text("More columns")
    expect(result.locator("td").nth(7)).to_be_in_viewport(ratio=0.99)
    expect(cue).to_be_hidden()
    playground.page.set_viewport_size({"width": 360, "height": 640})
    expect(cue).to_be_visible()


def test_any_two_axes_can_be_drawn_and_the_slice_outlasts_a_run(playground):
    array = np.arange(120).reshape(2, 3, 4, 5)
    figure = run_on(playground, array.T)
    figure.get_by_label("rows").select_option("axis 3")
    assert list(map(int, cells(figure))) == array[0, 0].T.ravel().tolist()
    figure.get_by_label("columns").select_option("axis 0")
    figure.get_by_label("Position on axis 1").fill("2")
    figure.get_by_label("Slice along axis 2").fill("3")
    assert list(map(int, cells(figure))) == array[:, 2, 3].T.ravel().tolist()

    playground.control("perm").fill("0")
    playground.run("failed")
    playground.control("perm").fill("")
    run_on(playground, -array.T)
    assert list(map(int, exact_cells(figure))) == (-array[:, 2, 3].T).ravel().tolist()


def test_images_are_first_drawn_by_height_and_width(playground):
    playground.control("perm").fill("0, 3, 1, 2")
    result = run_on(playground, np.zeros((2, 224, 200, 3), np.uint8))
    for figure in (playground.input("x"), result):
        expect(figure.get_by_role("img")).to_have_accessible_name("Image of 224 by 200 pixels")
