"""The conformance cases for mistakes that a plugin makes unnoticed when it runs alone, once, with one workload."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rayop.kube.kinds import Obj, dig
from rayop.plugin.answers import Decision, Declaration, PodEdit, Verdict
from rayop.plugin.hookspecs import hookimpl
from rayop.plugin.plugin import Plugin
from rayop.testing.harness import Harness
from rayop.testing.manifests import group, ray_cluster, ray_job, template
from rayop.testing.standins.kubelet import ended

if TYPE_CHECKING:
    from rayop.testing.conformance import Conformance

PATIENCE_SECONDS, STEP_SECONDS = 600, 30
BURST_SIZE = 8
TOKEN = "a-token-for-the-suite"
STAMP = {"conformance.rayop.io/edited": "yes"}


class _Gate:
    """An admission plugin that comes before the one under test, and answers as it is told to."""

    answer: Decision | None = None

    @hookimpl
    def declare(self) -> Declaration:
        return Declaration(name="conformance-gate", api=1, role="admission")

    @hookimpl
    def on_submission(self) -> Decision | None:
        return self.answer


class _Stamp:
    @hookimpl
    def declare(self) -> Declaration:
        return Declaration(name="conformance-stamp", api=1, role="edit")

    @hookimpl
    def add_metadata_to_pod(self) -> PodEdit:
        return PodEdit(labels=STAMP, node_selector=STAMP)


class Scene:
    """A harness with the suite's plugin and objects, and any `others` before that plugin."""

    def __init__(self, suite: Conformance, *others: object) -> None:
        self.suite = suite
        self.declaration = Plugin(suite.plugin, suite.settings).declaration
        config = {"plugins": {self.declaration.name: dict(suite.settings)}}
        self.harness = Harness(*others, suite.plugin, config=config, scheduler=suite.schedule)
        self.harness.add(*suite.objects)
        self._there_before = {obj["metadata"]["uid"] for obj in self._owned()}
        self._elsewhere_before = list(suite.held_elsewhere())

    def run(self, workload: Obj) -> None:
        self.harness.add(workload)
        self.await_running(workload["metadata"]["name"])

    def await_running(self, name: str) -> None:
        self.until(f"{name} does not run", lambda: self.harness.state(name) in ("Running", "ready"))

    def until(self, fault: str, holds: Callable[[], object]) -> None:
        for _ in range(PATIENCE_SECONDS // STEP_SECONDS):
            if holds():
                return
            self.harness.advance(STEP_SECONDS)
        raise AssertionError(fault)

    def clear(self) -> None:
        """Delete the workloads, so that a scheduler outside the harness is left as it was found."""
        for kind in ("RayJob", "RayCluster"):
            for obj in self.harness.all(kind):
                self.harness.delete(obj)

    def objects(self) -> list[Obj]:
        return [obj for obj in self._owned() if obj["metadata"]["uid"] not in self._there_before]

    def specs(self) -> list[Obj]:
        return [{key: obj[key] for key in obj.keys() - {"metadata", "status"}} for obj in self.objects()]

    def held(self) -> list[object]:
        here = [f"{obj['kind']} {obj['metadata']['name']}" for obj in self.objects() if self.suite.holds(obj)]
        shares = [f"a share for {claim.name}" for claim in self.harness.claims() if claim.admitted]
        return [*here, *shares, *(each for each in self.suite.held_elsewhere() if each not in self._elsewhere_before)]

    def living_pods(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.harness.pods() if not ended(pod)}

    def _owned(self) -> list[Obj]:
        return [obj for kind in self.declaration.owns for obj in self.harness.all(kind)]


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def every_hook_has_its_decorator(suite: Conformance) -> None:
    mistakes = Plugin(suite.plugin, suite.settings).warnings
    _require(not mistakes, "; ".join(mistakes))


def it_works_behind_other_plugins(suite: Conformance) -> None:
    gate = _Gate()
    gate.answer = Decision(verdict=Verdict.HOLD, reason="the suite holds it")
    scene = Scene(suite, _Stamp(), gate)
    scene.harness.add(ray_job("it", labels=suite.labels))
    _require(not scene.held(), f"an earlier plugin holds the workload, and this one has {scene.held()}")
    gate.answer = None
    scene.await_running("it")
    for pod in scene.harness.pods():
        kept = all(STAMP.items() <= dig(pod, path, {}).items() for path in ("metadata.labels", "spec.nodeSelector"))
        _require(kept, "it undoes an edit plugin's changes to a pod")
    scene.clear()


def an_earlier_hold_or_limit_leaves_its_gang_whole(suite: Conformance) -> None:
    gate = _Gate()
    scene = Scene(suite, gate)
    scene.run(ray_cluster("it", labels=suite.labels))
    before = scene.living_pods(), scene.held(), scene.specs()
    for gate.answer in (Decision(verdict=Verdict.HOLD, reason="the suite holds it"), Decision(limits={})):
        scene.harness.advance(STEP_SECONDS)
        after = scene.living_pods(), scene.held(), scene.specs()
        _require(after == before, f"after {gate.answer}, its pods or objects changed from\n{before}\nto\n{after}")
    scene.clear()


def a_bad_label_leaves_running_pods_their_share(suite: Conformance) -> None:
    for label in Plugin(suite.plugin, suite.settings).declaration.labels:
        scene = Scene(suite)
        scene.run(ray_cluster("it", labels=suite.labels))
        pods, held = scene.living_pods(), scene.held()
        scene.harness.patch(scene.harness.one("RayCluster"), {"metadata": {"labels": {label: "nonsense"}}})
        if held and pods & scene.living_pods():
            _require(scene.held(), f"when {label} was changed, it let go of {held} while the pods still lived")
        scene.clear()


def its_gang_follows_a_cluster_that_stays(suite: Conformance) -> None:
    def follows(finished: bool) -> bool:
        scene = Scene(suite)
        scene.run(ray_job("it", mode="HTTPMode", labels=suite.labels, ttlSecondsAfterFinished=10 * PATIENCE_SECONDS))
        if finished:
            scene.harness.finish(job="it")
            scene.until("it is not Complete", lambda: scene.harness.state("it") == "Complete")
        before = scene.specs()
        scene.harness.patch(scene.harness.one("RayCluster"), {"spec": {"workerGroupSpecs": [group(replicas=3)]}})
        changed = scene.specs() != before
        scene.clear()
        return changed

    if follows(finished=True) or not follows(finished=False):
        return
    fault = "its objects follow a running job's cluster, but not one that outlives its job"
    _require("on_terminal" in Plugin(suite.plugin, suite.settings).hooks, fault)
    # A plugin that says what should then exist may mean it.
    warnings.warn(f"{fault}: while `ending.cluster_stays`, let on_terminal return None", stacklevel=2)


def a_restart_changes_nothing(suite: Conformance) -> None:
    scene = Scene(suite)
    scene.run(ray_job("it", labels=suite.labels))
    before = scene.living_pods(), scene.held(), scene.specs()
    scene.harness.restart()
    scene.harness.advance(STEP_SECONDS)
    after = scene.living_pods(), scene.held(), scene.specs()
    _require(after == before, f"after a restart, its pods or objects changed from\n{before}\nto\n{after}")
    scene.clear()


def it_shows_no_token(suite: Conformance) -> None:
    head = template(memory="2Gi")
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}
    head["spec"]["containers"][0]["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    scene = Scene(suite)
    scene.harness.starts_pods = False
    scene.harness.add(ray_cluster("it", head=head, labels=suite.labels))
    scene.until("it gets no pods", scene.harness.pods)
    scene.harness.refuse(scene.harness.pods()[0], "0/1 nodes are available: 1 Insufficient cpu.")
    shown = [scene.harness.message("it"), *scene.harness.events()]
    _require(TOKEN not in str(shown), "it puts a token from the pod's template into a message or an event")
    scene.clear()


def a_burst_after_a_restart_gets_no_more_than_a_trickle(suite: Conformance) -> None:
    """Nothing is known of what the plugin shares out, so the same workloads are first given to it one at a time."""
    contenders = [suite.contender(f"contender-{number}") for number in range(BURST_SIZE)]
    trickle = Scene(suite)
    for contender in contenders:
        trickle.harness.add(contender)
        trickle.harness.advance(1)
    room = _count_started(trickle, contenders)
    trickle.clear()
    shares_out = trickle.declaration.shares_out
    if shares_out:
        fault = f"{room} of {BURST_SIZE} workloads start, so none competes: change `settings`, or define `contender`"
        _require(0 < room < BURST_SIZE, fault)

    burst = Scene(suite)
    for created_while_down in (contenders, ()):
        burst.harness.restart(*created_while_down)
        started = _count_started(burst, contenders)
        advice = "count `Claim.held`, and keep nothing in memory" if shares_out else "declare `shares_out`"
        _require(started <= room, f"it starts {room} workloads one at a time, but {started} in a burst: {advice}")
        admitted = [claim.admitted for claim in burst.harness.claims()]
        _require(admitted == sorted(admitted, reverse=True), "in a burst of equal workloads, it admits out of order")
    burst.clear()


def _count_started(scene: Scene, contenders: Sequence[Mapping[str, Any]]) -> int:
    scene.harness.advance(STEP_SECONDS)
    return sum(scene.harness.state(each["metadata"]["name"]) in ("Running", "ready") for each in contenders)


CASES: tuple[Callable[[Conformance], None], ...] = (
    every_hook_has_its_decorator,
    it_works_behind_other_plugins,
    an_earlier_hold_or_limit_leaves_its_gang_whole,
    a_bad_label_leaves_running_pods_their_share,
    its_gang_follows_a_cluster_that_stays,
    a_restart_changes_nothing,
    it_shows_no_token,
    a_burst_after_a_restart_gets_no_more_than_a_trickle,
)
