"""The machine of machine.py, with a program that takes its time to stop, drains, and retries in place."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from rayop import timestamp
from rayop.kube.kinds import deleting, dig
from rayop.offline import address
from simulation.machine import PICK, Machine, label, uid

GRACE_SECONDS = 30


class NoticeMachine(Machine):
    @initialize(
        mode=st.sampled_from(["K8sJobMode", "HTTPMode", "SidecarMode"]),
        retries=st.integers(0, 2),
        queued=st.booleans(),
        in_place=st.sampled_from([True, True, False]),
        head_start=st.sampled_from([6, 25, 25]),
    )
    def create(self, mode, retries, queued, in_place, head_start):
        self.signalled, self.drained = set(), set()
        """The ids of the jobs that Ray was told to stop, and the UIDs of the pods that were evicted."""
        self.notice_began, self.ended_under_notice = {}, set()
        self.was_head_alone = False
        """With no valid worker in its spec it is the head that drains, and so it is deleted first."""
        super().create(mode, retries, hosts=1, queued=queued, ttl=0, strangers=False, meshed=False, head_start=0)
        self._respond, self.op.dashboards = self.op.dashboards, self._respond_slowly
        if in_place:
            self.manifest["metadata"]["annotations"] = annotations = {"rayop.io/retry": "in-place"}
            self.server.patch(self.address, {"metadata": {"annotations": annotations}})
        self.all_goes_well(head_start)

    def _respond_slowly(self, dashboard, method, path, body):
        """A job that is told to stop runs on until its driver exits."""
        if not path.endswith("/stop"):
            return self._respond(dashboard, method, path, body)
        job_path = path.removesuffix("/stop")
        code, text = self._respond(dashboard, "GET", job_path, None)
        if code != 200:
            return code, text
        self.signalled.add(job_path.rpartition("/")[2])
        return 200, b"{}"

    @rule()
    def a_signalled_driver_exits(self):
        for session in self.ray.sessions.values():
            for job_id in self.signalled & set(session.jobs):
                session.finish(job_id, "STOPPED")

    @rule(status=st.sampled_from(["SUCCEEDED", "FAILED", "FAILED"]))
    def the_job_ends(self, status):
        self.a_signalled_driver_exits()
        self.ended_under_notice |= self.drivers() & set(self.notice_began)
        super().the_job_ends(status)

    @rule(pick=PICK)
    def a_pod_is_drained(self, pick):
        """It does no harm: whatever follows, the job has not failed."""
        if pods := [pod for pod in self.live_pods() if label(pod, "ray.io/node-type") and not deleting(pod)]:
            pod = pods[pick % len(pods)]
            said = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            conditions = [*dig(pod, "status.conditions", ()), said | {"lastTransitionTime": timestamp(self.server.now)}]
            self.server.patch(address(pod), {"status": {"conditions": conditions}})
            self.server.delete(address(pod))
            self.drained.add(uid(pod))
            self.interruptions += 1

    def heads(self):
        return [pod for pod in self.ray_pods() if label(pod, "ray.io/node-type") == "head"]

    def drivers(self):
        """The ids of the jobs that run."""
        sessions = (self.ray.session_of("ns", label(head, "ray.io/cluster")) for head in self.heads())
        jobs = (job for session in sessions if session for job in session.jobs.values())
        return {job["submission_id"] for job in jobs if job["status"] == "RUNNING"}

    def check(self):
        super().check()
        groups = (cluster["spec"]["workerGroupSpecs"][0] for cluster in self.server.all("RayCluster"))
        self.was_head_alone |= any(group["replicas"] == 0 or group.get("minReplicas", 0) < 0 for group in groups)
        drivers, status = self.drivers(), dig(self.top, "status", {})
        job_id, state = status.get("jobId"), status.get("jobDeploymentStatus")
        assert len(drivers) <= 1, "two attempts run at once on one cluster"
        assert state != "Complete" or job_id not in self.ended_under_notice, "an interrupted attempt succeeded"
        if state == "Suspending" and job_id in drivers and status.get("jobStatus") == "RUNNING":
            began = self.notice_began.setdefault(job_id, self.server.now)
            if not self.harmed and not self.was_head_alone and self.server.now < began + GRACE_SECONDS:
                early = [head for head in self.heads() if deleting(head) and uid(head) not in self.drained]
                assert not early, "the head went before the program's notice was over"

    def _settle(self):
        self.driver.chores["drivers"] = self.a_signalled_driver_exits
        super()._settle()
