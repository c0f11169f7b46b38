"""The loads. Each takes an operator's command and a factor for its size, and returns figures for which less is better.

Jobs have a head and two workers, and take turns between K8sJobMode and HTTPMode.
"""

import itertools
import json
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.support import Obj, dig, group, ray_cluster, ray_job, ray_service, until
from tests.support.installing import as_installed

from .copies import copy_of, operators_signer, remains, restore
from .trial import Trial, trial

Figures = dict[str, float]


def _scaled(base: int, times: float) -> int:
    return max(2, round(base * times))


def _jobs(prefix: str, count: int, entrypoint: str, suspend: bool | None = None) -> list[Obj]:
    modes = ("K8sJobMode", "HTTPMode")
    return [ray_job(f"{prefix}{n}", entrypoint, mode=modes[n % 2], suspend=suspend) for n in range(count)]


def _count(t: Trial, kind: str, field: str, *values: str) -> int:
    return sum(obj.get("status", {}).get(field) in values for obj in t.ns.all(kind))


def _has_more_pods(t: Trial, pods: int) -> bool:
    return len(t.ns.all("Pod")) > pods


def latency(command: str, times: float) -> Figures:
    """12 jobs, one at a time. start: until Ray has the job. release: from its end until its last Ray pod is gone."""
    with trial(command) as t:
        return _one_at_a_time(t, _scaled(12, min(times, 1)))


def _one_at_a_time(t: Trial, count: int) -> Figures:
    rng = random.Random(0)
    starts: list[float] = []
    releases: list[float] = []
    for job in _jobs("j", count, "serve"):
        began = time.time()
        t.ns.create(job)
        t.wait("Ray has the job", lambda: len(t.ns.ray.runs) > len(starts), 120)
        run = t.ns.ray.runs[-1]
        starts.append(run.started - began)
        pod_names = {pod["metadata"]["name"] for pod in t.ns.pods(of=run.cluster)}
        assert pod_names, f"RayCluster {run.cluster} has no pods to wait for"
        time.sleep(rng.uniform(1, 7))  # a fixed length would favour one polling period or another
        began = time.time()
        t.ns.finish(run)
        until("its pods are gone", partial(_are_gone, t, pod_names), 120, every=0.005)
        releases.append(time.time() - began)
    start, release = statistics.mean(starts), statistics.mean(releases)
    return {"start s": start, "release s": release, "overhead s": start + release}


def _are_gone(t: Trial, pods: set[str]) -> bool:
    return not any(t.ns.get("Pod", name) for name in pods)


def burst(command: str, times: float) -> Figures:
    """200 jobs of one second, all at once, until all have ended and their pods are gone."""
    count, peak_objects = _scaled(200, times), 0
    with trial(command) as t:

        def all_ended() -> bool:
            nonlocal peak_objects
            objects = sum(len(t.ns.all(kind)) for kind in ("RayJob", "RayCluster", "Service", "Pod"))
            peak_objects = max(peak_objects, objects)
            return _count(t, "RayJob", "jobDeploymentStatus", "Complete", "Failed") == count and not t.ns.pods()

        jobs = _jobs("j", count, "sleep 1")
        resting_mb = t.operator.megabytes()
        meter, began = t.meter(), time.monotonic()
        t.ns.create_all(jobs)
        t.wait("all jobs end", all_ended)
        seconds = time.monotonic() - began
        time.sleep(3)  # late writes count too
        spent, peak_mb = meter(), t.operator.megabytes(peak=True)
        return {
            "seconds": seconds,
            "writes a job": spent.writes / count,
            "wrongly failed": sum(
                (dig(job, "status.jobDeploymentStatus"), dig(job, "status.jobStatus")) != ("Complete", "SUCCEEDED")
                for job in t.ns.all("RayJob")
            ),
            "cpu s": spent.cpu_seconds,
            "peak MB": peak_mb,
            "kB a live object": (peak_mb - resting_mb) * 1024 / peak_objects,
        }


def wide(command: str, times: float) -> Figures:
    """20 clusters of 100 pods, until all are ready."""
    count = _scaled(20, times)
    with trial(command) as t:
        meter, began = t.meter(), time.monotonic()
        t.ns.create_all(ray_cluster(f"c{n}", groups=[group(replicas=99)]) for n in range(count))
        t.wait(
            "all are ready, with all their pods",
            lambda: _count(t, "RayCluster", "state", "ready") == count and len(t.ns.running()) == 100 * count,
        )
        seconds, spent = time.monotonic() - began, meter()
        return {
            "seconds": seconds,
            "writes a pod": spent.writes / count / 100,
            "cpu s": spent.cpu_seconds,
            "peak MB": t.operator.megabytes(peak=True),
        }


def wider(command: str, times: float) -> Figures:
    """Five times wide: 10,000 pods."""
    return wide(command, 5 * times)


def idle(command: str, times: float) -> Figures:
    """100 running and 500 suspended jobs, left alone for 30 s. API requests leave out the renewal of watches."""
    running, suspended = _scaled(100, times), _scaled(500, times)
    with trial(command) as t:
        t.ns.create_all([*_jobs("r", running, "serve"), *_jobs("s", suspended, "serve", suspend=True)])
        t.wait("they run", lambda: _count(t, "RayJob", "jobStatus", "RUNNING") == running)
        t.wait("they are suspended", lambda: _count(t, "RayJob", "jobDeploymentStatus", "Suspended") == suspended)
        return _left_alone(t)


def history(command: str, times: float) -> Figures:
    """The operator starts with 10,000 finished jobs kept, copies of two that it ran. A new job arrives as it starts."""
    count = _scaled(10_000, times)
    with trial(command) as t:
        resting_mb = t.operator.megabytes()
        t.ns.create_all(_jobs("original", 2, "sleep 1"))
        t.wait("they end", lambda: _count(t, "RayJob", "jobDeploymentStatus", "Complete") == 2)
        t.wait("their clusters are gone", lambda: not t.ns.all("RayCluster") and not t.ns.pods())
        time.sleep(3)  # for late writes
        t.operator.kill()
        originals, signer = [remains(t, f"original{n}") for n in range(2)], operators_signer(t)
        restore(t, (obj for n in range(2, count) for obj in copy_of(originals[n % 2], f"j{n:06}", signer)))
        until("the copies are served", lambda: min(len(t.ns.all("RayJob")), len(t.ns.all("Service"))) == count, 600)
        _wait_until_quiet(t.api_server_cpu_seconds)

        runs, began = len(t.ns.ray.runs), time.time()
        t.operator.start(wait=False)
        meter = t.meter()
        t.ns.job(f"j{count // 2:06}-new", "serve", mode="HTTPMode")  # in a list, it stands amid the others
        t.wait("Ray has the new job", lambda: len(t.ns.ray.runs) > runs)
        _wait_until_quiet(t.operator.cpu_seconds)
        spent, peak_mb = meter(), t.operator.megabytes(peak=True)
        return {
            "new job s": t.ns.ray.runs[-1].started - began,
            "writes": spent.writes,
            "cpu s": spent.cpu_seconds,
            "peak MB": peak_mb,
            "kB a finished job": (peak_mb - resting_mb) * 1024 / count,
        }


def _wait_until_quiet(cpu_seconds: Callable[[], float]) -> None:
    """Until two seconds have passed in which it used less than a tenth of a core."""

    def was_quiet() -> bool:
        before = cpu_seconds()
        time.sleep(2)
        return cpu_seconds() - before < 0.2

    until("it has nothing left to do", was_quiet, 600)


def services(command: str, times: float) -> Figures:
    """200 RayServices of a head and a worker, left alone for 30 s once all serve."""
    count = _scaled(200, times)
    with trial(command) as t:

        def serving() -> int:
            path = "status.activeServiceStatus.applicationStatuses.shop.status"
            return sum(dig(service, path) == "RUNNING" for service in t.ns.all("RayService"))

        t.ns.create_all(ray_service(f"s{n}", groups=[group(replicas=1)]) for n in range(count))
        t.wait("they serve", lambda: serving() == count, every=0.5)
        return _left_alone(t)


def _left_alone(t: Trial) -> Figures:
    time.sleep(15)  # for late writes
    meter = t.meter()
    time.sleep(30)
    spent = meter()
    return {
        "API requests": spent.reads + spent.writes,
        "Ray requests": spent.ray_requests,
        "cpu s": spent.cpu_seconds,
        "peak MB": t.operator.megabytes(peak=True),
    }


def growth(command: str, times: float) -> Figures:
    """Ten times the burst. Time a job and memory a live object are ratios to the burst's: 1 is in step."""
    base, tenfold = burst(command, times), burst(command, 10 * times)
    figures = {key: tenfold[key] for key in ("seconds", "wrongly failed", "peak MB")}
    figures["time a job"] = tenfold["seconds"] / 10 / base["seconds"]
    if base["kB a live object"] > 0:
        figures["memory a live object"] = tenfold["kB a live object"] / base["kB a live object"]
    return figures


def fairness(command: str, times: float) -> Figures:
    """A cluster scales from 50 workers to 5,000. Small jobs arrive beside it, at the start and half-way."""
    small = _scaled(50, min(times, 1))
    large = max(_scaled(5000, times), 2 * small)
    with trial(command) as t:
        t.ns.ray_cluster(groups=[group(replicas=small, minReplicas=0, maxReplicas=large)])
        t.ns.ready(pods=small + 1)
        before, arrivals = _event_cost(t), {}

        began = time.time()
        t.ns.patch("RayCluster", "c", [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": large}])
        for prefix, pods in (("early", small + 1), ("late", large // 2)):
            t.wait("the scale-up goes on", partial(_has_more_pods, t, pods), every=0.05)
            arrivals[prefix] = time.time()
            t.ns.create_all(_jobs(prefix, 2, "sleep 1"))
        t.wait("the scale-up ends", lambda: t.ns.status("c", "RayCluster").get("readyWorkerReplicas") == large)
        scale_up = time.time() - began
        t.wait("the jobs end", lambda: _count(t, "RayJob", "jobDeploymentStatus", "Complete") == 4)
        waited = max(
            run.started - at for prefix, at in arrivals.items() for run in t.ns.ray.runs if run.id.startswith(prefix)
        )
        return {
            "scale-up s": scale_up,
            "slowest small job s": waited,
            "share of the scale-up": waited / scale_up,
            "cpu ms an event, small": before,
            "cpu ms an event, large": _event_cost(t),
        }


def backlog(command: str, times: float) -> Figures:
    """As latency, with 6 jobs, while 600 others wait in a Volcano queue whose status changes twice a second."""
    waiting, stop = _scaled(600, times), threading.Event()
    with trial(command) as t, ThreadPoolExecutor(1) as pool:

        def keep_changing_queue() -> None:
            for n in itertools.count():
                t.ns.patch("Queue", "q/status", {"status": {"state": "Open", "allocated": {"cpu": str(n)}}})
                if stop.wait(0.5):
                    return

        t.ns.create({"kind": "Queue", "metadata": {"name": "q"}, "spec": {"weight": 1}})
        t.ns.hold(lambda pod: pod["metadata"]["name"].startswith("w"))
        queued = {"volcano.sh/queue-name": "q"}
        t.ns.create_all(ray_job(f"w{n}", "serve", groups=[], labels=queued) for n in range(waiting))
        t.wait("they wait", lambda: len(t.ns.all("Pod")) == waiting)
        time.sleep(20)
        changes, meter = pool.submit(keep_changing_queue), t.meter()
        try:
            return {**_one_at_a_time(t, _scaled(6, min(times, 1))), "cpu s": meter().cpu_seconds}
        finally:
            stop.set()
            changes.result()


def budget(command: str, times: float) -> Figures:
    """As backlog, but the 600 wait on examples/gpu-budget, in the line that the 6 jobs pass through. Only for rayop."""
    waiting = _scaled(600, times)
    config = {"admission": "gpu-budget", "plugins": {"gpu-budget": {"resource": "cpu", "defaultBudget": 10}}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        env = as_installed(
            Path(folder), "gpu-budget", Path(__file__).parents[1] / "examples/gpu-budget/rayop_gpu_budget"
        )
        with trial(command, f"--config={folder}/config.yaml", env=env) as t:
            # A cluster holds 6 of the 10 CPUs. That leaves room for one of the 6 jobs, and for none of those that wait.
            t.ns.ray_cluster(groups=[group(replicas=5)])
            t.ns.ready(pods=6)
            t.ns.create({"kind": "PriorityClass", "metadata": {"name": "low"}, "value": -1})
            low = {"ray.io/priority-class-name": "low"}
            t.ns.create_all(ray_job(f"w{n}", "serve", groups=[group(replicas=4)], labels=low) for n in range(waiting))
            t.wait(
                "they wait",
                lambda: sum("budget" in dig(job, "status.message", "") for job in t.ns.all("RayJob")) == waiting,
            )
            time.sleep(20)
            meter = t.meter()
            return {**_one_at_a_time(t, _scaled(6, min(times, 1))), "cpu s": meter().cpu_seconds}


def _event_cost(t: Trial, events: int = 100) -> float:
    """One worker stops and starts being ready, slowly enough that an operator need not merge the events."""
    name = t.ns.running("worker")[0]["metadata"]["name"]
    time.sleep(3)
    before = t.operator.cpu_seconds()
    for n in range(events):
        ready = [{"type": kind, "status": str(n % 2 == 1)} for kind in ("Ready", "ContainersReady")]
        t.ns.patch("Pod", f"{name}/status", {"status": {"conditions": ready}})
        time.sleep(0.1)
    time.sleep(1)
    return (t.operator.cpu_seconds() - before) * 1000 / events


LOADS: dict[str, Callable[[str, float], Figures]] = {
    load.__name__: load
    for load in (latency, burst, wide, wider, idle, history, services, growth, fairness, backlog, budget)
}
ONLY_FOR_RAYOP = (budget.__name__,)
