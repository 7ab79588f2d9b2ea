"""The playground sends and shows tensors exactly, typed or from files, small or large."""

import io

import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground, cells, exact_cells
from tests.media import PIXELS, image_bytes, wav_bytes
from tests.support import assert_same_bits, npy_bytes

pytest_plugins = ["tests.ecosystem.playground_fixtures"]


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
        (b"ID3\0", "is not .npy, .npz, safetensors, JPEG"),
        (archive[:-30], "damaged or cut-off archive"),
        (archive.replace(b"MMM", b"MNM", 1), "damaged or cut-off archive"),
        (archive.replace(b"x.npy", b"x.pkl"), "is no .npy file"),
        (npz_bytes(), "holds no tensors"),
        (safetensors.numpy.save({"x": np.zeros(4)})[:-1], "is cut short"),
        (good[:40], "cut-off header"),
        (good[:-1], "is cut short: its header promises 32 bytes, but 31 follow"),
        (good + b"\0", "has bytes to spare"),
        (good[:6] + b"\4" + good[7:], "format version 4"),
        (good.replace(b"(4,)", b"(-4)"), "damaged"),
        (npy_bytes(np.array([{}])), "The dtype 'object' is not supported"),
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
    playground.write("x + y")
    playground.drop(playground.control("program"), "both.npz", npz_bytes(y=[10, 20], x=[1, 2]))
    expect(playground.input("y")).to_be_visible()
    playground.run()
    assert cells(playground.result()) == ["11", "22"]


def test_photos_sound_and_columns_open(playground):
    playground.choose("program/blank")
    playground.write("x[1] * x_rate")
    playground.pick_file("x", wav_bytes(np.int16([0, 16384]).tobytes(), rate=8), "a.wav")
    expect(playground.page.locator(".line-note")).to_have_text(["float32 [1]"])
    playground.run()
    assert cells(playground.result()) == ["4"]

    playground.pick_file("x", image_bytes(orientation=6), "photo.png")
    table = b"item,price,gap\ntea,1.5,\nrice,2.5,1"
    playground.drop(playground.control("program"), "sales.csv", table)
    expect(playground.field("price")).to_contain_text("gap is left out")
    playground.write("price[item == 'rice'] + x[0, 0, 0]")
    playground.run()
    assert cells(playground.result()) == [str(2.5 + PIXELS[-1, 0, 0])]
    expect(playground.field("x")).to_contain_text("a PNG image of 20×30 pixels")


def test_an_input_that_changed_on_disk_is_not_the_servers_fault(playground, tmp_path):
    np.save(path := tmp_path / "a.npy", [1, 2])
    playground.field("x").locator("[type=file]").set_input_files(path)
    playground.run()
    path.unlink()
    playground.run("failed")
    expect(playground.page.locator("#results")).to_contain_text("a.npy has changed on disk")


# Notes the longest typed array that the page's own thread makes, as any conversion must.
WATCH_ARRAYS = """window.longest = 0;
for (const name of ["Uint8Array", "Uint16Array", "Uint32Array", "Float32Array", "Float64Array"]) {
    window[name] = new Proxy(window[name], { construct(kind, given) {
        const made = new kind(...given);
        longest = Math.max(longest, made.length);
        return made;
    }});
}"""


def test_a_large_file_is_never_converted_on_the_pages_thread(page, server, tmp_path):
    array = np.resize(np.arange(2047, dtype=np.float16), (2048, 1024))
    np.save(tmp_path / "large.npy", array)
    page.add_init_script(WATCH_ARRAYS)
    playground = Playground(page).open(server.url, "program/blank")
    playground.field("x").locator("[type=file]").set_input_files(tmp_path / "large.npy")
    playground.write("-x")
    expect(page.locator(".line-note")).to_have_text(["float16 [2048, 1024]"])
    playground.run()
    assert_same_bits(np.load(playground.download("Save .npy: result", tmp_path)), -array)
    page.get_by_role("radio", name="JavaScript").check()
    saved = playground.download("Save inputs.safetensors", tmp_path)
    assert_same_bits(safetensors.numpy.load_file(saved)["x"], array)
    assert 0 < page.evaluate("longest") < array.size / 2
