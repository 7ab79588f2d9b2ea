"""The proxy and the certificates that one server's address needs, from the environment.

httpx would act on every such variable, and fail on one that this address has no use for.
"""

import ipaddress
import os
import ssl
import urllib.request
from importlib.util import find_spec
from pathlib import Path

import httpx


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


def tls_context_for(url: httpx.URL) -> ssl.SSLContext:
    if url.scheme != "https":
        # httpx wants one even so. This one trusts nobody, and reads no file.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file:
        try:
            return ssl.create_default_context(cafile=file)
        except OSError as error:
            problem = f"SSL_CERT_FILE names {file}, which gives no certificates ({error.strerror})"
            raise ValueError(f"{problem}; correct it or unset it.") from None
    if folder and not any(Path(each).is_dir() for each in folder.split(os.pathsep)):
        raise ValueError(f"SSL_CERT_DIR names {folder}, which is no folder; correct or unset it.")
    return httpx.create_ssl_context()
