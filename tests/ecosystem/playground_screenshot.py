"""Takes the README's picture of the playground: `make screenshot`."""

import sys

import numpy as np

from tests.ecosystem.playground_page import Playground, chromium
from tests.server import Server
from tests.support import npy_bytes


def main(path):
    with Server() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1060})
        playground = Playground(page).open(server.url, "program/spectrogram")
        time = np.arange(8192) / 8192
        chirps = np.sin(2 * np.pi * 1900 * time**2) + np.sin(2 * np.pi * 900 * time**3) / 2
        noise = np.random.default_rng(0).normal(0, 0.05, time.size)
        playground.pick_file("signal", npy_bytes(np.float32(chirps + noise)), "chirps.npy")
        playground.type_tensor("length", "256")
        playground.type_tensor("hop", "128")
        playground.run()
        page.wait_for_selector(".line-note")
        playground.control("program").focus()
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=path)


if __name__ == "__main__":
    main(sys.argv[1])
