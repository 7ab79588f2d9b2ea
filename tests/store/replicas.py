"""Two servers that share one store, and what the tests of both back ends need of it."""

import contextlib
import json
import re
from pathlib import Path

import httpx

from tensorwire.client import Client
from tests.server import Server, read_reply, request_head, wait_until

QUOTA = 8 << 20
SPACES = ("main", "other", "tight", "paged")


class FolderPlace:
    """The store as its operator sees it."""

    def __init__(self, folder):
        self.root = folder / "store"

    def environment(self, replica):
        return {"TENSORWIRE_STORE": str(self.root)}

    def local_folder(self, replica):
        return self.root

    def read(self, path):
        return (self.root / path).read_bytes()

    def write(self, path, content):
        draft = self.root / "restored"
        draft.write_bytes(content)
        draft.replace(self.root / path)

    def paths(self):
        return {str(p.relative_to(self.root)) for p in self.root.rglob("*") if p.is_file()}


class Replicas:
    """`a` has two workers, and `b` one. Each space has a key of its own name."""

    def __init__(self, place, folder, stack):
        self.place, self._stack = place, stack
        self.keys = folder / "keys"
        lines = [f"{space} space={space} name={space}-team" for space in SPACES]
        lines += [
            "reader space=main read-only",
            "second space=main",
            "plain",
            "operator read-only all-metrics",
        ]
        self.keys.write_text("\n".join(lines))
        self.a, self.b = self.start("a", workers=2), self.start("b")

    def start(self, replica, **settings):
        server = Server(
            api_keys_file=self.keys,
            max_store_bytes=QUOTA,
            max_body_bytes=1 << 20,
            env=self.place.environment(replica),
            **settings,
        )
        self._stack.enter_context(server)
        server.http.headers["authorization"] = "Bearer main"
        return server

    def store(self, server, key="main"):
        return self._stack.enter_context(Client(server.url, key)).store

    def http(self, server, key):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=server.url, headers=headers, trust_env=False)
        return self._stack.enter_context(client)

    def drafts(self):
        folders = {self.place.local_folder(replica) / ".drafts" for replica in "ab"}
        return [path for folder in folders if folder.exists() for path in folder.iterdir()]


@contextlib.contextmanager
def running(place, folder):
    with contextlib.ExitStack() as stack:
        replicas = Replicas(place, folder, stack)
        yield replicas
        for server in (replicas.a, replicas.b):
            assert '"code":"INTERNAL"' not in server.log, server.log[-4000:]


def mapped_files(server):
    maps = Path(f"/proc/{server.process.pid}/maps").read_text()
    return [line for line in maps.splitlines() if re.search(r"\.(safetensors|part|drafts)", line)]


def mode_of(path):
    return path.stat().st_mode & 0o777


def post_at_once(server, path, fields, headers=None):
    """In one packet, as the express lane needs."""
    body = json.dumps(fields).encode()
    with server.connect() as client:
        client.sendall(request_head(path, len(body), headers) + body)
        return read_reply(client)


def by_express_lane(call):
    """Calls until a reply comes that way: no other has waited in no queue."""
    return wait_until(lambda: "queue;dur=0.000" in (r := call()).headers["server-timing"] and r)
