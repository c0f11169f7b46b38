"""One RayJob as a pass finds it: its spec, its stored status, and what exists of its current attempt."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from propcache.api import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.job.ray.polls import JOB_POLL, JobReply
from rayop.kinds.job.retry import is_in_place
from rayop.kinds.job.spec import RayJobSpec, State
from rayop.kinds.job.status import IDLE, LIVE, Status
from rayop.kinds.job.submitter.jobs import SubmitterJobs
from rayop.kinds.job.validation import read_job
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.reconcile.plan import Planner
from rayop.reconcile.problems import Problem
from rayop.reconcile.world import World
from rayop.workload.admit.plugin_chain import identity
from rayop.workload.record import Record
from rayop.workload.signing import read_record

if TYPE_CHECKING:
    from rayop.kinds.job.modes.base import Mode


class Attempt:
    """Nothing in it changes during a pass."""

    def __init__(self, world: World, plan: Planner, obj: Obj, modes: Mapping[str, Mode]) -> None:
        meta = obj["metadata"]
        self.world: Final = world
        self.now: Final = world.now
        self.plan: Final = plan
        self._modes: Final = modes

        self.obj: Final = obj
        self.name: Final[str] = meta["name"]
        self.namespace: Final[str] = meta["namespace"]
        self.uid: Final[str] = meta["uid"]
        self.identity: Final = identity(obj)
        self.revision: Final = (self.uid, meta.get("generation"), self.identity["labels"], self.identity["annotations"])
        self.stored: Final = Status.of(obj)
        self.state: Final = self.stored.state
        self.stored_record: Final = read_record(world, obj, self.uid)

        self.cluster_name: Final = "" if self.state in IDLE else self.stored.ray_cluster_name
        self.key: Final = f"{self.cluster_name} {self.stored.start_time}" if self.cluster_name else ""
        """Tells this attempt from the job's others. Empty if there is no attempt."""
        found = world.read.get(kinds.RAY_CLUSTER, self.namespace, self.cluster_name) if self.cluster_name else None
        owned = found is not None and controller(found).get("uid") == self.uid
        self.cluster: Final = Cluster(world, plan, found, self.uid if owned else "") if found else None
        """The cluster that the status names, whoever owns it."""
        self.own: Final = self.cluster if owned else None
        """The same cluster, if it is the job's own."""
        self.shared: Final = not owned and (found is not None or bool(dig(obj, "spec.clusterSelector")))
        """The job runs on a cluster that is not its own."""
        self.head: Final = self.cluster.pods.head if self.cluster else None
        self.submitters: Final = SubmitterJobs(world.read, obj)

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
    def mode(self) -> Mode:
        """An attempt keeps the submission mode that its cluster was made for."""
        made_for = self.own.labels.get(names.SUBMISSION_MODE, "") if self.own else ""
        mode = self._modes.get(made_for) or self._modes[self.spec.submission_mode]
        return mode.on_used_cluster() if self.own and self.record.reuses else mode

    @property
    def retries_in_place(self) -> bool:
        return is_in_place(self.identity["annotations"])

    @property
    def cluster_can_be_reused(self) -> bool:
        """By a retry in place, if there is one."""
        cluster, head = self.own, self.head
        if not self.retries_in_place or self.spec.suspend or self.problems or cluster is None or head is None:
            return False
        is_intact = self.same_head and not (head.terminating or cluster.wants_no_pods or cluster.problems)
        return is_intact and self.mode.can_reuse(self, cluster)

    @cached_property
    def resetting(self) -> bool:
        """The attempt has ended, and the next will run on its cluster."""
        return self.state == State.RETRYING and not deleting(self.obj) and self.cluster_can_be_reused

    @cached_property
    def recorded(self) -> bool:
        """This operator, and not another, has stored a record of this attempt."""
        return self.stored_record.record is not None and self.stored_record.record.key == self.key

    @cached_property
    def record(self) -> Record:
        """The stored one, or what the objects imply. `PluginChain.record` also has the plugins."""
        last = self.stored_record.record
        if last and self.recorded:
            return last
        # With no record to go by, a status that tells of a failure has counted the current attempt already.
        counted = last is None and self.state in (State.RETRYING, State.FAILED) and self.stored.failed > 0
        last = last or Record(of=self.uid, attempt=self.stored.failed)
        number = last.attempt if counted else last.attempt + 1
        if self.own and self.own.stored.record:  # it outlasts the removal of the job's own record
            number = max(number, self.own.record.attempt)
        if self.own and last.key.startswith(f"{self.cluster_name} "):
            return last.next_attempt_in_place(number, self.key)
        record = last.next_attempt(number, self.key)
        return record.sent_to(self.head) if self.state == State.RUNNING else record  # then KubeRay sent it

    @cached_property
    def running(self) -> bool:
        """The record says that a job was sent before its status says Running."""
        sent = self.state == State.RUNNING or (self.state in LIVE and self.record.sent)
        return sent and not deleting(self.obj)

    @cached_property
    def job_id(self) -> str:
        return self.mode.job_id(self) if self.running else self.stored.job_id

    @cached_property
    def reply(self) -> JobReply | None:
        """Ray's latest reply about this attempt's job, to whichever request."""
        reply = self.world.poll_reply(JOB_POLL, JobReply)
        if reply is None or reply.request.action == "preflight":
            return None
        return reply if (reply.request.subject, reply.request.job_id) == (self.subject, self.job_id) else None

    @property
    def subject(self) -> str:
        """Of the attempt's polls."""
        return f"{self.uid} {self.key}"

    @cached_property
    def status(self) -> Status:
        """The stored status, with what has been learned since of a job that runs."""
        if not self.running:
            return self.stored
        status = self.stored.after_reply(self.reply, self.now) if self.reply else self.stored
        if status.dashboard_url and status.job_id == self.job_id:
            return status
        dashboard = status.dashboard_url or (self.cluster.dashboard if self.cluster else "")
        return status._replace(job_id=self.job_id, dashboard_url=dashboard)

    @cached_property
    def same_head(self) -> bool:
        """The head that the job was sent to is alive, and has not restarted."""
        head = self.head
        if head is None or head.dead or head.is_lost(self.now):
            return False
        return self.mode.takes_any_head(self) or (head.uid, head.restarts) == (self.record.head, self.record.restarts)

    @cached_property
    def cluster_pods(self) -> list[PodIndex]:
        """Found by name, since the pods outlive a deleted cluster."""
        if self.shared or not self.cluster_name:
            return []
        return list(self.world.read.pod_indexes(kinds.POD, self.namespace, self.cluster_name).values())

    @cached_property
    def pod_indexes(self) -> list[PodIndex]:
        return [*self.cluster_pods, *self.submitters.pod_indexes]

    @property
    def any_pod(self) -> Pod | None:
        return next((pod for pod_index in self.pod_indexes for pod in pod_index), None)

    @property
    def pods_holding_resources(self) -> int:
        return sum(pod_index.holding for pod_index in self.pod_indexes) or int(self.submitters.may_have_unseen_pod)
