"""Every client makes the calls of cases.json, against a real server."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.ecosystem.clients.projects import INSTALLERS
from tests.ecosystem.clients.proxy import AS_ANNOUNCED, proxy_to
from tests.ecosystem.clients.values import check, for_driver
from tests.server import Server, free_port

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
LANGUAGES = [*INSTALLERS, "python-async"]
# Each language has a key of its name, and so a space of its own.
KEYS = [f"{each} space={each}" for each in LANGUAGES] + ["sésame", "lister space=listed"]
WRITES = ("put", "put_file", "put_program", "update", "delete", "copy_from", "rows", "roll_back")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    samples = tmp_path_factory.mktemp("samples")
    np.save(samples / "seven.npy", np.uint8([7]))
    np.save(samples / "large.npy", np.arange(2_000_000, dtype=np.int32))
    np.savez(samples / "both.npz", a=[1], b=[2.5])
    Image.new("RGB", (3, 2), (10, 20, 30)).save(samples / "photo.png")
    (samples / "prices.csv").write_text("sku,price\n007,1.5\nb,2\n")
    return samples


@pytest.fixture(scope="module")
def server(folder):
    (folder / "keys").write_text("\n".join(KEYS))
    with Server(api_keys_file=folder / "keys") as running:
        yield running


@pytest.fixture
def proxy(server):
    with proxy_to(server) as running:
        yield running


@pytest.fixture(scope="module")
def driver(installed, language):
    """Makes one call, and gives its outcome."""
    base, *flavour = language.split("-")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*installed(base)[1], *flavour], **pipes) as process:

        def call(step):
            print(json.dumps(step), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call
        process.kill()


def settings_for(case, language, server, proxy):
    given = case.get("client", {})
    urls = {None: proxy.url, "server": server.url, "nowhere": f"127.0.0.1:{free_port()}"}
    return {"api_key": language} | given | {"url": urls[given.get("url")]}


def make(step, call, driver, proxy):
    """The outcome, and the requests that led to it."""
    while True:
        proxy.faults, proxy.seen = [*step.get("faults", [])], []
        outcome = driver(call)
        # On a busy machine, a call's time may be up before its request has left.
        limits = step.keys() & {"timeout", "cancel"}
        if proxy.seen or not limits:
            return outcome, proxy.seen
        call = call | {limit: 2 * call[limit] for limit in limits}


def check_requests(step, seen, earlier):
    assert len(seen) == step.get("attempts", len(seen))
    if "waits" in step:
        assert seen[-1].time - seen[0].time >= step["waits"]
    if "faults" in step:
        is_the_same = all(each.request == seen[0].request for each in seen)
        assert is_the_same
    if seen and step["call"].removeprefix("store.") in WRITES:
        (key,) = {each.idempotency_key for each in seen}
        assert key not in {None, *(each.idempotency_key for each in earlier)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("language", LANGUAGES, scope="module")
def test_case(case, language, driver, server, proxy, folder):
    if language in case.get("except", ()) or language not in case.get("only", LANGUAGES):
        pytest.skip("It is not for this client.")
    proxy.window = case.get("window", AS_ANNOUNCED)
    results, earlier = {}, []
    for number, step in enumerate(case["steps"]):
        sent = {
            key: step[key] for key in step.keys() & {"call", "args", "options", "timeout", "cancel"}
        }
        call = for_driver({"args": [], "options": {}} | sent, results, folder)
        if number == 0:
            call["client"] = settings_for(case, language, server, proxy)
        outcome, seen = make(step, call, driver, proxy)

        (ending,) = step.keys() & {"gives", "fails"}
        assert ending in outcome, f"step {number}: {outcome}"
        expected = step[ending]
        if isinstance(expected, dict) and expected.get("tensors") == "the inputs":
            expected = expected | {"tensors": step["args"][1]}
        check(outcome[ending], expected, results, f"step {number}")
        check_requests(step, seen, earlier)
        results[step.get("as")] = outcome[ending]
        earlier += seen
    if "connections" in case:
        assert len({each.port for each in earlier}) == case["connections"]
