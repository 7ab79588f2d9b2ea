"""Images, sound and tables on the `/binary` routes, in the store and on the command line."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests.media import PIXELS, by_pillow, image_bytes, png_declaring, wav_bytes
from tests.support import assert_problem, assert_same_bits, from_npy, npz_bytes

EVALUATE = "/v1/evaluate/binary"
JPEG = image_bytes(kind="JPEG", orientation=6)
WAV = wav_bytes(np.int16([0, 16384, -32768, 0]).tobytes(), rate=8)
SALES = b"item,price,count,gaps\na,1.5,2,\nb,2.5,4,7\n"


def form(server, path=EVALUATE, method="POST", **parts):
    files = {name: (None, v) if isinstance(v, str) else v for name, v in parts.items()}
    return server.http.request(method, path, files=files)


def array_in(reply):
    assert reply.status_code == 200, reply.text
    return from_npy(reply.content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (JPEG, by_pillow(JPEG)),
        (image_bytes(kind="WebP", lossless=True), PIXELS),
        (WAV, np.float32([[0], [0.5], [-1], [0]])),
        (b"a;b\r\n1,5;2\r\n3;4\r\n", np.array([[1.5, 2], [3, 4]])),
    ],
    ids=["JPEG", "WebP", "WAV", "CSV"],
)
def test_a_file_is_a_tensor_on_every_route(server, content, expected):
    steps = json.dumps([{"id": "t", "op": "transpose", "x": "x"}])
    form(server, "/v1/store/media/binary", "PUT", w="1", program="x.T").raise_for_status()
    for reply in (
        server.http.post("/v1/ops/transpose/binary", content=content),
        form(server, "/v1/ops/transpose/binary", x=content),
        server.http.post(EVALUATE, params={"program": "x.T"}, content=content),
        form(server, program="x.T", x=content),
        form(server, "/v1/pipeline/binary", steps=steps, x=content),
        server.http.post("/v1/store/media/evaluate/binary", content=content),
    ):
        assert_same_bits(array_in(reply), expected.T)
    form(server, "/v1/store/media/binary", "PUT", x=content, program="x").raise_for_status()
    stored = safetensors.numpy.load(server.http.get("/v1/store/media/binary").content)
    server.http.delete("/v1/store/media")
    assert_same_bits(stored["x"], expected)


def test_sound_comes_with_its_rate_as_a_plain_number(server):
    for reply in (
        form(server, program="a[1] * a_rate", a=WAV),
        form(server, program="a[1] * a_rate", inputs=("a.wav", WAV)),
        server.http.post(EVALUATE, params={"program": "a[1] * a_rate"}, content=WAV),
    ):
        assert_same_bits(array_in(reply), np.float32([4]))


def test_a_table_gives_its_columns_and_a_bad_one_matters_only_if_used(server):
    for program in ("price @ count", "tensors['price'] @ count", "price @ count"):
        assert array_in(form(server, program=program, inputs=SALES)) == 13
        assert (
            array_in(server.http.post(EVALUATE, params={"program": program}, content=SALES)) == 13
        )
    assert array_in(form(server, program="price[item == 'b']", inputs=SALES)).tolist() == [2.5]
    for program in ("gaps.shape[0]", "tensors['gaps']"):
        reply = form(server, program=program, inputs=SALES)
        assert_problem(reply, 422, "INVALID_TENSOR", "nothing in cell D2")
    reply = server.http.put("/v1/store/sales/binary", content=SALES)
    assert_problem(reply, 422, "INVALID_TENSOR", "nothing in cell D2")


def test_a_tables_numbers_take_the_dtype_that_they_meet(server):
    one = json.dumps({"dtype": "float32", "data": [1]})
    reply = form(server, "/v1/ops/multiply/binary", a=b"x\n1.00000005960464477539062500001", b=one)
    assert_same_bits(array_in(reply), np.float32([1 + 2**-23]))


def test_the_store_takes_columns_and_sound(server):
    def stored(content):
        described = server.http.put("/v1/store/whole/binary", content=content).json()
        server.http.delete("/v1/store/whole")
        return {name: (each["dtype"], each["shape"]) for name, each in described["tensors"].items()}

    assert stored(b",id,n\n0,007,1\n1,008,2") == {"id": ("string", [2]), "n": ("int64", [2])}
    assert stored(b"1 2\n3 4.5") == {"whole": ("float64", [2, 2])}
    assert stored(WAV) == {"whole": ("float32", [4, 1]), "whole_rate": ("int64", [])}


def test_a_member_of_an_archive_that_cannot_be_read(server):
    archive = npz_bytes(x=np.float32([1, 2]), day=np.array(["2024-01-02"], "M8[D]"))
    header = {"x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}
    header["day"] = {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [1, 2]}
    text = json.dumps(header).encode()
    for content in (archive, len(text).to_bytes(8, "little") + text + b"\3\0"):
        parts = {"inputs": content, "encoding": "nested"}
        assert form(server, program="x.sum()", **parts).json()["outputs"]["result"]["data"] == [3]
        assert form(server, "/v1/ops/sum/binary", **parts).json()["result"]["data"] == [3]
        steps = json.dumps([{"id": "total", "op": "sum", "x": "day"}])
        for reply in (
            form(server, program="x + day", **parts),
            form(server, "/v1/pipeline/binary", steps=steps, **parts),
        ):
            assert_problem(reply, 422, "UNSUPPORTED_DTYPE")


@pytest.mark.parametrize(("program", "mode"), [("x", "RGB"), ("x[..., 0] * 0", "L")])
def test_a_reply_as_png(server, program, mode):
    reply = form(server, program=program, x=JPEG, encoding="png")
    assert reply.headers["content-type"] == "image/png"
    assert_same_bits(
        by_pillow(reply.content, mode), array_in(form(server, program=program, x=JPEG))
    )


@pytest.mark.parametrize(
    ("program", "code"),
    [("x / 255", "DTYPE_MISMATCH"), ("x.T", "SHAPE_MISMATCH"), ("x, ~x", "INVALID_REQUEST")],
)
def test_what_a_png_cannot_hold(server, program, code):
    assert_problem(form(server, program=program, x=JPEG, encoding="png"), 422, code, "PNG")


def test_a_declared_size_is_checked_before_anything_is_decoded(server):
    huge = png_declaring(1 << 20, 1 << 20)
    assert_problem(form(server, program="x[0, 0]", x=huge), 422, "LIMIT_EXCEEDED")
    request = {"program": "decode_image(x)[0, 0]", "inputs": {"x": list(huge)}}
    assert_problem(server.http.post("/v1/evaluate", json=request), 422, "LIMIT_EXCEEDED")


@pytest.mark.parametrize(
    ("content", "headers", "said"),
    [
        (b"1,23,4", {"content-type": "application/x-www-form-urlencoded"}, "--data-binary"),
        (b"x,y\n1,2\n", {}, "whole table or its column"),
    ],
)
def test_a_whole_body_that_could_mean_two_things(server, content, headers, said):
    reply = server.http.post(EVALUATE + "?program=x.sum()", content=content, headers=headers)
    assert_problem(reply, 422, "INVALID_TENSOR", said)


def test_inspect_says_what_was_read(server):
    reply = form(server, "/v1/inspect?data=true", x=b"a,b\n1.10,2\n\n3,4\n5,6", s=WAV, p=JPEG)
    assert '"data":[[1.10,2],[3,4],[5,6]]' in reply.text
    assert reply.json()["tensors"]["s_rate"] == {"dtype": "int64", "shape": [], "data": 8}
    assert reply.json()["notes"] == [
        "3 rows, 2 columns; a header and one empty row skipped",
        "0.5 s of sound at 8 Hz",
        "a JPEG image of 20×30 pixels, as uint8 RGB",
    ]
    tensors = server.http.post("/v1/inspect", content=SALES).json()["tensors"]
    assert tensors["item"] == {"dtype": "string", "shape": [2]}
    assert "cell D2" in tensors["gaps"]["problem"]


def test_a_stored_table_takes_rows_from_a_file(server):
    put = server.http.put("/v1/store/people/binary?key=id", content=b"id,n\na-1,1.5\n7,2\n")
    assert put.json()["key"] == "id"
    changed = server.http.post("/v1/store/people/rows/binary", content=b"id,n\n7,3\n8,4\n").json()
    assert (changed.get("inserted"), changed.get("updated")) == (1, 1), changed
    stored = server.http.post("/v1/store/people/evaluate", json={"program": "n[id == '7']"})
    server.http.delete("/v1/store/people")
    assert stored.json()["outputs"]["result"]["data"] == [3]
