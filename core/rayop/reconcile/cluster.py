"""One RayCluster in one pass: its children and its pods, under the gang of whichever workload it belongs to."""

from __future__ import annotations

import dataclasses
import itertools
from functools import cached_property

from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.model import kinds, names
from rayop.model.clock import duration
from rayop.model.pod import Pod
from rayop.model.record import Record, stored_record
from rayop.model.roster import NO_PODS, Roster
from rayop.model.validation import read_cluster
from rayop.reconcile import scaling
from rayop.reconcile.children import keep_children, leads_to_head
from rayop.reconcile.gang import Gang
from rayop.reconcile.plan import Notice, Plan, Ref, Write, create, delete, patch
from rayop.reconcile.pod_sets import cluster_pod_sets
from rayop.reconcile.world import World
from rayop.render import fingerprint
from rayop.render.blueprint import Blueprint, choose_auth
from rayop.render.children import auth_secret
from rayop.scheduling.workload import PodSet

BATCH = 48
"""Pods made, and pods deleted, in one pass. Then other workloads get their turn."""
RECREATING = "recreate"
SUSPENDING, SUSPENDED, PROVISIONED = "RayClusterSuspending", "RayClusterSuspended", "RayClusterProvisioned"


class Cluster:
    def __init__(self, world: World, plan: Plan, obj: Obj, workload_uid: str = "") -> None:
        meta = obj["metadata"]
        self.world, self.plan, self.obj = world, plan, obj
        self.name, self.namespace, self.uid = meta["name"], meta["namespace"], meta["uid"]
        self.labels = meta.get("labels") or {}
        self.annotations = {key: text for key, text in dig(meta, "annotations", {}).items() if key != names.RECORD}
        self._revision = (self.uid, meta.get("generation"), self.labels, self.annotations)
        self.spec, self.problems = world.memo(
            ("spec", self.name), self._revision, lambda: read_cluster(obj, world.config)
        )
        self._rosters = world.read.rosters(kinds.POD, self.namespace, self.name)
        self.pods: Roster = self._rosters.get(self.uid, NO_PODS)
        self.stored = stored_record(obj, workload_uid or self.uid)
        self.record = self.stored or Record(of=workload_uid or self.uid)
        self.finalizers = list(meta.get("finalizers") or ())
        self.suspending = bool(condition(obj, SUSPENDING))
        self.provisioned = bool(condition(obj, PROVISIONED))
        self.head_is_final = self.provisioned and names.is_true(self.annotations.get(names.NO_HEAD_RESTART))
        """A lost head is not replaced, since its sidecar would run the job again."""
        self.obstacle = ""
        """Why pods that are wanted and allowed are not being made."""
        self.part_of_job = workload_uid not in ("", self.uid)

    @cached_property
    def blueprint(self) -> Blueprint:
        auth = choose_auth(self.name, self.spec, self.pods)
        return Blueprint(
            self.name, self.namespace, self.uid, self.labels, self.annotations, self.spec, self.world.config, auth
        )

    @property
    def revision(self) -> object:
        return self._revision, self.blueprint.auth

    @cached_property
    def pod_sets(self) -> tuple[PodSet, ...]:
        return cluster_pod_sets(self.world, self.blueprint, self.problems, self.revision)

    @cached_property
    def service(self) -> Obj | None:
        """The head Service, if it leads to this cluster's head and nowhere else."""
        found = self.world.read.get(kinds.HEAD_SERVICE, self.namespace, self.blueprint.head_service)
        if found is None and self.problems:  # an invalid spec may not say what the Service is called
            found = next(iter(self.world.read.owned(kinds.HEAD_SERVICE, self.namespace, self.uid)), None)
        return found if leads_to_head(found, self.name) else None

    @property
    def resting(self) -> bool:
        """It wants no pods."""
        return self.spec.suspend or self.suspending or deleting(self.obj)

    def reached(self, sets: tuple[PodSet, ...], total: str, needed: str) -> bool:
        """Whether every set has as many pods `placed`, `running` or `ready` as its `minimum` or `count`."""
        ours = [pod_set for pod_set in sets if pod_set.role != "submitter"]
        return bool(ours) and all(getattr(self.pods[s.name], total) >= getattr(s, needed) for s in ours)

    def note_changes(self) -> None:
        """Put into `record` and `finalizers` what must be stored before pods are touched."""
        if self.resting:
            if self.record.crashes:
                self.record = self.record.but(crashes={})
            return
        if self.world.config.redis_cleanup and self.blueprint.fault_tolerant and not self.problems:
            self.finalizers += [names.REDIS_FINALIZER] * (names.REDIS_FINALIZER not in self.finalizers)
        crashes = dict(self.record.crashes)
        for name, group in self.pods.groups.items():
            if group.dead and (streak := scaling.count_crashes(crashes.pop(name, None), group, self.world.now)):
                crashes[name] = streak
        if crashes != self.record.crashes:
            self.record = self.record.but(crashes=crashes)
        if self.record.key == RECREATING and not self.pods:
            self.record = self.record.but(key="", attempt=self.record.attempt + 1, placed=None)
        elif self._outdated():
            self.record = self.record.but(key=RECREATING)

    def metadata_write(self) -> Write | None:
        meta: Obj = {}
        if self.record != self.stored and not deleting(self.obj):
            meta["annotations"] = {names.RECORD: self.record.dump()}
        if self.finalizers != (self.obj["metadata"].get("finalizers") or []):
            meta["finalizers"] = self.finalizers
        return patch(kinds.RAY_CLUSTER, self.obj, {"metadata": meta}, self.obj) if meta else None

    def serve(self, gang: Gang) -> None:
        """Plan the writes that bring children and pods to the spec."""
        if self.suspending or self.record.key == RECREATING:
            self.delete_pods("the cluster is suspended" if self.suspending else "the spec changed (Recreate)")
        if self.resting or self.record.key == RECREATING or not self.pod_sets:
            return
        allowed = {pod_set.name: pod_set for pod_set in gang.workload.pod_sets}
        if gang.proceeds or self.pods:
            self.obstacle = keep_children(
                self.world, self.plan, self.obj, self.blueprint, self.revision, bool(self.pods), not self.problems
            )
        head = self.pods.head
        if self.head_is_final and head is None:
            return
        if head is None and any(roster.head for roster in self._rosters.values()):
            self.obstacle = "waiting for the head of an earlier cluster of this name to go"
        self._restamp(head)
        going: list[Pod] = []
        budget = BATCH if gang.proceeds and not self.obstacle else 0
        for target in self._targets():
            group = self.pods[target.name]
            # While a plugin holds the workload, failed pods are its evidence, and they hold nothing.
            going += [pod for pod in scaling.doomed(target, group) if gang.proceeds or not pod.finished]
            if (pod_set := allowed.get(target.name)) and len(group) < pod_set.count and budget > 0:
                budget -= self._grow(gang, target, pod_set, budget)
                if head is None and budget == BATCH:
                    budget = 0  # workers come after the head
        self._delete(going, "it is dead, surplus or listed in workersToDelete")

    def delete_pods(self, why: str) -> None:
        groups = (group for group in self.pods.groups.values() if group.staying)
        staying = (pod for group in groups for pod in group.pods.values() if not pod.terminating)
        self._delete(list(itertools.islice(staying, BATCH)), why)

    def _targets(self) -> list[scaling.Target]:
        config, specs = self.world.config, {group.group_name: group for group in self.spec.worker_group_specs}
        indexed = config.gate("RayMultiHostIndexing")
        refused = {failure.write.batch for failure in self.world.failures if failure.write.verb == "create"}
        trims = config.random_pod_delete or not self.spec.enable_in_tree_autoscaling
        targets = [scaling.Target(names.HEAD_GROUP, 1, indexed=False)]
        for pod_set in self.pod_sets[1:]:
            name, hosts = pod_set.name, pod_set.hosts if indexed else 1
            named = specs[name].scale_strategy.workers_to_delete
            targets.append(
                scaling.Target(name, pod_set.count, hosts, named, trims, indexed, f"{self.name}/{name}" in refused)
            )
        if not self.problems:  # in an invalid spec, a group that seems removed may only be misnamed
            targets += [
                scaling.Target(name, 0) for name in self.pods.groups if name != names.HEAD_GROUP and name not in specs
            ]
        return targets

    def _grow(self, gang: Gang, target: scaling.Target, pod_set: PodSet, budget: int) -> int:
        crashes, now = self.record.crashes.get(target.name), self.world.now
        if crashes and (at := scaling.resumes_at(crashes)) > now:
            pause = duration(at - crashes.at)
            self.obstacle = (
                f"pods of {target.name} keep dying, so the next comes after a pause of {pause}: {crashes.why}"
            )
            self.plan.wake(at)
            return 0
        allowed = dataclasses.replace(target, wanted=pod_set.count)
        replicas = scaling.missing(allowed, self.pods[target.name], self.world.suffix)
        labels = [each for replica in itertools.islice(replicas, max(1, budget // target.hosts)) for each in replica]
        if not labels or not gang.proceeds or (template := gang.template(pod_set)) is None:
            return 0
        head = pod_set.role == "head"
        if head and self.blueprint.makes_secret:
            secret = auth_secret(self.blueprint, self.world.entropy(32))
            self.plan.stage(create(kinds.SECRET, secret, self.obj, may_exist=True))
        what = "HeadPod" if head else "WorkerPod"
        # A job's first pods need no events of their own: the one for its cluster says it.
        quiet = self.part_of_job and not self.provisioned
        done = None if quiet else Notice(Ref.to(self.obj), f"Created{what}", f"Created pods of group {target.name}")
        pods = (self._pod(template, target.name, each) for each in labels)
        writes = [
            create(kinds.POD, pod, self.obj, what=what, batch=f"{self.name}/{target.name}", done=done) for pod in pods
        ]
        last = self.plan.stages[-1] if self.plan.stages else []
        if last and last[0].what == "WorkerPod":
            last += writes  # one group's refusal must not hold up the next group
        else:
            self.plan.stage(*writes)
        return len(writes)

    def _pod(self, template: Obj, group: str, labels: scaling.Labels) -> Obj:
        """The operator draws the name, so that it can look the pod up when a reply is lost."""
        meta = {**template["metadata"], "labels": {**template["metadata"]["labels"], **labels}}
        if group != names.HEAD_GROUP:
            prefix = f"{self.name}-{group}"[:50].lower().replace("_", "-").replace(".", "-") + "-worker-"
            meta.update(generateName=prefix, name=prefix + self.world.suffix())
        else:
            meta["annotations"] = {**meta["annotations"], **fingerprint.stamp(self._fingerprints)}
            prefix = f"{self.name[:50]}-head-"
            if self.world.config.deterministic_head_pod_name:
                meta.setdefault("name", prefix[:-1])
            elif "name" not in meta:
                meta.update(generateName=prefix, name=prefix + self.world.suffix())
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template["spec"]}

    def _delete(self, pods: list[Pod], why: str) -> None:
        for pod in pods[:BATCH]:
            what = "HeadPod" if pod.group == names.HEAD_GROUP else "WorkerPod"
            cause = f"{pod.name} is dead: {pod.reason} {pod.message}".strip() if pod.dead and len(pods) == 1 else why
            done = Notice(Ref.to(self.obj), f"Deleted{what}", f"Deleted pods of group {pod.group}: {cause}")
            self.plan.aside.append(delete(kinds.POD, pod.name, pod.uid, self.obj, what=what, done=done))

    @property
    def _fingerprints(self) -> dict[str, str]:
        return self.world.memo(
            ("fingerprints", self.name), self._revision, lambda: fingerprint.fingerprints(self.obj["spec"])
        )

    def _outdated(self) -> bool:
        head = self.pods.head
        if self.spec.upgrade_strategy.type != "Recreate" or head is None or self.problems:
            return False
        stamped, current = fingerprint.stamped(head.annotations), self._fingerprints
        return any(current.get(name, text) != text and self.pods[name] for name, text in stamped.items())

    def _restamp(self, head: Pod | None) -> None:
        """Adopt another operator's head as it is, and keep up with groups that have no pod to restart."""
        if head is None or head.terminating or self.problems or self.labels.get(names.ORIGIN_KIND):
            return
        stamped = fingerprint.stamped(head.annotations)
        wanted = {
            name: stamped.get(name, text) if self.pods[name] else text for name, text in self._fingerprints.items()
        }
        if wanted != stamped:
            body = {"metadata": {"uid": head.uid, "annotations": fingerprint.stamp(wanted)}}
            self.plan.stage(Write("patch", kinds.POD, head.name, body, Ref.to(self.obj), what="HeadPod"))
