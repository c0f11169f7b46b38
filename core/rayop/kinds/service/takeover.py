"""Takes a service over from KubeRay, and never while KubeRay still serves it.

KubeRay puts its finalizer back on a RayService before it does anything else, and rayop never sets it. So rayop takes
the finalizer off and waits. If it comes back, now or at any later time, a KubeRay is watching this service, and rayop
leaves the service alone until its next try. That needs no right to see the other operator, wherever it runs."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.service.clusters import fingerprint
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import GATE, NOT_APPLIED, ROLLING_BACK, Strategy
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, condition, controller, deleting, dig
from rayop.reconcile.plan import Event, Plan, Planner, Ref, patch
from rayop.reconcile.world import World

KUBERAY_FINALIZER = "ray.io/rayservice-finalizer"
ANSWER_SECONDS = 6
"""How long a running KubeRay is given to put its finalizer back. It looks at each service every 2 s."""
RETRY_SECONDS = 60
LEFT_TO_KUBERAY = "KubeRay has been serving this RayService. rayop takes it over once KubeRay no longer watches it"


def is_kuberays(obj: Obj) -> bool:
    """Whether KubeRay has looked at the service since rayop last tried to take it."""
    return KUBERAY_FINALIZER in dig(obj, "metadata.finalizers", ())


def _next_step_at(world: World, obj: Obj) -> float:
    """When to take the finalizer off again, if it is there; else when KubeRay's time to put it back is up."""
    claimed_at = epoch(dig(obj, "metadata.annotations", {}).get(names.TAKEOVER))
    if claimed_at > world.now + RETRY_SECONDS:  # no clock of ours wrote that
        claimed_at = 0
    return claimed_at + (RETRY_SECONDS if is_kuberays(obj) else ANSWER_SECONDS)


def plan_for_contested_cluster(world: World, cluster: Obj) -> Plan | None:
    """A KubeRay that watches a service also watches its clusters. None if the cluster is rayop's to act on."""
    owner, namespace = controller(cluster), cluster["metadata"]["namespace"]
    if owner.get("kind") != kinds.RAY_SERVICE.name or deleting(cluster) or not world.config.gate(GATE):
        return None
    service = world.read.get(kinds.RAY_SERVICE, namespace, owner["name"])
    if service is None or dig(service, "spec.managedBy") not in names.MANAGED_HERE:
        return None
    if is_kuberays(service):
        return Plan()
    due = _next_step_at(world, service)
    return Plan(wake_at=due) if world.now < due else None


def claim(world: World, plan: Planner, obj: Obj) -> bool:
    """Take the takeover one step on. Return whether the service is rayop's to act on."""
    due = _next_step_at(world, obj)
    if world.now >= due and not is_kuberays(obj):
        return True
    if not deleting(obj):
        plan.announce(Event(Ref.to(obj), "WaitingForKubeRay", LEFT_TO_KUBERAY))
    if world.now < due:
        plan.wake(due)
        return False
    others = [finalizer for finalizer in obj["metadata"]["finalizers"] if finalizer != KUBERAY_FINALIZER]
    meta = {"finalizers": others, "annotations": {names.TAKEOVER: timestamp(world.now)}}
    plan.stage(patch(kinds.RAY_SERVICE, obj, {"metadata": meta}, obj))
    return False


def adopt(service: Service) -> bool:
    """Give a record to each cluster that has none. Return whether there was one: the pass then does nothing else.

    KubeRay's own annotations stay as they are, so that it finds its clusters up to date on the way back."""
    unrecorded = [cluster for cluster in service.clusters.values() if cluster.stored is None and not cluster.deleting]
    for cluster in unrecorded:
        is_unused_pending = cluster is service.pending and not service.roles.pending.share
        cluster.record = cluster.record.replace(
            fingerprint=_fingerprint(service, cluster), applied=_applied(service, cluster), served=not is_unused_pending
        )
    return bool(unrecorded)


def _fingerprint(service: Service, cluster: ServiceCluster) -> tuple[str, ...]:
    """Webhooks may have edited the cluster, so its spec counts only when the status does not vouch for it."""
    if _was_found_up_to_date(service, cluster):
        return service.fingerprint
    if cluster.ray.problems and not cluster.ray.pods:
        return ()
    return fingerprint.fingerprint(cluster.obj["spec"], cluster.ray.annotations)


def _was_found_up_to_date(service: Service, cluster: ServiceCluster) -> bool:
    newest = service.roles.pending or service.roles.active
    if service.problems or cluster.name != newest.cluster or service.strategy is Strategy.NONE:
        return False
    if condition(service.obj, ROLLING_BACK) or condition(service.obj, NOT_APPLIED):
        return False
    return bool(dig(service.obj, "status.observedGeneration") == service.generation)


def _applied(service: Service, cluster: ServiceCluster) -> dict[str, dict[str, str]]:
    """KubeRay ignores edits of sizes, so its users scale the cluster itself. A takeover must not undo that.

    So the config's values count as applied, unless the config has been edited since KubeRay last saw it."""
    own = fingerprint.in_place_digests(cluster.obj["spec"])
    if service.problems or dig(service.obj, "status.observedGeneration") != service.generation:
        return own
    return {group: service.in_place_digests.get(group, digests) for group, digests in own.items()}
