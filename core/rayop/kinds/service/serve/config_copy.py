"""Keeps a copy of the last Serve config that each cluster's Ray accepted, for a head that comes back with none.

A config may hold secrets, so the copy is a Secret of the cluster's. No pass sees a Secret: each is named for its
content, and the record names it only once it has been made."""

from __future__ import annotations

import base64

from rayop.api import kinds, names
from rayop.kinds.cluster.render.children import make
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.serve.polls import CONFIG_KEY
from rayop.kinds.service.service import Service
from rayop.reconcile.plan import Ref, Write, create, patch

MAX_SECRET_BYTES = 2**20
"""The API server's limit. A larger config is kept only by Ray and the running operator."""


def secret_of(cluster: ServiceCluster) -> str:
    """The name of the Secret that has the last accepted config. Empty if none has."""
    record = cluster.record
    is_current = record.serve_copied and record.serve_copied == record.serve_accepted
    return _secret_name(cluster, record.serve_copied) if is_current else ""


def _secret_name(cluster: ServiceCluster, digest: str) -> str:
    return f"{cluster.name}-serve-{digest}"


def note_accepted(cluster: ServiceCluster, config: str) -> None:
    cluster.accepted = config
    if config != cluster.record.serve:
        cluster.record = cluster.record.replace(serve="", serve_accepted=names.digest(config))


def plan_copy(service: Service, cluster: ServiceCluster) -> None:
    """For a cluster that this pass does not patch otherwise. A Secret that is refused holds up no earlier stage."""
    record, config = cluster.record, cluster.accepted or cluster.record.serve
    if not config or cluster.deleting or (secret_of(cluster) and not record.serve):
        return
    if len(config.encode()) > MAX_SECRET_BYTES:
        return
    digest, data = names.digest(config), {CONFIG_KEY: base64.b64encode(config.encode()).decode()}
    secret = make(kinds.SECRET, _secret_name(cluster, digest), {names.CLUSTER: cluster.name}, immutable=True, data=data)
    service.plan.stage(create(kinds.SECRET, secret, cluster.obj, may_exist=True))
    copied = record.replace(serve="", serve_accepted=digest, serve_copied=digest)
    changes = {"metadata": {"annotations": {names.SERVICE_RECORD: copied.dump()}}}
    service.plan.stage(patch(kinds.RAY_CLUSTER, cluster.obj, changes, service.obj))
    if record.serve_copied not in ("", digest):
        replaced = _secret_name(cluster, record.serve_copied)
        body = {"preconditions": {}, "propagationPolicy": "Background"}  # its UID is not known
        service.plan.stage(Write("delete", kinds.SECRET, replaced, body, Ref.to(cluster.obj)))
