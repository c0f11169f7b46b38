"""Removes a deleted fault-tolerant cluster's keys from Redis. The finalizer always goes, even if the keys cannot."""

from __future__ import annotations

import dataclasses
import re

from rayop.api import kinds, names
from rayop.cache.pod import NO_AUTH
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.pods.make import delete_pods
from rayop.kinds.cluster.record import finalizer_removal
from rayop.kinds.cluster.render.cleanup import cleanup_job, cleanup_name
from rayop.kube.kinds import Obj, condition, dig
from rayop.plugin.plugin import PluginError
from rayop.reconcile.plan import Event, Ref, create
from rayop.workload.admit import plugin_calls, selection
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.admit.plugin_edits import edited_child
from rayop.workload.admit.server_defaults import smallest_allowed

DEFAULT_TIMEOUT_SECONDS = 300


def clean_redis(cluster: Cluster, chain: PluginChain) -> None:
    """Take the cleanup one step on. Once it has succeeded or cannot, remove the finalizer."""
    if names.REDIS_FINALIZER not in cluster.finalizers:
        return
    if why := _why_impossible(cluster):
        _give_up(cluster, why)
        return
    first, second = _find_job(cluster, second=False), _find_job(cluster, second=True)
    job = second or first
    timeout = _timeout_seconds(cluster)
    deadline = cluster.world.deadline(f"clean Redis {cluster.uid}", timeout)
    if condition(job, "Complete") or dig(job, "status.succeeded"):
        cluster.plan.send(finalizer_removal(cluster, names.REDIS_FINALIZER))
    elif failed := condition(job, "Failed"):
        _give_up(cluster, f"the cleanup Job failed: {failed.get('message', '')}")
    elif cluster.world.now >= deadline:
        _give_up(cluster, f"the cleanup did not finish within {timeout} s")
    elif any(failure.namespace_terminating for failure in cluster.world.failures):
        _give_up(cluster, "no Job can run in a namespace that is being deleted")
    else:
        cluster.plan.wake(deadline)
        delete_pods(cluster, "the cluster is being deleted")
        if why := cluster.world.read.unavailable(kinds.JOB, cluster.namespace):
            cluster.plan.warn(cluster.obj, "CannotList", f"The Redis cleanup waits: {why}")
            return
        # Any head still uses the keys, even an orphaned one. In a foreground deletion the garbage collector would
        # delete the Job too, until it has finished with the rest.
        if cluster.any_head or "foregroundDeletion" in cluster.finalizers:
            return
        if job is None:
            _create_job(cluster, chain, second=False)
        elif second is None and cluster.world.read.about(kinds.JOB_REFUSAL, job["metadata"]["uid"]):
            _create_job(cluster, chain, second=True)  # the first one's pod is refused, and a Job cannot be edited


def _why_impossible(cluster: Cluster) -> str:
    if not cluster.world.config.redis_cleanup or not cluster.blueprint.uses_redis:
        return "fault tolerance or its cleanup has been turned off"
    if not cluster.spec.head_group_spec.containers:
        return "the spec has no head container to run the cleanup in"
    return ""


def _timeout_seconds(cluster: Cluster) -> int:
    given = cluster.annotations.get(names.CLEANUP_TIMEOUT, "")
    return int(given) if re.fullmatch(r"[0-9]{1,9}", given) else DEFAULT_TIMEOUT_SECONDS


def _find_job(cluster: Cluster, second: bool) -> Obj | None:
    jobs = cluster.world.read.owned(kinds.JOB, cluster.namespace, cluster.uid, controlled=False)
    return next((job for job in jobs if job["metadata"]["name"] == cleanup_name(cluster.name, second)), None)


def _give_up(cluster: Cluster, why: str) -> None:
    cluster.plan.send(finalizer_removal(cluster, names.REDIS_FINALIZER))
    cluster.plan.warn(cluster.obj, "FailedToCleanRedis", f"Its keys may be left in Redis: {why}")


def _create_job(cluster: Cluster, chain: PluginChain, second: bool) -> None:
    """After a refusal it is as large as the head's Ray, since a policy may refuse small containers."""
    world, name = cluster.world, cleanup_name(cluster.name, second)
    floor = smallest_allowed(world.read.in_namespace(kinds.LIMIT_RANGE, cluster.namespace), "Container", "Pod")
    was_refused = second or any(failure.write.name == name for failure in world.failures)
    unedited = cleanup_job(dataclasses.replace(cluster.blueprint, auth=NO_AUTH, floor=floor), name, was_refused)
    if selection.must_be_placed(chain):
        _forget_own_placement(unedited["spec"]["template"]["spec"], chain)
    try:
        job, controlled = edited_child(chain, "cleanup", unedited)
    except PluginError as error:  # a plugin's failure must not leave the keys in Redis
        plugin_calls.report_failure(chain, error)
        job, controlled = unedited, True
    done = Event(Ref.to(cluster.obj), "CreatedRedisCleanupJob", f"Created Job {job['metadata']['name']}")
    cluster.plan.send(create(kinds.JOB, job, cluster.obj, controlled, what="RedisCleanupJob", done=done))


def _forget_own_placement(pod: Obj, chain: PluginChain) -> None:
    """The head's template may name a node or a scheduler, which its owner is not allowed to choose."""
    pod.pop("nodeName", None)
    if pod.get("schedulerName") not in [plugin.scheduler_name for plugin in chain.loaded]:
        pod.pop("schedulerName", None)
