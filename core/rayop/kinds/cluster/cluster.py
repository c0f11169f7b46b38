"""One RayCluster as a pass finds it: its spec, its pods and its stored record."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Final

from propcache.api import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import NO_PODS, PodIndex
from rayop.kinds.cluster.children.keep import leads_to_head
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.pod_sets import cluster_pod_sets
from rayop.kinds.cluster.render import fingerprint
from rayop.kinds.cluster.render.blueprint import Blueprint, choose_auth
from rayop.kinds.cluster.render.children import dashboard_port
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.cluster.validation.rules import read_cluster
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.plugin.workload import PodSet
from rayop.reconcile.ensure import applied
from rayop.reconcile.plan import Planner
from rayop.reconcile.polls import DashboardAddress
from rayop.reconcile.problems import Problem
from rayop.reconcile.world import World
from rayop.workload.record import Record
from rayop.workload.signing import read_record

RECREATING = "recreate"
"""The record's `key` while a Recreate upgrade waits for the old pods to go."""
SUSPENDING = "RayClusterSuspending"
SUSPENDED = "RayClusterSuspended"
PROVISIONED = "RayClusterProvisioned"
IDLE = "Idle"


class Cluster:
    """`workload_uid` is its RayJob's, if it is a job's own cluster."""

    def __init__(self, world: World, plan: Planner, obj: Obj, workload_uid: str = "") -> None:
        meta = obj["metadata"]
        self.world: Final = world
        self.plan: Final = plan
        self.obj: Final = obj
        self.name: Final[str] = meta["name"]
        self.namespace: Final[str] = meta["namespace"]
        self.uid: Final[str] = meta["uid"]
        self.labels: Final[dict[str, str]] = meta.get("labels") or {}
        self.annotations: Final = {
            key: text for key, text in dig(meta, "annotations", {}).items() if key not in names.OF_ONE_OBJECT
        }
        self.traits: Final = world.traits(self.labels)
        self.finalizers: Final[tuple[str, ...]] = tuple(meta.get("finalizers") or ())
        self._revision: Final = (self.uid, meta.get("generation"), self.labels, self.annotations)
        self._pods_by_owner: Final = world.read.pod_indexes(kinds.POD, self.namespace, self.name)
        self.pods: Final[PodIndex] = self._pods_by_owner.get(self.uid, NO_PODS)
        self.stored: Final = read_record(world, obj, workload_uid or self.uid)
        self.record: Final = self.stored.record or Record(of=workload_uid or self.uid)
        self.suspending: Final = bool(condition(obj, SUSPENDING))
        """The stored status says that a suspension has begun. It then finishes, whatever the spec says."""
        self.provisioned: Final = bool(condition(obj, PROVISIONED))
        """The stored status says that all its pods have been ready at once."""
        self.head_is_final: Final = self.provisioned and names.is_true(self.annotations.get(names.NO_HEAD_RESTART))
        """Its owner has ruled out a new head."""
        self.part_of_job: Final = workload_uid not in ("", self.uid)

    @cached_property
    def _parsed(self) -> tuple[RayClusterSpec, list[Problem]]:
        """Only when it is asked for: a command that lists thousands of workloads needs few of their specs."""
        return self.world.memo(("spec", self.name), self._revision, lambda: read_cluster(self.obj, self.world.config))

    @cached_property
    def spec(self) -> RayClusterSpec:
        return self._parsed[0]

    @cached_property
    def problems(self) -> list[Problem]:
        return self._parsed[1]

    @cached_property
    def blueprint(self) -> Blueprint:
        auth = choose_auth(self.name, self.spec, self.pods)
        return Blueprint(
            self.name,
            self.namespace,
            self.uid,
            self.labels,
            self.annotations,
            self.spec,
            self.world.config,
            auth,
            self.traits,
        )

    @cached_property
    def starts_small(self) -> bool:
        return Elasticity.of(self.annotations, self.world.config).start_at_min_replicas

    @cached_property
    def revision(self) -> object:
        """Changes whenever the blueprint does."""
        return self._revision, self.blueprint.auth

    @cached_property
    def pod_sets(self) -> tuple[PodSet, ...]:
        """A cluster that we have run without a refused field goes on healing. KubeRay's may depend on that field."""
        problems = self.problems
        if problems and self.pods and self.service and applied(self.service):
            problems = [problem for problem in problems if not problem.unused]
        return cluster_pod_sets(self.world, self.blueprint, problems, self.pods)

    @cached_property
    def service(self) -> Obj | None:
        """The head Service, if it leads to this cluster's head and nowhere else."""
        found = self.world.read.get(kinds.HEAD_SERVICE, self.namespace, self.blueprint.head_service)
        if found is None and self.problems:  # an invalid spec may not say what the Service is called
            found = next(iter(self.world.read.owned(kinds.HEAD_SERVICE, self.namespace, self.uid)), None)
        return found if leads_to_head(found, self.name) else None

    @cached_property
    def dashboard(self) -> str:
        """Its host and port; empty while there is no head Service."""
        if self.service is None:
            return ""
        host = names.service_host(self.service["metadata"]["name"], self.namespace, self.world.config.cluster_domain)
        return f"{host}:{dashboard_port(self.blueprint, self.service)}"

    @property
    def any_head(self) -> Pod | None:
        """Its own head counts, and so does one that was orphaned or that an earlier cluster of this name left."""
        return next(filter(None, (pods.head for pods in self._pods_by_owner.values())), None)

    @property
    def ownerless_pods(self) -> PodIndex:
        """Pods that carry its name and have no controller."""
        return self._pods_by_owner.get("", NO_PODS)

    @property
    def is_isolated(self) -> bool:
        """It has NetworkPolicies, or will have."""
        return self.spec.network_policy is not None and self.world.config.gate("RayClusterNetworkPolicy")

    @cached_property
    def dashboard_address(self) -> DashboardAddress | None:
        """None while there is no head, or no Service that leads to it."""
        head = self.pods.head
        if head is None or self.service is None:
            return None
        auth = head.auth
        if auth.kubernetes:
            auth = dataclasses.replace(auth, secret=auth.secret or self.name)
        port = dashboard_port(self.blueprint, self.service)
        return DashboardAddress(self.namespace, self.service["metadata"]["name"], port, auth)

    @property
    def awaits_last_pod(self) -> bool:
        """A suspension and a Recreate upgrade wait for every pod to go, even a lost one."""
        return self.suspending or self.record.key == RECREATING

    @cached_property
    def wants_no_pods(self) -> bool:
        return self.spec.suspended or self.suspending or deleting(self.obj)

    def gang_is_placed(self, pod_sets: tuple[PodSet, ...]) -> bool:
        """Whether each set's minimum has nodes."""
        return _holds_for_ray_pods(pod_sets, lambda pod_set: self.pods[pod_set.name].placed >= pod_set.minimum)

    def gang_is_running(self, pod_sets: tuple[PodSet, ...]) -> bool:
        return _holds_for_ray_pods(pod_sets, lambda pod_set: self.pods[pod_set.name].running >= pod_set.minimum)

    def all_pods_ready(self, pod_sets: tuple[PodSet, ...]) -> bool:
        """All that the workload waits for, that is. Spare pods may come later if the user has said so."""

        def is_ready(pod_set: PodSet) -> bool:
            may_come_later = self.starts_small or bool(pod_set.priority_class)
            return self.pods[pod_set.name].ready >= (pod_set.minimum if may_come_later else pod_set.count)

        return _holds_for_ray_pods(pod_sets, is_ready)

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.world.memo(
            ("fingerprints", self.name), self._revision, lambda: fingerprint.fingerprints(self.obj["spec"])
        )


def _holds_for_ray_pods(pod_sets: tuple[PodSet, ...], test: Callable[[PodSet], bool]) -> bool:
    """The submitter does not count. False if there is no other set, as with an invalid spec."""
    ray_sets = [pod_set for pod_set in pod_sets if pod_set.role != "submitter"]
    return bool(ray_sets) and all(map(test, ray_sets))
