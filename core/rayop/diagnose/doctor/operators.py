"""Which operators run in the cluster: whether rayop does, and whether another acts on the same workloads."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.diagnose.doctor.installation import DEPLOYMENT, REINSTALL, Installation
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import RAYOP_HOLDER, SHARED_LEASE, Snapshot, holder, title
from rayop.kube.kinds import Obj, dig
from rayop.kube.lease import LEASE


def check_operator(snapshot: Snapshot, installation: Installation) -> Iterator[Finding]:
    about, deployment = "operator", installation.deployment
    if deployment and not _available(deployment):
        app = dig(deployment, "spec.selector.matchLabels", {}).get(names.APP, "rayop")
        advice = f"See `kubectl describe pods -n {installation.namespace} -l {names.APP}={app}`."
        yield Finding("error", about, f"{title(deployment)} has no available pod", advice)
    elif installation.local_schedulers is not None:
        yield Finding("ok", about, "it is a process of `rayop local`")
    elif leases := _rayop_leases(snapshot):
        yield Finding("ok", about, f"rayop holds {title(leases[0])}")
    elif deployment and not installation.config.enable_leader_election:
        yield Finding("ok", about, f"{title(deployment)} is available")
    elif unchecked := snapshot.unchecked(about, DEPLOYMENT, LEASE):
        yield unchecked
    elif deployment:
        text = f"{title(deployment)} is available, but holds no Lease, so it does nothing"
        yield Finding("warning", about, text, "Its log says what it waits for. If that is KubeRay, stop KubeRay.")
    else:
        yield Finding("error", about, "no Deployment runs rayop, and no rayop holds a Lease", REINSTALL)


def check_second_operator(snapshot: Snapshot, installation: Installation) -> Iterator[Finding]:
    about, config, deployment = "second operator", installation.config, installation.deployment
    rayops = _rayop_leases(snapshot)
    if deployment and _available(deployment) and not config.enable_leader_election:
        rayops.append(deployment)
    active = [f"rayop ({title(rayop)})" for rayop in rayops]
    active += [f"KubeRay ({title(kuberay)})" for kuberay in active_kuberays(snapshot)]
    if rayops and len(active) > 1:
        # One that serves some namespaces may be meant to share the cluster. Its Lease has a name of its own.
        scoped = config.watch_namespace or all(rayop["metadata"]["name"].startswith("rayop-") for rayop in rayops)
        text = f"{' and '.join(active)} are active at once, and would both act on any workload that both watch"
        yield Finding("warning" if scoped else "error", about, text, "Stop one, or give each its own watchNamespace.")
    elif standbys := [kuberay for kuberay in _kuberay_deployments(snapshot) if _on_standby(snapshot, kuberay)]:
        text = f"KubeRay ({title(standbys[0])}) stands by, and takes over whenever rayop restarts"
        yield Finding("warning", about, text, "Scale it to 0.")
    else:
        text = f"only {active[0]} is active" if len(active) == 1 else "none beside rayop"
        yield snapshot.unchecked(about, DEPLOYMENT, LEASE) or Finding("ok", about, text)


def _available(deployment: Obj) -> bool:
    return bool(dig(deployment, "status.availableReplicas", 0))


def _held_leases(snapshot: Snapshot) -> list[Obj]:
    return [lease for lease in snapshot.operator_leases() if snapshot.held(lease)]


def _rayop_leases(snapshot: Snapshot) -> list[Obj]:
    return [lease for lease in _held_leases(snapshot) if holder(lease).startswith(RAYOP_HOLDER)]


def _kuberay_deployments(snapshot: Snapshot) -> list[Obj]:
    def is_kuberay(deployment: Obj) -> bool:
        images = (container.get("image", "") for container in dig(deployment, "spec.template.spec.containers", ()))
        return any("kuberay/operator" in image or names.OPERATOR in image for image in images)

    deployments = snapshot.read.everywhere(DEPLOYMENT)
    return [deployment for deployment in deployments if _available(deployment) and is_kuberay(deployment)]


def _on_standby(snapshot: Snapshot, kuberay: Obj) -> bool:
    """It waits for the Lease that rayop holds."""
    lease = snapshot.read.get(LEASE, kuberay["metadata"]["namespace"], SHARED_LEASE)
    elects_leader = "leader-election=false" not in str(dig(kuberay, "spec.template.spec.containers"))
    return elects_leader and lease in _rayop_leases(snapshot)


def active_kuberays(snapshot: Snapshot) -> list[Obj]:
    """The Deployment of each, or its Lease where no Deployment can be seen."""
    active = [kuberay for kuberay in _kuberay_deployments(snapshot) if not _on_standby(snapshot, kuberay)]
    namespaces = {kuberay["metadata"]["namespace"] for kuberay in active}
    for lease in _held_leases(snapshot):
        if not holder(lease).startswith(RAYOP_HOLDER) and lease["metadata"]["namespace"] not in namespaces:
            active.append(lease)
    return active
