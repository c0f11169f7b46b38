"""What must be true of a job's life, whatever went wrong in it, read from every version that the server stored."""

from rayop.testing.standins.kubelet import stopped
from support import dig, group, ray_job, until

POD_GROUP, WORKLOAD = "PodGroup.scheduling.volcano.sh", "Workload.kueue.x-k8s.io"
VOLCANO = "--batch-scheduler=volcano"


def small_job(name="j", entrypoint="sleep 0.2", mode="HTTPMode", **fields):
    return ray_job(name, entrypoint, mode=mode, groups=[group(replicas=1)], **fields)


def serving(ns, name="j", **fields):
    ns.create(small_job(name, "serve", **fields))
    return ns.in_ray(name)


def finished(gang):
    """Kueue's Workload stays as a record, and holds nothing."""
    return any((c["type"], c["status"]) == ("Finished", "True") for c in dig(gang, "status.conditions", ()))


def leftovers(ns, gang=POD_GROUP):
    return [*(each for each in ns.all(gang) if not finished(each)), *ns.all("RayCluster"), *ns.pods()]


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


def ran_once(ns, gang=POD_GROUP):
    """One cluster, one run, a verdict that stood, and one gang from before the first pod until after the last."""
    until(f"{ns.name} holds nothing", lambda: ns.ever(gang) and not leftovers(ns, gang), 120)
    statuses = [job.get("status", {}) for _, job in ns.history("RayJob")]
    states = [status.get("jobDeploymentStatus") for status in statuses]
    assert set(states[states.index("Complete") :]) == {"Complete"}, ns.name
    assert (statuses[-1]["succeeded"], statuses[-1]["failed"], len(ns.ray.runs)) == (1, 0, 1), ns.name
    assert (len(ns.ever("RayCluster")), len(ns.pods(ever=True)), len(ns.ever(gang))) == (1, 2, 1), ns.name
    assert len(ns.ever("Job")) <= 1, ns.name
    assert version(ns.history(gang)[0][1]) < version(ns.history("Pod")[0][1]), ns.name
    released = next(obj for event, obj in ns.history(gang) if event == "DELETED" or finished(obj))
    stopped_at = {}  # a finalizer may keep the head's object after it has stopped
    for event, pod in ns.history("Pod"):
        if "ray.io/node-type" in pod["metadata"]["labels"] and (event == "DELETED" or stopped(pod)):
            stopped_at.setdefault(pod["metadata"]["uid"], version(pod))
    assert len(stopped_at) == 2 and version(released) > max(stopped_at.values()), ns.name


def says(ns, *words, name="j", kind="RayJob", seconds=60):
    __tracebackhide__ = True
    until(f"{ns.name}/{name} says {words}", lambda: all(w in str(ns.status(name, kind)) for w in words), seconds)


def unharmed(operator):
    assert operator.exit_code is None
    assert operator.probe("/healthz")[0] == 200
    log = operator.log()
    assert "pass failed" not in log and "never retrieved" not in log, log[-3000:]
