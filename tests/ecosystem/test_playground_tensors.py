"""The playground sends and shows tensors exactly, typed or from files, small or large."""

import io

import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.ecosystem.playground_page import cells, exact_cells
from tests.support import npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
NAN_COLOR = [214, 20, 140, 255]


def test_typed_values_are_exact(playground):
    for dtype, typed, shown in [
        ("int64", "9007199254740993, -9223372036854775808", None),
        ("uint64", "18446744073709551615, 18446744073709551614", None),
        ("float64", "-0, 5e-324, 1.7976931348623157e+308, -1.7976931348623157e+308", None),
        ("float32", "0.1, 16777217, 1e-45, 3.4028235e38", "0.1, 16777216, 1e-45, 3.4028235e+38"),
        # Neighbours that seven digits would mix up.
        ("float32", "7.0385307e-26, 7.0385313e-26", None),
        ("float16", "0.1, 65504, -0.0", "0.0999755859375, 65504, -0"),
        ("bfloat16", '0.1, 257, -0, "nan"', "0.10009765625, 256, -0, NaN"),
        ("bool", "true, false", None),
        ("float32", "NaN, Infinity, -Infinity, NaN", None),
    ]:
        playground.type_tensor("x", f"[{typed}]", dtype)
        playground.run()
        expected = (shown or typed).split(", ")
        assert exact_cells(playground.input("x")) == exact_cells(playground.result()) == expected
        for text, exact in zip(cells(playground.result()), expected, strict=True):
            assert text == exact or (text.startswith("≈") and "float" in dtype)
    expect(playground.result().locator("td.marked")).to_have_count(4)
    expect(playground.result().locator(".legend > div")).to_contain_text(
        ["2 NaN", "1 Infinity", "1 -Infinity"]
    )


def test_parameters_are_exact(playground):
    playground.choose("pad")
    for dtype, value in [("int64", "9007199254740993"), ("float32", "-0"), ("float32", "NaN")]:
        playground.control("x dtype").select_option(dtype)
        playground.control("value").fill(value)
        playground.run()
        assert cells(playground.result())[0] == value


def test_scalars_and_empty_tensors(playground):
    playground.type_tensor("x", "2.5", "float32")
    playground.run()
    expect(playground.result()).to_contain_text("float32 []")
    assert cells(playground.result()) == ["2.5"]
    playground.type_tensor("x", "[]", "int8", shape="0, 3")
    playground.run()
    expect(playground.result()).to_contain_text("int8 [3, 0]")
    expect(playground.result()).to_contain_text("No elements")


def test_npy_files_of_every_layout(playground):
    steps = np.arange(24).reshape(2, 3, 4)
    for array, version in [
        (steps.astype("<f4"), (1, 0)),
        (np.asfortranarray((steps / 4).astype(">f2")), (2, 0)),
        (np.asfortranarray(steps.astype("<u8") + np.uint64(2**64 - 24)), (3, 0)),
        ((steps - 2**62).astype(">i8"), (1, 0)),
        (np.asfortranarray((steps / 7).astype(">f8")), (1, 0)),
        (steps.astype("i1") - 12, (1, 0)),
        (steps % 3 == 0, (1, 0)),
    ]:
        playground.pick_file("x", npy_bytes(array, version))
        playground.run()
        read = {"f": float, "b": "true".__eq__}.get(array.dtype.kind, int)
        for figure, expected in [(playground.input("x"), array), (playground.result(), array.T)]:
            assert f"{array.dtype.name} {list(expected.shape)}" in figure.text_content()
            figure.get_by_label("Position on axis 0").fill("1")
            assert list(map(read, exact_cells(figure))) == expected[1].ravel().tolist()


def test_complex_numbers_are_shown_as_pairs(playground):
    playground.type_tensor("x", "[[1, 2], [3, -0.1]]", "complex64")
    playground.run()
    expect(playground.result()).to_contain_text("complex64 [2], with a last axis")
    assert exact_cells(playground.result()) == ["1", "2", "3", "-0.1"]
    playground.pick_file("x", npy_bytes(np.array([5 + 6j, 7 - 8j], ">c16")))
    playground.run()
    assert exact_cells(playground.result()) == ["5", "6", "7", "-8"]


def npz_bytes(save=np.savez, **arrays):
    save(archive := io.BytesIO(), **arrays)
    return archive.getvalue()


def test_archives_safetensors_and_spreadsheets_open(playground):
    arrays = {"other": np.arange(20_000.0), "x": np.asfortranarray(np.int16([[1, 2], [3, 4]]))}
    for name, content in [
        ("a.npz", npz_bytes(**arrays)),
        ("a.npz", npz_bytes(np.savez_compressed, **arrays)),
        ("a.safetensors", safetensors.numpy.save({k: v.copy() for k, v in arrays.items()})),
    ]:
        playground.pick_file("x", content, name)
        playground.run()
        assert cells(playground.result()) == ["1", "3", "2", "4"]
        playground.control("The file's tensor for x").select_option("other")
        expect(playground.input("x")).to_contain_text("float64 [20000]")
    playground.pick_file("x", "\ufeffmass;age\r\n1,5;2\r\n3;4\r\n;\r\n".encode(), "a.csv")
    expect(playground.control("x values")).to_be_visible()
    playground.run()
    assert cells(playground.result()) == ["1.5", "3", "2", "4"]


def test_other_files_are_refused_with_the_reason(playground):
    good, archive = npy_bytes(np.zeros(4)), npz_bytes(x=np.int8([77] * 9))
    for content, reason in [
        (b"1,2,3\n", "is not a .npy, .npz or safetensors file"),
        (archive[:-30], "damaged or cut-off archive"),
        (archive.replace(b"MMM", b"MNM", 1), "damaged or cut-off archive"),
        (archive.replace(b"x.npy", b"x.pkl"), "other things than arrays"),
        (npz_bytes(), "holds no tensors"),
        (safetensors.numpy.save({"x": np.zeros(4)})[:-1], "is cut short"),
        (good[:40], "cut-off header"),
        (good[:-1], "is cut short: its header promises 32 bytes, but 31 follow"),
        (good + b"\0", "has bytes to spare"),
        (good[:6] + b"\4" + good[7:], "format version 4"),
        (good.replace(b"(4,)", b"(-4)"), "damaged"),
        (npy_bytes(np.zeros(2, np.clongdouble)), "the dtype c32"),
        (npy_bytes(np.array([{}])), "pickled"),
        (npy_bytes(np.array(["a"])), "holds text"),
        (npy_bytes(np.zeros(2, "M8[ns]")), "holds dates"),
        (npy_bytes(np.zeros(2, [("a", "f4")])), "named fields"),
    ]:
        playground.pick_file("x", content)
        playground.run("failed")
        assert reason in playground.field("x").get_by_role("alert").inner_text()
    playground.page.get_by_role("button", name="Type instead").click()
    playground.run()


def test_a_dropped_file_goes_to_the_field_under_it(playground):
    playground.choose("add")
    playground.drop(playground.control("b values"), "dropped.npy", npy_bytes(np.float32(100)))
    playground.run()
    assert cells(playground.result()) == ["101", "102", "103", "104"]


def test_a_file_dropped_on_a_program_fills_and_adds_inputs_by_name(playground):
    playground.choose("program/blank")
    playground.control("program").fill("x + y")
    playground.drop(playground.control("program"), "both.npz", npz_bytes(y=[10, 20], x=[1, 2]))
    expect(playground.input("y")).to_be_visible()
    playground.run()
    assert cells(playground.result()) == ["11", "22"]


def test_a_file_too_large_for_base64_is_sent(playground, tmp_path):
    # It is sparse, so it takes no time to write.
    array = np.lib.format.open_memmap(tmp_path / "large.npy", "w+", np.float64, (207_000, 125))
    array[-1, -1] = 7
    array.flush()
    playground.choose("sum")
    playground.control("axes").fill("")
    playground.field("x").locator("[type=file]").set_input_files(tmp_path / "large.npy")
    playground.run()
    assert cells(playground.result()) == ["7"]


def test_a_large_tensor_keeps_its_lone_nan_in_sight(playground, tmp_path):
    array = np.arange(4096 * 4096, dtype=np.float32).reshape(4096, 4096)
    array[1001, 3003] = np.nan
    np.save(tmp_path / "large.npy", array)
    playground.field("x").locator("[type=file]").set_input_files(tmp_path / "large.npy")
    playground.run()

    result = playground.result()
    expect(result.locator(".legend")).to_contain_text("1 NaN")
    assert playground.page.locator("*").count() < 800
    canvas = result.locator("canvas")
    # The middle of the NaN's block, as shares of the picture.
    across, down = (1001 // 16 + 0.5) / 256, (3003 // 16 + 0.5) / 256
    pixel = canvas.evaluate(
        "(c, [x, y]) => [...c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data]",
        [across, down],
    )
    assert pixel == NAN_COLOR
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    playground.page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])
    expect(result.locator(".readout")).to_have_text("result[3003, 1001] = NaN")
    playground.page.keyboard.press("ArrowRight")
    expect(result.locator(".readout")).to_have_text(f"result[3003, 1002] = {1002 * 4096 + 3003}")
