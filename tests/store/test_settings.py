"""Where the store is, whom the keys stand for, and a change that is always outrun."""

import asyncio

import pytest
from starlette.testclient import TestClient

from tensorwire.api import create_app
from tensorwire.keys import Caller
from tensorwire.settings import Settings, SettingsError, load_settings
from tensorwire.store import writes
from tensorwire.store.conditions import Conditions
from tensorwire.store.uploads import ProgramChange
from tests.store.workers import workers
from tests.support import assert_problem, refused


def test_where_the_store_is(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert load_settings().store == f"{tmp_path}/tensorwire"
    for given, meant in ((" data/ ", f"{tmp_path}/data"), ("s3://b/p/", "s3://b/p"), ("", "")):
        monkeypatch.setenv("TENSORWIRE_STORE", given)
        assert load_settings().store == meant
    for given in ("gs://b", "s3:/b", "s3://", "S3://b"):
        with pytest.raises(SettingsError, match=r"TENSORWIRE_STORE: .*s3://bucket/prefix"):
            load_settings(store=given)


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9000", "http://127.0.0.1:9000"),
        ("AWS_ENDPOINT_URL", "", "https://localhost/"),
        ("AWS_ENDPOINT_URL_S3", "localhost", "http://[::1]:9000/s3"),
        ("AWS_ENDPOINT", "http://localhost:9000\r", "http://localhost:9000"),
        ("AWS_REGION", "eu-west-1 ", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "hush\n", "hush"),
    ],
)
def test_an_aws_variable_that_cannot_work_stops_the_start(monkeypatch, name, wrong, right):
    monkeypatch.setenv(name, wrong)
    with pytest.raises(SettingsError, match=f"^{name} ") as caught:
        load_settings(store="s3://b")
    assert "hush" not in str(caught.value)
    assert load_settings(store="/folder").store == "/folder"
    monkeypatch.setenv(name, right)
    assert load_settings(store="s3://b").store == "s3://b"


def test_a_keys_options(tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(
        b"\xef\xbb\xbf# the teams\r\nabc=\r\n\r\n k2 \tread-only space=s.1 name=Web all-metrics\r\n"
    )
    keys = load_settings(api_keys_file=file).all_keys
    assert [(key.secret.get_secret_value(), key.caller) for key in keys] == [
        ("abc=", Caller("", "default", False)),
        ("k2", Caller("Web", "s.1", True, True)),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "hush readonly", "hush Read-Only", "hush spaec=a", "hush space=../a", "hush space=",
        "hush space=a space=b", 'hush name="a"', "hush read-only=false", "read-only",
        "space=a hush", "hush hush2", "first read-only", "all-metrics",
    ],
)  # fmt: skip
def test_a_line_that_is_unclear_stops_the_start(tmp_path, line):
    (tmp_path / "keys").write_text(f"first\n{line}")
    with pytest.raises(
        SettingsError, match=r"API_KEYS_FILE: (line 2|a key is given twice)"
    ) as caught:
        load_settings(api_keys_file=tmp_path / "keys")
    assert "hush" not in str(caught.value)


def test_an_option_is_never_taken_for_a_key():
    with pytest.raises(SettingsError, match="API_KEYS_FILE"):
        load_settings(api_keys="hush read-only")


def test_with_no_store_the_routes_say_so_and_a_listed_site_may_ask():
    site = "https://app.example.com"
    with TestClient(
        create_app(Settings(store="", cors_origins=site)), "http://app.example.com"
    ) as http:
        for reply in (http.get("/v1/store", headers={"origin": site}), http.put("/v1/store/a")):
            assert_problem(reply, 503, "STORE_UNAVAILABLE", "TENSORWIRE_STORE")
        assert http.get("/v2/models/a").json()["code"] == "UNKNOWN_OP"
        asking = {"origin": site, "access-control-request-method": "DELETE"}
        allowed = http.options("/v1/store/a", headers=asking).headers
        assert allowed["access-control-allow-methods"] == "GET, POST, PUT, DELETE"
        assert "if-match, if-none-match" in allowed["access-control-allow-headers"]
        assert "etag" in allowed["access-control-expose-headers"]


def test_a_change_that_is_always_outrun_gets_conflict_at_the_deadline(engine, tmp_path):
    async def outrun(transaction):
        await other.put("hot", program="n")
        await writes.put_program(
            transaction, Conditions(), ProgramChange({"program": "lost"}, None, None)
        )

    with workers(engine) as start:
        slow, other = start(store=tmp_path, deadline_s=0.3), start(store=tmp_path)
        asyncio.run(other.put("hot"))
        with refused("CONFLICT", "Nothing was changed"):
            asyncio.run(slow.transact("hot", outrun))
        assert asyncio.run(slow.read("hot")).program != "lost"
