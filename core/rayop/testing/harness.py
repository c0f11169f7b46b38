"""Runs the operator with a plugin and no cluster. Every action returns once all has come to rest."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from rayop.api import kinds
from rayop.cache.pod import Pod
from rayop.config.settings import Config
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Kind, Obj, condition, dig, version
from rayop.offline import OfflineCluster, address, merge
from rayop.plugin.lines import Claim
from rayop.plugin.registry import Plugins
from rayop.reconcile.plan import Plan
from rayop.testing import standins
from rayop.testing.audit import Audited

MOST_ROUNDS = 200


def _section(config: Config, plugin: Any) -> Mapping[str, Any] | None:
    return config.plugins.get(plugin.declare().name) if config.plugins else None


def _is_submitter(pod: Obj) -> bool:
    """One that is kept only for its log is the RayJob's own, and no longer counts."""
    is_kept = any(owner["kind"] == kinds.RAY_JOB.name for owner in dig(pod, "metadata.ownerReferences", ()))
    return kinds.SUBMITTER_POD.selects(pod) and not is_kept


class Harness:
    """`plugins` are modules, or any objects with hooks. Edit and admission plugins all run, in this order. The first
    placement plugin is the default.

    `settings` is the first plugin's section of the config file, and `config` the rest of that file, in which the
    other plugins' sections stand under `plugins`. `scheduler` is called between passes, to do what the real one would.
    Unless `strict` is false, a plugin that fails or breaks a rule of the hooks raises AssertionError, where the
    operator would hold the workload."""

    _delays = False

    def __init__(
        self,
        *plugins: object,
        settings: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        scheduler: Callable[[Harness], None] | None = None,
        strict: bool = True,
    ) -> None:
        parsed = Config.model_validate(config or {})
        sections = [_section(parsed, plugin) for plugin in plugins]
        if settings is not None:
            sections[:1] = [settings]
        loaded = [Audited(plugin, section) for plugin, section in zip(plugins, sections, strict=False)]
        for plugin in loaded:
            plugin.strict = strict
            for warning in plugin.warnings:
                warnings.warn(warning, stacklevel=2)
        self.plugins, self.scheduler, self._strict = Plugins.of(*loaded), scheduler, strict
        self.starts_pods = True
        """Set it false, and new pods stay Pending."""
        self.removes_pods = True
        """Set it false, and deleted pods stay Terminating."""
        self._cluster = OfflineCluster(parsed, self.plugins, self._delays)
        self._server = self._cluster.server
        self.created: list[Obj] = []
        """All that the operator has made, in order, as it was made."""
        self._ray = standins.Ray(self._server)
        self._submitters = standins.Submitters(self._server, self._ray)
        self._cluster.dashboards = self._ray.respond
        self._withheld: set[str] = set()
        self._settling = self._overlapping = False

    @property
    def now(self) -> float:
        return self._cluster.now

    def add(self, *objects: Mapping[str, Any]) -> None:
        """Create objects of any kind, as `kubectl apply` would."""
        for obj in objects:
            self._server.put(obj)
        self.settle()

    def restart(self, *objects: Mapping[str, Any]) -> None:
        """Stop the operator, create `objects` a second apart, and start a new one that knows only what it lists.

        As in a real burst, its passes overlap and are not in order: all decide before any of their writes lands."""
        for obj in objects:
            self._server.put(obj)
            self._cluster.runtime.advance(1)
        self._cluster.restart()
        self._overlapping = True
        try:
            self.settle()
        finally:
            self._overlapping = False

    def patch(self, obj: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        """A merge patch of the object as it now is, status included."""
        current = self._server.objects[address(obj)]
        if (changed := merge(current, dict(changes))) != current:
            self.add(changed)

    def delete(self, obj: Mapping[str, Any]) -> None:
        self._server.delete(address(obj))
        self.settle()

    def finish(self, status: str = "SUCCEEDED", job: str = "job") -> None:
        """End a RayJob's run in Ray: `SUCCEEDED`, `FAILED` or `STOPPED`."""
        obj = self.one("RayJob", job)
        session = self._ray.session_of(obj["metadata"]["namespace"], dig(obj, "status.rayClusterName", ""))
        if session is None or (job_id := dig(obj, "status.jobId")) not in session.jobs:
            raise AssertionError(f"RayJob {obj['metadata']['name']} is not running in Ray: {obj.get('status')}")
        self._ray.finish(session, job_id, status)
        self._submitters.run()
        self.settle()

    def refuse(self, pod: Mapping[str, Any], message: str, reason: str = "Unschedulable") -> None:
        """Say of a Pending pod what a scheduler would."""
        said = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        self.patch(pod, {"status": {"conditions": [said]}})

    def preempt(self, pod: Mapping[str, Any]) -> None:
        """Take a pod as a scheduler does: give it the condition `DisruptionTarget`, then delete it."""
        conditions = dig(self._server.objects[address(pod)], "status.conditions", ())
        said = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        self.patch(pod, {"status": {"conditions": [*conditions, {**said, "lastTransitionTime": timestamp(self.now)}]}})
        self.delete(pod)

    def withhold(self, kind: Kind, why: str) -> None:
        """Make a kind impossible to list, as if its CRD were missing. An empty `why` brings it back."""
        self._cluster.store.set_unavailable(kind, "", why, absent=bool(why))
        self._withheld |= {why} - {""}
        self.settle()

    def advance(self, seconds: float) -> None:
        """Move the clock, which otherwise stands still."""
        self._cluster.runtime.advance(seconds)
        self.settle()

    def all(self, kind: Kind | str) -> list[Obj]:
        """By Kind, or by a kind's name such as `Pod`. Oldest first."""
        return self._server.all(kind)

    def one(self, kind: Kind | str, name: str = "") -> Obj:
        """The only object of this kind, or the only one with this name."""
        found = [obj for obj in self.all(kind) if name in ("", obj["metadata"]["name"])]
        if len(found) != 1:
            raise AssertionError(f"there are {len(found)} of {getattr(kind, 'name', kind)} {name}".rstrip())
        return found[0]

    def pods(self, pod_set: str = "") -> list[Obj]:
        """The workloads' pods, or those of `headgroup`, of `submittergroup` or of a worker group."""
        ours = (pod for pod in self.all("Pod") if kinds.POD.selects(pod) or _is_submitter(pod))
        return [pod for pod in ours if pod_set in ("", Pod.of(pod).group)]

    def state(self, name: str = "job") -> str:
        """A RayJob's `jobDeploymentStatus`, or a RayCluster's `state`."""
        workload = self._workload(name)
        return str(dig(workload, "status.jobDeploymentStatus") or dig(workload, "status.state", ""))

    def message(self, name: str = "job") -> str:
        """What the user sees: a RayJob's `status.message`, or why a RayCluster waits."""
        workload = self._workload(name)
        return str(dig(workload, "status.message") or condition(workload, "Waiting").get("message", ""))

    def events(self, reason: str = "") -> list[str]:
        """The messages of the operator's events so far."""
        return [event.message for event in self._cluster.events if reason in ("", event.reason)]

    def claims(self) -> list[Claim]:
        """Who holds or waits for what the plugins share out: line by line, and in each line's order."""
        lines = (line for plugin in self.plugins.admissions for line in self._cluster.lines.claims(plugin).values())
        return [claim for line in lines for claim in line]

    def settle(self) -> None:
        """Let the operator and the stand-ins work until nothing changes. Call it after setting a switch."""
        if self._settling:  # the scheduler is acting, between two passes
            return
        self._settling = True
        try:
            self._cluster.doubt_all()  # a test may have changed its plugin, and with it whose turn it is
            for _ in range(MOST_ROUNDS):
                before = self._server.version
                self._round()
                requeued = self._cluster.take_requeued()
                for gone in sorted(set(requeued).difference(self._cluster.workloads())):
                    self._cluster.reconcile(gone)  # its last pass takes it out of any line
                if self._server.version == before and not requeued:
                    return
            changed = (obj for obj in self._server.objects.values() if version(obj) > before)
            changing = sorted(f"{obj['kind']} {obj['metadata']['name']}" for obj in changed)
            raise AssertionError(f"it never comes to rest: {', '.join(changing) or 'a reply'} keeps changing")
        finally:
            self._settling = False

    def _workload(self, name: str) -> Obj:
        is_job = any(job["metadata"]["name"] == name for job in self.all("RayJob"))
        return self.one("RayJob" if is_job else "RayCluster", name)

    def _round(self) -> None:
        keys = self._cluster.workloads()  # all, since a test may change its plugin, and that requeues nothing
        if self._overlapping:
            plans = self._cluster.reconcile_together(keys[::-1])
        else:
            plans = [self._cluster.reconcile(key) for key in keys]
        for plan in plans:
            self._check(plan)
        self.created += self._cluster.transport.created
        self._cluster.transport.created.clear()
        self._submitters.run()
        self._cluster.polls.send(early=True)
        self._cluster.calls.send()
        self._cluster.deliveries.send()
        if self._strict and self._cluster.observer_errors:
            raise AssertionError(self._cluster.observer_errors.pop())
        if self.scheduler:
            self.scheduler(self)
        standins.collect_garbage(self._server)
        standins.run_jobs(self._server)
        if self.starts_pods:
            standins.start_pods(self._server)
        if self.removes_pods:
            standins.remove_pods(self._server)

    def _check(self, plan: Plan) -> None:
        for event in plan.events:
            expected = any(why in event.message for why in self._withheld)
            if self._strict and event.reason == "BatchSchedulerFailed" and not expected:
                raise AssertionError(event.message)
