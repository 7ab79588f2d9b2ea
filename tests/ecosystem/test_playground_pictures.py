"""Pictures show what is there. They are read from the canvas, pixel by pixel."""

import io
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.ecosystem.playground_page import Playground

pytest_plugins = ["tests.ecosystem.playground_fixtures"]
NAN_COLOR = [214, 20, 140]
NOTE_LABELS = """window.labels = [];
const { fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    labels.push(text);
    fillText.call(this, text, ...place);
};"""


class Picture:
    def __init__(self, playground):
        self.playground, self.page, self.figure = playground, playground.page, playground.result()

    def of(self, program):
        self.page.evaluate("labels.length = 0")
        self.playground.write(program)
        self.playground.run()
        return self.pixels()

    def box(self):
        self.figure.locator(".u-over").scroll_into_view_if_needed()
        return self.figure.locator(".u-over").bounding_box()

    def pixels(self):
        """Those within the axes, as RGBA."""
        self.playground.wait_for("done")
        canvas, box = self.figure.locator("canvas"), self.box()
        file = b64decode(canvas.evaluate("c => c.toDataURL()").partition(",")[2])
        left, top = (round(box[side] - canvas.bounding_box()[side]) for side in "xy")
        pixels = np.asarray(Image.open(io.BytesIO(file)))
        return pixels[top : top + round(box["height"]), left : left + round(box["width"])]

    def point(self, across, down):
        box = self.box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def labels(self):
        return set(self.page.evaluate("labels"))


@pytest.fixture
def picture(page, server):
    page.add_init_script(NOTE_LABELS)
    return Picture(Playground(page).open(server.url, "program/blank"))


def is_blue(pixels):
    return (pixels[..., 2] > pixels[..., 0].astype(int) + 60) & (pixels[..., 3] > 100)


def test_lines_keep_each_pixels_least_and_greatest(picture):
    line = is_blue(picture.of("y = np.zeros(100_000)\ny[25_000], y[75_000] = 8, 4\ny + 0"))
    height, width = line.shape
    peaks = np.flatnonzero(line[: height * 3 // 4].any(axis=0)) / width
    assert set(peaks.round(2)) == {0.25, 0.75}
    assert set((np.flatnonzero(line[: height // 4].any(axis=0)) / width).round(2)) == {0.25}
    assert picture.labels() >= {"axis 0", "20000", "80000", "0", "4", "8"}
    picture.page.mouse.click(*picture.point(0.75, 0.5))
    expect(picture.figure.locator(".readout")).to_have_text("result[75000] = 4")

    tone = is_blue(picture.of("np.sin(np.arange(44_100)[:, None] / 3)"))
    assert tone[height // 10 : -height // 10, 2:-2].mean() > 0.9
    picture.page.mouse.move(*picture.point(0.5, 0.5))
    picture.page.mouse.down()
    picture.page.mouse.move(*picture.point(0.51, 0.5), steps=2)
    picture.page.mouse.up()
    expect(picture.playground.button("Zoom out")).to_be_visible()
    assert is_blue(picture.pixels()).mean() < 0.2


def test_lines_of_extreme_values_have_an_axis(picture):
    for values, label in [
        ("np.linspace(-1, 1, 20) * 1.7e308", "1e+308"),
        ("np.arange(20) * 1e-310", "1e-309"),
        ("np.arange(20) * 1024 + 2**62", "4.6116860"),
    ]:
        assert is_blue(picture.of(values)).any()
        assert any(each.startswith(label) for each in picture.labels()), sorted(picture.labels())


def test_a_heat_map_shows_a_fine_grid_and_a_lone_nan(picture):
    pixels = picture.of("(np.arange(512)[:, None] % 2 == 0) | (np.arange(512) % 2 == 0)")
    index = np.arange(512) % 2 == 0
    assert np.array_equal(is_blue(pixels), index[:, None] | index)
    assert picture.labels() >= {"axis 0", "axis 1", "100", "500"}
    expect(picture.figure.locator(".scale")).to_have_text("falsetrue")

    pixels = picture.of("y = np.zeros((2048, 2048), 'f4')\ny[1500, 500] = nan\ny[9, 9] = 1\ny + 0")
    expect(picture.figure).to_contain_text("the mean of 4 × 4 values")
    expect(picture.figure.locator(".legend")).to_contain_text("1 NaN")
    assert pixels[375, 125, :3].tolist() == NAN_COLOR
    picture.page.mouse.click(*picture.point(502 / 2048, 1503 / 2048))
    expect(picture.figure.locator(".readout")).to_have_text("result[1500, 500] = NaN")
    picture.page.keyboard.press("ArrowRight")
    expect(picture.figure.locator(".readout")).to_have_text("result[1500, 501] = 0")
    picture.playground.control("Show result as").select_option("heat map of peaks")
    assert np.argwhere(is_blue(picture.pixels())).tolist() == [[2, 2]]


def test_an_rgb_image_has_its_own_colours(picture):
    colors = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    drawing = "image = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)\n"
    for layout in ("image + 0", "image.transpose(2, 0, 1) / 255"):
        assert np.array_equal(picture.of(drawing + layout)[..., :3], colors)
        expect(picture.figure.locator(".ramp")).to_have_count(0)
