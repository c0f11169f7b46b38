"""The operator is killed after its first write, after its second, and so on, from a job's creation to its deletion."""

import contextlib

import pytest

from faults.life import POD_GROUP, VOLCANO, WORKLOAD, leftovers, ran_once, small_job
from support import ApiError, dig, until
from support.kueue import admitted
from support.plane.proxy import WRITES
from support.queues import kueue_queue

pytestmark = pytest.mark.plane(operator=False)
KUEUE = "--admission=kueue"


def counts(request):
    """Whether a write moves the workload on. A dry run stores nothing, so each new operator sends it again."""
    return request.resource != "events" and "dryRun" not in request.query


class Life:
    """One job, which is deleted once it has cleaned up. With `admits`, this admits its Workload in Kueue's place."""

    def __init__(self, ns, gang, mode, admits=True):
        self.ns, self.gang, self.admits, self.deleted = ns, gang, admits, False
        ns.create(small_job(mode=mode, labels={"kueue.x-k8s.io/queue-name": "q"}))

    def advance(self):
        """True once it is all over."""
        ns = self.ns
        for workload in ns.all(WORKLOAD) if self.admits else ():
            if not dig(workload, "status.admission"):
                version = {"resourceVersion": workload["metadata"]["resourceVersion"]}
                changes = {"metadata": version, "status": admitted(workload)}
                with contextlib.suppress(ApiError):  # the mirror has yet to show the last admission
                    ns.patch(WORKLOAD, f"{workload['metadata']['name']}/status", changes)
        state = ns.status().get("jobDeploymentStatus")
        assert state != "Failed", ns.status()
        if state == "Complete" and not self.deleted and not (leftovers(ns, self.gang) or ns.all(POD_GROUP)):
            ns.delete("RayJob", "j")
            self.deleted = True
        return self.deleted and not ns.all("RayJob")


def cut_off(proxy, ns, count):
    """Let `count` writes through and no more: to the API server, the operator died just then.

    Later writes are refused, not held. A held write keeps one of the operator's passes busy until its deadline, and a
    few dozen would leave none for the workloads that have yet to be cut off."""
    passed = iter(range(count))
    late = lambda request: counts(request) and next(passed, None) is None  # noqa: E731
    return proxy.answer(503, times=None, verb=WRITES, namespace=ns.name, when=late)


@pytest.mark.parametrize(("flag", "gang", "mode"), [(VOLCANO, POD_GROUP, "K8sJobMode"), (KUEUE, WORKLOAD, "HTTPMode")])
def test_a_crash_after_any_write_loses_and_repeats_nothing(cluster, proxy, spaces, flag, gang, mode):
    """Job N is cut off after its Nth write. When all are, one SIGKILL stands for them all."""
    operator = cluster.operator(flag, proxy=proxy)
    whole = Life(spaces(), gang, mode)
    until("an undisturbed life is over", whole.advance, 120)
    writes = len(proxy.writes(namespace=whole.ns.name, when=counts))
    namespaces = [spaces() for _ in range(writes)]
    cuts = [cut_off(proxy, ns, count) for count, ns in enumerate(namespaces, 1)]
    lives = [Life(ns, gang, mode) for ns in namespaces]
    pairs = list(zip(lives, cuts, strict=True))
    until(
        "each is cut off or over",
        lambda: not [1 for life, cut in pairs if not (life.advance() or cut.hits)],
        180,
        every=0.1,
    )
    assert sum(bool(cut.hits) for cut in cuts) >= 10

    operator.kill()
    until("it is dead", lambda: operator.exit_code)
    proxy.clear()
    operator.start()

    until("all are over", lambda: not [life for life in lives if not life.advance()], 180, every=0.1)
    for life in lives:
        ran_once(life.ns, gang)


@pytest.mark.slow
@pytest.mark.plane(real=["volcano", "kueue:external"], crds=[])
def test_a_job_survives_a_kill_after_every_write_under_the_real_scheduler(cluster, proxy, ns):
    operator, kills = cluster.operator(VOLCANO, KUEUE, proxy=proxy), 0
    proxy.after_write(1, operator.kill, when=counts)
    ns.node(cpu="8")
    kueue_queue(ns)
    life = Life(ns, WORKLOAD, "K8sJobMode", admits=False)
    while until("it is killed, or all is over", lambda: life.advance() or operator.exit_code, 120) is not True:
        kills += 1
        proxy.after_write(1, operator.kill, when=counts)
        operator.start(wait=False)
    assert kills >= 10
    ran_once(ns, WORKLOAD)
    ran_once(ns, POD_GROUP)
