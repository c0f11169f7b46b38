"""Which operators run in the cluster: whether rayop does, and whether another acts on the same workloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rayop.api import names
from rayop.api.leases import CLAIM, RAYOP_HOLDER, SHARED_LEASE, holder
from rayop.diagnose.doctor.installation import DEPLOYMENT, REINSTALL, Installation
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot, title
from rayop.kube.kinds import Obj, dig
from rayop.kube.lease import LEASE
from rayop.operator.main import lease_name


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
        both, advice = f"{' and '.join(active)} are active at once", "Stop one, or give each its own watchNamespace."
        if config.enable_leader_election and "leader-election=false" not in str(active_kuberays(snapshot)):
            text = f"{both}. A rayop stands by in each namespace that another operator serves, and its log names them"
            yield Finding("warning", about, text, advice)
        else:
            text = f"{both}. One has no leader election, so both would act on any workload that both watch"
            yield Finding("warning" if config.watch_namespace else "error", about, text, advice)
    elif standbys := [kuberay for kuberay in _kuberay_deployments(snapshot) if _on_standby(snapshot, kuberay)]:
        text = f"KubeRay ({title(standbys[0])}) stands by, and takes over whenever rayop restarts"
        yield Finding("warning", about, text, "Scale it to 0.")
    else:
        text = f"only {active[0]} is active" if len(active) == 1 else "none beside rayop"
        yield snapshot.unchecked(about, DEPLOYMENT, LEASE) or Finding("ok", about, text)


def check_claims(snapshot: Snapshot, installation: Installation) -> Iterator[Finding]:
    """The namespaces that this installation would serve, and another rayop does."""
    if installation.deployment is None:
        return
    config = installation.config
    home = config.leader_election_namespace or installation.namespace
    taken: dict[str, list[str]] = defaultdict(list)
    for lease in snapshot.read.everywhere(LEASE):
        namespace = lease["metadata"]["namespace"]
        is_watched = not config.watch_namespace or namespace in config.watch_namespace
        if lease["metadata"]["name"] == CLAIM and is_watched and snapshot.held(lease):
            taken[holder(lease)].append(namespace)
    taken.pop(f"{home}/{lease_name(config)}", None)
    for other, namespaces in taken.items():
        text = f"rayop stands by in {', '.join(sorted(namespaces))}, for the rayop whose leader holds Lease {other}"
        yield Finding("warning", "namespaces", text, "It takes over 30 s after that one stops.")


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
