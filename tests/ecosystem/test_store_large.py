"""An entry four times the size of the memory budget."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from blake3 import blake3

from tests.server import Server, wait_until

BUDGET = 512 << 20
BLOCKS, BLOCK_ROWS, WIDTH = 320, 4096, 384
BLOCK = np.random.default_rng(0).standard_normal((BLOCK_ROWS, WIDTH), np.float32)
QUERY = BLOCK[77]
BEST = [300, 5, 170]
PROGRAM = "scores, ids = top_k(big @ q, 3)"
FORM = {"content-type": "multipart/form-data; boundary=between-parts"}


def private_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) << 10


def form_of(file):
    """As a browser writes it, so that the tensor is not aligned."""
    opening = b"--between-parts\r\nContent-Disposition: form-data; name="
    yield opening + b'"inputs"; filename="big.npy"\r\n\r\n'
    yield from file
    yield b"\r\n" + opening + b'"program"\r\n\r\n' + f"{'#' * 40_000}\n{PROGRAM}".encode()
    yield b"\r\n--between-parts--\r\n"


@pytest.mark.parametrize("as_form", [False, True])
def test_2_gb_go_in_are_searched_and_come_out(as_form):
    sent, received, peaks = blake3(), blake3(), []

    def file():
        head = io.BytesIO()
        layout = {"descr": "<f4", "fortran_order": False, "shape": (BLOCKS * BLOCK_ROWS, WIDTH)}
        np.lib.format.write_array_header_1_0(head, layout)
        yield head.getvalue()
        for number in range(BLOCKS):
            piece = (BLOCK * (4 - BEST.index(number)) if number in BEST else BLOCK).tobytes()
            sent.update(piece)
            yield piece

    # A sketch has a limit of its own.
    with Server(memory_budget_bytes=BUDGET, sketch_bytes=0) as server:
        http, idle = server.http, private_bytes(server)
        upload = (
            {"content": form_of(file()), "headers": FORM}
            if as_form
            else {"content": file(), "params": {"program": PROGRAM}}
        )
        with ThreadPoolExecutor(1) as pool:
            putting = pool.submit(http.put, "/v1/store/big/binary", **upload)
            wait_until(lambda: peaks.append(private_bytes(server)) or putting.done(), 300)
        size = putting.result().json()["size_bytes"]
        assert size > 2e9
        http.put("/v1/store/row", json={"tensors": {"at": 77}})
        for path, request, name, expected in (
            (
                "store/big/evaluate",
                {"inputs": {"q": QUERY.tolist()}},
                "ids",
                [n * BLOCK_ROWS + 77 for n in BEST],
            ),
            ("evaluate", {"program": "load('big')[load('row')]"}, "result", QUERY.tolist()),
            (
                "evaluate",
                {"program": "b = load('big')\nargmax(b @ b[77].astype(float64))"},
                "result",
                [BEST[0] * BLOCK_ROWS + 77],
            ),
        ):
            reply = http.post(f"/v1/{path}", json=request)
            assert reply.is_success, reply.text
            assert np.allclose(reply.json()["outputs"][name]["data"], expected, 0, 1e-6)
            peaks.append(private_bytes(server))
        with http.stream("GET", "/v1/store/big/binary") as download:
            head_bytes = size - BLOCKS * BLOCK.nbytes
            for piece in download.iter_raw(4 << 20):
                received.update(piece[head_bytes:])
                head_bytes = 0
                peaks.append(private_bytes(server))
    assert received.digest() == sent.digest()
    assert max(peaks) - idle < BUDGET / 4
