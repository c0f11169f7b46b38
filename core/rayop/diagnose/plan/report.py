"""`rayop plan`: the operator's own decisions, with the kubelet, Ray and the schedulers all saying yes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rayop.api import kinds, names
from rayop.config.documents import Document
from rayop.config.settings import Config
from rayop.controllers.cluster.pods import reconcile_pods
from rayop.controllers.cron.decide import tick_job
from rayop.controllers.job.polls import JOB_POLL, JobRequest
from rayop.controllers.job.spec import State
from rayop.diagnose.findings import Finding, Level
from rayop.diagnose.installed import every_plugin
from rayop.diagnose.plan.inputs import Inputs, Item, context_kinds, label_mistakes
from rayop.diagnose.subject import Subject
from rayop.kube.kinds import Key, Obj, dig
from rayop.kube.quantity import Resources
from rayop.offline import OfflineCluster, address, over_the_wire
from rayop.reconcile import plugin_calls
from rayop.reconcile.gang import Gang
from rayop.reconcile.plugin_chain import FailedExplanation
from rayop.reconcile.polls import DashboardAddress
from rayop.scheduling.answers import Decision, Verdict
from rayop.scheduling.plugin import Plugin
from rayop.scheduling.registry import activate
from rayop.scheduling.requests import effective_requests
from rayop.scheduling.workload import PodSet

PLACEHOLDER = "<hidden>"
SERVER_SET = ("uid", "resourceVersion", "generation", "creationTimestamp")
RUNNING = {"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]}
MOST_PASSES = 5000
SAMPLE = 200
"""Pods after which a workload's rehearsal may stop, when no one will see them."""


@dataclass(frozen=True)
class Sizing:
    pod_set: PodSet
    injected: list[str]
    adds: Resources
    """What a pod requests beyond what its template states."""


@dataclass
class Outcome:
    """What would become of one workload."""

    title: str
    plugins: list[str] = field(default_factory=list)
    queue: str = ""
    sizings: list[Sizing] = field(default_factory=list)
    members: int = 0
    total: Resources = field(default_factory=Resources)
    scheduler_objects: list[Obj] = field(default_factory=list)
    objects: list[Obj] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Yielding(Plugin):
    """A plugin whose scheduler has said yes: a hold that waits for the scheduler is noted, and lifted."""

    def __init__(self, plugin: Plugin) -> None:
        vars(self).update(vars(plugin))
        self.held: Decision | None = None

    def ask(self, hook: str, expected: type[Any], **arguments: Any) -> Any:
        answer: Any = super().ask(hook, expected, **arguments)
        holds = hook == "on_submission" and answer is not None and answer.verdict is Verdict.HOLD
        if holds and (_will_be_answered(answer) or self.declaration.role == "admission"):
            self.held = answer
            return dataclasses.replace(answer, verdict=Verdict.PROCEED, reason="", limits=None)
        return answer


def _will_be_answered(hold: Decision) -> bool:
    return bool(hold.intents or hold.request is not None or hold.recheck_after)


class Forecast:
    """With `whole` false, `Outcome.objects` may stop short for a large workload."""

    def __init__(self, documents: Sequence[Document], config: Config, namespace: str = "default", whole: bool = True):
        plugins = activate(config)
        self._yielding = {plugin.name: Yielding(plugin) for plugin in plugins}
        plugins.loaded = dict(self._yielding)
        inputs = Inputs(documents, namespace, config, plugins)
        self.findings, self._whole, self._installed = inputs.findings, whole, every_plugin(config)
        self._stage = OfflineCluster(config, plugins)
        self._stage.server.webhooks.append(_start_if_pod)
        self._stage.dashboards = _idle_ray
        owned = {kind for plugin in plugins for kind in plugin.declaration.owns}
        self._context = [kind for kind in context_kinds(plugins) if kind not in owned]
        self._given = {item.kind for item in inputs.context}
        for item in inputs.context:
            self._stage.server.put(item.obj)
        self._trust_input(True)
        # Clusters first, since a job may select one.
        ordered = sorted(inputs.workloads, key=lambda item: item.kind is not kinds.RAY_CLUSTER)
        self.outcomes = [self._rehearse(item) for item in ordered]
        if not ordered and self.runs:
            self.findings.append(Finding("error", "", "the input has no RayJob, RayCluster or RayCronJob"))

    @property
    def runs(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)

    def _trust_input(self, complete: bool) -> None:
        """Whether a kind of which the input has objects is taken to have no others."""
        for kind in self._context:
            self._stage.store.set_unavailable(kind, "", "" if complete and kind in self._given else "not in the input")

    def _rehearse(self, item: Item) -> Outcome:
        stage, obj, meta = self._stage, over_the_wire(item.obj), item.obj["metadata"]
        outcome = Outcome(f"{obj['kind']} {meta['namespace']}/{meta['name']}")
        before = len(stage.server.objects)
        if item.kind is kinds.RAY_CRON_JOB:
            outcome.notes.append(f"One RayJob like this is made for each tick of {obj['spec']['schedule']!r}.")
            if obj["spec"].get("suspend") or not stage.config.gate("RayCronJob"):
                outcome.notes.append("None is made while it is suspended, or the feature gate RayCronJob is off.")
            obj = tick_job(obj, stage.now, stage.plugins)
            obj["metadata"]["namespace"] = meta["namespace"]
        else:
            before += 1
        if (other := obj["spec"].get("managedBy")) not in names.MANAGED_HERE:
            outcome.notes.append(f"It is managed by {other}, so rayop leaves it alone.")
            return outcome
        if obj["spec"].pop("suspend", False):
            outcome.notes.append("It is suspended. This is what happens once it is resumed.")
        key = Key(obj["kind"], meta["namespace"], obj["metadata"]["name"])
        stage.events.clear()
        for plugin in self._yielding.values():
            plugin.held = None
        stage.server.put(obj)
        errors = self._play(key)
        subject = Subject(stage.world(key), stage.server.objects[address(obj)])
        gang = plugin_calls.submit(subject.chain)
        self._describe(outcome, subject, gang)
        outcome.objects = [_as_sent(made) for made in list(stage.server.objects.values())[before:]]
        for level, text, advice in dict.fromkeys([*errors, *self._judge(subject, gang, outcome)]):
            self.findings.append(Finding(level, item.document.where(), f"{outcome.title}: {text}", advice))
        self.findings += label_mistakes(item, subject.chain.names, self._installed)
        return outcome

    def _play(self, key: Key) -> list[tuple[Level, str, str]]:
        """Run passes until the workload has all its objects. Return the errors that kept it from that."""
        stage = self._stage
        first_made, preflight_sent = len(stage.transport.created), False
        for _ in range(MOST_PASSES):
            writes = stage.transport.writes
            request = stage.reconcile(key).polls.get(JOB_POLL)
            if isinstance(request, JobRequest) and request.action == "preflight" and not preflight_sent:
                stage.polls.send()
                preflight_sent = True
            elif stage.transport.writes == writes or self._has_sample(stage.transport.created[first_made:]):
                failures = stage.world(key).failures
                return [("error", failure.message, "Rename one of the workloads.") for failure in failures]
        return [("error", f"its objects are still changing after {MOST_PASSES} passes: a plugin never settles", "")]

    def _has_sample(self, made: list[Obj]) -> bool:
        return not self._whole and sum(obj["kind"] == "Pod" for obj in made) > SAMPLE

    def _describe(self, outcome: Outcome, subject: Subject, gang: Gang) -> None:
        job = subject.job
        outcome.plugins, outcome.queue = gang.chain.names, gang.chain.plan.summary.queue
        outcome.members, outcome.total = gang.workload.members, gang.workload.requests
        spec = dig(subject.obj, "spec.rayClusterSpec", {}) if job else subject.obj["spec"]
        written = {group["groupName"]: group.get("template") for group in spec.get("workerGroupSpecs", ())}
        written[names.HEAD_GROUP] = dig(spec, "headGroupSpec.template")
        written[names.SUBMITTER_GROUP] = dig(subject.obj, "spec.submitterPodTemplate")
        outcome.sizings = [_sizing(s, dig(written.get(s.name), "spec", {})) for s in gang.workload.pod_sets]
        for plugin in filter(None, map(self._yielding.get, gang.chain.names)):
            outcome.scheduler_objects += map(_as_sent, subject.plugin_objects(plugin))
        if job and job.shared:
            absent = "" if job.cluster else " That is not in the input, so the submitter Job is not shown."
            outcome.notes.append(f"It runs on the existing RayCluster {job.cluster_name}.{absent}")

    def _judge(self, subject: Subject, gang: Gang, outcome: Outcome) -> Iterator[tuple[Level, str, str]]:
        if subject.job and subject.job.state in (State.FAILED, State.INVALID):
            yield "error", subject.job.stored.get("message", ""), ""
        elif not gang.proceeds:
            yield "error", gang.reason, ""
        elif subject.cluster:
            gang = reconcile_pods(subject.cluster, gang)
            if obstacle := subject.cluster.obstacle or ("" if gang.proceeds else gang.reason):
                yield "error", obstacle, ""
        for event in self._stage.events:
            if event.warning and event.reason not in ("RayClusterNotFound", "BatchSchedulerFailed"):
                yield "warning", event.message, ""
        for name, plugin in self._yielding.items():
            if plugin.held and _will_be_answered(plugin.held):
                outcome.notes.append(f"Its pods are made once {name} admits it.")
            elif plugin.held:
                yield "warning", f"{name} holds it: {plugin.held.reason}", "Add what it needs to the input."
        # A queue that the input lacks may well be in the cluster, so only what holds either way is an error.
        self._trust_input(False)
        certain = [wait for _, wait in gang.waits(detailed=True) if wait.hopeless]
        self._trust_input(True)
        yield from (("error", wait.message, wait.advice) for wait in certain)
        for _, wait in gang.waits(detailed=True):
            if isinstance(wait, FailedExplanation):
                yield "error", wait.message, "Check the queues in the input."
            elif wait.hopeless and not certain:
                yield "warning", f"going by the input alone, {wait.message}", wait.advice


def _start_if_pod(obj: Obj) -> Obj:
    return {**obj, "status": RUNNING} if obj["kind"] == "Pod" else obj


def _idle_ray(dashboard: DashboardAddress, method: str, path: str, body: Obj | None) -> tuple[int, bytes]:
    """A Ray that is up and knows no job."""
    return (200, b'{"session_name": "<session>"}') if path == "/api/version" else (404, b"")


def _sizing(pod_set: PodSet, written: Obj) -> Sizing:
    built, injected = pod_set.template["spec"], []
    for section, prefix in (("containers", ""), ("initContainers", "init ")):
        own = {container["name"] for container in written.get(section, ())}
        injected += [prefix + container["name"] for container in built.get(section, ()) if container["name"] not in own]
    if pod_set.requests.as_json() != effective_requests(built).as_json():
        injected.append("LimitRange or RuntimeClass amounts")
    return Sizing(pod_set, injected, pod_set.requests - effective_requests(written))


def _as_sent(obj: Obj) -> Obj:
    """Without what the API server adds, and without any token."""
    sent = over_the_wire({key: value for key, value in obj.items() if key != "status"})
    for key in SERVER_SET:
        sent["metadata"].pop(key, None)
    if sent["kind"] == "Secret":
        sent["data"] = dict.fromkeys(sent["data"], PLACEHOLDER)
    _hide_tokens(sent)
    return sent


def _hide_tokens(value: Any) -> None:
    if isinstance(value, dict) and value.get("name") == "RAY_AUTH_TOKEN" and "value" in value:
        value["value"] = PLACEHOLDER
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _hide_tokens(item)
