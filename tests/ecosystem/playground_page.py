"""Chromium, and the playground as a user works it."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

# Generous, because an op's first run may compile its kernel.
PATIENCE_MS = 60_000
KEY = "sésame-1234"
_PASTE = """(content, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    content.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""
_READ_EDITOR = """async content => {
    const { EditorView } = await import("./static/playground/vendor/codemirror.js");
    const { state } = EditorView.findFromDOM(content);
    const { from, to } = state.selection.main;
    return { text: state.doc.toString(), selected: state.sliceDoc(from, to) };
}"""


@contextlib.contextmanager
def chromium():
    executable = shutil.which("chromium-headless-shell")
    assert executable, "Install Chromium, so that `chromium-headless-shell` is on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield browser
        browser.close()


class Playground:
    def __init__(self, page):
        self.page = page
        self.workspace = page.locator("#workspace")

    def open(self, url, choice=""):
        self.page.goto(f"{url}/#{choice}")
        self.wait_for("done")
        return self

    def wait_for(self, state):
        settled = "[data-state]:not([data-state=running], [data-state=outdated])"
        self.page.wait_for_selector(settled, state="attached", timeout=PATIENCE_MS)
        found = self.workspace.get_attribute("data-state")
        assert found == state, self.page.locator("#results").inner_text()
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0, timeout=PATIENCE_MS)

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def choose(self, choice):
        kind = choice.partition("/")[0].title() if "/" in choice else "Op"
        self.page.get_by_role("radio", name=kind, exact=True).check()
        self.control("Start from").select_option(choice)
        self.wait_for("done")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def editor(self, label="program"):
        """The `text` and the `selected` part of it. The page holds only the lines in sight."""
        return self.control(label).evaluate(_READ_EDITOR)

    def write(self, text, label="program"):
        """Pastes over all of an editor's text."""
        self.control(label).press("Control+A")
        self.control(label).evaluate(_PASTE, text)

    def error_at(self, label):
        """The message that a control is marked with."""
        control = self.control(label)
        expect(control).to_have_attribute("aria-invalid", "true")
        message = self.page.locator("#" + control.get_attribute("aria-describedby"))
        expect(message).to_be_visible()
        return message.inner_text()

    def download(self, name, folder):
        with self.page.expect_download() as download:
            self.button(name).click()
        download.value.save_as(saved := folder / download.value.suggested_filename)
        return saved

    def drop(self, target, name, content):
        transfer = self.page.evaluate_handle(
            """([name, bytes]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], name));
                return transfer;
            }""",
            [name, list(content)],
        )
        target.dispatch_event("drop", {"dataTransfer": transfer})

    def type_tensor(self, name, values, dtype=None, shape=None):
        self.control(f"{name} values").fill(values)
        if dtype is not None:
            self.control(f"{name} dtype").select_option(dtype)
        if shape is not None:
            self.control(f"{name} shape").fill(shape)

    def field(self, name):
        return self.page.locator("#fields").get_by_role("group", name=name, exact=True)

    def pick_file(self, name, content, file_name="array.npy"):
        file = {"name": file_name, "mimeType": "application/octet-stream", "buffer": content}
        self.field(name).locator("[type=file]").set_input_files(file)

    def enter_key(self, key):
        self.control("API key").fill(key)
        self.control("API key").press("Enter")

    def run(self, state="done"):
        self.page.keyboard.press("Control+Enter")
        self.wait_for(state)

    def input(self, name):
        return self.page.locator("#inputs").get_by_role("figure", name=name, exact=True)

    def result(self, name="result"):
        return self.page.locator("#results").get_by_role("figure", name=name, exact=True)

    def copy(self, language):
        self.page.get_by_role("radio", name=language).check()
        self.button("Copy").click()
        expect(self.page.locator("#copied")).to_have_text("Copied")
        return self.page.evaluate("navigator.clipboard.readText()")


def cells(figure):
    return figure.locator("td").all_text_contents()


def exact_cells(figure):
    return figure.locator("td").evaluate_all("cells => cells.map(cell => cell.title)")
