"""A bucket on loopback that behaves as any of several providers do, and fails on demand."""

import contextlib
import hashlib
import re
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

PAGE_KEYS = 1000


class Fault(NamedTuple):
    """An error in place of a reply. With no status, the connection is closed."""

    status: int | None
    code: str = ""
    is_applied: bool = False
    # Called before the reply is sent.
    meanwhile: object = None
    # With no status, the connection is reset instead.
    resets: bool = False


def etag_of(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


def error_of(status, code):
    text = f"<Code>{code}</Code><Message>As asked.</Message><Token>hush</Token>"
    return status, {}, f'<?xml version="1.0"?>\n<Error>{text}</Error>'.encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        bucket, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        key, query = (
            unquote(url.path).removeprefix("/bucket").lstrip("/"),
            dict(parse_qsl(url.query)),
        )
        method = self.command if key else "LIST"
        bucket.requests.append((method, key or query.get("prefix")))
        bucket.running.wait()
        with bucket.lock:
            fault = bucket.fault_for(method, key)
            if not fault or fault.is_applied:
                reply = getattr(bucket, method.lower())(key or query, self.headers, body)
        if fault and fault.meanwhile:
            fault.meanwhile()
        if fault and fault.status is None:
            self.close_connection = True
            if fault.resets:
                linger = struct.pack("ii", 1, 0)
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                self.connection.close()
            return
        status, headers, content = error_of(fault.status, fault.code) if fault else reply
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            if method != "HEAD":
                self.send_body(content)

    def send_body(self, content):
        if not (pause_s := self.server.pause_s):
            self.wfile.write(content)
            return
        step = len(content) // 40 + 1
        for start in range(0, len(content), step):
            self.wfile.write(content[start : start + step])
            time.sleep(pause_s)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer  # noqa: N815


class MockBucket(ThreadingHTTPServer):
    request_queue_size = 128
    # The providers' quirks.
    ignored = ()
    matches_missing = wants_bare_tags = throttles_repeats = False
    # Between the 40 parts of a reply's body.
    pause_s = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.requests, self.lock = {}, [], threading.Lock()
        self.running = threading.Event()
        self.running.set()
        self._faults, self._just_written = [], set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.running.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that give up are expected."""

    def environment(self):
        """Credentials are always given, or the library would ask a cloud's metadata service."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_address[1]}",
            "AWS_ACCESS_KEY_ID": "test-access",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_REGION": "us-east-1",
        }

    def fail(self, method, pattern, *faults):
        """The next requests that match get these, in order."""
        self._faults += [(method, pattern, fault) for fault in faults]

    def fault_for(self, method, key):
        for each in self._faults:
            if each[0] == method and re.search(each[1], key):
                self._faults.remove(each)
                return each[2]
        # R2's limit of one write to a key in a second, without the clock.
        if method == "PUT" and key in self._just_written:
            self._just_written.remove(key)
            return Fault(429, "TooManyRequests")
        return None

    def get(self, key, headers, _):
        if (content := self.objects.get(key)) is None:
            return error_of(404, "NoSuchKey")
        known = {"etag": etag_of(content), "last-modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
        if wanted := re.fullmatch(r"bytes=0-(\d+)", headers.get("range", "")):
            part = content[: int(wanted[1]) + 1]
            return 206, known | {"content-range": f"bytes 0-{len(part) - 1}/{len(content)}"}, part
        return 200, known, content

    head = get

    def put(self, key, headers, body):
        given = {name.lower(): v for name, v in headers.items() if name.lower() not in self.ignored}
        if key in self.objects:
            etag = etag_of(self.objects[key]).strip('"' if self.wants_bare_tags else "")
            if "if-none-match" in given or given.get("if-match", etag) != etag:
                return error_of(412, "PreconditionFailed")
        elif "if-match" in given and not self.matches_missing:
            return error_of(404, "NoSuchKey")
        if source := given.get("x-amz-copy-source"):
            body = self.objects.get(unquote(source).partition("bucket/")[2])
        if body is None:
            return error_of(404, "NoSuchKey")
        self.objects[key] = body
        if self.throttles_repeats:
            self._just_written.add(key)
        return 200, {"etag": etag_of(body)}, b""

    def delete(self, key, *_):
        self.objects.pop(key, None)
        return 204, {}, b""

    def list(self, query, *_):
        after, prefix = query.get("continuation-token", ""), query.get("prefix", "")
        keys = sorted(key for key in self.objects if key.startswith(prefix) and key > after)
        text = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(self.objects[key])}</Size>"
            f"<ETag>{etag_of(self.objects[key])}</ETag>"
            "<LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:PAGE_KEYS]
        )
        if keys[PAGE_KEYS:]:
            text += f"<NextContinuationToken>{keys[PAGE_KEYS - 1]}</NextContinuationToken>"
        return 200, {}, f"<ListBucketResult>{text}</ListBucketResult>".encode()
