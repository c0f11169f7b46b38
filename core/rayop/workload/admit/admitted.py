"""Sizes a gang from its pods as they were admitted, with the containers that webhooks added to them.

Only the placement plugin is shown these sizes. An admission plugin asks before any pod exists: see `dry_runs`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import orjson

from rayop.cache.pod_index import PodIndex
from rayop.kube.quantity import Resources
from rayop.plugin.requests import effective_requests
from rayop.plugin.workload import PodSet
from rayop.workload.admit.gang import Gang


def with_admitted_sizes(gang: Gang, may_grow: bool) -> Gang:
    """`may_grow` says that missing pods will still be made."""
    workload, pod_indexes = gang.workload, gang.chain.pod_indexes
    pod_sets = tuple(_as_admitted(pod_set, pod_indexes, may_grow) for pod_set in workload.pod_sets)
    if all(new is old for new, old in zip(pod_sets, workload.pod_sets, strict=True)):
        return gang
    return gang._replace(revised=dataclasses.replace(workload, pod_sets=pod_sets))


def _as_admitted(pod_set: PodSet, pod_indexes: Sequence[PodIndex], may_grow: bool) -> PodSet:
    """Raise the set's requests to what every one of its pods requests, so that the gang never asks for more."""
    alike = [entry for pod_index in pod_indexes for entry in pod_index[pod_set.name].by_sizing.items()]
    # The pods may be of an earlier, larger template. A gang sized by them could be refused the pods that it lacks.
    lacks_pods = may_grow and sum(len(pods) for _, pods in alike) < pod_set.reserved
    if not alike or lacks_pods:
        return pod_set
    first, *others = (_requests(sizing) for sizing, _ in alike)
    if first == pod_set.requests:
        return pod_set
    larger = {}
    for name, amount in first.items():
        if all(name in other for other in others):
            least = min([amount, *(other[name] for other in others)])
            if name not in pod_set.requests or least > pod_set.requests[name]:
                larger[name] = least
    return dataclasses.replace(pod_set, requests=pod_set.requests | Resources(larger)) if larger else pod_set


@functools.lru_cache(maxsize=1024)
def _requests(sizing: str) -> Resources:
    return effective_requests(orjson.loads(sizing))
