"""A Hypothesis state machine over an offline operator, with the promises as its invariants."""

import copy
from collections import Counter, defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import rayop_kueue
import rayop_volcano
from rayop import Resources
from rayop.cache.pod import main_container
from rayop.kube.kinds import condition, controller, deleting, dig
from rayop.offline import Fault, address
from rayop.testing import standins
from rayop.testing.standins.kubelet import phase, stopped
from simulation.audit import Audit
from support import kueue
from support.done import done_jobs
from support.driver import Driver

CHORES = list(Driver().chores)
LATE = st.sets(st.sampled_from(["Pod", "Job", "RayCluster", "RayJob", "PodGroup", "Workload"]), max_size=3)
PICK = st.integers(0, 7)
LIKE_A_WORKER = {"ray.io/cluster": "x", "ray.io/node-type": "worker"}
POD = {"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}]}}
PROXY = {"name": "proxy", "resources": {"requests": {"cpu": "250m"}}}


def inject_proxy(obj):
    """As a service mesh does, before the pod's own containers."""
    if obj["kind"] != "Pod":
        return obj
    return obj | {"spec": obj["spec"] | {"containers": [PROXY, *obj["spec"]["containers"]]}}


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


def label(obj, key):
    return dig(obj, "metadata.labels", {}).get(key)


def uid(obj):
    return obj["metadata"]["uid"]


def holds(pod):
    return phase(pod) in ("Pending", "Running") and not stopped(pod)


class Machine(RuleBasedStateMachine):
    @initialize(
        mode=st.sampled_from(["K8sJobMode", "HTTPMode", "SidecarMode", None]),
        retries=st.integers(0, 2),
        hosts=st.integers(1, 2),
        queued=st.booleans(),
        ttl=st.sampled_from([0, 100]),
        strangers=st.booleans(),
        meshed=st.booleans(),
        head_start=st.sampled_from([0, 6, 12, 25]),
    )
    def create(self, mode, retries, hosts, queued, ttl, strangers, meshed, head_start):
        self.driver = driver = Driver(rayop_volcano, rayop_kueue)
        self.op, self.server, self.ray = driver.op, driver.server, driver.ray
        driver.chores["stop_pods"], driver.after_pass = self.remove_pods, self.promises_hold
        self.mode, self.retries, self.queued, self.meshed = mode, retries, queued, meshed
        self.family = set()
        """The UIDs of the workload and of all that has descended from it."""
        self.stranded = set()
        """The UIDs of the pods that never go."""
        self.results = {}
        """How each job id ended in Ray."""
        self.server.watchers.append(self._note_descendant)
        if meshed:
            self.server.webhooks.append(inject_proxy)
        others = [
            named("scheduling.volcano.sh/v1beta1", "PodGroup", "ray-x-pg", spec={"minMember": 9}),
            named("v1", "Pod", "database", metadata={"labels": LIKE_A_WORKER}, status={"phase": "Running"}),
            *(
                [
                    named("v1", "Service", "x-head-svc", spec={}),
                    named("batch/v1", "Job", "x", status={"conditions": [{"type": "Complete", "status": "True"}]}),
                ]
                if mode
                else []
            ),
        ]
        self.strangers = [copy.deepcopy(self.server.put(obj)) for obj in others if strangers]
        self.tries_of_taken_names = 0
        self.server.webhooks.append(self._count_try_of_taken_name)
        spec = cluster_spec(2, hosts)
        if mode:
            options = {"backoffLimit": retries, "shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": ttl}
            spec = {"submissionMode": mode, "entrypoint": "work", "rayClusterSpec": spec, **options}
        labels = {"kueue.x-k8s.io/queue-name": "team"} if queued else {}
        self.manifest = named("ray.io/v1", "RayJob" if mode else "RayCluster", "x", metadata={"labels": labels})
        self.manifest["spec"] = spec
        self._make()
        self.all_goes_well(head_start)

    def _make(self):
        made = self.server.put(self.manifest)
        self.address, self.uid, self.family = address(made), uid(made), {uid(made)}
        self.ended, self.interruptions, self.last_state = None, 0, ""
        self.job_ids, self.harmed = set(), False
        self.audit = Audit(self.driver, made, lambda pod, family=self.family: uid(pod) in family)

    def _note_descendant(self, obj, gone):
        if controller(obj).get("uid") in self.family:
            self.family.add(uid(obj))

    @property
    def top(self):
        return self.server.objects.get(self.address)

    def edit(self, **spec):
        if self.top:
            self.server.patch(self.address, {"spec": spec})

    @rule(rounds=st.integers(1, 6))
    def nothing_lags(self, rounds):
        self.all_goes_well(rounds)

    def all_goes_well(self, rounds, stalled=None, late=()):
        self.driver.run(rounds, [stalled], late)

    @rule(rounds=st.integers(2, 6), stalled=st.sampled_from([*CHORES, "stop_pods", "stop_pods"]), late=LATE)
    def something_lags(self, rounds, stalled, late):
        self.all_goes_well(rounds, stalled, late)

    @rule(late=LATE, passes=st.integers(1, 5))
    def operator_passes(self, late, passes):
        self.driver.operator_passes(passes, late)

    @rule(fault=st.sampled_from(Fault), at=st.integers(0, 3), late=LATE)
    def a_write_goes_wrong(self, fault, at, late):
        """If this pass has too few writes, it strikes a later one."""
        self.driver.break_write(fault, at)
        self.operator_passes(late, 1)

    @rule()
    def operator_restarts(self):
        self.op.restart()

    @rule(up=st.sampled_from([True, True, False]))
    def ray_is_asked(self, up):
        self.ray.reachable = up
        self.harmed |= not up
        self.op.polls.send(early=True)
        self.ray.reachable = True

    @rule(chore=st.sampled_from(CHORES))
    def chore(self, chore):
        self.driver.chores[chore]()

    @rule(seconds=st.sampled_from([1, 40, 200]))
    def time_passes(self, seconds):
        self.driver.advance(seconds)

    @rule(suspend=st.booleans())
    def suspend_or_resume(self, suspend):
        self.edit(suspend=suspend)

    @rule()
    def kueue_evicts(self):
        kueue.evict(self.driver)

    @rule(replicas=st.integers(0, 3), least=st.sampled_from([0, 0, 0, -1]))
    def scale(self, replicas, least):
        """A negative minimum is an invalid edit."""
        for cluster in self.server.all("RayCluster"):
            changes = {"replicas": replicas, "minReplicas": least, "scaleStrategy": {"workersToDelete": ["database"]}}
            workers = cluster["spec"]["workerGroupSpecs"][0] | changes
            self.server.patch(address(cluster), {"spec": {"workerGroupSpecs": [workers]}})

    @rule(valid=st.booleans())
    def edit_the_job(self, valid):
        if self.mode:
            self.edit(runtimeEnvYAML="env_vars: {}" if valid else "- a list")

    @rule(pick=PICK, how=st.sampled_from(["fails", "is deleted", "vanishes", "restarts"]))
    def a_pod_dies(self, pick, how):
        if pods := self.live_pods():
            pod, self.harmed = pods[pick % len(pods)], True
            if how == "fails":
                standins.set_pod(self.server, pod, "Failed")
            elif how == "is deleted":
                self.server.delete(address(pod))
            elif how == "vanishes":
                self._stop(pod)
            elif phase(pod) == "Running" and pod["spec"].get("restartPolicy") != "Never":
                self._restart(pod, main_container(pod["spec"])["name"])

    @rule(pick=PICK)
    def a_proxy_restarts(self, pick):
        running = [pod for pod in self.live_pods() if phase(pod) == "Running"]
        if running and self.meshed:
            self._restart(running[pick % len(running)], PROXY["name"])

    def _restart(self, pod, container):
        statuses = [
            status | {"restartCount": status["restartCount"] + (status["name"] == container)}
            for status in pod["status"]["containerStatuses"]
        ]
        self.server.patch(address(pod), {"status": {"containerStatuses": statuses}})

    @rule(pick=PICK)
    def a_node_is_cut_off(self, pick):
        """Its pod is evicted, and runs on with no kubelet to end it."""
        if pods := self.live_pods():
            pod, self.harmed = pods[pick % len(pods)], True
            self.stranded.add(uid(pod))
            self.server.delete(address(pod))

    def remove_pods(self):
        for pod in filter(deleting, self.server.all("Pod")):
            if uid(pod) not in self.stranded:
                self._stop(pod)

    def _stop(self, pod):
        """The end of its grace period, or a forced deletion. Only a finalizer still keeps it."""
        if not stopped(pod):
            self.server.delete(address(pod))
            self.server.patch(address(pod), {"metadata": {"deletionGracePeriodSeconds": 0}})

    @rule(stalled=st.sampled_from(["collect_garbage", "stop_pods", None]))
    def it_is_made_again(self, stalled):
        """As a GitOps tool would, as soon as the name is free. What the last one owned may still be there."""
        if self.top:
            self.server.delete(address(self.top))
        for _ in range(6):
            if self.top is None:
                self._make()
                return
            self.all_goes_well(1, stalled)

    @rule(status=st.sampled_from(["SUCCEEDED", "FAILED"]))
    def the_job_ends(self, status):
        for session in self.ray.sessions.values():
            for job_id in session.jobs:
                self.ray.finish(session, job_id, status)
                self.results[job_id] = session.jobs[job_id]["status"]
        self.harmed |= status == "FAILED"

    @rule()
    def ray_forgets_the_job(self):
        """Once the operator has stored that Ray had it. Before that, only a new head forgets, and pods die above."""
        if dig(self.top, "status.jobStatus") and self.mode == "HTTPMode":
            self.ray.sessions.clear()
            self.harmed = True

    @rule(kind=st.sampled_from(["RayCluster", "RayCluster", "Job", "Job", "RayJob"]))
    def someone_deletes(self, kind):
        for obj in self.server.all(kind):
            if obj not in self.strangers:
                self.harmed = True
                self.server.delete(address(obj))

    def gangs(self, kind):
        return [obj for obj in self.server.all(kind) if controller(obj).get("uid") == self.uid]

    def ray_pods(self):
        return [pod for pod in self.server.all("Pod") if label(pod, "ray.io/node-type") and uid(pod) in self.family]

    def live_pods(self):
        return [pod for pod in self.server.all("Pod") if uid(pod) in self.family and holds(pod)]

    @invariant()
    def promises_hold(self):
        self.check()

    def check(self):
        status = dig(self.top, "status", {})
        state = status.get("jobDeploymentStatus", "")
        assert max(self.ray.runs.values(), default=0) <= 1, "an attempt was submitted twice"
        self.interruptions += state == "Suspending" and self.last_state != state
        self.last_state = state
        if self.top:
            self.job_ids.add(status.get("jobId"))
            runs = sum(self.ray.runs[job_id] for job_id in self.job_ids)
            assert runs <= 1 + self.retries + self.interruptions, "a rerun was not counted"
        if status.get("jobStatus") in ("SUCCEEDED", "FAILED"):
            assert status["jobStatus"] == self.results.get(status["jobId"]), "it has a result that Ray never gave it"
        assert self.harmed or not status.get("failed"), "a healthy job failed"
        clusters = {controller(pod)["uid"] for pod in self.ray_pods()}
        assert len(clusters) <= 1, "attempts overlap"
        heads = (pod for pod in self.server.all("Pod") if label(pod, "ray.io/node-type") == "head" and holds(pod))
        per_cluster = Counter(label(pod, "ray.io/cluster") for pod in heads)
        assert max(per_cluster.values(), default=0) <= 1, "a head was made twice"
        if self.ended and self.top:
            assert (state, status["succeeded"], status["failed"]) == self.ended, "a terminal state changed"
        elif state in ("Complete", "Failed"):
            self.ended = state, status["succeeded"], status["failed"]
        if self.ended:
            done_jobs(self.op)
        for stranger in self.strangers:
            assert self.server.objects.get(address(stranger)) == stranger, "a stranger's object was touched"
        if self.top and not deleting(self.top) and (pods := self.live_pods()):
            groups = {group["metadata"]["name"] for group in self.gangs("PodGroup")}
            assert {pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in pods} <= groups, (
                "a pod has no gang"
            )
            charged = any(map(kueue.holds_quota, self.gangs("Workload")))
            assert charged or not self.queued, "a pod runs on no quota"

    def teardown(self):
        """When the faults stop, it settles, and the gang is exactly what runs."""
        if not hasattr(self, "op"):
            return
        self.promises_hold()
        self.op.transport.faults.clear()
        if self.stranded:
            self._settle()
            self._lost_pods_are_replaced_or_named()
            self.stranded.clear()
        self._settle()
        self.audit.check()
        state = dig(self.top, "status.jobDeploymentStatus")
        assert state not in ("Suspending", "Retrying") and not (self.top and deleting(self.top)), "it is stuck"
        pods, groups = self.live_pods(), self.gangs("PodGroup")
        if not pods:
            held = any(map(kueue.holds_quota, self.gangs("Workload")))
            assert not groups and not held, "quota is held with no pod"
        elif not self._invalid():
            assert state != "Initializing", "it is stuck"
            self._gang_is_exact(pods, groups[0]["spec"])

    def _settle(self):
        for _ in range(40):
            before = self._activity()
            for _ in range(2):  # a write that may wait is planned the first time, and sent the second
                self.time_passes(400)
                self.all_goes_well(2)
            if before == self._activity():
                return
        raise AssertionError("it never stops writing")

    def _lost_pods_are_replaced_or_named(self):
        assert not (self.top and deleting(self.top)), "a lost pod holds up a deletion for ever"
        if self.top is None or self._invalid():
            return
        lost = [pod["metadata"]["name"] for pod in self.server.all("Pod") if uid(pod) in self.stranded]
        state = dig(self.top, "status.jobDeploymentStatus")
        message = dig(self.top, "status.message") or condition(self.top, "Waiting").get("message", "")
        staying = Counter(label(pod, "ray.io/group") for pod in self.live_pods() if not deleting(pod))
        if state in ("Complete", "Failed", "Suspended") or dig(self.top, "status.state") == "suspended":
            return
        if state in ("Suspending", "Retrying") or not staying["headgroup"]:
            assert any(name in message for name in lost), "the pod that holds it up is not named"
        else:
            wanted = self.gangs("PodGroup")[0]["spec"]["minTaskMember"].get("w", 0)
            assert staying["w"] == wanted, "a lost worker was not replaced"

    def _activity(self):
        """The operator tries a name that a stranger holds again and again, in case it is free by now."""
        return self.server.version, self.op.transport.writes - self.tries_of_taken_names

    def _count_try_of_taken_name(self, obj):
        if "name" in obj["metadata"]:  # a dry run has none
            self.tries_of_taken_names += address(obj) in map(address, self.strangers)
        return obj

    def _invalid(self):
        edited = [
            cluster["spec"]["workerGroupSpecs"][0].get("minReplicas", 0) < 0
            for cluster in self.server.all("RayCluster")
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
        retries_in_place = dig(self.top, "metadata.annotations", {}).get("rayop.io/retry") == "in-place"
        if retries_in_place and self.mode == "K8sJobMode" and dig(self.top, "status.jobDeploymentStatus") == "Running":
            submitters = 1  # the next attempt's, even if this one's was deleted
        each, submitter = Resources({"cpu": 1, "memory": "1Gi"}), Resources({"cpu": "500m", "memory": "200Mi"})
        proxies = Resources(PROXY["resources"]["requests"]) * (len(pods) * self.meshed)
        assert Resources(spec["minResources"]) == each * spec["minMember"] + submitter * submitters + proxies, (
            "the gang is not what runs"
        )


def started(**choices):
    """A machine to step by hand. By default it has one K8sJobMode job, which runs."""
    machine = Machine()
    defaults = {"mode": "K8sJobMode", "retries": 0, "hosts": 1, "queued": False, "ttl": 0, "strangers": False}
    machine.create(**defaults | {"meshed": False, "head_start": 25} | choices)
    return machine
