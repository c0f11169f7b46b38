"""Everything but the operator: the kubelet, the Job controller, the garbage collector, Kueue, submitters and Ray."""

import json
import re
from collections import Counter

from rayop.kube.clock import timestamp
from rayop.kube.kinds import condition, controller, deleting, dig, owner_reference
from rayop.offline import merge
from rayop.operator.dashboard import DashboardError
from simulation.shell import Shell

ENDED = ("SUCCEEDED", "FAILED", "STOPPED")


def label(obj, key):
    return dig(obj, "metadata.labels", {}).get(key)


def phase(pod):
    return dig(pod, "status.phase", "Pending")


def job_id(container):
    return next(entry["value"] for entry in container["env"] if entry["name"] == "RAY_JOB_SUBMISSION_ID")


class Surroundings:
    def __init__(self, config, plugins):
        self.op = Shell(config, plugins, self.dashboard)
        self.records = {}  # by session: by job id, Ray's status
        self.runs = Counter()
        self.dashboards_up = True

    def change(self, obj, **changes):
        return self.op.put(merge(obj, changes))

    def delete(self, obj):
        if not deleting(obj):
            self.change(obj, metadata={"deletionTimestamp": timestamp(self.op.now)})

    def ray_pods(self):
        return [pod for pod in self.op.all("Pod") if label(pod, "ray.io/node-type") and controller(pod)]

    def heads(self):
        return [pod for pod in self.ray_pods() if label(pod, "ray.io/node-type") == "head" and phase(pod) == "Running"]

    def session(self, service):
        """The name of the Ray behind a head Service, if one runs."""
        head = next((pod for pod in self.heads() if f"{label(pod, 'ray.io/cluster')}-head-svc" == service), None)
        return head and f"session_{head['metadata']['uid']}_{head['status']['containerStatuses'][0]['restartCount']}"

    def submit(self, session, name):
        jobs = self.records.setdefault(session, {})
        if name not in jobs:
            jobs[name] = "RUNNING"
            self.runs[name] += 1

    def dashboard(self, service, method, path, body):
        if not self.dashboards_up or not (session := self.session(service)):
            raise DashboardError("connection refused")
        jobs, name = self.records.setdefault(session, {}), [*path.split("/"), ""][3]
        if path == "/api/version":
            return 200, json.dumps({"session_name": session}).encode()
        if body:
            known = body["submission_id"] in jobs
            self.submit(session, body["submission_id"])
            return (500, b"already exists") if known else (200, b"{}")
        if name not in jobs:
            return 404, b"unknown"
        if method == "POST" and jobs[name] not in ENDED:
            jobs[name] = "STOPPED"
        return 200, json.dumps({"status": jobs[name], "message": jobs[name].lower()}).encode()

    def set_pod(self, pod, to, exits=None, restarts=0):
        """`exits` is, by container, its exit code and termination message."""
        states = []
        for container in pod["spec"]["containers"]:
            code, message = (exits or {}).get(container["name"], (None if to == "Running" else 1, ""))
            state = {"running": {}} if code is None else {"terminated": {"exitCode": code, "message": message}}
            states.append({"name": container["name"], "restartCount": restarts, "state": state})
        ready = [{"type": "Ready", "status": str(to == "Running" and not exits)}]
        status = {"phase": to, "podIP": "10.0.0.1", "conditions": ready, "containerStatuses": states}
        self.change(pod, status=status, spec={"nodeName": "node"})

    def start_pods(self):
        for pod in self.op.all("Pod"):
            if phase(pod) == "Pending" and not deleting(pod) and controller(pod):
                self.set_pod(pod, "Running")

    def stop_pods(self):
        for pod in filter(deleting, self.op.all("Pod")):
            self.op.remove(pod)

    def collect_garbage(self):
        alive = {obj["metadata"]["uid"]: obj for obj in self.op.objects.values()}
        for obj in alive.values():
            owners = [alive.get(ref["uid"]) for ref in obj["metadata"].get("ownerReferences", ())]
            if owners and all(o is None or "foregroundDeletion" in o["metadata"].get("finalizers", ()) for o in owners):
                self.delete(obj)
        for obj in list(self.op.objects.values()):
            waits = any(controller(other).get("uid") == obj["metadata"]["uid"] for other in self.op.objects.values())
            if "foregroundDeletion" in obj["metadata"].get("finalizers", ()) and not waits:
                self.change(obj, metadata={"finalizers": []})

    def run_jobs(self):
        for job in self.op.all("Job"):
            if deleting(job) or condition(job, "Complete") or condition(job, "Failed"):
                continue
            pods = [pod for pod in self.op.all("Pod") if controller(pod).get("uid") == job["metadata"]["uid"]]
            phases, spec = Counter(map(phase, pods)), job["spec"]
            if phases["Succeeded"] or phases["Failed"] > spec["backoffLimit"] or spec.get("activeDeadlineSeconds"):
                ended = "Complete" if phases["Succeeded"] else "Failed"
                self.change(job, status={"conditions": [{"type": ended, "status": "True"}]})
                for pod in pods:
                    if phase(pod) in ("Pending", "Running"):
                        self.delete(pod)
            elif len(pods) == phases["Failed"]:
                name = f"{job['metadata']['name']}-{len(self.op.objects)}-{self.op.writes}-{len(pods)}"
                meta = {"name": name, "namespace": "ns", "ownerReferences": [owner_reference(job)]}
                meta["labels"] = {"job-name": job["metadata"]["name"]}
                self.op.put(merge({"apiVersion": "v1", "kind": "Pod", **spec["template"]}, {"metadata": meta}))

    def run_submitters(self):
        for pod in self.op.all("Pod"):
            states = {state["name"]: state["state"] for state in dig(pod, "status.containerStatuses", ())}
            if phase(pod) == "Running" and "running" in states.get("ray-job-submitter", ()):
                container = next(each for each in pod["spec"]["containers"] if each["name"] == "ray-job-submitter")
                (self._run_sidecar if label(pod, "ray.io/cluster") else self._run_submitter)(pod, container)

    def _run_sidecar(self, pod, container):
        cluster, script = label(pod, "ray.io/cluster"), container["args"][0]
        nodes = [other for other in self.ray_pods() if label(other, "ray.io/cluster") == cluster]
        jobs = self.records.setdefault(session := self.session(f"{cluster}-head-svc"), {})
        name = job_id(container)
        if not self.runs[pod["metadata"]["uid"]]:
            if sum(phase(node) == "Running" for node in nodes) >= int(re.search(r" (\d+); }", script)[1]):
                self.runs[pod["metadata"]["uid"]] = 1
                self.submit(session, name)
        elif jobs.get(name) != "RUNNING":
            said = f"ray-job-status={jobs[name]}" if name in jobs else ""
            self.set_pod(pod, "Running", {container["name"]: (int(jobs.get(name) != "SUCCEEDED"), said)})

    def _run_submitter(self, pod, container):
        script, name, uid = container["args"][0], job_id(container), pod["metadata"]["uid"]
        session = self.session(re.search(r"http://([^.]+)\.", script)[1])
        status = self.records.get(session, {}).get(name)
        meant = re.search(r" (session_[-\w]+) ", script)
        if status in ENDED:
            self.set_pod(pod, "Succeeded", {container["name"]: (0, f"ray-job-status={status}")})
        elif (self.runs[uid] and not status) or (session and meant and meant[1] != session):
            self.set_pod(pod, "Failed")
        elif session:
            self.runs[uid] = 1
            self.submit(session, name)

    def admit(self):
        for wl in self.op.all("Workload"):
            if not dig(wl, "status.admission") and not condition(wl, "Finished"):
                conditions = [{"type": name, "status": "True"} for name in ("QuotaReserved", "Admitted")]
                self.change(wl, status={"admission": {"clusterQueue": "q"}, "conditions": conditions})

    def evict(self):
        for wl in self.op.all("Workload"):
            if dig(wl, "status.admission") and not condition(wl, "Evicted") and not condition(wl, "Finished"):
                evicted = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": "preempted"}
                self.change(wl, status={"conditions": [*wl["status"]["conditions"], evicted]})
