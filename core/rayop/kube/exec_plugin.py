"""Runs a kubeconfig's credential plugin, by the protocol `client.authentication.k8s.io`."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
import sys

import orjson
from pydantic import AwareDatetime, Field, ValidationError

from rayop.kube.errors import NoCluster
from rayop.kube.kinds import Obj
from rayop.kube.kubeconfig import Cluster, Entry, ExecConfig

DEADLINE_SECONDS = 60
CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Entry):
    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class ExecCredential(Entry):
    api_version: str = Field(alias="apiVersion")
    status: ExecStatus


async def run_plugin(plugin: ExecConfig, cluster: Cluster, ca: bytes) -> ExecStatus:
    """Raises NoCluster. The plugin's standard error is ours, since it may ask the user to log in."""
    failed = f"the kubeconfig's exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise NoCluster(f"{failed} has interactiveMode Always, and standard input is not a terminal")
    spec: Obj = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, ca)
    request = orjson.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}).decode()
    env = {**os.environ, **{each.name: each.value for each in plugin.env}, "KUBERNETES_EXEC_INFO": request}
    stdin = None if interactive else asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=env, stdin=stdin, stdout=asyncio.subprocess.PIPE
        )
    except (OSError, ValueError) as error:
        raise NoCluster(f"{failed} cannot be run: {error}. {plugin.install_hint}".strip()) from None
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise NoCluster(f"{failed} did not end within {DEADLINE_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise NoCluster(f"{failed} failed with exit code {process.returncode}")
    return _parse(output, plugin, failed)


def _cluster_info(cluster: Cluster, ca: bytes) -> Obj:
    extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(ca).decode(),
        "proxy-url": cluster.proxy_url,
    }
    return {key: value for key, value in info.items() if value} | {"config": extensions.get(CLUSTER_EXTENSION)}


def _parse(output: bytes, plugin: ExecConfig, failed: str) -> ExecStatus:
    try:
        credential = ExecCredential.model_validate_json(output)
    except ValidationError:
        raise NoCluster(f"{failed} did not print an ExecCredential with a status") from None
    status = credential.status
    if credential.api_version != plugin.api_version:
        raise NoCluster(f"{failed} answered in {credential.api_version!r}, not in {plugin.api_version}")
    if bool(status.certificate) != bool(status.key) or not (status.token or status.key):
        raise NoCluster(f"{failed} gave neither a token nor a certificate with its key")
    return status
