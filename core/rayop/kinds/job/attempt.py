"""One RayJob in one pass: what exists of its current attempt, and the changes of state that the pass can make."""

from __future__ import annotations

import weakref

from propcache.api import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.status import only_times_differ
from rayop.kinds.job.record import current_record
from rayop.kinds.job.render import job_cluster
from rayop.kinds.job.spec import Mode, RayJobSpec, State
from rayop.kinds.job.status import IDLE, LIVE, Status
from rayop.kinds.job.validation import read_job
from rayop.kinds.job.workload import describe_workload
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, controller, deleting, dig, job_ended
from rayop.reconcile.plan import Plan
from rayop.reconcile.problems import Problem
from rayop.reconcile.world import World
from rayop.workload.admit.plugin_chain import PluginChain, identity

NEVER_RETRIED = ("DeadlineExceeded", "JobStatusCheckTimeoutExceeded", "BatchSchedulerRejected")
"""The values of `status.reason` that fail a job whatever its `backoffLimit`."""
STATUS_DELAY_SECONDS = 2
"""How long a status write waits by default, so that several changes become one write."""


class Attempt:
    def __init__(self, world: World, obj: Obj) -> None:
        meta = obj["metadata"]
        self.world = world
        self.now = world.now
        self.plan = Plan()

        # The RayJob as it is stored.
        self.obj = obj
        self.name: str = meta["name"]
        self.namespace: str = meta["namespace"]
        self.uid: str = meta["uid"]
        self.identity = identity(obj)
        self.revision = (self.uid, meta.get("generation"), self.identity["labels"], self.identity["annotations"])
        self.stored = Status.of(obj)
        self.found_record, self.stored_record, self.record_is_trusted = world.records.read(obj, self.uid)

        # What the pass will store.
        self.status = Status.of(obj)
        self.state = self.stored.state
        self.finalizers = list(meta.get("finalizers") or ())
        self.max_delay: float = STATUS_DELAY_SECONDS
        """How many seconds the status write may wait for a later change."""
        self.must_record = False
        """The record says more than can be worked out again, so it has to be stored."""

        # The attempt's objects.
        self.cluster_name = "" if self.state in IDLE else self.stored.ray_cluster_name
        self.key = f"{self.cluster_name} {self.stored.start_time}" if self.cluster_name else ""
        """Tells this attempt from the job's others. Empty if there is no attempt."""
        found = world.read.get(kinds.RAY_CLUSTER, self.namespace, self.cluster_name) if self.cluster_name else None
        owned = found is not None and controller(found).get("uid") == self.uid
        self.cluster = Cluster(world, self.plan, found, self.uid if owned else "") if found else None
        """The cluster that the status names, whoever owns it."""
        self.own = self.cluster if owned else None
        """The same cluster, if it is the job's own."""
        self.shared = not owned and (found is not None or bool(dig(obj, "spec.clusterSelector")))
        """The job runs on a cluster that is not its own."""
        self.submitters = world.read.owned(kinds.JOB, self.namespace, self.uid)
        self.submitter = self.submitters[0] if self.submitters else None
        self.record, self._selection_error = current_record(self)
        self._first_record = self.record

    @cached_property
    def _parsed(self) -> tuple[RayJobSpec, list[Problem]]:
        """Only when it is asked for: a command that lists thousands of workloads needs few of their specs."""
        return self.world.memo("job", self.revision, lambda: read_job(self.obj, self.world.config))

    @cached_property
    def spec(self) -> RayJobSpec:
        return self._parsed[0]

    @cached_property
    def problems(self) -> list[Problem]:
        return self._parsed[1]

    @cached_property
    def mode(self) -> str:
        """The submission mode. An attempt keeps the one that its cluster was made for."""
        if self.own:
            return self.own.labels.get(names.SUBMISSION_MODE, self.spec.submission_mode)
        return self.spec.submission_mode

    @property
    def live(self) -> bool:
        """The attempt is under way, and this pass has not ended it."""
        return self.state in LIVE

    @property
    def recorded(self) -> bool:
        """This operator, and not another, has stored a record of this attempt."""
        return self.stored_record is not None and self.stored_record.key == self.key

    @property
    def record_is_settled(self) -> bool:
        """The attempt has left nothing, and the pass adds nothing, so a new signature is not worth a write."""
        unchanged = self.recorded and self.found_record is not None and self.record == self._first_record
        return unchanged and not (self.live or self.own or any(self.pod_indexes))

    @property
    def head(self) -> Pod | None:
        return self.cluster.pods.head if self.cluster else None

    @property
    def same_head(self) -> bool:
        """The head that the job was sent to is alive, and has not restarted."""
        head = self.head
        if head is None or head.dead or head.is_lost(self.now):
            return False
        return head.uid == self.record.head and head.restarts == self.record.restarts

    @property
    def spare_submitter_name(self) -> str:
        """The submitter Job's name when the RayJob's own is taken."""
        return f"{self.name}-{names.digest(self.uid, 5)}"

    @cached_property
    def submitter_pods(self) -> list[PodIndex]:
        """Those of the job's submitter Jobs, and those that still hold resources after such a Job was deleted."""
        own_uids = {submitter["metadata"]["uid"] for submitter in self.submitters}
        return [
            pod_index
            for name in (self.name, self.spare_submitter_name)
            for owner, pod_index in self.world.read.pod_indexes(kinds.SUBMITTER_POD, self.namespace, name).items()
            if owner in own_uids or self._outlived_submitter(name, pod_index)
        ]

    def _outlived_submitter(self, job_name: str, pod_index: PodIndex) -> bool:
        """With the Job gone, only their age tells these pods from those of an earlier RayJob of this name."""
        pod = next(iter(pod_index))
        if not pod.owner or not pod_index.holding or pod.labels.get(names.ORIGIN_NAME, self.name) != self.name:
            return False
        if dig(self.world.read.get(kinds.JOB, self.namespace, job_name), "metadata.uid") == pod.owner:
            return False
        return pod.created >= epoch(self.obj["metadata"].get("creationTimestamp"))

    @property
    def current_submitter_pods(self) -> list[Pod]:
        """The pods that the submitter Job controls. No other pod can speak for this attempt."""
        uid = dig(self.submitter, "metadata.uid")
        return [pod for pod_index in self.submitter_pods for pod in pod_index if pod.owner == uid]

    @cached_property
    def cluster_pods(self) -> list[PodIndex]:
        """Found by name, since the pods outlive a deleted cluster."""
        if self.shared or not self.cluster_name:
            return []
        return list(self.world.read.pod_indexes(kinds.POD, self.namespace, self.cluster_name).values())

    @property
    def pod_indexes(self) -> list[PodIndex]:
        return [*self.cluster_pods, *self.submitter_pods]

    @property
    def any_pod(self) -> Pod | None:
        return next((pod for pod_index in self.pod_indexes for pod in pod_index), None)

    @property
    def submitter_ended(self) -> bool:
        """No submitter runs, and none will."""
        if self.mode == Mode.SIDECAR:
            head = self.head
            return head is None or head.dead or head.sidecar_exit is not None
        submitter = self.submitter
        if submitter is None or deleting(submitter) or job_ended(submitter):
            return True
        # An injected proxy may keep the pod running after the submitter's own container has exited.
        return any(pod.phase == "Succeeded" or (pod.exit and not pod.exit.code) for pod in self.current_submitter_pods)

    @property
    def submitter_holds_resources(self) -> bool:
        return any(pod_index.holding for pod_index in self.submitter_pods)

    @property
    def pods_holding_resources(self) -> int:
        if count := sum(pod_index.holding for pod_index in self.pod_indexes):
            return count
        if self.submitter is not None and (deleting(self.submitter) or not self.submitter_ended):
            return 1  # the Job may have a pod that the cache has not shown yet
        return 0

    @cached_property
    def new_cluster(self) -> Obj:
        """The RayCluster to make. Only for a valid spec."""
        name, job_id = self.cluster_name or self.name, self.status.job_id
        attempt = self.record.attempt
        inputs = (self.revision, name, job_id, attempt)
        return self.world.memo(
            "new cluster", inputs, lambda: job_cluster(self.obj, self.spec, self.world.config, name, job_id, attempt)
        )

    @cached_property
    def chain(self) -> PluginChain:
        owners = [self.uid, self.own.uid] if self.own else [self.uid]
        submitter_suspended = bool(dig(self.submitter, "spec.suspend")) and not self.submitter_ended
        job = weakref.proxy(self)  # a cycle would keep all that the pass read until the garbage collector came
        return PluginChain(
            self.world,
            self.plan,
            self.obj,
            self.record,
            lambda: describe_workload(job),
            owners,
            self.pod_indexes,
            self._selection_error,
            submitter_suspended,
        )

    def set_message(self, message: str, reason: str = "", max_delay: float | None = None) -> None:
        """`max_delay` is how many seconds the message may stay unstored, if it is a new one."""
        self.status.message = message
        self.status.reason = reason
        if max_delay is None or message == self.stored.message:
            return
        # A first message may wait longer than the default, unless the pass has something urgent to store.
        if not self.stored.message and self.max_delay >= STATUS_DELAY_SECONDS:
            self.max_delay = max_delay
        else:
            self.max_delay = min(self.max_delay, max_delay)

    def copy_cluster_status(self, status: Obj) -> None:
        """A change of times alone is not worth a write."""
        if not only_times_differ(self.stored.ray_cluster_status, status):
            self.status.ray_cluster_status = status

    def hold_finalizer(self) -> None:
        """Keep the RayJob through its deletion, with the record of what there is to stop and release."""
        if names.JOB_FINALIZER not in self.finalizers:
            self.finalizers.append(names.JOB_FINALIZER)
        self.must_record = True

    def reset_status(self) -> None:
        self.status = self.status.between_attempts()

    def transition(self, state: State, message: str = "", reason: str = "") -> None:
        """Enter a state. It is stored before anything is done in it."""
        self.plan.withdraw()
        self.state = state
        self.max_delay = 0
        self.set_message(message, reason)

    def complete(self) -> None:
        """A job that was stopped in Ray is Complete too, but has not succeeded."""
        if self.status.job_status == "SUCCEEDED":
            self.status.succeeded += 1
        self.status.end_time = timestamp(self.now)
        self.transition(State.COMPLETE, self.status.message)

    def fail(self, reason: str, message: str) -> None:
        """Count the attempt as failed. The job is retried if its spec and the reason allow it."""
        self.status.failed += 1
        retries_left = self.status.failed <= self.spec.backoff_limit
        if retries_left and reason not in NEVER_RETRIED and not self.shared:
            self.transition(State.RETRYING, message, reason)
        else:
            self.status.end_time = timestamp(self.now)
            self.transition(State.FAILED, message, reason)
