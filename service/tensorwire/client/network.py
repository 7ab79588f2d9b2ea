"""The headers, the proxy and the certificates that one server needs.

httpx would act on all of the environment, and fail on a variable that this address has no use for.
"""

import functools
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import httpx

# Whether to check an https server's certificate, or else against what.
Verify: TypeAlias = bool | str | os.PathLike[str] | ssl.SSLContext
# From a path, and the pairs of a query.
UrlOf: TypeAlias = Callable[..., httpx.URL]


def cached_urls(http: httpx.Client | httpx.AsyncClient) -> UrlOf:
    """httpx would take a third of a small call's time to join and parse each one again."""

    @functools.lru_cache(256)
    def url_of(path: str, *query: tuple[str, str]) -> httpx.URL:
        return http.build_request("GET", path, params=query).url

    return url_of


def headers_for(api_key: str | None, given: Mapping[str, str]) -> httpx.Headers:
    """httpx would refuse a bad value later, with the secret in its message."""
    headers = httpx.Headers({"accept-encoding": "identity"}, encoding="utf-8")
    for name, value in given.items():
        if not value.strip().isprintable():
            raise ValueError(f"The header {name!r} holds a line break or a control character.")
        headers[name] = value.strip()
    if key := (api_key or "").strip():
        if not key.isprintable():
            raise ValueError("The API key holds a line break or a control character.")
        if "authorization" in headers:
            raise ValueError("Give api_key or an Authorization header, not both.")
        headers["authorization"] = f"Bearer {key}"
    return headers


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """None for a direct connection. Messages leave out the proxy's URL, and so its password."""
    if _is_this_machine(url.host):
        return None
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    # NO_PROXY may write an IPv6 address with brackets or without.
    spellings = (url.netloc.decode(), url.host)
    if scheme not in proxies or any(map(urllib.request.proxy_bypass, spellings)):
        return None
    variable, given = f"{scheme.upper()}_PROXY", proxies[scheme].strip()
    way_round = f"or add {url.host} to NO_PROXY"
    try:
        proxy = httpx.Proxy(given if "://" in given else f"http://{given}")
    except (ValueError, httpx.InvalidURL):
        problem = f"{variable} is not an http, https or socks5 URL; correct it, {way_round}."
        raise ValueError(problem) from None
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise ValueError(f"{variable} names a SOCKS proxy; pip install socksio, {way_round}.")
    return proxy


def _trusting(path: str | os.PathLike[str], source: str) -> ssl.SSLContext:
    try:
        if Path(path).is_dir():
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        problem = f"{source} names {path}, which gives no certificates ({error.strerror})"
        raise ValueError(f"{problem}; correct it or unset it.") from None


def tls_context_for(url: httpx.URL, verify: Verify) -> ssl.SSLContext:
    if url.scheme != "https":
        # httpx wants one even so. This one trusts nobody, and reads no file.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if isinstance(verify, ssl.SSLContext):
        return verify
    if verify is False:
        return httpx.create_ssl_context(verify=False)
    if isinstance(verify, str | os.PathLike):
        return _trusting(verify, "verify")
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file:
        return _trusting(file, "SSL_CERT_FILE")
    if folder and not any(Path(each).is_dir() for each in folder.split(os.pathsep)):
        raise ValueError(f"SSL_CERT_DIR names {folder}, which is no folder; correct or unset it.")
    return httpx.create_ssl_context()
