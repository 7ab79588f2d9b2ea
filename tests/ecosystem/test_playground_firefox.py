"""In Firefox, the parts that lean on the browser most. Playwright cannot drive Debian's build."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.ecosystem.playground_page import PATIENCE_MS
from tests.server import wait_until

GECKODRIVER = Path(__file__).parents[2] / "build/geckodriver/bin/geckodriver"
ENTER = Keys.RETURN


def replace_text(box, text):
    box.send_keys(Keys.CONTROL, "a")
    box.send_keys(text)


class Firefox:
    def __init__(self, driver, url, downloads):
        self.driver, self.url, self.downloads = driver, url, downloads

    def open(self, choice):
        self.driver.get(f"{self.url}/health/live")
        self.driver.get(f"{self.url}/#{choice}")
        self.expect("#status", ["Done"])

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def control(self, label):
        return self.find(f'[aria-label="{label}"]')

    def type(self, label, text):
        replace_text(self.control(label), text)

    def run(self):
        self.find("#run").click()
        self.expect("#status", ["Done"])

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def expect(self, selector, texts):
        try:
            wait_until(lambda: self.texts(selector) == texts, PATIENCE_MS / 1000)
        finally:
            assert self.texts(selector) == texts, self.texts("[role=alert], .failure")


@pytest.fixture(scope="module")
def firefox(server, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    options.set_preference("devtools.jsonview.enabled", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(str(GECKODRIVER))) as driver:
        driver.implicitly_wait(PATIENCE_MS / 1000)
        driver.set_window_size(1280, 1400)
        yield Firefox(driver, server.url, downloads)


def test_the_editor_notes_lines_marks_errors_and_keeps_its_text(firefox):
    firefox.open("program/blank")
    firefox.type("program", f"if True:{ENTER}y = x / 2  # {'wraps ' * 18}{ENTER}z = nope")
    firefox.expect(".editor mark", ["nope"])
    firefox.expect(".faulty", ["    z = nope"])
    firefox.control("program").send_keys(Keys.BACKSPACE * 4, "y[0]", ENTER, Keys.BACKSPACE, "z")
    firefox.expect(".line-note", ["float64 [2, 2]", "float64 [2]", "float64 [2]"])
    firefox.driver.refresh()
    firefox.expect("#results td", ["0.5", "1"])
    firefox.find("#reset").click()
    firefox.expect("#results td", ["5", "11", "11", "25"])
    firefox.find("#undo-reset").click()
    firefox.expect("#results td", ["0.5", "1"])


def test_typed_values_are_exact_and_a_double_click_removes_one(firefox):
    firefox.open("concat")
    ActionChains(firefox.driver).double_click(firefox.control("Remove tensors[0]")).perform()
    firefox.type("tensors[0] values", "array([[9007199254740993 2]])")
    firefox.run()
    firefox.expect("#results td", ["9007199254740993", "2"])
    firefox.control("Copy: result").click()
    firefox.expect(".exports [role=status]", ["Copied"])
    firefox.type("tensors[0] values", Keys.CONTROL + "v")
    assert firefox.control("tensors[0] values").get_property("value") == "[[9007199254740993, 2]]"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_file_goes_in_and_its_result_is_drawn_and_saved(firefox, tmp_path, save):
    array = np.arange(600, dtype=np.float16).reshape(20, 30)
    save(tmp_path / "two.npz", other=[1], x=array)
    firefox.driver.execute_script("sessionStorage.clear()")
    firefox.open("negative")
    firefox.find("#fields [type=file]").send_keys(str(tmp_path / "two.npz"))
    firefox.run()
    firefox.find("#results canvas")
    firefox.find("#results .plot").send_keys(Keys.END)
    firefox.expect("#results .readout", ["result[19, 29] = -599"])
    firefox.control("Save .npy: result").click()
    saved = firefox.downloads / "result.npy"
    wait_until(lambda: saved.exists() and saved.stat().st_size > array.nbytes)
    assert np.load(saved).tobytes() == (-array).tobytes()
    saved.unlink()


def test_an_entry_is_uploaded_and_used(firefox, server, tmp_path):
    server.http.delete("/v1/store/fox")
    np.save(tmp_path / "fox.npy", [7, 8])
    firefox.open("program/ridge")
    firefox.find("#store > summary").click()
    firefox.control("File to store").send_keys(str(tmp_path / "fox.npy"))
    firefox.find("#upload").click()
    firefox.control("Use fox").click()
    firefox.expect("#results td", ["7", "8"])
