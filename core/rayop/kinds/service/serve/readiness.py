"""Why a cluster cannot take a service's requests yet, from the most specific thing known."""

from __future__ import annotations

from collections.abc import Mapping

from rayop.kinds.cluster.status import INVALID, WAITING
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kube.kinds import Obj, condition
from rayop.workload.waits import WaitReason

FAILED_STATES = ("DEPLOY_FAILED", "UNHEALTHY")
MAX_APPLICATIONS_DESCRIBED = 3
MAX_DESCRIPTION_CHARS = 1000
"""Of one application's message. The end is kept, since a traceback ends with its cause."""


def why_unfit(cluster: ServiceCluster) -> WaitReason | None:
    """None once all its applications run."""
    if cluster.is_fit:
        return None
    reply = cluster.reply
    if reply and cluster.reply_is_current and reply.refused:
        return _about(cluster, "ServeConfigRefused", f"Ray refuses serveConfigV2: {reply.refused}")
    if reply and has_failed(reply.applications):
        return _about(cluster, "ApplicationFailed", describe(reply.applications))
    if own_wait := condition(cluster.obj, INVALID) or condition(cluster.obj, WAITING):
        return _about(cluster, own_wait.get("reason") or "Waiting", own_wait.get("message", ""))
    if cluster.ray.spec.suspend:
        return _about(cluster, "ClusterSuspended", "it is suspended")
    if cluster.ready_head is None:
        return _about(cluster, "HeadPodNotReady", "its head pod is not ready")
    if reply and reply.error:
        return _about(cluster, "DashboardUnreachable", f"its dashboard does not answer: {reply.error}")
    if reply and cluster.reply_is_current:
        return _about(cluster, "ApplicationsDeploying", describe(reply.applications))
    return _about(cluster, "ApplicationsDeploying", "Ray is being sent the Serve config")


def why_unready(cluster: ServiceCluster) -> WaitReason | None:
    """None once all its applications run, and the proxies beside their replicas are ready endpoints."""
    if cluster.reply is None or not cluster.is_fit:
        return why_unfit(cluster)
    ready, proxied = cluster.ready_workers, cluster.reply.proxied_workers
    if ready < proxied:
        return _about(cluster, "EndpointsNotReady", f"{ready} of the {proxied} workers that host a replica are ready")
    if not cluster.is_reachable:
        return _about(cluster, "EndpointsNotReady", "its applications run, but no pod with a proxy is a ready endpoint")
    return None


def has_failed(applications: Mapping[str, Obj]) -> bool:
    return any(application.get("status") in FAILED_STATES for application in applications.values())


def describe(applications: Mapping[str, Obj]) -> str:
    """What Ray says of the applications that are not running, the failed ones first."""
    unwell = [name for name, application in applications.items() if application.get("status") != "RUNNING"]
    unwell.sort(key=lambda name: (applications[name].get("status") not in FAILED_STATES, name))
    parts = [_describe_application(name, applications[name]) for name in unwell[:MAX_APPLICATIONS_DESCRIBED]]
    if left_out := len(unwell) - len(parts):
        parts.append(f"and {left_out} more")
    return "; ".join(parts) or "Ray has no Serve application"


def _describe_application(name: str, application: Obj) -> str:
    """A deployment's message says more than its application's, which only names the deployments."""
    deployments = application.get("serveDeploymentStatuses", {})
    troubled = (
        f"deployment {deployment}: {status['message'][-MAX_DESCRIPTION_CHARS:]}"
        for deployment, status in deployments.items()
        if status.get("message") and status.get("status") != "HEALTHY"
    )
    words = next(troubled, application.get("message", "")[-MAX_DESCRIPTION_CHARS:]).strip()
    text = f"application {name} is {application.get('status')}"
    return f"{text}: {words}" if words else text


def _about(cluster: ServiceCluster, reason: str, message: str) -> WaitReason:
    return WaitReason(reason, f"RayCluster {cluster.name}: {message}")
