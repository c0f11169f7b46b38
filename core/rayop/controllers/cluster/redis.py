"""Removes a deleted fault-tolerant cluster's keys from Redis. The finalizer always goes, even if the keys cannot."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.cache.pod import NO_AUTH
from rayop.controllers.cluster.cluster import Cluster
from rayop.controllers.cluster.pods import delete_pods
from rayop.controllers.cluster.render.cleanup import cleanup_job, cleanup_name
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, dig
from rayop.reconcile import plugin_calls
from rayop.reconcile.plan import Event, Ref, create
from rayop.reconcile.plugin_chain import PluginChain
from rayop.reconcile.plugin_edits import edited_child
from rayop.scheduling.plugin import PluginError

TIMEOUT = 300


def clean_redis(cluster: Cluster, chain: PluginChain) -> None:
    if names.REDIS_FINALIZER in cluster.finalizers and (outcome := _outcome(cluster, chain)) is not None:
        cluster.finalizers.remove(names.REDIS_FINALIZER)
        if outcome:
            cluster.plan.warn(cluster.obj, "FailedToCleanRedis", f"Its keys may be left in Redis: {outcome}")


def _outcome(cluster: Cluster, chain: PluginChain) -> str | None:
    """None while the cleanup goes on; then why it failed, or nothing."""
    world, plan = cluster.world, cluster.plan
    if not world.config.redis_cleanup or not cluster.blueprint.fault_tolerant:
        return "fault tolerance or its cleanup has been turned off"
    if not cluster.spec.head_group_spec.containers:
        return "the spec has no head container to run the cleanup in"
    given = cluster.annotations.get(names.CLEANUP_TIMEOUT, "")
    seconds = int(given) if given.isascii() and given.isdecimal() and len(given) < 10 else TIMEOUT
    jobs = world.read.owned(kinds.JOB, cluster.namespace, cluster.uid, controlled=False)
    job = next((job for job in jobs if job["metadata"]["name"] == cleanup_name(cluster.name)), None)
    if condition(job, "Complete") or dig(job, "status.succeeded"):
        return ""
    if failed := condition(job, "Failed"):
        return f"the cleanup Job failed: {failed.get('message', '')}"
    if world.now >= (deadline := epoch(cluster.obj["metadata"]["deletionTimestamp"]) + seconds):
        return f"the cleanup did not finish within {seconds} s"
    if any("is being terminated" in failure.message for failure in world.failures):
        return "no Job can run in a namespace that is being deleted"
    plan.wake(deadline)
    delete_pods(cluster, "the cluster is being deleted")
    headless = not any(
        pod_index.head for pod_index in cluster.namesakes.values()
    )  # an orphaned head still uses the keys
    # In a foreground deletion the garbage collector would delete the Job too, until it has finished with the rest.
    if job is None and headless and "foregroundDeletion" not in cluster.finalizers:
        plain = cleanup_job(dataclasses.replace(cluster.blueprint, auth=NO_AUTH))
        try:
            made, controlled = edited_child(chain, "cleanup", plain)
        except PluginError as error:  # a plugin's failure must not leave the keys in Redis
            plugin_calls.report_failure(chain, error)
            made, controlled = plain, True
        done = Event(Ref.to(cluster.obj), "CreatedRedisCleanupJob", f"Created Job {made['metadata']['name']}")
        plan.independent.append(create(kinds.JOB, made, cluster.obj, controlled, what="RedisCleanupJob", done=done))
    return None
