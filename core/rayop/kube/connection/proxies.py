"""Which proxy leads to the API server, as Go's programs decide it.

Python's own rules will not do: they know no address ranges, and a cluster's NO_PROXY is mostly those."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping

from yarl import URL

from rayop.kube.errors import NoCluster

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(server: str, proxy_url: str, environ: Mapping[str, str]) -> URL | None:
    """`proxy_url` is the kubeconfig's own, which applies whatever the environment says. Raises NoCluster."""
    url, source, proxy = URL(server), "proxy-url", proxy_url
    if not proxy:
        source = f"{url.scheme.upper()}_PROXY"
        proxy = _variable(environ, source)
        if not proxy or _is_direct(url, _variable(environ, "NO_PROXY")):
            return None
    try:
        parsed = URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        raise NoCluster(f"{source} is not a URL") from None
    if parsed.scheme not in ("http", "https"):
        raise NoCluster(f"{source} names a {parsed.scheme} proxy, and rayop supports only http and https ones")
    return parsed


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name) or environ.get(name.lower(), "")


def _is_direct(url: URL, no_proxy: str) -> bool:
    host = url.host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    return any(_matches(entry.strip(), host, address, url.port) for entry in no_proxy.lower().split(","))


def _address(text: str) -> Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _matches(entry: str, host: str, address: Address | None, port: int | None) -> bool:
    """An entry is `*`, an address range, or an address or domain with an optional port."""
    if entry == "*":
        return True
    try:
        network = ipaddress.ip_network(entry, strict=False)
        return address is not None and address in network
    except ValueError:
        name = entry.removesuffix(f":{port}").removeprefix("*")
    if address:
        return address == _address(name.strip("[]"))
    if name.startswith("."):  # only subdomains
        return host.endswith(name)
    return bool(name) and f".{host}".endswith(f".{name}")
