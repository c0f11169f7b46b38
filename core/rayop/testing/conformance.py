"""The suite that every plugin must pass: each kind and submission mode, taken to each of its endings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest

from rayop.api import names
from rayop.kinds import KINDS
from rayop.kube.kinds import Obj, condition, dig
from rayop.plugin.answers import Decision, Declaration, Verdict
from rayop.plugin.hookspecs import hookimpl
from rayop.plugin.plugin import Plugin
from rayop.plugin.workload import Workload
from rayop.testing import traps
from rayop.testing.harness import Harness
from rayop.testing.manifests import group, ray_cluster, ray_cron_job, ray_job, template
from rayop.testing.standins.kubelet import ended

MODES = ("K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode")
ENDINGS = ("success", "failure", "retry", "suspension", "eviction", "deletion")
PREEMPTIONS = ("preempted head", "broken gang")
CASES = (
    # A RayJob in InteractiveMode may not have a backoffLimit.
    *((mode, end) for mode in MODES for end in ENDINGS if (mode, end) != ("InteractiveMode", "retry")),
    *(("RayCluster", end) for end in ("suspension", "eviction", "deletion")),
    *((workload, end) for workload in ("K8sJobMode", "RayCluster") for end in PREEMPTIONS),
    ("RayCronJob", "success"),
    ("clusterSelector", "success"),
    ("ttlSecondsAfterFinished", "success"),
)
PATIENCE, STEP = traps.PATIENCE_SECONDS, traps.STEP_SECONDS


class Conformance:
    """Subclass it under a name that pytest collects, and set `plugin`. The rest is optional.

    It fails a plugin that:

    - keeps quota once the pods are gone, or releases it while they still exist;
    - gives different answers to the same inputs, raises, or never lets the workload run;
    - stops a group from growing and does not say why;
    - changes one of Ray's labels, or uses a kind that it did not declare;
    - has a hook without `@hookimpl`, undoes an edit plugin's changes, or shows a token in a message or an event;
    - changes its gang under running pods after a restart, a bad label, or an earlier plugin's hold or limit;
    - starts more workloads in a burst after a restart than when they come one at a time, or starts them out of order.

    It warns of an `on_terminal` that stops the gang from following a cluster that outlives its job."""

    plugin: object
    """The plugin's module."""
    settings: Mapping[str, Any] = {}
    """Its section of the config file."""
    labels: Mapping[str, str] = {}
    """For every workload, such as the one that names a queue."""
    objects: Sequence[Mapping[str, Any]] = ()
    """What exists beforehand, such as that queue."""
    evicts: bool = True
    """False for an admission plugin that never evicts. The suite's own plugin then does, so no case is skipped."""

    def contender(self, name: str) -> Obj:
        """One of eight equal workloads in a burst. They should ask for more than the plugin can give them all."""
        return ray_job(name, mode="HTTPMode", groups=[group(template=template(gpus=1))], labels=self.labels)

    def holds(self, obj: Obj) -> bool:
        """Whether an object of a kind that the plugin owns holds quota. By default, any that exists does."""
        return True

    def held_elsewhere(self) -> Sequence[object]:
        """What is reserved outside Kubernetes, for a plugin that has `call_scheduler`."""
        return ()

    def schedule(self, harness: Harness) -> None:
        """Play the scheduler, if pods wait for its word: admit what is pending. Called between passes."""

    def evict(self, harness: Harness) -> None:
        """Have the scheduler evict the workload, once. Only an admission plugin needs this."""
        pytest.skip("define `evict` to say how this scheduler evicts a workload")

    @pytest.mark.parametrize(("workload", "ending"), CASES)
    def test_it_holds_its_share_while_pods_live_and_nothing_after(self, workload: str, ending: str) -> None:
        story = _Story(self, workload, ending)
        story.start()
        story.end()
        story.go_on()

    @pytest.mark.parametrize("case", traps.CASES, ids=lambda case: case.__name__)
    def test_that(self, case: Callable[[Conformance], None]) -> None:
        case(self)

    @pytest.mark.parametrize("workload", ["HTTPMode", "RayCluster"])
    @pytest.mark.parametrize("autoscaling", [False, True], ids=["scaled by hand", "autoscaled"])
    def test_it_grows_or_says_why_not_and_runs_on_when_it_shrinks(self, workload: str, autoscaling: bool) -> None:
        _Growth(self, workload, autoscaling).play()


class _Evictor:
    """An admission plugin that evicts the first attempt when told to, for a plugin that never evicts to run beside."""

    evicting = False

    @hookimpl
    def declare(self) -> Declaration:
        return Declaration(name="conformance-evictor", api=1, role="admission")

    @hookimpl
    def on_submission(self, workload: Workload) -> Decision | None:
        evicts = self.evicting and workload.attempt == 1
        return Decision(verdict=Verdict.EVICT, reason="the suite evicts it") if evicts else None


class _Story:
    """One workload from its creation to its deletion."""

    def __init__(self, suite: Conformance, workload: str, ending: str) -> None:
        self.suite, self.workload, self.ending = suite, workload, ending
        self.declaration = Plugin(suite.plugin, suite.settings).declaration
        evicts_itself = self.declaration.role == "admission" and suite.evicts
        self.evictor = _Evictor() if ending == "eviction" and not evicts_itself else None
        plugins = [suite.plugin, *filter(None, [self.evictor])]
        config = {"alsoEnabled": ["default"]}  # for the cluster that a clusterSelector names
        self.harness = Harness(*plugins, settings=suite.settings, config=config, scheduler=self._between_passes)
        self.kind = "RayCluster" if workload == "RayCluster" else "RayJob"
        self.others: set[str] = set()
        """The UIDs of what was there before the workload."""
        self.held_by_others: list[object] = []
        self.first_pods: set[str] = set()
        self.held_at_first = self.released = False

    def start(self) -> None:
        harness, labels = self.harness, self.suite.labels
        harness.add(*self.suite.objects)
        if self.workload == "clusterSelector":
            harness.add(ray_cluster("shared", labels={names.SCHEDULER: "default"}))
        owned = (obj for kind in self.declaration.owns for obj in harness.all(kind))
        self.others = {obj["metadata"]["uid"] for obj in (*owned, *harness.pods())}
        self.held_by_others = list(self.suite.held_elsewhere())
        harness.starts_pods = False
        if self.workload == "RayCronJob":
            harness.add(ray_cron_job("it", labels=labels))
            harness.advance(3600)
        else:
            harness.add(self._manifest())
        if self.workload != "clusterSelector":
            self._until("it gets no pods (if they wait for the scheduler, define `schedule`)", self._pods)
        for pod in self._pods()[:1]:
            harness.refuse(pod, "0/1 nodes are available: 1 Insufficient cpu.")
        harness.starts_pods = True
        self._until("it does not run", self._runs)
        self.first_pods = {pod["metadata"]["uid"] for pod in self._pods()}
        self.held_at_first = bool(self._held())

    def end(self) -> None:
        harness, it = self.harness, self._it()
        harness.removes_pods = False
        if self.ending == "suspension":
            harness.patch(it, {"spec": {"suspend": True}})
        elif self.ending == "deletion":
            harness.delete(it)
        elif self.ending == "preempted head":
            harness.preempt(harness.pods(names.HEAD_GROUP)[-1])
        elif self.ending == "broken gang":
            harness.patch(it, {"metadata": {"annotations": {names.REQUEUE_AFTER: str(STEP)}}})
            harness.starts_pods = False  # its successor finds no room
            harness.preempt(harness.pods("workers")[-1])
        elif self.evictor:
            self.evictor.evicting = True
        elif self.ending == "eviction":
            self.suite.evict(harness)
        else:
            harness.finish("SUCCEEDED" if self.ending == "success" else "FAILED", it["metadata"]["name"])
        self._until("its pods are not deleted", lambda: all(dig(p, "metadata.deletionTimestamp") for p in self._pods()))
        harness.starts_pods = harness.removes_pods = True
        self._until(lambda: f"the pods are gone and it still holds {self._held()}", lambda: self.released)

    def go_on(self) -> None:
        harness = self.harness
        if self.ending == "suspension":
            self._holds_nothing("suspended")
            harness.patch(self._it(), {"spec": {"suspend": False}})
        if self.ending in ("retry", "suspension", "eviction", *PREEMPTIONS):
            self._until("its next attempt does not run", self._runs)
            if self.kind == "RayJob":
                harness.finish(job=self._it()["metadata"]["name"])
        if self.ending != "deletion":
            if self.kind == "RayJob":
                state = "Failed" if self.ending == "failure" else "Complete"
                self._until(f"it is not {state}", lambda: dig(self._it(), "status.jobDeploymentStatus") == state)
                self._holds_nothing("finished")
            harness.delete(self._it())
        self._until("it is not deleted", lambda: not self._it())
        self._holds_nothing("deleted")

    def _manifest(self) -> Obj:
        labels = self.suite.labels
        if self.workload == "RayCluster":
            return ray_cluster("it", labels=labels)
        if self.workload == "clusterSelector":
            return ray_job("it", labels=labels, clusterSelector={names.CLUSTER: "shared"})
        if self.workload == "ttlSecondsAfterFinished":
            return ray_job("it", labels=labels, ttlSecondsAfterFinished=2 * STEP)
        job_id = "by-hand" if self.workload == "InteractiveMode" else None
        return ray_job("it", labels=labels, mode=self.workload, backoffLimit=int(self.ending == "retry"), jobId=job_id)

    def _it(self) -> Obj:
        return next(iter(self.harness.all(KINDS[self.kind].kind)), {})

    def _runs(self) -> bool:
        status = self._it().get("status", {})
        return bool(status.get("jobStatus") == "RUNNING" or status.get("state") == "ready")

    def _pods(self) -> list[Obj]:
        return [pod for pod in self.harness.pods() if pod["metadata"]["uid"] not in self.others and not ended(pod)]

    def _held(self) -> list[object]:
        objects = (obj for kind in self.declaration.owns for obj in self.harness.all(kind))
        mine = (obj for obj in objects if obj["metadata"]["uid"] not in self.others and self.suite.holds(obj))
        elsewhere = (each for each in self.suite.held_elsewhere() if each not in self.held_by_others)
        claims = (claim for claim in self.harness.claims() if claim.kind == self.kind)
        shares = (f"a share for {claim.name}" for claim in claims if claim.admitted)
        return [*(f"{obj['kind']} {obj['metadata']['name']}" for obj in mine), *shares, *elsewhere]

    def _between_passes(self, harness: Harness) -> None:
        """The next attempt follows at once, so the moment in which nothing is held has to be seen as it passes."""
        if self.first_pods and not self.released and not self._held():
            living = self.first_pods.intersection(pod["metadata"]["uid"] for pod in self._pods())
            # On deletion it is the garbage collector that chooses the order.
            if living and self.held_at_first and self.ending != "deletion":
                raise AssertionError(f"{self._title}: it let go of its share while {len(living)} pods still lived")
            self.released = not living
        self.suite.schedule(harness)

    def _holds_nothing(self, state: str) -> None:
        self._until(lambda: f"it is {state} and still holds {self._held()}", lambda: not self._held())

    def _until(self, fault: str | Callable[[], str], holds: Callable[[], object]) -> None:
        for waited in (0, *[STEP] * (PATIENCE // STEP)):
            if holds():
                return
            self.harness.advance(waited)
        if not holds():
            said = self.harness.message(name) if (name := dig(self._it(), "metadata.name")) else ""
            raise AssertionError(f"{self._title}: {fault() if callable(fault) else fault}. {said}".rstrip())

    @property
    def _title(self) -> str:
        return f"{self.workload}, {self.ending}"


class _Growth(_Story):
    """A workload that is scaled from two workers to four and back, and then deleted."""

    def __init__(self, suite: Conformance, workload: str, autoscaling: bool) -> None:
        super().__init__(suite, workload, "growth")
        self.autoscaling = autoscaling

    def play(self) -> None:
        harness = self.harness
        harness.add(*self.suite.objects)
        self.others = {obj["metadata"]["uid"] for kind in self.declaration.owns for obj in harness.all(kind)}
        self.held_by_others = list(self.suite.held_elsewhere())
        harness.add(self._manifest())
        harness.advance(STEP)
        if self._pods() or not (self.autoscaling and self._says_why()):  # a plugin may refuse autoscaling
            self._grow_and_shrink()
        self.ending = "deletion"
        harness.delete(self._it())
        self._until("it is not deleted", lambda: not self._it())
        self._holds_nothing("deleted")

    def _manifest(self) -> Obj:
        manifest = super()._manifest()
        manifest["spec"].get("rayClusterSpec", manifest["spec"])["enableInTreeAutoscaling"] = self.autoscaling
        return manifest

    def _grow_and_shrink(self) -> None:
        self._until("it does not run", self._runs)
        self.first_pods = {pod["metadata"]["uid"] for pod in self._pods()}
        self.held_at_first = bool(self._held())
        self._scale(4, going=[])
        self._until("it neither grows nor says why", lambda: self._running_workers() == 4 or self._says_why())
        workers = self.harness.pods("workers")
        self._scale(2, going=[pod["metadata"]["name"] for pod in workers[2:]])
        self._until("it does not run on two workers", lambda: self._runs() and self._running_workers() == 2)
        if self.held_at_first and not self._held():
            raise AssertionError(f"{self._title}: it has shrunk, and holds no share for the pods that are left")

    def _scale(self, replicas: int, going: list[str]) -> None:
        """As Ray's autoscaler does."""
        for cluster in self.harness.all("RayCluster"):
            [workers] = cluster["spec"]["workerGroupSpecs"]
            changes = {"replicas": replicas, "scaleStrategy": {"workersToDelete": going}}
            self.harness.patch(cluster, {"spec": {"workerGroupSpecs": [workers | changes]}})

    def _running_workers(self) -> int:
        return sum(dig(pod, "status.phase") == "Running" for pod in self.harness.pods("workers"))

    def _says_why(self) -> bool:
        """A running job's message may be Ray's own, so its cluster's condition is what counts."""
        if clusters := self.harness.all("RayCluster"):
            return bool(condition(clusters[-1], "Waiting"))
        return bool(self.harness.message("it"))
