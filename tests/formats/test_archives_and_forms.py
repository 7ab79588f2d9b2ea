""".npz files and multipart forms: against the libraries that write them, and on damaged input."""

import contextlib
import io
import tracemalloc
import zipfile

import httpx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats import multipart, npz
from tensorwire.formats.binary_request import BinaryReader, Envelope
from tensorwire.formats.files import read_file
from tensorwire.frontend.free_names import free_names
from tensorwire.ops import OPS
from tensorwire.request.sources import ArraySource
from tests.support import (
    any_dtype,
    as_body,
    assert_same_bits,
    damaged,
    generators,
    npy_bytes,
    npz_bytes,
    random_bits,
    refused,
    shapes,
)

X = np.arange(6, dtype="f4").reshape(2, 3)
FORM = "multipart/form-data; boundary=edge"


def form_bytes(parts):
    request = httpx.Request("POST", "http://localhost", files=parts, headers={"content-type": FORM})
    return request.read()


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def with_listed_size(data, nbytes):
    """An archive whose directory gives its last member another size."""
    at = data.rindex(b"PK\1\2") + 24
    return data[:at] + nbytes.to_bytes(4, "little") + data[at + 4 :]


specs = st.tuples(shapes(most=3000), any_dtype.filter(lambda dtype: dtype != BFLOAT16))


@settings(max_examples=40)
@given(st.lists(specs, max_size=3), st.booleans(), generators)
def test_npz(listed, compressed, random):
    tensors = {f"é/{i}": random_bits(random, *spec) for i, spec in enumerate(listed)}
    read = read_file(Job(), as_body(npz_bytes(compressed, **tensors))).arrays
    loaded = {name: ArraySource(x, "").load(Job(), x.dtype) for name, x in read.items()}
    theirs = np.load(io.BytesIO(b"".join(npz.write(Job(), loaded))))
    assert list(theirs) == list(tensors)
    for name, tensor in tensors.items():
        assert_same_bits(theirs[name], tensor)


@pytest.mark.parametrize("compressed", [False, True])
def test_npz_members_of_several_slices(compressed):
    x = np.arange(700_001, dtype="i4") // 1000
    assert_same_bits(read_file(Job(), as_body(npz_bytes(compressed, x=x))).arrays["x"].copy(), x)


@pytest.mark.parametrize(
    "pack", [lambda x: npz_bytes(x=x), lambda x: form_bytes({"x": npy_bytes(x)})]
)
def test_large_parts_are_not_copied(pack):
    body = as_body(pack(np.zeros(8 << 20, "u1")))
    tracemalloc.start()
    x = BinaryReader(Job(), body, Envelope("", FORM)).op_fields(OPS["transpose"])["x"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(x.load(Job(), x.dtype), body)
    assert peak < 1 << 20


def test_npz_is_written_from_the_results_own_memory():
    assert any(np.shares_memory(np.asarray(p), X) for p in npz.write(Job(), {"x": X}))


_STORED, _DEFLATED = npz_bytes(x=X), zipped({"x.npy": npy_bytes(X)}, zipfile.ZIP_DEFLATED)
BAD_ARCHIVES = {
    "objects": (npz_bytes(x=np.array([{}])), "UNSUPPORTED_DTYPE", "'x.npy'"),
    "a PyTorch file": (zipped({"a/data.pkl": b""}), "UNSUPPORTED_MEDIA_TYPE", "data.pkl"),
    "bzip2": (zipped({"x.npy": b""}, zipfile.ZIP_BZIP2), "UNSUPPORTED_MEDIA_TYPE", "deflate"),
    "cut": (_STORED[:-30], "MALFORMED_BODY", "cut short"),
    "a flipped bit": (_STORED.replace(b"\xa0@", b"\xa1@"), "MALFORMED_BODY", "damaged"),
    "smaller than listed": (with_listed_size(_DEFLATED, 999), "MALFORMED_BODY", "damaged"),
    "larger than listed": (with_listed_size(_DEFLATED, 140), "MALFORMED_BODY", "damaged"),
    "not an array": (zipped({"x.npy": b"hello"}), "MALFORMED_BODY", "'x.npy'"),
}


@pytest.mark.parametrize(("data", "code", "mentions"), BAD_ARCHIVES.values(), ids=BAD_ARCHIVES)
def test_bad_archives(data, code, mentions):
    with refused(code, mentions):
        read_file(Job(), as_body(data))


@pytest.mark.parametrize(("count", "name_length"), [(10_001, 1), (70, 65_000)])
def test_an_archive_that_lists_too_much(count, name_length):
    with refused("LIMIT_EXCEEDED", "10000"):
        read_file(Job(), as_body(zipped({f"{i:{name_length}}.npy": b"" for i in range(count)})))


class Overdue(Job):
    def __init__(self, checks):
        self._left = checks

    def check(self):
        self._left -= 1
        if self._left < 0:
            raise TensorwireError("DEADLINE_EXCEEDED", "")


@pytest.mark.parametrize("compressed", [False, True])
def test_reading_an_archive_stops_at_the_deadline(compressed):
    read_file(Overdue(20), as_body(npz_bytes(compressed, x=X)))
    with refused("DEADLINE_EXCEEDED"):
        read_file(Overdue(20), as_body(npz_bytes(compressed, x=np.zeros(20 << 20, "u1"))))


def test_a_boundary_is_found_wherever_it_falls_among_the_slices():
    for length in range((1 << 18) - 140, (1 << 18) - 100):
        contents = [b"\r\n--edg".rjust(length, b"-"), b"", b"\r\n"]
        body = as_body(form_bytes([("x", content) for content in contents]))
        assert [part.content.tobytes() for part in multipart.read(Job(), body, FORM)] == contents


def part_with(head):
    return b"--edge\r\n" + head + b"\r\n\r\n1\r\n--edge--"


_NAMED = b"Content-Disposition: form-data; name=x"
BAD_FORMS = {
    "no boundary": (part_with(_NAMED), "multipart/form-data", "MALFORMED_BODY"),
    "another boundary": (part_with(_NAMED), FORM + "s", "MALFORMED_BODY"),
    "cut": (part_with(_NAMED)[:-2], FORM, "MALFORMED_BODY"),
    "no name": (part_with(b"Content-Type: text/plain"), FORM, "MALFORMED_BODY"),
    "long head": (part_with(_NAMED + b"x" * 3000), FORM, "MALFORMED_BODY"),
    "base64": (
        part_with(_NAMED + b"\r\nContent-Transfer-Encoding: base64"),
        FORM,
        "UNSUPPORTED_MEDIA_TYPE",
    ),
    "many parts": (b"\r\n--edge" * 11_000, FORM, "LIMIT_EXCEEDED"),
}


@pytest.mark.parametrize(("data", "content_type", "code"), BAD_FORMS.values(), ids=BAD_FORMS)
def test_bad_forms(data, content_type, code):
    with refused(code):
        multipart.read(Job(), as_body(data), content_type)


_WHOLE_FORM = form_bytes({"x": npy_bytes(X), "perm": (None, "1,0"), "inputs": (None, "{}")})


@settings(max_examples=300)
@given(damaged(st.sampled_from([_STORED, _DEFLATED])))
def test_a_damaged_archive_is_refused_or_gives_the_same_array(data):
    with contextlib.suppress(TensorwireError):
        file = read_file(Job(), as_body(data))
        assert all(np.array_equal(array, X) for array in (file.arrays.values() if file else ()))


@given(damaged(st.just(_WHOLE_FORM)))
def test_a_damaged_form_is_read_or_refused(data):
    try:
        BinaryReader(Job(), as_body(data), Envelope("", FORM)).op_fields(OPS["transpose"])
    except TensorwireError as error:
        assert 400 <= error.status < 500  # noqa: PT017 - most are read


@pytest.mark.parametrize(
    ("program", "names"),
    [
        ("import numpy as n\nn.sum(x) * pi + len(y)", "x y"),
        ("x = x + 1\ny = x", "x"),
        ("x += 1", "x"),
        ("x[0] = 1", "x"),
        ("def f(x, k=j):\n    y = x + later + w\n    return y\nlater = 1\nf(x)", "j x w"),
        ("for i in range(i):\n    t = i\nt", "i"),
        ("stack([r * 2 for r in x]) + r", "x r"),
    ],
)
def test_free_names(program, names):
    assert free_names(program) == tuple(names.split())
