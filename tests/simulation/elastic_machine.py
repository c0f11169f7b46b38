"""A state machine in which an autoscaled gang grows, shrinks and is preempted, while quota changes and writes fail."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import rayop_volcano
from rayop import REPLICA_NAME_LABEL, Decision, Declaration, Wait, hookimpl
from rayop.kube.kinds import deleting, dig
from rayop.offline import Fault, address
from rayop.testing import group, ray_cluster, ray_job, standins
from simulation.machine import LATE, PICK, label
from support.driver import Driver

MOST_REPLICAS = 4
REQUEUE_SECONDS = 60


class Quota:
    """Allows the group `w` so many replicas."""

    replicas = 1

    @hookimpl
    def declare(self):
        return Declaration(name="quota", api=1, role="admission")

    @hookimpl
    def on_submission(self, workload):
        limits = {
            each.name: self.replicas * each.hosts if each.name == "w" else each.count for each in workload.pod_sets
        }
        return Decision(limits=limits, recheck_after=30)

    @hookimpl
    def explain_wait(self, workload):
        refused = [each.name for each in workload.pod_sets if each.name == "w" and each.declared > each.holding]
        return Wait(message="no quota", refused=refused) if refused else None


def gated(pod):
    return bool(pod["spec"].get("schedulingGates"))


class ElasticMachine(RuleBasedStateMachine):
    @initialize(mode=st.sampled_from(["K8sJobMode", "HTTPMode", None]), hosts=st.integers(1, 2))
    def create(self, mode, hosts):
        self.quota, self.hosts, self.has_room = Quota(), hosts, True
        self.driver = driver = Driver(rayop_volcano, self.quota)
        self.op, self.server, self.ray = driver.op, driver.server, driver.ray
        driver.after_pass, driver.chores["start_pods"] = self.promises_hold, self.start_whole_gangs
        timers = {"rayop.io/fall-back-after-seconds": "10", "rayop.io/requeue-after-seconds": str(REQUEUE_SECONDS)}
        groups = [group("w", 1, maxReplicas=MOST_REPLICAS, numOfHosts=hosts), group("other", 0)]
        workload = ray_cluster("x", groups=groups, annotations=timers, enableInTreeAutoscaling=True)
        if mode:
            workload = ray_job("x", mode=mode, annotations=timers, rayClusterSpec=workload["spec"])
        self.address = address(self.server.put(workload))
        self.most_allowed = 1
        self.rounds_pass(20)

    @rule(rounds=st.integers(1, 6), late=LATE)
    def rounds_pass(self, rounds, late=()):
        self.driver.run(rounds, () if self.has_room else ["start_pods"], late)

    @rule(fault=st.sampled_from(Fault), at=st.integers(0, 3))
    def a_write_goes_wrong(self, fault, at):
        self.driver.break_write(fault, at)
        self.driver.operator_passes()

    @rule()
    def operator_restarts(self):
        self.op.restart()

    @rule(seconds=st.sampled_from([10, 40]))
    def time_passes(self, seconds):
        self.driver.advance(seconds)
        self.rounds_pass(2)

    @rule(replicas=st.integers(1, MOST_REPLICAS))
    def quota_changes(self, replicas):
        self.quota.replicas, self.most_allowed = replicas, max(self.most_allowed, replicas)

    @rule(has_room=st.booleans())
    def nodes_fill_or_empty(self, has_room):
        self.has_room = has_room

    @rule(replicas=st.integers(1, MOST_REPLICAS))
    def ray_scales(self, replicas):
        """It keeps within maxReplicas, and withdraws gated pods first."""
        for cluster in self.server.all("RayCluster"):
            first, other = cluster["spec"]["workerGroupSpecs"]
            replicas = min(replicas, first["maxReplicas"])
            pods = sorted(self.workers(), key=lambda pod: (gated(pod), label(pod, REPLICA_NAME_LABEL) or ""))
            going = [pod["metadata"]["name"] for pod in pods[replicas * self.hosts :]]
            first = first | {"replicas": replicas, "scaleStrategy": {"workersToDelete": going}}
            self.server.patch(address(cluster), {"spec": {"workerGroupSpecs": [first, other]}})
        self.rounds_pass(2)

    @rule(pick=PICK, has_room=st.booleans())
    def a_pod_is_preempted(self, pick, has_room):
        """It takes a few seconds to stop, in which the operator runs and its writes succeed."""
        pods = [pod for pod in self.ray_pods() if pod["spec"].get("nodeName")]
        if not pods:
            return
        pod, self.has_room = pods[-1 - pick % len(pods)], has_room
        self.driver.preempt(pod)
        self.op.transport.faults.clear()
        for _ in range(4):
            self.driver.advance(2)
            self.driver.operator_passes()

    def start_whole_gangs(self):
        """As Volcano does, it places no pod while the gang lacks one."""
        members = sum(not gated(pod) for pod in self.ray_pods())
        if all(members >= gang["spec"]["minMember"] for gang in self.server.all("PodGroup")):
            standins.start_pods(self.server)

    def ray_pods(self):
        return [pod for pod in self.server.all("Pod") if label(pod, "ray.io/node-type") and not deleting(pod)]

    def workers(self):
        return [pod for pod in self.ray_pods() if label(pod, "ray.io/group") == "w"]

    @invariant()
    def promises_hold(self):
        assert not dig(self.server.objects[self.address], "status.failed"), "preemption was counted as a failure"
        assert max(self.ray.runs.values(), default=0) <= 1, "an attempt was submitted twice"
        let_through = [pod for pod in self.workers() if not gated(pod)]
        assert len(let_through) <= self.most_allowed * self.hosts, "more workers run than quota ever allowed"
        assert not self.ray_pods() or self.server.all("PodGroup"), "a pod has no gang"
        for cluster in self.server.all("RayCluster"):
            if cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"] != MOST_REPLICAS:
                record = cluster["metadata"]["annotations"]["rayop.io/attempt"]
                assert f'"maxReplicas":{MOST_REPLICAS}' in record, "the user's maxReplicas is lost"

    def teardown(self):
        if not hasattr(self, "op"):
            return
        self.op.transport.faults.clear()
        self.settle()
        placed = Counter(label(pod, "ray.io/group") for pod in self.ray_pods() if pod["spec"].get("nodeName"))
        whole = placed["headgroup"] and placed["w"] >= self.hosts
        assert whole or not placed, "a broken gang sits on its nodes"
        gated_by_replica = {(label(pod, REPLICA_NAME_LABEL), gated(pod)) for pod in self.workers()}
        assert self.hosts == 1 or len(gated_by_replica) == len(dict(gated_by_replica)), "half a replica is let through"

        self.has_room = True
        self.quota_changes(MOST_REPLICAS)
        self.settle()
        [cluster] = self.server.all("RayCluster")
        first = cluster["spec"]["workerGroupSpecs"][0]
        assert first["maxReplicas"] == MOST_REPLICAS, "the user's maxReplicas does not come back"
        running = [pod for pod in self.workers() if dig(pod, "status.phase") == "Running"]
        assert len(running) >= first["replicas"] * self.hosts, "it does not get what it wants"
        assert dig(cluster, "status.state") == "ready", "it does not run"

    def settle(self):
        for _ in range(4):
            self.driver.advance(400)
            self.rounds_pass(8)
