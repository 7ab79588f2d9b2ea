"""Takes the README's picture of the playground: `make screenshot`."""

import sys

import numpy as np

from tests.ecosystem.playground_page import Playground, chromium
from tests.server import Server
from tests.support import npy_bytes


def low_pass_filters():
    """Cosine transforms whose rows fade, so that their inverses' columns grow."""
    frequency, position = np.mgrid[:32, :32]
    cosines = np.cos(np.pi * frequency * (position + 0.5) / 32)
    return np.stack([cosines * 0.5 ** (frequency / half) for half in (20, 24, 28, 32)]).astype("f4")


def main(path):
    with Server() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        playground = Playground(page).open(server.url, "inverse")
        playground.pick_file("x", npy_bytes(low_pass_filters()), "filters.npy")
        # The second run shows the usual times, with nothing left to load.
        playground.run()
        playground.run()
        page.get_by_role("radio", name="Python").check()
        playground.result().locator("canvas").hover(position={"x": 150, "y": 90})
        page.screenshot(path=path, full_page=True)


if __name__ == "__main__":
    main(sys.argv[1])
