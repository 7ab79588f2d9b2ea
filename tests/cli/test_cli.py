"""`tensorwire call`: as a process where that matters, and else in this one, which is faster."""

import contextlib
import json
import os
import pty
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner

from tensorwire.cli import app
from tests.media import PIXELS, by_pillow, image_bytes, wav_bytes
from tests.server import Server, clean_environment, free_port, wait_until

A = np.float32([[1, 0], [1, 1], [1, 2]])
B = np.float32([[5, 6]])
IDS = np.int32([1, 0, 1])
INVERSE = np.linalg.inv(A.T @ A)
STEPS = [
    {"id": "at", "op": "transpose", "x": "a"},
    {"id": "gram", "op": "matmul", "a": "at", "b": "a"},
    {"id": "inv", "op": "inverse", "x": "gram"},
]
COMMAND = [sys.executable, "-m", "tensorwire", "call"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in {"a": A, "b": B, "ids": IDS, "perm": np.array([1, 0]), "k=1": A}.items():
        np.save(name, array)
    np.save("foreign", np.asfortranarray(A.astype(">f4")))
    np.savez_compressed("segments", x=A, segment_ids=IDS)
    Path("a.csv").write_text("Title\n\nx;y\n1;0\n1;1,0\n1;2\n")
    save_file({"weights": A}, "lone.safetensors")
    save_file({"x": A, "segment_ids": IDS}, "segments.safetensors")
    save_file({"tensors.1": B, "tensors.0": A}, "list.safetensors")
    save_file({"a": A}, "job.safetensors", {"pipeline": json.dumps({"steps": STEPS})})
    tensor = {"dtype": "float32", "shape": [3, 2], "data": A.ravel().tolist()}
    for name, value in {
        "a": tensor,
        "request": {"x": tensor, "perm": [0, 1]},
        "steps": STEPS,
        "job": {"inputs": {"a": tensor}, "steps": STEPS, "outputs": ["inv"]},
    }.items():
        Path(f"{name}.json").write_text(json.dumps(value))
    Path("bom.json").write_text(json.dumps(tensor), encoding="utf-8-sig")


@pytest.fixture
def call(server):
    def run(line, status=0, **variables):
        env = {"TENSORWIRE_URL": server.url, "TENSORWIRE_API_KEY": None, "COLUMNS": "100"}
        words = ["call", *shlex.split(line)]
        done = CliRunner().invoke(app, words, env=env | variables, catch_exceptions=False)
        assert done.exit_code == status, done.output
        assert not (done.stdout if status else done.stderr)
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def process(server):
    def run(line, command=COMMAND, **options):
        env = clean_environment(url=server.url)
        words = [*command, *shlex.split(line)]
        return subprocess.run(words, env=env, capture_output=True, timeout=120, **options)

    return run


def assert_saved(expected, name="out.npy"):
    np.testing.assert_array_equal(np.load(name), expected, strict=True)


def test_a_file_goes_in_and_a_file_comes_out(process, server):
    images = np.random.default_rng(0).integers(256, size=(2, 4, 5, 3), dtype=np.uint8)
    np.save("images", images)
    done = process(f"transpose x=images.npy perm=0,3,1,2 -o out.npy --url {server.url}")
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == b"result: uint8 [2, 3, 4, 5] -> out.npy\n"
    assert_saved(images.transpose(0, 3, 1, 2))


JOINED = np.concatenate([A, B])
SUMS = np.float32([[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("transpose x=@a.npy", A.T),
        ("transpose a.npy", A.T),
        ("transpose x=k=1.npy", A.T),
        ("transpose ./k=1.npy", A.T),
        ("transpose x=foreign.npy", A.T),
        ("transpose x=a.json 'perm=[1, 0]'", A.T),
        ("transpose a.json perm=perm.npy", A.T),
        ("transpose x=bom.json perm=", A.T),
        ("transpose x=lone.safetensors", A.T),
        ("transpose lone.safetensors perm=-1,0", A.T),
        ("transpose x=segments.safetensors", A.T),
        ("transpose x=list.safetensors:tensors.1", B.T),
        ("transpose x=request.json:x", A.T),
        ("transpose request.json", A),
        ("transpose request.json perm=1,0 x=b.npy", B.T),
        ("""transpose '{"x": [[1, 2]]}'""", np.array([[1], [2]])),
        ("transpose x=[]", np.empty(0)),
        ("transpose x=true", np.array(True)),
        ("transpose x=[NaN,-Infinity]", np.array([np.nan, -np.inf])),
        ("transpose x=.5,-inf,+2", np.array([0.5, -np.inf, 2])),
        ("concat tensors=a.npy tensors=b.npy", JOINED),
        ("concat tensors=a.npy,b.npy axis=0", JOINED),
        ("concat tensors.1=b.npy tensors.0=a.json", JOINED),
        ("concat tensors=a.npy tensors=[[5,6]]", JOINED),
        ("concat a.npy b.npy", JOINED),
        ("concat list.safetensors", JOINED),
        ("concat tensors=list.safetensors", JOINED),
        ("concat tensors=a.npy", A),
        ("concat tensors=[[1,2],[3]]", np.array([1, 2, 3])),
        ("segment_sum segments.safetensors", SUMS),
        ("segment_sum a.npy ids.npy num_segments=2 strict=false", SUMS),
        ("segment_sum x=foreign.npy segment_ids=1,0,1 num_segments=2 strict=False", SUMS),
        ("segment_sum segments.npz", SUMS),
        ("transpose x=segments.npz:x", A.T),
        ("transpose a.csv", np.float64(A.T)),
        ("concat tensors=a.csv,b.npy", JOINED),
        ("concat tensors=a.csv", np.float64(A)),
        ("subtract a=b.npy a.npy", B - A),
        ("divide a=a.npy b=255", A / 255),
        ("clip x=a.npy min=0.5 max=inf", A.clip(0.5)),
        ("clip x=a.json min=0.5 max=inf", A.clip(0.5)),
        ("cast x=a.json dtype=int8", A.astype(np.int8)),
        ("sum x=a.npy", np.array(6, np.float32)),
    ],
)
def test_the_ways_to_give_fields(call, line, expected):
    call(line + " -o out.npy")
    assert_saved(expected)


def test_numbers_reach_the_server_as_they_were_written(call):
    call("""transpose 'x={"dtype": "uint64", "data": [18446744073709551615.0]}' -o out.npy""")
    assert_saved(np.uint64([2**64 - 1]))
    # Just above a tie, which a detour through float64 would round down.
    call("""transpose 'x={"dtype": "float32", "data": [16777217.0000000001]}' -o out.npy""")
    assert_saved(np.float32([16777218]))
    call("add a=b.npy b=16777217.0000000001 -o out.npy")
    assert_saved(B + np.float32(16777218))


@pytest.mark.parametrize(
    "words",
    [
        ["call", "multiply"],
        ["call", "pipeline", 'steps=[{"id": "c", "op": "multiply", "a": "a", "b": "b"}]'],
        ["evaluate", "a * b"],
    ],
)
def test_a_typed_number_leaves_a_file_binary(server, words):
    a = np.arange(100_000, dtype=np.float32)
    np.save("large", a)
    logged = len(server.log_lines())
    words = [*words, "a=large.npy", "b=2", "-o", "out.npy", "--url", server.url]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert_saved(a * 2)
    sizes = wait_until(
        lambda: [n for line in server.log_lines()[logged:] if (n := line["bytes_in"]) > a.nbytes]
    )
    assert sizes[0] < a.nbytes + 1000


def test_a_result_in_any_format_is_the_next_input(call):
    for name in ("out.npy", "out.npz", "out.safetensors", "out.json", "OUT.NPY"):
        call(f"transpose x=a.npy -o {name}")
        call(f"transpose x={name} -o {name}")
        call(f"transpose {name} -o again.npy")
        assert_saved(A.T, "again.npy")
    np.testing.assert_array_equal(load_file("out.safetensors")["result"], A, strict=True)


@pytest.mark.parametrize("encoding", ["nested", "flat", "base64"])
@pytest.mark.parametrize(
    "x",
    [
        [[1.5, "NaN"], [-0.0, 1e300]],
        [[1.5, 1e-5], [-0.0, 1e16]],
        {"dtype": "float32", "data": [1e13, -7.0385307e-26]},
    ],
)
def test_json_output_is_the_servers_reply(call, server, x, encoding):
    body = {"x": x, "encoding": encoding}
    reply = server.http.post("/v1/ops/transpose", json=body)
    assert call(f"transpose '{json.dumps(body)}' -o -") == reply.text + "\n"


def test_bfloat16_is_read_shown_and_written(call):
    save_file({"x": A.astype(ml_dtypes.bfloat16)}, "half.safetensors")
    assert call("max half.safetensors axes=0") == "result: bfloat16 [2]\n[1. 2.]\n"
    call("add a=half.safetensors b=1 -o out.safetensors")
    expected = (A + 1).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(load_file("out.safetensors")["result"], expected, strict=True)


def test_pipes_are_read(process):
    read, write = os.pipe()
    os.write(write, b"[1, 2]")
    os.close(write)
    line = f"add a=- b=/dev/fd/{read} -o -"
    done = process(line, input=Path("b.npy").read_bytes(), pass_fds=[read])
    os.close(read)
    assert json.loads(done.stdout)["result"]["data"] == [[6, 8]]


def test_a_small_result_is_a_matrix(call):
    assert call("inverse 'x=[[4, 2], [2, 2]]'") == (
        "result: float64 [2, 2]\n[[ 0.5 -0.5]\n [-0.5  1. ]]\n"
    )
    assert call("transpose x=1.5,4000").endswith("[   1.5 4000. ]\n")
    assert call("transpose x=1,1e-18").endswith("[1.e+00 1.e-18]\n")
    assert call("transpose x=true,false").endswith("[ True False]\n")
    assert call("sum x=1,2") == "result: int64 []\n3\n"
    assert call("transpose x=[[]]") == "result: float64 [0, 1]\n[]\n"


@pytest.mark.parametrize("shape", [(256, 256), (16, 16, 16, 16), (2,) * 16])
def test_a_large_result_is_summarised(call, shape):
    x = np.arange(1 << 16, dtype=np.float32)
    x[7] = np.nan
    np.save("large", x.reshape(shape))
    lines = call("transpose large.npy").splitlines()
    assert lines[0] == f"result: float32 {list(shape)}"
    assert lines[-1].startswith("65,536 elements from 0.0 to 65535.0, 1 of them NaN.")
    assert len(lines) < 100


@pytest.mark.parametrize(
    "line",
    [
        "steps=steps.json a=a.npy outputs=inv",
        "steps.json inputs.a=a.json",
        f"'steps={json.dumps(STEPS)}' a=lone.safetensors 'outputs=[\"inv\"]'",
        "steps=steps.json inputs=job.safetensors",
        "steps=job.json a=foreign.npy",
        "job.json",
        "job.safetensors",
    ],
)
def test_the_ways_to_give_a_pipeline(call, line):
    call(f"pipeline {line} -o out.safetensors")
    [(name, result)] = load_file("out.safetensors").items()
    assert name == "inv"
    np.testing.assert_allclose(result, INVERSE, rtol=1e-5, strict=True)


def test_a_pipeline_may_have_several_outputs(call):
    line = "pipeline job.json a=[[2]] outputs=gram,inv"
    assert call(line) == "gram: int64 [1, 1]\n[[4]]\n\ninv: float64 [1, 1]\n[[0.25]]\n"
    call(line + " -o out.json")
    assert list(json.loads(Path("out.json").read_text())["outputs"]) == ["gram", "inv"]
    assert call("sum x=out.json:gram") == "result: int64 []\n4\n"


def test_plan_needs_no_data(call, server):
    body = {"inputs": {"a": {"dtype": "float32", "shape": [3, 2]}}, "steps": STEPS}
    expected = server.http.post("/v1/plan", json=body).json()
    for line in ("job.json", "steps=steps.json a=foreign.npy", "steps.json a=float32[3,2]"):
        assert json.loads(call(f"plan {line} -o -"))["tensors"] == expected["tensors"]
    assert call("plan steps.json a=a.npy").splitlines() == [
        "a     float32   [3, 2]",
        "at    float32   [2, 3]",
        "gram  float32   [2, 2]",
        "inv   float32   [2, 2]",
        f"Peak memory: {expected['peak_bytes']:,} bytes",
    ]


def test_plan_counts_the_segments_in_a_file(call):
    steps = [{"id": "sums", "op": "segment_sum", "x": "x", "segment_ids": "segment_ids"}]
    plan = json.loads(call(f"plan segments.safetensors 'steps={json.dumps(steps)}' -o -"))
    assert plan["tensors"]["sums"] == {"dtype": "float32", "shape": [2, 2]}


def test_a_refusal_is_the_servers_sentence(process, server):
    problem = server.http.post("/v1/ops/inverse", json={"x": [[1, 2], [2, 4]]}).json()
    done = process("inverse x=[[1,2],[2,4]]")
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.decode() == f"tensorwire: SINGULAR_MATRIX: {problem['detail']}\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("transpos x=a.npy", "Did you mean 'transpose'?"),
        ("pipline job.json", "Did you mean 'pipeline'?"),
        ("transpose", "needs the input x"),
        ("transpose y=a.npy", "'y' is not a field"),
        ("transpose x=a.npy prem=1,0", "Did you mean 'perm'?"),
        ("transpose x=a.npy perm=1,x", "perm[1]"),
        ("transpose x=a.json perm=1," + "9" * 25, "perm[1]"),
        ("transpose x=a.npy perm=\udcff", r"not '\udcff'"),
        ("""transpose 'x=["\\ud800"]'""", "cannot be written as JSON"),
        ("transpose x=a.npy x=b.npy", "'x' is given twice"),
        ("transpose request.json segments.safetensors", "'x' is given twice"),
        ("""transpose '{"x": 1, "x": 2}'""", "'x' is given twice"),
        ("transpose a.npy 1,0", "'1,0' is one tensor too many"),
        ("transpose x = a.npy", "no space around"),
        ("transpose x=", "x= has no value"),
        ("transpose x=absent.npy", "Cannot read 'absent.npy': No such file"),
        ("transpose x=.", "Is a directory"),
        ("transpose x=[1,2", "not valid JSON at line 1, column 5"),
        ("transpose x=[1;2]", "unexpected ';2]'"),
        ("transpose x=" + "[" * 200_000, "nested too deeply"),
        ("transpose x=[[1],[2,3]]", "make it rectangular"),
        ("transpose x=list.safetensors", "choose a tensor as list.safetensors:NAME"),
        ("transpose x=a.npy encoding=hex", "encoding must be one of"),
        ("concat tensors.0=a.npy tensors.2=b.npy", "where tensors.1 belongs"),
        ("concat tensors=a.npy tensors.0=b.npy", "'tensors' is given twice"),
        ("concat ids.npy [0.5]", "not a whole number"),
        ("transpose a.npy -o out.csv", "must end in .npy"),
        ("transpose a.npy -o absent/out.npy", "folder does not exist"),
        ("transpose a.npy --url ftp://127.0.0.1", "URL is not valid"),
        ("transpose a.npy --url 127.0.0.1:port", "URL is not valid"),
        ("pipeline a=a.npy", "steps is missing"),
        ("pipeline steps.json a.npy", "write NAME=a.npy"),
        ("pipeline steps.json b=a.npy", "Step 'at'"),
        ("pipeline job.json outputs=at,inv -o out.npy", "holds one tensor, not 2"),
        ("plan job.json -o out.npy", "must end in .json"),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_a_mistake_gets_one_line_that_names_it(call, line, said):
    message = call(line, status=1)
    assert said in message
    assert message.count("\n") == 1


def test_the_server_reads_tables_images_and_sound(call, server):
    def run(*words):
        done = CliRunner().invoke(app, [*words, "--url", server.url], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    Path('a "b".png').write_bytes(image_bytes())
    Path("s.wav").write_bytes(wav_bytes(bytes(8), rate=8))
    np.savez("odd", x=A, day=np.array([{}], object))
    run("evaluate", "p[::-1]", 'p=a "b".png', "-o", "out.png")
    assert np.array_equal(by_pillow(Path("out.png").read_bytes()), PIXELS[::-1])
    assert '"data":[3.0]' in run("evaluate", "x @ y", "a.csv", "-o", "-")
    assert '"data":[6.0]' in run("evaluate", "x.sum()", "odd.npz", "-o", "-")
    assert "float64 [4, 8]" in " ".join(run("plan", "zeros((len(s), s_rate))", "s.wav").split())
    assert "float32 [3, 2]" in " ".join(run("plan", "t * a", "t=a.csv", "a=a.npy").split())
    assert "y: float64 [3]" in run("store", "put", "from-csv", "a.csv")
    assert "from-csv_rate" in run("store", "put", "from-csv", "s.wav")
    run("store", "delete", "from-csv")
    Path("a.csv").write_text("1,200\n3,450")
    assert "a.csv: INVALID_TENSOR" in call("sum a.csv", status=1)
    assert "'object'" in call("sum odd.npz:day", status=1)


def test_a_damaged_file_is_named(call):
    np.save("objects", np.array([{}], object))
    assert "objects.npy: The dtype 'object'" in call("transpose objects.npy", status=1)
    for name in ("a.npy", "lone.safetensors", "a.json"):
        whole = Path(name).read_bytes()
        for length in (0, 5, 20, len(whole) - 1):
            Path("cut").write_bytes(whole[:length])
            assert call("transpose x=cut", status=1).startswith("tensorwire: cut")


@pytest.mark.parametrize("name", ["job.json", "job.safetensors"])
def test_any_damage_gives_a_result_or_one_line(server, name):
    random, whole = np.random.default_rng(0), Path(name).read_bytes()
    for _ in range(20):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.choice(list(b'"[]{},:09-e\0\xff'))
        Path("damaged").write_bytes(damaged)
        words = ["call", "pipeline", "damaged", "--url", server.url]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert (done.exit_code, done.stderr.count("\n")) in ((0, 0), (1, 1))


def test_messages_are_plain_text(call):
    Path("\x1b[2J[bold].json").write_text("{")
    message = call("transpose 'x=\x1b[2J[bold].json'", status=1)
    assert message.startswith(r"tensorwire: \x1b[2J[bold].json is not valid JSON")


def test_a_failure_leaves_the_old_output(call, process):
    np.save("out", B)
    before = set(Path().iterdir())
    call("inverse a.npy -o out.npy", status=1)
    call("cast a.npy dtype=bfloat16 -o out.npy", status=1)
    with_full_disk = ["sh", "-c", 'ulimit -f 64 && exec "$@"', "sh", *COMMAND]
    done = process("expand x=1 shape=100000 -o out.npy", with_full_disk)
    assert done.stderr == b"tensorwire: Cannot write 'out.npy': File too large.\n"
    assert_saved(B)
    assert set(Path().iterdir()) == before


def test_an_output_keeps_its_link_and_permissions(call):
    Path("b.npy").chmod(0o600)
    Path("link.npy").symlink_to("b.npy")
    call("transpose a.npy -o link.npy")
    assert_saved(A.T, "b.npy")
    assert Path("b.npy").stat().st_mode & 0o777 == 0o600


def test_with_no_server_it_says_how_to_start_one(call):
    address = f"127.0.0.1:{free_port()}"
    message = call(f"transpose a.npy --url me:secret@{address}", status=1)
    assert f"No server answers at http://{address} " in message
    assert "`tensorwire serve`" in message
    assert "secret" not in message


def test_a_silent_server_is_given_up_on(call):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "silent for 0.3 s" in call(f"sum x=1 --url {url} --timeout 0.3", status=1)


def test_the_key_comes_from_the_environment(call):
    with Server(api_keys="sesame") as guarded:
        line = f"sum x=1,2 --url {guarded.url}"
        assert call(line, TENSORWIRE_API_KEY="sesame") == "result: int64 []\n3\n"
        assert "TENSORWIRE_API_KEY" in call(line, status=1)
        assert "sesame" not in call(line, status=1, TENSORWIRE_API_KEY="sesame\nother")


def on_a_terminal(server, line):
    """What the command writes to a terminal on its standard error."""
    ours, theirs = pty.openpty()
    env = clean_environment(url=server.url) | {"TERM": "xterm"}
    words = [*COMMAND, *shlex.split(line)]
    shown = b""
    with subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=theirs) as running:
        os.close(theirs)
        # Linux reports the other end's closing as an error.
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 1 << 16):
                shown += piece
    os.close(ours)
    assert running.returncode == 0, shown
    return shown


def test_progress_shows_for_long_transfers_on_a_terminal_only(server, process):
    np.save("large", np.zeros(20 << 20, np.uint8))
    line = "transpose large.npy -o out.npy"
    shown = on_a_terminal(server, line)
    for part in (b"Sending", b"Receiving", b"20.0/20.0 MiB"):
        assert part in shown
    assert on_a_terminal(server, "transpose a.npy") == b""
    done = process(line)
    assert (done.returncode, done.stderr) == (0, b"")


def test_each_command_imports_only_what_it_needs(process):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    command = [sys.executable, "-c", report + "from tensorwire.cli import app; app()"]
    for line in ("call sum x=1,2", "call sum x=1.5,2 -o out.json"):
        calling = set(process(line, command).stdout.decode().split())
        assert {"result:", "httpx"} <= calling
        assert not {"numba", "fastapi", "scipy"} & calling
    serving = set(process("serve --port wrong", command).stdout.decode().split())
    assert "tensorwire.settings" in serving
    assert not {"numpy", "httpx", "rich"} & serving
