"""Finds the cluster as kubectl does, or in-cluster, and keeps the credentials fresh.

The first refresh fixes the server and the user. Later ones only renew that user's credentials for that server."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import math
import os
import ssl
import tempfile
import threading
import time
from pathlib import Path

import structlog
from yarl import URL

from rayop.kube.connection.kubeconfig import KEYS_DIR, Context, Headers, Login, log_in, read_context
from rayop.kube.connection.proxies import proxy_for
from rayop.kube.errors import NoCluster

log = structlog.get_logger()
SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60
MIN_LOAD_INTERVAL_SECONDS = 0.5
RENEW_AT_SHARE = 0.8
"""A plugin's credential is renewed when this share of its lifetime has passed."""


class Credentials:
    """What one request needs. Call `refresh` first, and again whenever they are `stale`."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context_name = kubeconfig, context
        self.host = ""
        self.namespace = "default"
        self.headers: Headers = []
        self.proxy: URL | None = None
        self.server_name: str | None = None
        self.tls: ssl.SSLContext | bool = True

        self._files: list[Path] = []
        self._context: Context | None = None
        """None in a pod that has no kubeconfig."""
        self._tls_inputs: tuple[object, ...] = ()
        self._issued: Login | None = None
        """What the exec plugin last gave."""
        self._loading: asyncio.Task[str] | None = None
        self._tried_at = self._reload_at = self._rerun_plugin_at = -math.inf

    @property
    def stale(self) -> bool:
        return time.monotonic() > self._reload_at

    def invalidate(self) -> None:
        """The server has refused them."""
        self._reload_at = self._rerun_plugin_at = -math.inf
        self._issued = None

    async def refresh(self) -> None:
        """Raises NoCluster. So no request is sent without the credentials that it should have."""
        rested = time.monotonic() >= self._tried_at + MIN_LOAD_INTERVAL_SECONDS  # a broken plugin is not run for each
        if self._loading is None or (self._loading.done() and rested):
            self._loading = asyncio.create_task(self._try_to_load())
        if failure := await asyncio.shield(self._loading):  # a login outlasts the request that gives up on it
            raise NoCluster(failure)

    async def _try_to_load(self) -> str:
        """Returns why it failed, if it did."""
        try:
            self._context = self._reread(self._context) if self._context else self._choose_context()
            self._use(await self._log_in(self._context) if self._context else _service_account())
        except NoCluster as error:
            return str(error)
        except (OSError, ValueError, TypeError, AttributeError) as error:  # the last two: a field of the wrong type
            return f"cannot use the {'kubeconfig' if self._context else 'service account'}: {error}"
        finally:
            self._tried_at = time.monotonic()
        return ""

    def _choose_context(self) -> Context | None:
        if self.host:
            return None
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._files = [Path(path).expanduser().absolute() for path in paths.split(os.pathsep) if path]
        if self._kubeconfig and not all(file.exists() for file in self._files):
            raise NoCluster(f"no kubeconfig at {paths}: check --kubeconfig")
        context = read_context(self._files, self._context_name)
        if context or (os.environ.get("KUBERNETES_SERVICE_HOST") and not self._kubeconfig):
            return context
        if any(file.exists() for file in self._files):
            raise NoCluster(f"the kubeconfig at {paths} has no current-context: pass --context")
        raise NoCluster(f"no kubeconfig at {paths}, and this is not a pod: set KUBECONFIG or pass --kubeconfig")

    def _reread(self, fixed: Context) -> Context:
        """The context as the files now have it, unless they are half written or it has come to mean something else."""
        with contextlib.suppress(NoCluster):
            latest = read_context(self._files, fixed.name) or fixed
            same_server = latest.cluster.get("server") == fixed.cluster.get("server")
            if latest != fixed and same_server and latest.user_name == fixed.user_name:
                self._rerun_plugin_at = -math.inf
                return latest
        return fixed

    async def _log_in(self, context: Context) -> Login:
        """A plugin's answer is kept until that nears its end or is refused, and through a failure while it holds."""
        if "exec" not in context.user:
            return log_in(context)
        if self._issued and time.monotonic() < self._rerun_plugin_at:
            return self._issued
        try:
            self._issued = await _log_in_beside_the_loop(context)
        except NoCluster as error:
            if self._issued is None or _seconds_left(self._issued) <= 0:
                raise
            log.warning("cannot renew the credentials", error=str(error))
        self._rerun_plugin_at = time.monotonic() + max(1, _seconds_left(self._issued) * RENEW_AT_SHARE)
        return self._issued

    def _use(self, login: Login) -> None:
        if not self.host:
            self.proxy = proxy_for(login.server, login.proxy_url, os.environ)
            self.host, self.namespace = login.server, login.namespace
        tls_inputs = (login.verify, login.ca, login.certificate)
        if tls_inputs != self._tls_inputs:  # a new context drops every pooled connection
            self.tls, self._tls_inputs = _tls_context(login), tls_inputs
        self.headers, self.server_name = login.headers, login.server_name
        self._reload_at = min(time.monotonic() + REREAD_SECONDS, self._rerun_plugin_at if self._issued else math.inf)


async def _log_in_beside_the_loop(context: Context) -> Login:
    """On a daemon thread, so that a login that no one completes does not keep the process from ending."""
    result: concurrent.futures.Future[Login] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(log_in(context))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def _service_account() -> Login:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT") or 443)
    token = (SERVICE_ACCOUNT_DIR / "token").read_text().strip()
    if not token:
        raise NoCluster(f"the service account's token in {SERVICE_ACCOUNT_DIR} is empty")
    return Login(
        server=str(URL.build(scheme="https", host=host, port=port)),
        namespace=(SERVICE_ACCOUNT_DIR / "namespace").read_text().strip(),
        headers=[("Authorization", f"Bearer {token}")],
        ca=(SERVICE_ACCOUNT_DIR / "ca.crt").read_bytes(),
    )


def _seconds_left(login: Login) -> float:
    return login.expires - time.time() if login.expires else math.inf


def _tls_context(login: Login) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=login.ca.decode("ascii", "ignore") or None)
    # As Go: many clusters' CAs lack extensions that strictness asks for, and the CA may be an intermediate one.
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if login.certificate:
        with tempfile.TemporaryDirectory(dir=KEYS_DIR) as folder:  # ssl takes a client's key only from a file
            file = Path(folder, "client.pem")
            file.write_bytes(login.certificate)
            tls.load_cert_chain(file, password="")
    if not login.verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
