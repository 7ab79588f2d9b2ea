"""Who may call: bearer keys, and which web pages."""

import hashlib
import hmac
import re

from tensorwire.api.request import Headers, ServedRequest
from tensorwire.errors import TensorwireError, quote
from tensorwire.settings import Settings

_OPEN_PATHS = re.compile(
    r"/|/docs|/openapi\.json|/static/.*|/favicon\.ico|/health/(live|ready)"
    r"|/v2/health/(live|ready)|/v2/models/[^/]+(/versions/[^/]+)?/ready"
)
# Names that no other site can point at this machine: addresses, and names outside public DNS.
_LOCAL_HOST = re.compile(r"([0-9.]+|\[[0-9a-f:.]+\]|[a-z0-9_-]+|.+\.localhost)(:[0-9]+)?")
_EXPOSED = (
    b"x-request-id, server-timing, retry-after, inference-header-content-length, "
    b"content-disposition"
)
_PREFLIGHT: Headers = [
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-max-age", b"600"),
    (
        b"access-control-allow-headers",
        b"authorization, content-type, content-encoding, x-request-id, "
        b"inference-header-content-length",
    ),
]


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that timing shows nothing of a key, not even its length."""
    return hashlib.sha256(key).digest()


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = [_digest(key.get_secret_value().encode()) for key in settings.api_keys or ()]
        self._origins = set(settings.cors_origins)

    def check(self, request: ServedRequest) -> Headers | None:
        """Raise if the request may not go on. For a CORS preflight, return the answer's headers."""
        if self._origins:
            request.reply_headers.append((b"vary", b"origin"))
        if b"origin" in request.headers and self._check_origin(request):
            return _PREFLIGHT
        if self._keys and not _OPEN_PATHS.fullmatch(request.path):
            scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
            offered = _digest(key.strip())
            matches = sum(hmac.compare_digest(offered, known) for known in self._keys)
            if scheme.lower() != b"bearer" or not matches:
                detail = "Send a valid API key in the header 'Authorization: Bearer <key>'."
                raise TensorwireError("UNAUTHORIZED", detail)
        return None

    def _check_origin(self, request: ServedRequest) -> bool:
        origin, method = request.header(b"origin").lower(), request.method
        if origin in self._origins or "*" in self._origins:
            request.reply_headers += [
                (b"access-control-allow-origin", request.headers[b"origin"]),
                (b"access-control-expose-headers", _EXPOSED),
            ]
            return method == "OPTIONS" and b"access-control-request-method" in request.headers
        if method in ("GET", "HEAD"):
            return False
        host = origin.partition("://")[2]
        site = request.header(b"sec-fetch-site")
        same = site == "same-origin" if site else host and host == request.header(b"host").lower()
        # Without keys, a site could also become "the same" by pointing its name at this machine.
        if not (same and (self._keys or _LOCAL_HOST.fullmatch(host))):
            detail = f"Pages of {quote(origin)} may not submit work; add that to CORS_ORIGINS."
            raise TensorwireError("FORBIDDEN_ORIGIN", detail)
        return False
