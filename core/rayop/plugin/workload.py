"""The one view that a plugin gets of a RayJob or a standalone RayCluster. All of it is read-only."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rayop.api import names
from rayop.kube.quantity import Resources


@dataclass(frozen=True, kw_only=True)
class PodSet:
    """Pods that are all alike: the head, one worker group, or the submitter."""

    name: str
    """`headgroup`, the worker group's name, or `submittergroup`."""
    role: Literal["head", "worker", "submitter"]
    count: int
    """How many pods are wanted now. 0 for a suspended group."""
    minimum: int
    """How many must start together. 0 for the submitter, which starts only once the gang is up."""
    template: Mapping[str, Any] = field(repr=False)  # it may hold a token
    """`metadata` and `spec`, with all that the operator and the earlier plugins add."""
    requests: Resources
    """What one pod requests, as the scheduler will count it."""
    hosts: int = 1
    """Pods in one replica."""
    declared: int = 0
    """`replicas` times `hosts`, before clamping and suspension: what a tool that reads the spec alone would count."""
    holding: int = 0
    """How many of its pods hold resources, or may yet. Terminating ones count; those gated beyond `limits` do not."""
    placed: int = 0
    """How many have a node and are not terminating."""
    ready: int = 0
    """How many are ready and are not terminating. A RayService's worker counts once it runs."""
    indexed: bool = False
    """Its pods carry their replica's labels. True for a worker group, unless the gate `RayMultiHostIndexing` is off."""
    priority_class: str = ""
    """What the label `ray.io/priority-class-name` on a worker group's template names, if there is such a class.

    Such a group has no minimum, and its pods are made only once the gang is placed."""
    added_containers: tuple[str, ...] = ()
    """The names of the containers and init containers that the operator adds to the user's template."""
    injected: Resources = field(default_factory=Resources)
    """The part of `requests` that webhooks add, as a dry run of one pod showed.

    Dry runs are made for an admission plugin that answers with intents or a `request`, or that shares something out.
    Such an answer is carried out only once it was given with these sizes."""
    dry_run: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """If anything is `injected`: that pod's containers, `resources` and `overhead`, to lay over the `spec`."""

    @property
    def reserved(self) -> int:
        """How many pods need room before the workload can run: the minimum, and the submitter."""
        return self.count if self.role == "submitter" else self.minimum


@dataclass(frozen=True, kw_only=True)
class Workload:
    kind: str
    """`RayJob` or `RayCluster`: for names and messages, not for branching."""
    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(repr=False)
    pod_sets: tuple[PodSet, ...]
    """The head first. A job on a shared cluster has only its submitter, or none."""
    created: float = 0
    priority: int = 0
    """The value of the PriorityClass that its label `ray.io/priority-class-name` names, or else its head. 0 if none."""
    attempt: int = 1
    """Counts from 1, and rises after each retry, suspension and eviction. A retry in place keeps it."""
    ready: bool = False
    """The gang is up and ready, or was in this attempt."""
    suspended: bool = False
    """Its `spec.suspend` is set."""
    autoscaling: bool = False
    priority_class: str = ""
    """What its label `ray.io/priority-class-name` names. Empty if there is no such class: a pod would be refused."""
    keeps_cluster: bool = False
    """A job whose cluster may run on for good after the job has ended."""
    elastic: bool = False
    """A pod set's `count` may be above its `minimum`: it autoscales, or it starts at `minReplicas`."""

    @property
    def members(self) -> int:
        """The gang's size."""
        return sum(pod_set.minimum for pod_set in self.pod_sets)

    @property
    def requests(self) -> Resources:
        """What the gang and the submitter request together."""
        return sum((pod_set.requests * pod_set.reserved for pod_set in self.pod_sets), Resources())

    @property
    def wants_gang(self) -> bool:
        """It has the label `ray.io/gang-scheduling-enabled`, with any value but `false`."""
        return self.labels.get(names.GANG, "false").lower() != "false"


How = Literal["succeeded", "failed", "retrying", "suspended", "evicted", "invalid", "deleted", "held"]


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How an attempt ended, and what is left of it."""

    how: How
    """`held` if no attempt has ended, and an earlier plugin holds a workload that has no pods."""
    pods: int = 0
    """Pods that still hold resources, terminating ones included. `view.pods()` lists them."""
    remaining: Mapping[str, int] = field(default_factory=dict)
    """Those pods, by pod set."""
    cluster_stays: bool = False
    """The cluster lives on, and lost pods are replaced. The workload's pod sets say what still runs."""
    cause: str = ""
    """As in `WorkloadEvent`. It and the times are empty between attempts."""
    queued: float = 0
    started: float = 0
    """When Ray started the job, or the cluster was first ready. 0 if that never happened."""
    ended: float = 0

    @property
    def over(self) -> bool:
        """The last pod is gone and none will come: hold nothing."""
        return not self.pods and not self.cluster_stays


@dataclass(frozen=True, kw_only=True)
class Child:
    """An object, other than a pod, that the operator is about to make."""

    role: Literal["cluster", "submitter", "cleanup"]
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
