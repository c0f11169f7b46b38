"""Runs the operator's own decisions with a plugin and no cluster. Every action returns once all has come to rest."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Mapping
from typing import Any

from rayop.api import kinds
from rayop.cache.pod import Pod
from rayop.config.settings import Config
from rayop.controllers import decide
from rayop.controllers.job.polls import JOB_POLL, JobRequest
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key, Kind, Obj, condition, dig
from rayop.offline import OfflineCluster, address, merge
from rayop.reconcile.plan import Call, Plan, Write
from rayop.reconcile.world import Memo
from rayop.scheduling.answers import Reply
from rayop.scheduling.registry import Plugins
from rayop.testing import standins
from rayop.testing.audit import Audited

MOST_ROUNDS = 200


class Harness:
    """`plugins` are modules, or any objects with hooks. The first placement plugin is the default.

    `settings` is the first plugin's section of the config file, and `config` the rest of that file. `scheduler` is
    called between passes, to do what the real one would. Unless `strict` is false, a plugin that fails or breaks a
    rule of the hooks raises AssertionError, where the operator would hold the workload."""

    def __init__(
        self,
        *plugins: object,
        settings: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        scheduler: Callable[[Harness], None] | None = None,
        strict: bool = True,
    ) -> None:
        loaded = [Audited(plugin, None if number else settings) for number, plugin in enumerate(plugins)]
        for plugin in loaded:
            plugin.strict = strict
        self.plugins, self.scheduler, self._strict = Plugins.of(*loaded), scheduler, strict
        self.starts_pods = True
        """Set it false, and new pods stay Pending."""
        self.removes_pods = True
        """Set it false, and deleted pods stay Terminating."""
        self.created: list[Obj] = []
        """All that the operator has made, in order, as it was made."""
        self._cluster = OfflineCluster(Config.model_validate(config or {}), self.plugins)
        self._ray = standins.Ray(self._cluster)
        self._calls: dict[tuple[Key, str], tuple[Call, float]] = {}
        self._withheld: set[str] = set()
        self._memos: dict[Key, Memo] = {}
        self._settling = False

    @property
    def now(self) -> float:
        return self._cluster.now

    def add(self, *objects: Mapping[str, Any]) -> None:
        """Create objects of any kind, as `kubectl apply` would."""
        for obj in objects:
            self._cluster.put(obj)
        self.settle()

    def patch(self, obj: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        """A merge patch of the object as it now is, status included."""
        current = self._cluster.objects[address(obj)]
        if (changed := merge(current, dict(changes))) != current:
            self.add(changed)

    def delete(self, obj: Mapping[str, Any]) -> None:
        standins.delete(self._cluster, self._cluster.objects[address(obj)])
        self.settle()

    def finish(self, status: str = "SUCCEEDED", job: str = "job") -> None:
        """End a RayJob's run in Ray: `SUCCEEDED`, `FAILED` or `STOPPED`."""
        self._ray.finish(self.one("RayJob", job), status)
        self.settle()

    def refuse(self, pod: Mapping[str, Any], message: str, reason: str = "Unschedulable") -> None:
        """Say of a Pending pod what a scheduler would."""
        said = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        self.patch(pod, {"status": {"conditions": [said]}})

    def withhold(self, kind: Kind, why: str) -> None:
        """Make a kind impossible to list, as if its CRD were missing. An empty `why` brings it back."""
        self._cluster.store.set_unavailable(kind, "", why)
        self._withheld |= {why} - {""}
        self.settle()

    def advance(self, seconds: float) -> None:
        """Move the clock, which otherwise stands still."""
        self._cluster.now += seconds
        self.settle()

    def all(self, kind: Kind | str) -> list[Obj]:
        """By Kind, or by a kind's name such as `Pod`. Oldest first."""
        return self._cluster.all(kind)

    def one(self, kind: Kind | str, name: str = "") -> Obj:
        """The only object of this kind, or the only one with this name."""
        found = [obj for obj in self.all(kind) if name in ("", obj["metadata"]["name"])]
        if len(found) != 1:
            raise AssertionError(f"there are {len(found)} of {getattr(kind, 'name', kind)} {name}".rstrip())
        return found[0]

    def pods(self, pod_set: str = "") -> list[Obj]:
        """The workloads' pods, or those of `headgroup`, of `submittergroup` or of a worker group."""
        ours = (pod for pod in self.all("Pod") if kinds.POD.selects(pod) or kinds.SUBMITTER_POD.selects(pod))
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

    def settle(self) -> None:
        """Let the operator and the stand-ins work until nothing changes. Call it after setting a switch."""
        if self._settling:  # the scheduler is acting, between two passes
            return
        self._settling = True
        try:
            for _ in range(MOST_ROUNDS):
                before = self._snapshot()
                self._round()
                if (after := self._snapshot()) == before:
                    return
            changing = sorted({" ".join(at[1::2]) for at, _ in after[0].items() ^ before[0].items()})
            raise AssertionError(f"it never comes to rest: {', '.join(changing) or 'a reply'} keeps changing")
        finally:
            self._settling = False

    def _workload(self, name: str) -> Obj:
        is_job = any(job["metadata"]["name"] == name for job in self.all("RayJob"))
        return self.one("RayJob" if is_job else "RayCluster", name)

    def _snapshot(self) -> tuple[dict[tuple[str, str, str, str], str], object]:
        cluster = self._cluster
        versions = {at: obj["metadata"]["resourceVersion"] for at, obj in cluster.objects.items()}
        return versions, (dict(cluster.answers), dict(cluster.replies))

    def _round(self) -> None:
        for at in [at for at in self._cluster.objects if at[0] == kinds.RAY_JOB.api_version]:
            self._pass(Key(*at[1:]))
        if self.scheduler:
            self.scheduler(self)
        standins.collect_garbage(self._cluster)
        standins.run_jobs(self._cluster)
        if self.starts_pods:
            standins.start_pods(self._cluster)
        if self.removes_pods:
            standins.remove_pods(self._cluster)

    def _pass(self, key: Key) -> None:
        cluster = self._cluster
        world = cluster.world(key)
        world.remembered, self._memos[key] = self._memos.get(key, {}), world.kept
        plan = decide(world, *key)
        cluster.events += [event for event in dict.fromkeys(plan.events) if event not in cluster.events]
        for event in plan.events:
            expected = any(why in event.message for why in self._withheld)
            if self._strict and event.reason == "BatchSchedulerFailed" and not expected:
                raise AssertionError(event.message)
        if isinstance(request := plan.polls.get(JOB_POLL), JobRequest):
            job = cluster.objects[(kinds.RAY_JOB.api_version, *key)]
            cluster.answers[key] = self._ray.answer(job, request)
        else:
            cluster.answers.pop(key, None)
        if not plan.recording:
            self._call(key, plan)
        for stage in plan.stages:
            if not all([self._write(write) for write in stage]):  # noqa: C419 - a failure stops only later stages
                break
        for write in plan.independent:
            self._write(write)

    def _write(self, write: Write) -> bool:
        try:
            self._cluster.apply(write)
        except ApiError:  # a conflict with an earlier write of this pass; the next pass decides again
            return False
        if write.verb == "create" and not write.may_exist:
            self.created.append(write.body)
        return True

    def _call(self, key: Key, plan: Plan) -> None:
        """As in the operator: at once when the request changes, and later again after a failure or on a recheck."""
        old, replies = self._cluster.replies.get(key, {}), {}
        for name, call in plan.calls.items():
            last, due = self._calls.get((key, name), (None, 0))
            if name in old and call == last and self.now < due:
                replies[name] = old[name]
                continue
            try:
                reply = Reply(request=call.request, value=asyncio.run(self.plugins[name].call_scheduler(call.request)))
            except Exception as error:
                reply = Reply(request=call.request, error=f"{type(error).__name__}: {error}")
            replies[name] = reply
            self._calls[key, name] = call, self.now + (1 if reply.error else call.every or math.inf)
        self._cluster.replies[key] = replies
