"""Finds the cluster as kubectl does, or in-cluster, and keeps the credentials fresh."""

from __future__ import annotations

import asyncio
import math
import os
import ssl
import time
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from rayop.kube.errors import NoCluster

SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60
LOAD_DEADLINE_SECONDS = 60
MIN_LOAD_INTERVAL_SECONDS = 0.5


class Credentials:
    """What one request needs. `refresh` reads it all again, which also reruns an exec plugin."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._lock = asyncio.Lock()
        self._tls_files: tuple[object, ...] = ()
        self.host = self.authorization = ""
        self.namespace = "default"
        self.proxy: str | None = None
        self.server_name: str | None = None
        self.tls: ssl.SSLContext | bool = True
        self.loaded = self.expires = -math.inf

    async def refresh(self) -> None:
        asked = time.monotonic()
        async with self._lock:
            if self.loaded >= asked - MIN_LOAD_INTERVAL_SECONDS:
                return
            # Even if it fails, so that a broken exec plugin is not run for each request.
            self.loaded = time.monotonic()
            try:
                async with asyncio.timeout(LOAD_DEADLINE_SECONDS):
                    await self._load()
            except NoCluster:
                raise
            except Exception as error:  # the loaders raise whatever a malformed file leads them to
                raise NoCluster(f"cannot use the kubeconfig: {error or type(error).__name__}") from error
            self.loaded = time.monotonic()

    async def _load(self) -> None:
        found = Configuration()
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        lifetime: float = REREAD_SECONDS
        if any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
            loader = await config.load_kube_config(paths, self._context, found, persist_config=False)  # type: ignore[no-untyped-call]
            self.namespace = loader.current_context["context"].get("namespace") or "default"
            if expiry := getattr(loader, "exec_plugin_expiry", None):
                lifetime = max(1, (expiry.timestamp() - time.time()) * 0.8)
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not self._kubeconfig:
            config.load_incluster_config(found, try_refresh_token=False)  # type: ignore[no-untyped-call]
            self.namespace = (SERVICE_ACCOUNT_DIR / "namespace").read_text().strip()
        else:
            raise NoCluster(f"no kubeconfig at {paths}, and this is not a pod: set KUBECONFIG or pass --kubeconfig")
        self.host, self.proxy, self.server_name = found.host, found.proxy, found.tls_server_name
        self.authorization = found.api_key.get("BearerToken", "").strip()
        self.expires = time.monotonic() + lifetime
        self._load_tls(found)

    def _load_tls(self, found: Configuration) -> None:
        files = (found.ssl_ca_cert, found.cert_file, found.key_file)
        contents = (found.verify_ssl, *(name and Path(name).read_bytes() for name in files))
        if contents == self._tls_files:
            return  # a new context would drop every pooled connection
        tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as Go: many clusters' CAs lack extensions that it asks for
        if found.cert_file:
            tls.load_cert_chain(found.cert_file, found.key_file)
        if not found.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self.tls, self._tls_files = tls, contents
