"""Keeps each cluster's Serve at its config, and sends requests to its head while the head's proxy can take them."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.service.clusters.cluster import ServiceCluster, takes_requests
from rayop.kinds.service.serve import config_copy
from rayop.kinds.service.serve.polls import ServeReply, ServeRequest
from rayop.kinds.service.service import Service
from rayop.reconcile.plan import Ref, Write


def poll_serve(
    service: Service,
    cluster: ServiceCluster,
    config: str,
    capacity: int | None,
    urgent: bool,
    awaits_requests: bool = False,
) -> bool:
    """Add the cluster's poll to the plan, and put the reply on `cluster`. Returns whether there is a head to ask.

    It waits for the head alone: a worker is not ready until it hosts a replica, which takes the config."""
    head, dashboard = cluster.ready_head, cluster.ray.dashboard_address
    if head is None or dashboard is None:
        return False
    is_retired = cluster.record.retired_at is not None
    request = ServeRequest(
        subject=f"{head.uid} {head.restarts}",
        dashboard=dashboard,
        config=config,
        fallback="" if is_retired else cluster.record.serve,
        fallback_secret="" if is_retired else config_copy.secret_of(cluster),
        capacity=capacity,
        long_timeouts=service.roles.upgrading and service.roles.weighted and not is_retired,
        awaits_requests=awaits_requests,
        head_address=head.address,
        urgent=urgent,
        ready_pods=cluster.ready_workers,
    )
    service.plan.poll(cluster.name, request)
    reply = service.world.poll_reply(cluster.name, ServeReply)
    if reply is None or reply.request.subject != request.subject:
        return True
    cluster.reply = reply
    cluster.reply_is_current = not reply.error and (reply.request.config, reply.request.capacity) == (config, capacity)
    return True


def look_after(service: Service, cluster: ServiceCluster, capacity: int | None, takes_edits: bool) -> None:
    """A cluster that no longer `takes_edits` keeps the Serve config that it has, even through the loss of its head."""
    config = service.serve_config.json if takes_edits else ""
    poll_serve(service, cluster, config, capacity, urgent=bool(service.roles.pending))
    reply = cluster.reply
    if reply and not reply.error:
        _record_accepted_config(service, cluster, reply)
        _announce(service, cluster, reply)
        if reply.applications:
            cluster.record = cluster.record.replace(no_proxy=not reply.has_proxies)
    _label_head(service, cluster)


def _record_accepted_config(service: Service, cluster: ServiceCluster, reply: ServeReply) -> None:
    accepted = reply.request.config or reply.kept
    if reply.refused or not accepted:
        return
    config_copy.note_accepted(cluster, accepted)
    record, wanted = cluster.record, service.serve_config
    if accepted == wanted.json:
        cluster.record = record.replace(
            start_options=record.start_options or wanted.start_options,
            controller_options=record.controller_options or wanted.controller_options,
        )


def _announce(service: Service, cluster: ServiceCluster, reply: ServeReply) -> None:
    if reply.refused and cluster.reply_is_current:
        summary = f"Ray on RayCluster {cluster.name} refuses serveConfigV2"
        message = f"{summary}: {reply.refused}"
        service.leave_unapplied("ServeConfigRefused", message)
        service.plan.warn(service.obj, "FailedToUpdateServeApplications", message, logged=summary)
        if reply.request.capacity not in (None, reply.capacity):
            service.plan.warn(service.obj, "FailedToUpdateTargetCapacity", message, logged=summary)
    elif cluster.stored and cluster.stored.serve_accepted != cluster.record.serve_accepted and reply.request.config:
        message = f"Ray on RayCluster {cluster.name} has accepted the Serve config"
        service.plan.announce(service.event("UpdatedServeApplications", message))
    if service.roles.upgrading and reply.request.capacity is not None and reply.request.capacity == reply.capacity:
        message = f"RayCluster {cluster.name} is at a target capacity of {reply.request.capacity}%"
        service.plan.announce(service.event("UpdatedServeTargetCapacity", message))


def _label_head(service: Service, cluster: ServiceCluster) -> None:
    head = cluster.ray.pods.head
    if head is None or head.terminating:
        return
    wanted = _head_should_take_requests(service, cluster.reply, takes_requests(head))
    if wanted == takes_requests(head):
        return
    label = str(wanted).lower()
    done = service.event("UpdatedHeadPodServeLabel", f"Set {names.SERVE}={label} on the head pod {head.name}")
    body = {"metadata": {"uid": head.uid, "labels": {names.SERVE: label}}}
    write = Write("patch", kinds.POD, head.name, body, Ref.to(service.obj), what="HeadPodServeLabel", done=done)
    service.plan.send(write)


def _head_should_take_requests(service: Service, reply: ServeReply | None, takes_them_now: bool) -> bool:
    if service.spec.exclude_head_pod_from_serve_svc:
        return False
    if reply is None or reply.error:  # a dashboard that hangs says nothing about the proxy
        return takes_them_now
    if not reply.head_proxy_healthy or not reply.applications:
        return False
    # While an import runs, Ray lists no replica although the old ones serve. So only the first route is waited for.
    has_routes = reply.running_replicas > 0 or any(app["status"] == "RUNNING" for app in reply.applications.values())
    return takes_them_now or has_routes
