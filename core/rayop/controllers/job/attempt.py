"""One RayJob in one pass: what exists of its current attempt, and the status and record that the pass builds.

The record is always stored first. If it has changed, the pass writes that alone, and the next pass acts on it."""

from __future__ import annotations

import dataclasses
from functools import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import NO_PODS, PodIndex
from rayop.controllers.cluster.cluster import Cluster
from rayop.controllers.cluster.pod_sets import cluster_pod_sets, submitter_pod_set
from rayop.controllers.cluster.render.blueprint import Blueprint, choose_auth
from rayop.controllers.cluster.render.children import dashboard_port
from rayop.controllers.cluster.spec import RayClusterSpec
from rayop.controllers.cluster.status import timeless
from rayop.controllers.job.polls import JOB_POLL, JobAction, JobReply, JobRequest
from rayop.controllers.job.render import job_cluster
from rayop.controllers.job.spec import RAY_ENDED, Mode, State
from rayop.controllers.job.submitter import submitter_template
from rayop.controllers.job.validation import read_job
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, controller, deleting, dig, job_ended
from rayop.reconcile import selection
from rayop.reconcile.plan import Plan, difference, patch
from rayop.reconcile.plugin_chain import PluginChain, identity
from rayop.reconcile.polls import DashboardAddress, PollRequest
from rayop.reconcile.record import Record, stored_record
from rayop.reconcile.world import World
from rayop.scheduling.workload import PodSet, Workload

NEVER_RETRIED = ("DeadlineExceeded", "JobStatusCheckTimeoutExceeded", "BatchSchedulerRejected")
LIVE = (State.INITIALIZING, State.WAITING, State.RUNNING)
IDLE = (State.NEW, State.INVALID, State.SUSPENDED)
KEPT_BETWEEN_ATTEMPTS = ("succeeded", "failed", "startTime")


class Attempt:
    def __init__(self, world: World, obj: Obj) -> None:
        meta = obj["metadata"]
        self.world, self.plan, self.obj, self.now = world, Plan(), obj, world.now
        self.name, self.namespace, self.uid = meta["name"], meta["namespace"], meta["uid"]
        self.identity = identity(obj)
        self._revision = (self.uid, meta.get("generation"), self.identity["labels"], self.identity["annotations"])
        self.spec, self.problems = world.memo("job", self._revision, lambda: read_job(obj, world.config))
        self.stored: Obj = obj.get("status") or {}
        self.status = {"succeeded": 0, "failed": 0, **self.stored}
        self.state = _state(self.stored)
        self.max_delay: float = 2
        """How long the status write may wait for a later change."""
        self.finalizers = list(meta.get("finalizers") or ())
        self.cluster_name: str = "" if self.state in IDLE else self.stored.get("rayClusterName", "")
        self.key = f"{self.cluster_name} {self.stored.get('startTime', '')}" if self.cluster_name else ""
        found = world.read.get(kinds.RAY_CLUSTER, self.namespace, self.cluster_name) if self.cluster_name else None
        owned = found is not None and controller(found).get("uid") == self.uid
        self.cluster = Cluster(world, self.plan, found, self.uid if owned else "") if found else None
        self.own = self.cluster if owned else None
        self.shared = not owned and (found is not None or bool(self.spec.cluster_selector))
        self.mode = (
            self.own.labels.get(names.SUBMISSION_MODE, self.spec.submission_mode)
            if self.own
            else self.spec.submission_mode
        )
        self.submitters = world.read.owned(kinds.JOB, self.namespace, self.uid)
        self.submitter = self.submitters[0] if self.submitters else None
        self._stored_record = stored_record(obj, self.uid)
        self.record, self._selection_error = self._recall()
        self.must_record = False
        """The record says more than can be worked out again, so it has to be stored."""

    def _recall(self) -> tuple[Record, str]:
        """The record of this attempt: the stored one, or what the objects imply."""
        record, pod = self._stored_record, next((pod for pod_index in self.pod_indexes for pod in pod_index), None)
        current = record is not None and record.key == self.key
        if record is None or not current:
            number = record.attempt + 1 if record else 1 + self.status["failed"]
            record = Record(of=self.uid, key=self.key, attempt=number)
            if self.state == State.RUNNING:  # KubeRay sent it
                record = self.sent_to(record, self.cluster.pods.head if self.cluster else None)
        if current and (record.sent or self.state not in LIVE):
            return record, ""
        if pod is None and not record.sent:
            return selection.choose(self.world, self.identity["labels"], record)
        if self.own and (made := self.own.stored):
            return record.replace(admission=made.admission, placement=made.placement), ""
        return record if current else selection.infer(self.world, self.obj, pod, record), ""

    @staticmethod
    def sent_to(record: Record, head: Pod | None) -> Record:
        return record.replace(sent=True, head=head.uid if head else "", restarts=head.restarts if head else 0)

    @property
    def recorded(self) -> bool:
        """This operator, and not another, has stored a record of this attempt."""
        return self._stored_record is not None and self._stored_record.key == self.key

    @cached_property
    def submitter_pods(self) -> list[PodIndex]:
        """By name, since the pods outlive a deleted Job."""
        jobs = dict.fromkeys([self.name, self.spare_name])
        found = [
            pod_index
            for job in jobs
            for pod_index in self.world.read.pod_indexes(kinds.SUBMITTER_POD, self.namespace, job).values()
        ]
        return [
            pod_index
            for pod_index in found
            if next(iter(pod_index)).labels.get(names.ORIGIN_NAME, self.name) == self.name
        ]

    @property
    def spare_name(self) -> str:
        """The submitter Job's name when the RayJob's own is taken."""
        return f"{self.name}-{names.digest(self.uid, 5)}"

    @cached_property
    def cluster_pods(self) -> list[PodIndex]:
        """By name, since the pods outlive a deleted cluster."""
        if self.shared or not self.cluster_name:
            return []
        return list(self.world.read.pod_indexes(kinds.POD, self.namespace, self.cluster_name).values())

    @property
    def pod_indexes(self) -> list[PodIndex]:
        return [*self.cluster_pods, *self.submitter_pods]

    @property
    def submitter_ended(self) -> bool:
        """No submitter runs, and none will."""
        if self.mode == Mode.SIDECAR:
            head = self.cluster.pods.head if self.cluster else None
            return head is None or head.dead or head.sidecar_exit is not None
        job = self.submitter
        if job is None or deleting(job) or job_ended(job):
            return True
        return any(
            pod.phase == "Succeeded" and pod.owner == job["metadata"]["uid"]
            for pod_index in self.submitter_pods
            for pod in pod_index
        )

    @property
    def holding(self) -> int:
        """Pods that hold resources. A Job that has not ended may have one that the cache has not shown yet."""
        submitting = self.submitter is not None and (deleting(self.submitter) or not self.submitter_ended)
        return sum(pod_index.holding for pod_index in self.pod_indexes) or int(submitting)

    @property
    def verdict(self) -> str:
        """Ray's, once it has given one."""
        return str(self.status["jobStatus"]) if self.status.get("jobStatus") in RAY_ENDED else ""

    @cached_property
    def new_cluster(self) -> Obj:
        """The RayCluster to make. Only for a valid spec."""
        name, job_id = self.cluster_name or self.name, self.status.get("jobId", "")
        inputs = (self._revision, name, job_id)
        return self.world.memo(
            "new cluster", inputs, lambda: job_cluster(self.obj, self.spec, self.world.config, name, job_id)
        )

    def _pod_sets(self) -> tuple[PodSet, ...]:
        sets: tuple[PodSet, ...] = ()
        spec = self.cluster.spec if self.cluster else self.spec.ray_cluster_spec or RayClusterSpec()
        if self.own:
            sets = self.own.pod_sets
        elif not self.shared and not self.problems:
            meta, revision = self.new_cluster["metadata"], (self._revision, self.key)
            if self.mode == Mode.SIDECAR:
                spec = self.world.memo(
                    "new spec", revision, lambda: RayClusterSpec.model_validate(self.new_cluster["spec"])
                )
            auth = choose_auth(meta["name"], spec, NO_PODS)
            blueprint = Blueprint(
                meta["name"],
                self.namespace,
                "",
                meta["labels"],
                meta.get("annotations", {}),
                spec,
                self.world.config,
                auth,
            )
            sets = cluster_pod_sets(self.world, blueprint, (), revision)
        submits = self.state in (*LIVE, *IDLE) or any(pod_index.holding for pod_index in self.submitter_pods)
        if self.mode == Mode.JOB and submits:
            sets += (submitter_pod_set(self.world, self.namespace, submitter_template(self.spec, spec)),)
        return sets

    def _describe(self) -> Workload:
        spec = self.own.spec if self.own else None if self.shared else self.spec.ray_cluster_spec
        return Workload(
            **self.identity,
            pod_sets=self._pod_sets(),
            attempt=self.record.attempt,
            ready=self.record.sent or self.state == State.WAITING,
            suspended=self.spec.suspend,
            autoscaling=bool(spec and spec.enable_in_tree_autoscaling),
            keeps_cluster=not self.shared
            and not self.spec.shutdown_after_job_finishes
            and not self.spec.deletion_strategy,
        )

    @cached_property
    def chain(self) -> PluginChain:
        owners = [self.uid, *([self.own.uid] if self.own else [])]
        suspended = bool(dig(self.submitter, "spec.suspend")) and not self.submitter_ended
        return PluginChain(
            self.world,
            self.plan,
            self.obj,
            self.record,
            self._describe,
            owners,
            self.pod_indexes,
            self._selection_error,
            suspended,
        )

    @property
    def request(self) -> PollRequest | None:
        """What this pass has asked of Ray so far."""
        return self.plan.polls.get(JOB_POLL)

    def poll(self, action: JobAction, trigger: str = "", body: Obj | None = None) -> JobReply | None:
        """Add a poll of Ray to the plan. Return the reply once there is one to this very request."""
        cluster = self.cluster
        if cluster is None or (head := cluster.pods.head) is None or cluster.service is None:
            return None
        auth = head.auth
        if auth.kubernetes:
            auth = dataclasses.replace(auth, secret=auth.secret or cluster.name)
        port = dashboard_port(cluster.blueprint, cluster.service)
        self.plan.polls[JOB_POLL] = JobRequest(
            subject=f"{self.uid} {self.key}",
            dashboard=DashboardAddress(self.namespace, cluster.service["metadata"]["name"], port, auth),
            action=action,
            job_id=self.status.get("jobId", "") if action != "preflight" or self.spec.job_id else "",
            trigger=trigger,
            session=self.record.session,
            body=body,
            has_submitter=not self.submitter_ended,
            started=epoch(dig(self.stored, "rayJobInfo.startTime")),
        )
        reply = self.world.poll_reply(JOB_POLL, JobReply)
        return reply if reply and reply.request == self.request else None

    @property
    def last_reply(self) -> JobReply | None:
        """Ray's latest reply about this attempt's job, to whichever request."""
        reply = self.world.poll_reply(JOB_POLL, JobReply)
        if reply is None or reply.request.action == "preflight":
            return None
        about_this_job = (f"{self.uid} {self.key}", self.status.get("jobId"))
        return reply if (reply.request.subject, reply.request.job_id) == about_this_job else None

    def set_message(self, message: str, reason: str = "", max_delay: float | None = None) -> None:
        if max_delay is not None and message != self.stored.get("message", ""):
            self.max_delay = (
                max_delay if not self.stored.get("message") and self.max_delay >= 2 else min(self.max_delay, max_delay)
            )
        self.status.update(message=message, reason=reason)

    def transition(self, state: State, message: str = "", reason: str = "") -> None:
        """Enter a state. It is stored before anything is done in it."""
        self.plan.withdraw()
        self.state, self.max_delay = state, 0
        self.set_message(message, reason)

    def reset(self) -> None:
        self.status = {key: self.status[key] for key in KEPT_BETWEEN_ATTEMPTS if key in self.status}

    def succeed(self) -> None:
        self.status["succeeded"] += self.verdict == "SUCCEEDED"
        self.status["endTime"] = timestamp(self.now)
        self.transition(State.COMPLETE, self.status.get("message", ""))

    def fail(self, reason: str, message: str) -> None:
        self.status["failed"] += 1
        if self.status["failed"] <= self.spec.backoff_limit and reason not in NEVER_RETRIED and not self.shared:
            self.transition(State.RETRYING, message, reason)
        else:
            self.status["endTime"] = timestamp(self.now)
            self.transition(State.FAILED, message, reason)

    def mirror(self, status: Obj) -> None:
        if timeless(status) != timeless(self.stored.get("rayClusterStatus", {})):
            self.status["rayClusterStatus"] = status

    def conclude(self) -> Plan:
        """Add the writes to the RayJob itself."""
        meta: Obj = {}
        if (self.must_record or self.recorded) and self.key and self.record != self._stored_record:
            meta["annotations"] = {names.RECORD: self.record.dump()}
        if self.finalizers != (self.obj["metadata"].get("finalizers") or []):
            meta["finalizers"] = self.finalizers
        status = {
            **self.status,
            "jobDeploymentStatus": self.state.value,
            "observedGeneration": self.obj["metadata"].get("generation"),
        }
        if meta:
            write = patch(kinds.RAY_JOB, self.obj, {"metadata": meta}, self.obj)
            if not (failure := self.plan.record(write, self.world.failures)):
                return self.plan
            status = {**self.stored, "message": f"cannot update the RayJob: {failure.message}"}
        changes = difference(self.stored, {key: value for key, value in status.items() if value not in ("", None, {})})
        if changes and not deleting(self.obj):
            self.plan.independent.append(
                patch(kinds.RAY_JOB, self.obj, {"status": changes}, self.obj, max_delay=self.max_delay)
            )
        return self.plan


def _state(status: Obj) -> State:
    text = status.get("jobDeploymentStatus", "")
    if text == State.INVALID and status.get("rayClusterName"):  # KubeRay writes it over any state, for good
        if status.get("endTime"):
            return State.COMPLETE if status.get("jobStatus") in ("SUCCEEDED", "STOPPED") else State.FAILED
        return State.RUNNING if status.get("dashboardURL") else State.INITIALIZING
    return State(text) if text in tuple(State) else State.NEW
