"""`rayop plan`: the operator's own decisions, with the kubelet, Ray and the schedulers all saying yes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rayop.api import kinds, names
from rayop.config.documents import Document
from rayop.config.settings import Config
from rayop.diagnose.elasticity import planned_behaviour
from rayop.diagnose.findings import Finding, Level
from rayop.diagnose.installed import every_plugin
from rayop.diagnose.plan.inputs import Inputs, Item, context_kinds, label_mistakes
from rayop.diagnose.plan.notice import REMOVE_HOOK, describe_notice, stop_hook_warnings
from rayop.diagnose.plan.pod_rules import refusals
from rayop.diagnose.plan.secrets import without_secrets
from rayop.diagnose.subject import Subject
from rayop.kinds import KIND_NAMES, KINDS
from rayop.kinds.cluster.pods.make import HeadRule, reconcile_pods
from rayop.kinds.cluster.validation.warnings import UNKNOWN_FIELD
from rayop.kinds.job.ray.polls import JOB_POLL, JobRequest
from rayop.kinds.job.spec import State
from rayop.kube.kinds import Key, Obj, dig
from rayop.kube.quantity import Resources
from rayop.offline import OfflineCluster, address, over_the_wire
from rayop.plugin.answers import Decision, Verdict
from rayop.plugin.plugin import Plugin
from rayop.plugin.registry import activate
from rayop.plugin.requests import effective_requests
from rayop.plugin.workload import PodSet
from rayop.reconcile.polls import DashboardAddress
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import FailedExplanation

REPORTED_OTHERWISE = ("RayClusterNotFound", "BatchSchedulerFailed", UNKNOWN_FIELD)
"""The reasons of the operator's warnings that `plan` has its own words for."""
SERVER_SET_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp")
RUNNING_POD_STATUS = {"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]}
MAX_PASSES = 5000
MAX_SAMPLE_PODS = 200
"""A workload's passes may stop after this many pods, when the pods will not be printed."""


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


class AdmittingPlugin(Plugin):
    """A plugin whose scheduler has said yes: a hold that waits for the scheduler is noted, and lifted."""

    def __init__(self, plugin: Plugin) -> None:
        vars(self).update(vars(plugin))
        self.held: Decision | None = None

    def ask(self, hook: str, expected: type[Any], **arguments: Any) -> Any:
        answer: Any = super().ask(hook, expected, **arguments)
        holds = hook == "on_submission" and answer is not None and answer.verdict is Verdict.HOLD
        if holds and (_awaits_scheduler(answer) or self.declaration.role == "admission"):
            self.held = answer
            return dataclasses.replace(answer, verdict=Verdict.PROCEED, reason="", limits=None)
        return answer


def _awaits_scheduler(hold: Decision) -> bool:
    return bool(hold.intents or hold.request is not None or hold.recheck_after)


class PlanReport:
    """With `all_objects` false, `Outcome.objects` may stop short for a large workload."""

    def __init__(
        self, documents: Sequence[Document], config: Config, namespace: str = "default", all_objects: bool = True
    ):
        plugins = activate(config)
        self._plugins = {plugin.name: AdmittingPlugin(plugin) for plugin in plugins}
        plugins.loaded = dict(self._plugins)
        inputs = Inputs(documents, namespace, config, plugins)
        self.findings = inputs.findings
        self._all_objects = all_objects
        self._installed = every_plugin(config)
        self._offline = OfflineCluster(config, plugins)
        self._offline.server.webhooks.append(_start_if_pod)
        self._offline.dashboards = _idle_ray
        owned = {kind for plugin in plugins for kind in plugin.declaration.owns}
        self._context_kinds = [kind for kind in context_kinds(plugins) if kind not in owned]
        self._kinds_in_input = {item.kind for item in inputs.context}
        for item in inputs.context:
            self._offline.server.put(item.obj)
        self._assume_input(complete=True)
        # Clusters first, since a job may select one.
        ordered = sorted(inputs.workloads, key=lambda item: item.kind is not kinds.RAY_CLUSTER)
        self.outcomes = [self._plan_workload(item) for item in ordered]
        if not ordered and self.would_run:
            self.findings.append(
                Finding("error", "", f"the input has no {', '.join(KIND_NAMES[:-1])} or {KIND_NAMES[-1]}")
            )

    @property
    def would_run(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)

    def _assume_input(self, complete: bool) -> None:
        """Whether a kind of which the input has objects is taken to have no others."""
        for kind in self._context_kinds:
            known = complete and kind in self._kinds_in_input
            self._offline.store.set_unavailable(kind, "", "" if known else "not in the input")

    def _plan_workload(self, item: Item) -> Outcome:
        offline = self._offline
        obj, meta = over_the_wire(item.obj), item.obj["metadata"]
        outcome = Outcome(f"{obj['kind']} {meta['namespace']}/{meta['name']}")
        key = Key(obj["kind"], meta["namespace"], meta["name"])
        first_shown = len(offline.server.objects)
        parent = KINDS[key.kind].parent
        preview = parent.preview(offline.world(key), obj) if parent else None
        if preview:
            obj = preview.child
            key = Key(obj["kind"], meta["namespace"], obj["metadata"]["name"])
            outcome.notes += preview.notes
        else:
            first_shown += 1  # the workload itself is the user's, not the operator's
        if (manager := obj["spec"].get("managedBy")) not in names.MANAGED_HERE:
            outcome.notes.append(f"It is managed by {manager}, so rayop leaves it alone.")
            return outcome
        if obj["spec"].pop("suspend", False):
            outcome.notes.append("It is suspended. This is what happens once it is resumed.")
        offline.events.clear()
        for plugin in self._plugins.values():
            plugin.held = None
        offline.server.put(obj)
        errors = self._run_passes(key)
        subject = Subject(offline.world(key), offline.server.objects[address(obj)])
        gang = plugin_calls.submit(subject.chain)
        self._describe(outcome, subject, gang)
        outcome.objects = [_as_sent(made) for made in list(offline.server.objects.values())[first_shown:]]
        if preview:
            outcome.objects += map(without_secrets, preview.others)
            errors += [("error", text, "") for text in preview.errors]
            if preview.describe_gang:
                outcome.notes.append(preview.describe_gang(gang.workload))
        for level, text, advice in dict.fromkeys([*errors, *self._problems(subject, gang, outcome)]):
            self.findings.append(Finding(level, item.document.where(), f"{outcome.title}: {text}", advice))
        self.findings += label_mistakes(item, subject.chain.names, self._installed)
        return outcome

    def _run_passes(self, key: Key) -> list[tuple[Level, str, str]]:
        """Run passes until the workload has all its objects. Return the errors that kept it from that."""
        offline = self._offline
        first_made, preflight_sent = len(offline.transport.created), False
        for _ in range(MAX_PASSES):
            writes = offline.transport.writes
            request = offline.reconcile(key).polls.get(JOB_POLL)
            if isinstance(request, JobRequest) and request.action == "preflight" and not preflight_sent:
                offline.polls.send()
                preflight_sent = True
            elif offline.transport.writes == writes or self._has_sample(offline.transport.created[first_made:]):
                failures = offline.world(key).failures
                return [("error", failure.message, "Rename one of the workloads.") for failure in failures]
        return [("error", f"its objects are still changing after {MAX_PASSES} passes: a plugin never settles", "")]

    def _has_sample(self, made: list[Obj]) -> bool:
        return not self._all_objects and sum(obj["kind"] == "Pod" for obj in made) > MAX_SAMPLE_PODS

    def _describe(self, outcome: Outcome, subject: Subject, gang: Gang) -> None:
        job = subject.job
        outcome.plugins, outcome.queue = gang.chain.names, gang.queue
        outcome.members, outcome.total = gang.workload.members, gang.workload.requests
        spec = dig(subject.obj, "spec.rayClusterSpec", {}) if job else subject.obj["spec"]
        written = {group["groupName"]: group.get("template") for group in spec.get("workerGroupSpecs", ())}
        written[names.HEAD_GROUP] = dig(spec, "headGroupSpec.template")
        written[names.SUBMITTER_GROUP] = dig(subject.obj, "spec.submitterPodTemplate")
        outcome.sizings = [
            _sizing(pod_set, dig(written.get(pod_set.name), "spec", {})) for pod_set in gang.workload.pod_sets
        ]
        for plugin in filter(None, map(self._plugins.get, gang.chain.names)):
            outcome.scheduler_objects += map(_as_sent, subject.plugin_objects(plugin))
        outcome.notes += planned_behaviour(subject, gang)
        if job and job.own:
            outcome.notes.append(describe_notice(gang.workload))
        if job and job.shared:
            absent = "" if job.cluster else " That is not in the input, so the submitter Job is not shown."
            outcome.notes.append(f"It runs on the existing RayCluster {job.cluster_name}.{absent}")

    def _problems(self, subject: Subject, gang: Gang, outcome: Outcome) -> Iterator[tuple[Level, str, str]]:
        if subject.job and subject.job.state in (State.FAILED, State.INVALID):
            yield "error", subject.job.stored.message, ""
        elif not gang.proceeds:
            yield "error", gang.reason, ""
        elif subject.cluster:
            gang, blocker = reconcile_pods(subject.cluster, gang, HeadRule())
            if blocker := blocker or ("" if gang.proceeds else gang.reason):
                yield "error", blocker, ""
        for pod_set in gang.workload.pod_sets:
            for refusal in refusals(pod_set.template, made_by_job=pod_set.role == "submitter"):
                yield "error", f"the API server refuses the pods of {pod_set.name}: {refusal}", ""
        yield from (("warning", text, REMOVE_HOOK) for text in stop_hook_warnings(gang.workload))
        for event in self._offline.events:
            if event.warning and event.reason not in REPORTED_OTHERWISE:
                yield "warning", event.message, ""
        for name, plugin in self._plugins.items():
            if plugin.held and _awaits_scheduler(plugin.held):
                outcome.notes.append(f"Its pods are made once {name} admits it.")
            elif plugin.held:
                yield "warning", f"{name} holds it: {plugin.held.reason}", "Add what it needs to the input."
        # A queue that the input lacks may well be in the cluster, so only what holds either way is an error.
        self._assume_input(complete=False)
        certain = [wait for _, wait in gang.waits(detailed=True) if wait.hopeless]
        self._assume_input(complete=True)
        yield from (("error", wait.message, wait.advice) for wait in certain)
        for _, wait in gang.waits(detailed=True):
            if isinstance(wait, FailedExplanation):
                yield "error", wait.message, "Check the queues in the input."
            elif wait.hopeless and not certain:
                yield "warning", f"going by the input alone, {wait.message}", wait.advice


def _start_if_pod(obj: Obj) -> Obj:
    return {**obj, "status": RUNNING_POD_STATUS} if obj["kind"] == "Pod" else obj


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
    """Without what the API server adds, and without any secret."""
    sent = over_the_wire({key: value for key, value in obj.items() if key != "status"})
    for key in SERVER_SET_FIELDS:
        sent["metadata"].pop(key, None)
    return without_secrets(sent)
