"""A Hypothesis state machine over the operator's decisions, with the promises as its invariants."""

import copy
from collections import defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import rayop_kueue
import rayop_volcano
from rayop import Resources
from rayop.config.settings import Config
from rayop.kube.kinds import condition, controller, deleting, dig
from rayop.offline import address
from rayop.scheduling.plugin import Plugin
from rayop.scheduling.registry import Plugins
from simulation.surroundings import Surroundings, label, phase

CHORES = ("start_pods", "stop_pods", "collect_garbage", "run_jobs", "run_submitters", "admit")
LATE = st.sets(st.sampled_from(["Pod", "Job", "RayCluster", "RayJob", "PodGroup", "Workload"]), max_size=3)
PICK = st.integers(0, 7)
PLUGINS = Plugins.of(Plugin(rayop_volcano), Plugin(rayop_kueue))
POD = {"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}]}}


def cluster_spec(replicas, hosts):
    workers = {"groupName": "w", "replicas": replicas, "numOfHosts": hosts, "template": POD}
    return {"headGroupSpec": {"template": POD}, "workerGroupSpecs": [workers]}


def named(api, kind, name, **fields):
    return {
        "apiVersion": api,
        "kind": kind,
        **fields,
        "metadata": {"name": name, "namespace": "ns", **fields.get("metadata", {})},
    }


def holds(pod):
    return phase(pod) in ("Pending", "Running")


class Machine(RuleBasedStateMachine):
    @initialize(
        mode=st.sampled_from(["K8sJobMode", "HTTPMode", "SidecarMode", None]),
        retries=st.integers(0, 2),
        hosts=st.integers(1, 2),
        queued=st.booleans(),
        ttl=st.sampled_from([0, 100]),
        strangers=st.booleans(),
        head_start=st.sampled_from([0, 6, 12, 25]),
    )
    def create(self, mode, retries, hosts, queued, ttl, strangers, head_start):
        self.world = Surroundings(Config(), PLUGINS)
        self.op, self.mode, self.retries, self.queued = self.world.op, mode, retries, queued
        self.ended, self.attempts, self.interruptions, self.last_state = None, set(), 0, ""
        others = [
            named("scheduling.volcano.sh/v1beta1", "PodGroup", "ray-x-pg", spec={"minMember": 9}),
            named("v1", "Pod", "database", metadata={"labels": {"ray.io/cluster": "x", "ray.io/node-type": "worker"}}),
            *(
                [
                    named("v1", "Service", "x-head-svc", spec={}),
                    named("batch/v1", "Job", "x", status={"conditions": [{"type": "Complete", "status": "True"}]}),
                ]
                if mode
                else []
            ),
        ]
        self.strangers = [copy.deepcopy(self.op.put(obj)) for obj in others if strangers]
        spec = cluster_spec(2, hosts)
        if mode:
            options = {"backoffLimit": retries, "shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": ttl}
            spec = {"submissionMode": mode, "entrypoint": "work", "rayClusterSpec": spec, **options}
        labels = {"kueue.x-k8s.io/queue-name": "team"} if queued else {}
        made = self.op.put(
            named("ray.io/v1", "RayJob" if mode else "RayCluster", "x", metadata={"labels": labels}, spec=spec)
        )
        self.address, self.uid = address(made), made["metadata"]["uid"]
        self.all_goes_well(head_start)

    @property
    def top(self):
        return self.op.objects.get(self.address)

    def edit(self, **spec):
        if self.top:
            self.world.change(self.top, spec=spec)

    @rule(rounds=st.integers(1, 6))
    def nothing_lags(self, rounds):
        self.all_goes_well(rounds)

    def all_goes_well(self, rounds, stalled=None, late=()):
        for _ in range(rounds):
            self.operator_passes(late, 1)
            self.op.ask_ray()
            for chore in (chore for chore in CHORES if chore != stalled):
                getattr(self.world, chore)()

    @rule(rounds=st.integers(2, 6), stalled=st.sampled_from([*CHORES, "stop_pods", "stop_pods"]), late=LATE)
    def something_lags(self, rounds, stalled, late):
        self.all_goes_well(rounds, stalled, late)

    @rule(late=LATE, passes=st.integers(1, 5))
    def operator_passes(self, late, passes):
        for _ in range(passes):
            self.op.deliver(replace=late)
            for key in self.op.workloads():
                self.op.run_pass(key)
                self.promises_hold()

    @rule(fault=st.sampled_from(["refused", "lost", "crash"]), at=st.integers(0, 3), late=LATE)
    def a_write_goes_wrong(self, fault, at, late):
        self.op.deliver(replace=late)
        for key in self.op.workloads()[:1]:
            self.op.run_pass(key, fault, at)

    @rule()
    def operator_restarts(self):
        self.op.restart()

    @rule(up=st.sampled_from([True, True, False]))
    def ray_is_asked(self, up):
        self.world.dashboards_up = up
        self.op.ask_ray()
        self.world.dashboards_up = True

    @rule(chore=st.sampled_from(CHORES))
    def chore(self, chore):
        getattr(self.world, chore)()

    @rule(seconds=st.sampled_from([1, 40, 200]))
    def time_passes(self, seconds):
        self.op.now += seconds

    @rule(suspend=st.booleans())
    def suspend_or_resume(self, suspend):
        self.edit(suspend=suspend)

    @rule()
    def kueue_evicts(self):
        self.world.evict()

    @rule(replicas=st.integers(0, 3), least=st.sampled_from([0, 0, 0, -1]))
    def scale(self, replicas, least):
        """A negative minimum is an invalid edit."""
        for cluster in self.op.all("RayCluster"):
            changes = {"replicas": replicas, "minReplicas": least, "scaleStrategy": {"workersToDelete": ["database"]}}
            self.world.change(
                cluster, spec={"workerGroupSpecs": [{**cluster["spec"]["workerGroupSpecs"][0], **changes}]}
            )

    @rule(valid=st.booleans())
    def edit_the_job(self, valid):
        if self.mode:
            self.edit(runtimeEnvYAML="env_vars: {}" if valid else "- a list")

    @rule(pick=PICK, how=st.sampled_from(["fails", "is deleted", "vanishes", "restarts"]))
    def a_pod_dies(self, pick, how):
        if pods := [pod for pod in self.op.all("Pod") if controller(pod) and holds(pod)]:
            pod = pods[pick % len(pods)]
            if how == "fails":
                self.world.set_pod(pod, "Failed")
            elif how == "is deleted":
                self.world.delete(pod)
            elif how == "vanishes":
                self.op.remove(pod)
            elif phase(pod) == "Running" and pod["spec"].get("restartPolicy") != "Never":
                self.world.set_pod(pod, "Running", restarts=pod["status"]["containerStatuses"][0]["restartCount"] + 1)

    @rule(status=st.sampled_from(["SUCCEEDED", "FAILED"]))
    def the_job_ends(self, status):
        for jobs in self.world.records.values():
            jobs.update({name: status for name, now in jobs.items() if now == "RUNNING"})

    @rule()
    def ray_forgets_the_job(self):
        """Once the operator has stored that Ray had it. Before that, only a new head forgets, and pods die above."""
        if dig(self.top, "status.jobStatus") and self.mode == "HTTPMode":
            self.world.records.clear()

    @rule(kind=st.sampled_from(["RayCluster", "RayCluster", "Job", "Job", "RayJob"]))
    def someone_deletes(self, kind):
        for obj in self.op.all(kind):
            if obj not in self.strangers:
                self.world.delete(obj)

    def gangs(self, kind):
        return [obj for obj in self.op.all(kind) if controller(obj).get("uid") == self.uid]

    def live_pods(self):
        return [pod for pod in self.op.all("Pod") if controller(pod) and holds(pod)]

    @invariant()
    def promises_hold(self):
        status = dig(self.top, "status", {})
        state = status.get("jobDeploymentStatus", "")
        assert max(self.world.runs.values(), default=0) <= 1, "an attempt was submitted twice"
        self.interruptions += state == "Suspending" and self.last_state != state
        self.last_state = state
        if self.top:
            runs = sum(name.startswith("x-") for name, count in self.world.runs.items() if count)
            assert runs <= 1 + self.retries + self.interruptions, "a rerun was not counted"
        clusters = {controller(pod)["uid"] for pod in self.world.ray_pods()}
        assert len(clusters) <= 1, "attempts overlap"
        if self.ended and self.top:
            assert (state, status["succeeded"], status["failed"]) == self.ended, "a terminal state changed"
        elif state in ("Complete", "Failed"):
            self.ended = state, status["succeeded"], status["failed"]
        for stranger in self.strangers:
            assert self.op.objects.get(address(stranger)) == stranger, "a stranger's object was touched"
        if self.top and not deleting(self.top) and (pods := self.live_pods()):
            groups = {group["metadata"]["name"] for group in self.gangs("PodGroup")}
            assert {pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in pods} <= groups, (
                "a pod has no gang"
            )
            charged = [
                wl for wl in self.gangs("Workload") if dig(wl, "status.admission") and not condition(wl, "Finished")
            ]
            assert charged or not self.queued, "a pod runs on no quota"

    def teardown(self):
        """When the faults stop, it settles, and the gang is exactly what runs."""
        if not hasattr(self, "world"):
            return
        self.promises_hold()
        for _ in range(40):
            self.op.now += 400
            before = (self.op.writes, dict(self.op.objects))
            self.all_goes_well(3)
            if before == (self.op.writes, self.op.objects):
                break
        else:
            raise AssertionError("it never stops writing")
        state = dig(self.top, "status.jobDeploymentStatus")
        assert state not in ("Suspending", "Retrying") and not (self.top and deleting(self.top)), "it is stuck"
        pods, groups = self.live_pods(), self.gangs("PodGroup")
        if not pods:
            held = [
                wl for wl in self.gangs("Workload") if dig(wl, "status.admission") and not condition(wl, "Finished")
            ]
            assert not groups and not held, "quota is held with no pod"
        elif not self._invalid():
            assert state != "Initializing", "it is stuck"
            self._gang_is_exact(pods, groups[0]["spec"])

    def _invalid(self):
        edited = [
            cluster["spec"]["workerGroupSpecs"][0].get("minReplicas", 0) < 0 for cluster in self.op.all("RayCluster")
        ]
        return any(edited) or dig(self.top, "spec.runtimeEnvYAML") == "- a list"

    def _gang_is_exact(self, pods, spec):
        members = defaultdict(int)
        for pod in pods:
            if group := label(pod, "ray.io/group"):
                members[group] += 1
        assert (spec["minMember"], spec["minTaskMember"]) == (sum(members.values()), members), (
            "the gang is not what runs"
        )
        submitters = (len(pods) - spec["minMember"]) + (self.mode == "SidecarMode")
        each, submitter = Resources({"cpu": 1, "memory": "1Gi"}), Resources({"cpu": "500m", "memory": "200Mi"})
        assert Resources(spec["minResources"]) == each * spec["minMember"] + submitter * submitters, (
            "the gang is not what runs"
        )
