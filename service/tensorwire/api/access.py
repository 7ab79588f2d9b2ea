"""Who may call, and who may use the store: bearer keys, peers, and which web pages."""

import functools
import hashlib
import ipaddress
import re
from pathlib import Path

from tensorwire.api.key_limits import KeyLimits
from tensorwire.api.request import Headers, ServedRequest
from tensorwire.errors import TensorwireError, quote
from tensorwire.serving.run_only import forbidden
from tensorwire.settings import PREFIX, Settings

_OPEN_PATHS = re.compile(
    r"/|/docs|/openapi\.json|/openapi/core\.json|/static/.*|/favicon\.ico|/health/(live|ready)"
    r"|/v2/health/(live|ready)|/v2/models/[^/]+(/versions/[^/]+)?/ready"
)
# A route that is not listed here or above is closed to a run-only key.
_RUN_ONLY_PATHS = re.compile(
    r"/v1/store/[^/]+/evaluate(/binary)?|/v2|/v2/models/[^/]+(/versions/[^/]+)?(/infer|/config)?"
)
# Names that no other site can point at this machine: addresses, and names outside public DNS.
_LOCAL_HOST = re.compile(r"([0-9.]+|\[[0-9a-f:.]+\]|[a-z0-9_-]+|.+\.localhost)(:[0-9]+)?")
_WITH_PORT = re.compile(r"\[(.*)\](?::[0-9]+)?|([0-9.]+):[0-9]+")
_PORT = re.compile(r":[0-9]*$")
_PROXY_HEADERS = frozenset((b"forwarded", b"x-forwarded-for", b"x-real-ip"))
_EXPOSED = (
    b"x-request-id, server-timing, retry-after, etag, content-disposition, "
    b"inference-header-content-length, idempotency-window, idempotent-replayed"
)
_PREFLIGHT: Headers = [
    (b"access-control-allow-methods", b"GET, POST, PUT, DELETE"),
    (b"access-control-max-age", b"600"),
    (
        b"access-control-allow-headers",
        b"authorization, content-type, content-encoding, x-request-id, if-match, if-none-match, "
        b"inference-header-content-length, idempotency-key",
    ),
]


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that timing shows nothing of a key, not even its length."""
    return hashlib.sha256(key).digest()


def _unauthorized() -> TensorwireError:
    detail = "Send a valid API key in the header 'Authorization: Bearer <key>'."
    return TensorwireError("UNAUTHORIZED", detail)


@functools.lru_cache(64)
def _is_beyond_loopback(host: str) -> bool:
    """What is no IP address, such as a test client's name or a socket's path, is not."""
    # Middleware may have copied it from a header, with its port or its brackets.
    written = _WITH_PORT.fullmatch(host)
    try:
        address = ipaddress.ip_address(written[1] or written[2] if written else host)
    except ValueError:
        return False
    # A socket that takes both families gives IPv4 peers as ::ffff:127.0.0.1.
    return not (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_remote(request: ServedRequest) -> bool:
    if request.client and _is_beyond_loopback(request.client[0]):
        return True
    if _PROXY_HEADERS.isdisjoint(request.headers):
        return False
    # A server that trusts these reports whatever peer they claim, but its own address stays true.
    return request.server is not None and _is_beyond_loopback(request.server[0])


def _remote_refusal() -> TensorwireError:
    detail = (
        "This service has no API keys, so it serves only its own machine, over loopback. Set "
        f"{PREFIX}API_KEYS or, if something else controls access, {PREFIX}ALLOW_ANONYMOUS=true."
    )
    return TensorwireError("FORBIDDEN", detail)


def _is_same_origin(request: ServedRequest, origin: str) -> bool:
    if site := request.header(b"sec-fetch-site"):
        return site == "same-origin"
    host = origin.partition("://")[2]
    return bool(host) and host == request.header(b"host").lower()


@functools.lru_cache(64)
def _is_ours(host: bytes, origins: frozenset[str]) -> bool:
    """Whether no other site can have pointed this name at us. A browser always sends one."""
    name = _PORT.sub("", host.decode("latin-1").lower())
    listed = {_PORT.sub("", origin.rpartition("://")[2]) for origin in origins}
    return bool(not name or _LOCAL_HOST.fullmatch(name) or listed & {name, "*"})


class Access:
    def __init__(self, settings: Settings, shared_folder: Path | None = None) -> None:
        self._keys = {
            _digest(secret.get_secret_value().encode()): caller
            for secret, caller in settings.all_keys
        }
        self._limits = KeyLimits(self._keys, settings.workers, shared_folder)
        self._origins = frozenset(settings.cors_origins)
        self._is_local_only = not (self._keys or settings.allow_anonymous)

    def check(self, request: ServedRequest) -> Headers | None:
        """Raise if the request may not go on. For a CORS preflight, return the answer's headers.

        It may give the request an `admission`, which must be ended.
        """
        if self._origins:
            request.reply_headers.append((b"vary", b"origin"))
        if b"origin" in request.headers and self._check_origin(request):
            return _PREFLIGHT
        if self._keys:
            scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
            caller = self._keys.get(digest := _digest(key.strip()))
            if caller and scheme.lower() == b"bearer":
                request.caller, request.has_key = caller, True
                if caller.run_only or caller.rate or caller.concurrency:
                    self._restrict(request, digest)
            elif not _OPEN_PATHS.fullmatch(request.path):
                raise _unauthorized()
        elif self._shuts_out(request) and not _OPEN_PATHS.fullmatch(request.path):
            raise _remote_refusal()
        return None

    def _restrict(self, request: ServedRequest, digest: bytes) -> None:
        if _OPEN_PATHS.fullmatch(request.path):
            return
        request.admission = self._limits.admit(digest)
        if request.caller.run_only and not _RUN_ONLY_PATHS.fullmatch(request.path):
            raise forbidden()

    def may_read_store(self, request: ServedRequest) -> bool:
        return self._store_refusal(request) is None

    def check_store(self, request: ServedRequest, writes: bool) -> None:
        if refusal := self._store_refusal(request):
            raise refusal
        if writes and request.caller.read_only:
            raise TensorwireError("FORBIDDEN", "This key is read-only; use another to write.")

    def _shuts_out(self, request: ServedRequest) -> bool:
        return self._is_local_only and _is_remote(request)

    def _store_refusal(self, request: ServedRequest) -> TensorwireError | None:
        if self._keys:
            return None if request.has_key else _unauthorized()
        if self._shuts_out(request):
            return _remote_refusal()
        headers = request.headers
        if not _is_ours(headers.get(b"host", b""), self._origins):
            detail = (
                f"Another site could point the name {quote(request.header(b'host'))} here, so the "
                "store is not served under it. Set API_KEYS, or add it to CORS_ORIGINS."
            )
        elif (b"origin" in headers or b"sec-fetch-site" in headers) and self._is_foreign(request):
            detail = "Pages of other sites may not use the store; add the site to CORS_ORIGINS."
        else:
            return None
        return TensorwireError("FORBIDDEN_ORIGIN", detail)

    def _is_foreign(self, request: ServedRequest) -> bool:
        """A page that cannot read a reply can still tell whether its GET succeeded."""
        origin = request.header(b"origin").lower()
        is_typed_in = request.header(b"sec-fetch-site") == "none"
        return not (is_typed_in or self._is_listed(origin) or _is_same_origin(request, origin))

    def _is_listed(self, origin: str) -> bool:
        return origin in self._origins or "*" in self._origins

    def _check_origin(self, request: ServedRequest) -> bool:
        origin, method = request.header(b"origin").lower(), request.method
        if self._is_listed(origin):
            request.reply_headers += [
                (b"access-control-allow-origin", request.headers[b"origin"]),
                (b"access-control-expose-headers", _EXPOSED),
            ]
            return method == "OPTIONS" and b"access-control-request-method" in request.headers
        if method in ("GET", "HEAD"):
            return False
        host = origin.partition("://")[2]
        # Without keys, a site could also become "the same" by pointing its name at this machine.
        if not (_is_same_origin(request, origin) and (self._keys or _LOCAL_HOST.fullmatch(host))):
            detail = f"Pages of {quote(origin)} may not submit work; add that to CORS_ORIGINS."
            raise TensorwireError("FORBIDDEN_ORIGIN", detail)
        return False
