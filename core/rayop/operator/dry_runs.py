"""Sends the dry runs that a plan relies on. `reconcile.dry_runs` says what they are for."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj
from rayop.kube.transport import Transport
from rayop.reconcile.plan import DryRun, DryRunReply

CONTAINER_FIELDS = ("name", "image", "ports", "resources", "restartPolicy")
ACCOUNT_FIELDS = ("serviceAccountName", "serviceAccount")


async def send_dry_run(transport: Transport, dry_run: DryRun) -> DryRunReply:
    """A refusal is a reply too, so that it holds nothing up. The real pod will meet it, and the status then says so."""
    if sizing := await _try(transport, dry_run.pod):
        return DryRunReply(dry_run.digest, sizing)
    # A missing ServiceAccount is refused before any webhook sees the pod. Under the default one, they do.
    spec = {key: value for key, value in dry_run.pod["spec"].items() if key not in ACCOUNT_FIELDS}
    if spec != dry_run.pod["spec"]:
        sizing = await _try(transport, {**dry_run.pod, "spec": spec})
    return DryRunReply(dry_run.digest, sizing, refused=True)


async def _try(transport: Transport, pod: Obj) -> Obj:
    try:
        made = await transport.call("POST", kinds.POD.path(pod["metadata"]["namespace"]), pod, {"dryRun": "All"})
    except ApiError:
        return {}
    return _sizing(made["spec"])


def _sizing(spec: Obj) -> Obj:
    sizing: Obj = {key: spec[key] for key in ("resources", "overhead") if key in spec}
    for key in ("initContainers", "containers"):
        sizing[key] = [
            {field: each[field] for field in CONTAINER_FIELDS if field in each} for each in spec.get(key, ())
        ]
    return sizing
