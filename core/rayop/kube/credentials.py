"""Finds the cluster as kubectl does, or in-cluster, and keeps the credentials fresh.

The first refresh fixes the server and the user. Later ones only renew that user's credentials for that server."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import math
import os
import ssl
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import orjson
import structlog
from yarl import URL

from rayop.kube.errors import NoCluster
from rayop.kube.exec_plugin import ExecStatus, run_plugin
from rayop.kube.kubeconfig import AuthProvider, Cluster, Context, Kubeconfig, User
from rayop.kube.proxies import proxy_for

log = structlog.get_logger()
SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60
MIN_LOAD_INTERVAL_SECONDS = 0.5
RENEW_AT_SHARE = 0.8
"""A plugin's credential is renewed when this share of its lifetime has passed."""

Headers = list[tuple[str, str]]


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

        self._lock = asyncio.Lock()
        self._files: list[Path] = []
        """Empty in a pod that has no kubeconfig."""
        self._context: Context | None = None
        self._tls_inputs: tuple[object, ...] = ()
        self._issued: ExecStatus | None = None
        """What the exec plugin last gave."""
        self._tried_at = self._reload_at = self._rerun_plugin_at = -math.inf
        self._failure = ""
        """Why the last refresh failed."""

    @property
    def stale(self) -> bool:
        return time.monotonic() > self._reload_at

    def invalidate(self) -> None:
        """The server has refused them."""
        self._reload_at = self._rerun_plugin_at = -math.inf
        self._issued = None

    async def refresh(self) -> None:
        """Raises NoCluster. So no request is sent without the credentials that it should have."""
        asked = time.monotonic()
        async with self._lock:
            if self._tried_at < asked - MIN_LOAD_INTERVAL_SECONDS:  # a broken plugin is not run for each request
                self._failure = await self._try_to_load()
                self._tried_at = time.monotonic()
        if self._failure:
            raise NoCluster(self._failure)

    async def _try_to_load(self) -> str:
        """Returns why it failed, if it did."""
        try:
            self._context = self._reread(self._context) if self._context else self._choose_context()
            await self._load(self._context)
        except NoCluster as error:
            return str(error)
        except (OSError, ValueError) as error:
            return f"cannot use the {'kubeconfig' if self._files else 'service account'}: {error}"
        return ""

    def _choose_context(self) -> Context:
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = [Path(path).expanduser().absolute() for path in paths.split(os.pathsep) if path]
        if self._kubeconfig and not all(file.exists() for file in files):
            raise NoCluster(f"no kubeconfig at {paths}: check --kubeconfig")
        config = Kubeconfig(files)
        if name := self._context_name or config.current_context:
            self._files = files
            return config.context(name)
        if os.environ.get("KUBERNETES_SERVICE_HOST") and not self._kubeconfig:
            return _in_cluster()
        if any(file.exists() for file in files):
            raise NoCluster(f"the kubeconfig at {paths} has no current-context: pass --context")
        raise NoCluster(f"no kubeconfig at {paths}, and this is not a pod: set KUBECONFIG or pass --kubeconfig")

    def _reread(self, fixed: Context) -> Context:
        """The context as the files now have it, unless they are half written or it has come to mean something else."""
        with contextlib.suppress(NoCluster):
            latest = Kubeconfig(self._files).context(fixed.name)
            if (latest.cluster.server, latest.user_name) == (fixed.cluster.server, fixed.user_name):
                return latest
        return fixed

    async def _load(self, context: Context) -> None:
        cluster, user = context.cluster, context.user
        if not self.host:
            self.proxy = proxy_for(cluster.server, cluster.proxy_url, os.environ)
            self.host, self.namespace = cluster.server.rstrip("/"), context.namespace
        headers, reload_at = _impersonation(user), time.monotonic() + REREAD_SECONDS
        if cluster.server.startswith("https:"):  # as kubectl, send no credential in the clear
            ca = _contents(cluster.certificate_authority_data, cluster.certificate_authority)
            certificate = _contents(user.client_certificate_data, user.client_certificate)
            key = _contents(user.client_key_data, user.client_key)
            authorization = _authorization(user)
            if user.exec and not authorization and not certificate:
                issued = await self._ask_plugin(context, ca)
                authorization = f"Bearer {issued.token}" if issued.token else ""
                certificate, key = issued.certificate.encode(), issued.key.encode()
                reload_at = min(reload_at, self._rerun_plugin_at)
            if authorization:
                headers.append(("Authorization", authorization))
            self._load_tls(cluster, ca, certificate, key)
        if unfit := [name for name, text in headers if not text.isprintable()]:
            raise NoCluster(f"the kubeconfig's user {context.user_name!r} gives {unfit[0]} a control character")
        self.headers, self._reload_at = headers, reload_at

    async def _ask_plugin(self, context: Context, ca: bytes) -> ExecStatus:
        """Its answer is kept until that nears its end or is refused, and through a failure for as long as it holds."""
        assert context.user.exec
        if self._issued and time.monotonic() < self._rerun_plugin_at:
            return self._issued
        try:
            self._issued = await run_plugin(context.user.exec, context.cluster, ca)
        except NoCluster as error:
            if self._issued is None or _seconds_left(self._issued) <= 0:
                raise
            log.warning("cannot renew the credentials", error=str(error))
        self._rerun_plugin_at = time.monotonic() + max(1, _seconds_left(self._issued) * RENEW_AT_SHARE)
        return self._issued

    def _load_tls(self, cluster: Cluster, ca: bytes, certificate: bytes, key: bytes) -> None:
        self.server_name = cluster.tls_server_name or None
        inputs = (cluster.insecure_skip_tls_verify, ca, certificate, key)
        if inputs == self._tls_inputs:
            return  # a new context would drop every pooled connection
        if ca and cluster.insecure_skip_tls_verify:
            raise NoCluster("the kubeconfig has both certificate-authority and insecure-skip-tls-verify: keep one")
        tls = ssl.create_default_context(cadata=ca.decode("ascii", "ignore") or None)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as Go: many clusters' CAs lack extensions that it asks for
        if certificate:
            with tempfile.TemporaryDirectory() as folder:  # ssl takes a client's key only from a file
                file = Path(folder, "client.pem")
                file.write_bytes(certificate + b"\n" + key)
                tls.load_cert_chain(file, password="")
        if cluster.insecure_skip_tls_verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self.tls, self._tls_inputs = tls, inputs


def _in_cluster() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT") or 443)
    server = str(URL.build(scheme="https", host=host, port=port))
    cluster = Cluster(server=server, certificate_authority=str(SERVICE_ACCOUNT_DIR / "ca.crt"))
    user = User.model_validate({"tokenFile": str(SERVICE_ACCOUNT_DIR / "token")})
    return Context("", cluster, "", user, (SERVICE_ACCOUNT_DIR / "namespace").read_text().strip())


def _contents(base64_data: str, file: str) -> bytes:
    if base64_data:
        return base64.b64decode(base64_data)
    return Path(file).read_bytes() if file else b""


def _seconds_left(issued: ExecStatus) -> float:
    return issued.expires.timestamp() - time.time() if issued.expires else math.inf


def _authorization(user: User) -> str:
    """The header that the user's own entry gives. Empty if it has only a certificate or a plugin."""
    if user.token_file and (not user.token or os.path.exists(user.token_file)):
        token = Path(user.token_file).read_text().strip()
        if not token:
            raise NoCluster(f"the token file {user.token_file} is empty")
        return f"Bearer {token}"
    if user.token:
        return f"Bearer {user.token.strip()}"
    if user.username or user.password:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return f"Bearer {_id_token(user.auth_provider)}" if user.auth_provider else ""


def _id_token(provider: AuthProvider) -> str:
    """Renewing it may use up the refresh token, and only kubectl can store the next one."""
    if provider.name != "oidc":
        raise NoCluster(f"rayop does not support the kubeconfig's auth-provider {provider.name!r}: use an exec plugin")
    token, expires = str(provider.config.get("id-token")), 0.0
    with contextlib.suppress(LookupError, TypeError, ValueError):
        expires = float(orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    if expires < time.time():
        raise NoCluster(
            "the id-token of the kubeconfig's auth-provider 'oidc' has expired, and rayop does not renew one:"
            " run any kubectl command, or use an exec plugin"
        )
    return token


def _impersonation(user: User) -> Headers:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, text) for name, text in headers if text]
