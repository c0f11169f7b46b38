"""The rig's own client of the API server. It shares no code with the operator, so it cannot share a fault with it."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from rayop.local.plane import API_PORT

from .sandbox import Sandbox

Obj = dict[str, Any]
URL = f"https://127.0.0.1:{API_PORT}"
_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


def dig(obj: Any, path: str, default: Any = None) -> Any:
    """`dig(pod, "spec.containers.0.name")`, or the default if any step is missing."""
    for step in path.split("."):
        try:
            obj = obj[int(step) if isinstance(obj, list) else step]
        except (LookupError, TypeError):
            return default
    return default if obj is None else obj


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status} {message}")
        self.status = status


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None = None, name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{namespace}/" if namespace and self.namespaced else ""
        return f"/{root}/{self.api_version}/{scope}{self.plural}/{name}".rstrip("/")


def kind_of(obj: Obj) -> str:
    group = obj.get("apiVersion", "").rpartition("/")[0]
    return f"{obj['kind']}.{group}".rstrip(".")


def session(sandbox: Sandbox, tls: ssl.SSLContext, **options: Any) -> aiohttp.ClientSession:
    """An HTTP client whose connections are made inside the sandbox."""
    connector = aiohttp.TCPConnector(ssl=tls, limit=0, socket_factory=lambda _: sandbox.socket())
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), read_bufsize=2**22, **options)


class Api:
    def __init__(self, sandbox: Sandbox, tls: ssl.SSLContext, token: str) -> None:
        self.http = session(sandbox, tls, base_url=URL, headers={"Authorization": f"Bearer {token}"})
        self._kinds: dict[str, set[Kind]] = {}
        self._in_flight = asyncio.Semaphore(32)

    async def call(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Obj:
        """A PATCH is a JSON patch if its body is a list, else a merge patch."""
        patch = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        headers = {"Content-Type": f"application/{patch if method == 'PATCH' else 'json'}", **(headers or {})}
        data = None if body is None else orjson.dumps(body)
        async with self._in_flight, self.http.request(method, path, data=data, headers=headers) as reply:
            raw = await reply.read()
        if reply.status >= 300:
            raise ApiError(reply.status, orjson.loads(raw)["message"] if raw.startswith(b"{") else raw.decode())
        parsed: Obj = orjson.loads(raw)
        return parsed

    async def insist(self, method: str, path: str, body: object = None) -> None:
        """Write as a kubelet would: outlast an outage, and let go of an object that is gone or replaced."""
        while True:
            try:
                await self.call(method, path, body)
                return
            except ApiError as error:
                if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                    return
                if error.status < 500 and error.status != 429:
                    raise
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(0.3)

    async def watch(self, kind: Kind, since: str) -> AsyncIterator[tuple[str, Obj]]:
        async with self.http.get(kind.path(), params={"watch": "1", "resourceVersion": since}) as reply:
            async for line in reply.content:
                event = orjson.loads(line)
                if event.get("type", "ERROR") == "ERROR":
                    return
                yield event["type"], event["object"]

    async def kind(self, name: str) -> Kind:
        """`Pod`, or with the group where two share a name: `PodGroup.scheduling.volcano.sh`."""
        for attempt in range(50):  # discovery lags behind a new CRD
            if found := self._kinds.get(name):
                core = [kind for kind in found if kind.api_version == "v1"]
                if len(found) > 1 and not core:
                    raise LookupError(f"{name} is in {sorted(k.api_version for k in found)}: write {name}.GROUP")
                return next(iter(core or found))
            await asyncio.sleep(0.1 if attempt else 0)
            with contextlib.suppress(aiohttp.ClientError):
                await self._discover()
        raise LookupError(f"the cluster has no kind {name}")

    async def _discover(self) -> None:
        kinds: dict[str, set[Kind]] = {}
        for root in ("/api", "/apis"):
            for group in (await self.call("GET", root, headers=_DISCOVERY))["items"]:
                name, seen = group["metadata"].get("name", ""), set()
                for version in group["versions"]:  # the preferred one is first
                    for resource in version.get("resources", []):
                        if (title := dig(resource, "responseKind.kind")) and title not in seen:
                            seen.add(title)
                            api_version = f"{name}/{version['version']}".lstrip("/")
                            kind = Kind(title, api_version, resource["resource"], resource["scope"] == "Namespaced")
                            for key in (title, f"{title}.{name}"):
                                kinds.setdefault(key, set()).add(kind)
        self._kinds = kinds
