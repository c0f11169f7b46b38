"""Suspends a cluster in which Ray has run nothing for a while, if its owner or the config asks for that.

Only a fresh reply from the dashboard leads to a suspension. Silence never does.

With `idleTerminationOptions`, Ray's autoscaler does the timing, and sets `idleSuspend` or deletes the cluster."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.api.names import IDLE_LIMIT
from rayop.cache.pod import Pod
from rayop.kinds.cluster.cluster import IDLE, Cluster
from rayop.kinds.cluster.elasticity import NEVER
from rayop.kinds.cluster.polls import ACTIVITY_POLL, ActivityReply, ActivityRequest
from rayop.kube.clock import duration, epoch, timestamp
from rayop.kube.kinds import Obj, condition, controller, deleting, dig
from rayop.reconcile.plan import Event, Ref, Write, patch
from rayop.reconcile.traits import PLAIN
from rayop.workload.admit.plugin_chain import PluginChain

MAX_LIMIT_DIGITS = 9
SENDING_STATES = ("Initializing", "Waiting", "Running")
"""A RayJob in one of these has, or is about to have, a job on its cluster."""


def suspend_if_idle(cluster: Cluster, chain: PluginChain) -> Obj:
    """Poll Ray, and suspend the cluster once the limit has passed. Returns the condition for the status, if any."""
    limit = _limit(cluster, chain.owner)
    if not limit or cluster.wants_no_pods or not may_be_idle(cluster):
        return {}
    stored = condition(cluster.obj, IDLE)
    request = activity_request(cluster, limit, epoch(stored.get("lastTransitionTime")))
    if request is None:
        return {}
    cluster.plan.poll(ACTIVITY_POLL, request)
    reply = cluster.world.poll_reply(ACTIVITY_POLL, ActivityReply)
    if reply is None or reply.request.subject != request.subject:
        return condition(cluster.obj, IDLE, None)
    if not reply.error and not reply.busy:
        _suspend_when_due(cluster, chain, request, reply)
    return _condition(cluster, reply, limit)


def _suspend_when_due(cluster: Cluster, chain: PluginChain, request: ActivityRequest, reply: ActivityReply) -> None:
    limit = request.limit
    if cluster.world.now < reply.idle_since + limit:
        cluster.plan.wake(reply.idle_since + limit)
    elif not cluster.part_of_job and (queue := _queue_in_charge(chain)):
        message = f"The cluster is idle, and is not suspended: {queue} owns its spec.suspend, and would resume it"
        cluster.plan.warn(chain.owner, "IdleNotSuspended", message)
    elif not _awaits_job(cluster):
        _confirm_and_suspend(cluster, chain.owner, request, reply)


def activity_request(cluster: Cluster, limit: int, stored_since: float = 0) -> ActivityRequest | None:
    """None while the cluster has no head to ask."""
    head, address = cluster.pods.head, cluster.dashboard_address
    if head is None or address is None or not head.ready or head.terminating:
        return None
    if stored_since < ray_started_at(head):
        stored_since = 0  # it is about an earlier head
    subject = f"{head.uid} {head.restarts}"
    return ActivityRequest(subject=subject, dashboard=address, limit=limit, stored_since=stored_since)


def ray_started_at(head: Pod) -> float:
    """The earliest moment at which the Ray that now runs in this pod can have started."""
    return max(head.placed or 0, head.death.at if head.death else 0)


def may_be_idle(cluster: Cluster) -> bool:
    """Its controller has a say too, in case the origin label has been taken off."""
    of_controller = cluster.world.cluster_traits.get(controller(cluster.obj).get("kind", ""), PLAIN)
    return cluster.traits.may_be_idle and of_controller.may_be_idle


def _limit(cluster: Cluster, owner: Obj) -> int:
    """In seconds; 0 for none. A bad value is reported and suspends nothing."""
    text = dig(owner, "metadata.annotations", {}).get(IDLE_LIMIT, cluster.annotations.get(IDLE_LIMIT))
    if text is None:
        return 0 if cluster.spec.idle_termination_options else cluster.world.config.suspend_after_idle_seconds
    if text == NEVER:
        return 0
    if text.isdecimal() and len(text) <= MAX_LIMIT_DIGITS:
        return int(text)
    message = f"{IDLE_LIMIT} must be a whole number of seconds, not {text[:40]!r}, so the cluster is never suspended"
    cluster.plan.warn(owner, "InvalidIdleLimit", message)
    return 0


def _condition(cluster: Cluster, reply: ActivityReply, limit: int) -> Obj:
    if reply.error:
        status, reason, message = "Unknown", "DashboardUnreachable", f"Ray's dashboard does not answer: {reply.error}"
    elif reply.busy:
        status, reason, message = "False", "Busy", "Ray has a job, a task or an actor"
    else:
        status, reason, message = "True", "NothingRuns", f"It is suspended after {duration(limit)} with nothing to run"
    stored = condition(cluster.obj, IDLE, status)
    if reply.error and stored:
        return stored  # the error's text may change with each poll
    since = timestamp(reply.idle_since) if status == "True" else stored.get("lastTransitionTime")
    transition = since or timestamp(cluster.world.now)
    return {"type": IDLE, "status": status, "reason": reason, "message": message, "lastTransitionTime": transition}


def _queue_in_charge(chain: PluginChain) -> str:
    """The admission plugin whose scheduler queues this cluster by itself, through `spec.suspend`."""
    for plugin in chain.loaded:
        objects = chain.objects_of(plugin)
        if len(objects.managed) < len(objects.existing):
            return plugin.name
    return ""


def _awaits_job(cluster: Cluster) -> bool:
    """A RayJob has selected the cluster, and Ray may not have its job yet."""
    for job in cluster.world.read.scan(kinds.RAY_JOB, cluster.namespace):
        selects = dig(job, "status.rayClusterName") == cluster.name
        if selects and dig(job, "status.jobDeploymentStatus") in SENDING_STATES:
            return True
    return False


def _confirm_and_suspend(cluster: Cluster, owner: Obj, request: ActivityRequest, reply: ActivityReply) -> None:
    """`owner` is the object that the user made: the cluster, or the finished RayJob that left it."""
    confirming = dataclasses.replace(request, confirms=reply.idle_since)
    cluster.plan.poll(ACTIVITY_POLL, confirming)
    if reply.request != confirming:
        return
    field = "idleSuspend" if cluster.spec.idle_termination_options else "suspend"  # so that one command resumes it
    message = (
        f"Suspended RayCluster {cluster.name}: Ray has had no running job, task or actor for {duration(request.limit)} "
        f"({IDLE_LIMIT}). To resume it: {_resume_command(cluster, field)}"
    )
    event = Event(Ref.to(owner), "SuspendedIdleCluster", message)
    write = patch(kinds.RAY_CLUSTER, cluster.obj, {"spec": {field: True}}, owner, done=event)
    cluster.plan.send(write)


def _resume_command(cluster: Cluster, field: str) -> str:
    body = f'{{"spec":{{"{field}":false}}}}'
    return f"kubectl patch raycluster -n {cluster.namespace} {cluster.name} --type merge -p '{body}'"


def announce_idle_suspend(cluster: Cluster, chain: PluginChain) -> None:
    if not cluster.spec.idle_suspend:
        return
    message = f"The cluster was idle, and has spec.idleSuspend. To resume it: {_resume_command(cluster, 'idleSuspend')}"
    cluster.plan.announce(Event(Ref.to(cluster.obj), "IdleSuspended", message))
    if not cluster.spec.suspend and (queue := _queue_in_charge(chain)):
        message = f"{queue} does not read spec.idleSuspend, and still charges for the cluster: use the policy Delete"
        cluster.plan.warn(cluster.obj, "IdleQuotaHeld", message)


def idle_finalizer_removal(obj: Obj) -> Write | None:
    """Ray's autoscaler adds the finalizer just before it deletes a cluster, so that the cause can be told."""
    finalizers = obj["metadata"].get("finalizers") or ()
    if not deleting(obj) or names.IDLE_FINALIZER not in finalizers:
        return None
    others = [each for each in finalizers if each != names.IDLE_FINALIZER]
    done = Event(Ref.to(obj), "DeletedIdleCluster", "Ray's autoscaler deleted the cluster (idleTerminationOptions)")
    return patch(kinds.RAY_CLUSTER, obj, {"metadata": {"finalizers": others}}, obj, done=done)
