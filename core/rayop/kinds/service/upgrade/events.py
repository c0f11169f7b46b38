"""What observers are told of a service's upgrades. Each event follows from the roles that the status has stored."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.service.service import Service
from rayop.plugin.events import EventType
from rayop.plugin.workload import Workload
from rayop.workload.admit.plugin_chain import identity
from rayop.workload.observers.dispatch import News, Subject, gather
from rayop.workload.observers.outbox import Entry, Facts, Outbox


def news_of(service: Service) -> News:
    obj = service.obj
    subject = Subject(service.world, kinds.RAY_SERVICE, obj, lambda: Workload(**identity(obj), pod_sets=()))
    return gather(subject, lambda outbox: _with_new_events(service, outbox))


def _with_new_events(service: Service, outbox: Outbox | None) -> Outbox | None:
    active, pending = service.roles.active.cluster, service.roles.pending.cluster
    if outbox is None and not active:
        return None
    outbox, now = outbox or Outbox(), int(service.world.now)
    if outbox.told.cluster not in ("", pending):
        cause, message = _outcome(service, outbox.told.cluster)
        outbox = _add(service, outbox, "UpgradeEnded", outbox.told.replace(ended=now, cause=cause), message)
        outbox = outbox.replace(told=Facts())
    # Under the strategy Recreate, the active cluster loses its role as the pending one gets its own.
    replaced = active or (outbox.active if pending else "")
    if pending and replaced and not outbox.told.cluster:
        message = f"RayCluster {pending} is to replace {replaced}"
        outbox = _add(service, outbox, "UpgradeStarted", Facts(cluster=pending, started=now), message)
    return outbox.replace(active=replaced)


def _outcome(service: Service, cluster: str) -> tuple[str, str]:
    if service.roles.active.cluster == cluster:
        return "succeeded", f"RayCluster {cluster} is now the active one"
    if service.active and not service.problems and service.active.record.gave_up == service.edit:
        return "timed_out", f"RayCluster {cluster} did not take over in time"
    return "cancelled", f"RayCluster {cluster} is no longer wanted"


def _add(service: Service, outbox: Outbox, event_type: EventType, facts: Facts, message: str) -> Outbox:
    observers = tuple(service.world.plugins.observers)
    return outbox.with_entry(
        Entry(type=event_type, time=facts.ended or facts.started, facts=facts, message=message, to=observers)
    )
