"""A plugin that shares something out: its decisions are taken in turn, whatever becomes of the writes."""

import json
import random
from types import SimpleNamespace

import pytest

import rayop_gpu_budget
import rayop_kueue
from diagnose.offline_snapshot import explained, top
from rayop import Decision, Declaration, Place, PodEdit, Verdict, hookimpl
from rayop.api.kinds import PRIORITY_CLASS
from rayop.kube.errors import ApiError
from rayop.offline.transport import Fault
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template


def plugin(name, role="admission", **hooks):
    hooks["declare"] = lambda: Declaration(name=name, api=1, role=role, shares_out=role == "admission")
    return SimpleNamespace(**{hook: hookimpl(function) for hook, function in hooks.items()})


def seats(count, name="seats", **hooks):
    """It looks only at who holds a seat, so the order is the core's doing."""

    def on_submission(view):
        if view.line.mine.admitted or len(view.line.holders) < count:
            return None
        return Decision(verdict=Verdict.HOLD, reason="no seat")

    return plugin(name, on_submission=on_submission, **hooks)


def job(name, **spec):
    return ray_job(name, **{"mode": "HTTPMode", "groups": []} | spec)


def started(k8s):
    return [cluster["metadata"]["ownerReferences"][0]["name"] for cluster in k8s.all("RayCluster")]


def test_a_plugin_sees_every_workload_with_its_age_priority_and_requests():
    seen = {}
    k8s = Harness(
        plugin(
            "all", on_submission=lambda view: seen.update(view.lines()) or Decision(verdict=Verdict.HOLD, reason="no")
        )
    )
    k8s.add(manifest(PRIORITY_CLASS, "high", value=7))
    began, by_label = k8s.now, {"ray.io/priority-class-name": "high"}
    k8s.restart(job("a"), job("b", labels=by_label), ray_cluster("c", head=template(priorityClassName="high")))
    shown = [(each.name, each.created - began, each.priority, str(each.requests["cpu"])) for each in seen[""]]
    assert shown == [("b", 1, 7, "1"), ("c", 2, 7, "3"), ("a", 0, 0, "1")]


def test_the_line_sees_the_priority_that_an_edit_plugin_gave():
    def add_metadata_to_pod(workload):
        return PodEdit(priority_class="high") if workload.name == "b" else None

    k8s = Harness(seats(1), plugin("boost", "edit", add_metadata_to_pod=add_metadata_to_pod))
    k8s.add(manifest(PRIORITY_CLASS, "high", value=7), job("first"))
    k8s.add(job("a"), job("b"))
    k8s.finish(job="first")
    assert started(k8s) == ["b"]


def test_another_operators_workloads_keep_their_seats_and_hold_up_no_one():
    k8s = Harness(seats(2))
    k8s.add(job("holds"))
    k8s._cluster._reconciler.serves = lambda key: key.name not in ("holds", "waits")
    k8s.patch(k8s.one("RayJob"), {"metadata": {"labels": {"looked": "again"}}})
    k8s.add(job("waits"), job("a"), job("b"))
    assert started(k8s) == ["holds", "a"]


def test_decisions_follow_the_order_that_the_plugin_gives():
    k8s = Harness(seats(3, join_line=lambda workload: Place(order=(-workload.created,))))
    k8s.restart(*map(job, "abcdefgh"))
    assert sorted(started(k8s)) == ["f", "g", "h"]


def test_the_order_holds_when_a_test_gives_its_plugin_more_to_share():
    def on_submission(view):
        fits = view.line.mine.admitted or len(view.line.holders) < count
        return None if fits else Decision(verdict=Verdict.HOLD, reason="no seat")

    def join_line(workload):
        return Place(order=(-workload.created,))

    count, k8s = 0, Harness(plugin("seats", on_submission=on_submission, join_line=join_line))
    k8s.restart(*map(job, "abc"))
    count = 1
    k8s.settle()
    assert started(k8s) == ["c"]


def test_two_plugins_with_opposite_orders_do_not_wait_for_each_other():
    k8s = Harness(seats(4), seats(2, "newest", join_line=lambda workload: Place(order=(-workload.created,))))
    k8s.restart(*map(job, "abcdef"))
    assert len(started(k8s)) == 2
    assert set(started(k8s)) <= set("abcd")


@pytest.mark.parametrize("seed", range(6))
def test_no_crash_refusal_or_lost_reply_admits_too_many_or_out_of_order(seed):
    def check(k8s):
        assert set(started(k8s)) <= {"a", "b"}

    chance, k8s = random.Random(seed), Harness(seats(2), scheduler=check)
    k8s.restart()
    transport = k8s._cluster.transport
    transport.faults = {number: chance.choice(list(Fault)) for number in chance.sample(range(30), 8)}
    k8s.add(*map(job, "abcdef"))
    for _ in range(10):
        k8s.advance(1)
    assert (sorted(started(k8s)), [k8s.state(name) for name in "ab"]) == (["a", "b"], ["Running"] * 2)


def test_a_workload_whose_writes_are_always_refused_loses_its_place():
    def refuse(address, changes):
        if address[-1] == "cursed":
            raise ApiError(403, "a webhook refuses it", "Forbidden")
        return patch(address, changes)

    k8s = Harness(seats(1))
    patch, k8s._server.patch = k8s._server.patch, refuse
    k8s.add(job("cursed"))
    k8s.advance(1)
    k8s.add(job("next"))
    assert started(k8s) == []
    for _ in range(15):
        k8s.advance(1)
    assert started(k8s) == ["next"]


def test_the_grant_is_in_the_record_before_any_pod_and_goes_with_the_last():
    def check(k8s):
        assert not k8s.pods() or grants()

    def grants():
        return json.loads(k8s.one("RayJob")["metadata"]["annotations"]["rayop.io/attempt"]).get("grants")

    k8s = Harness(seats(1, join_line=lambda: Place(line="l")), scheduler=check)
    k8s.add(job("job"))
    assert grants() == {"seats": {"line": "l", "requests": {"cpu": "1", "memory": "2Gi"}}}
    k8s.finish()
    assert (k8s.pods(), grants(), k8s.claims()) == ([], None, [])


def gpu_job(name, gpus, **labels):
    return job(name, groups=[group(replicas=gpus, template=template(gpus=1))], labels=labels)


def test_a_holders_end_wakes_only_the_head_of_a_first_come_line():
    k8s = Harness(rayop_gpu_budget, settings={"defaultBudget": 1})
    k8s.restart(*(gpu_job(f"j{number}", 1) for number in range(12)))
    woken, take_requeued = set(), k8s._cluster.take_requeued

    def note_requeued():
        woken.update(keys := take_requeued())
        return keys

    k8s._cluster.take_requeued = note_requeued
    k8s.finish(job="j0")
    assert started(k8s) == ["j1"]
    assert {key.name for key in woken if key.kind == "RayJob"} == {"j0", "j1", "j2"}


def test_top_shows_each_budget_and_explain_names_the_plugin_that_holds():
    config = {"plugins": {"gpu-budget": {"teamLabel": "team", "budgets": {"vision": 4, "speech": 2}}}}
    k8s = Harness(rayop_gpu_budget, rayop_kueue, config=config)
    k8s.restart(gpu_job("a", 3, team="vision"), gpu_job("b", 2, team="vision", **{"kueue.x-k8s.io/queue-name": "q"}))

    report = top(k8s)
    gpus = "nvidia.com/gpu"
    queues = [
        (each.name, each.quota[gpus], each.used.get(gpus, 0), each.waiting.get(gpus, 0)) for each in report.queues
    ]
    assert queues == [("speech", 2, 0, 0), ("vision", 4, 3, 2)]
    assert [(each.name, each.queue, each.position) for each in report.workloads] == [
        ("a", "vision", None),
        ("b", "vision", 1),
    ]
    assert explained(k8s, "b").blocker.message == "gpu-budget: next in line for 2 GPUs of team vision's GPU budget of 4"


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_no_budget_is_exceeded_and_no_waiter_is_forgotten(seed):
    def check(k8s):
        assert len(k8s.pods("workers")) <= 4

    chance = random.Random(seed)
    k8s = Harness(rayop_gpu_budget, settings={"defaultBudget": 4}, scheduler=check)
    offline = k8s._cluster
    offline.workloads = list  # as in the operator, only a workload that was requeued gets a pass
    k8s.add(manifest(PRIORITY_CLASS, "high", value=1))
    offline.transport.faults = {number: chance.choice(list(Fault)) for number in chance.sample(range(300), 20)}
    for number in range(25):
        jobs = [each for each in k8s.all("RayJob") if not each["metadata"].get("deletionTimestamp")]
        action = chance.choice(["add", "add", "add", "delete", "suspend", "restart", "linger"])
        if action == "add" or not jobs:
            labels = chance.choice([{}, {}, {"ray.io/priority-class-name": "high"}])
            k8s.add(gpu_job(f"j{number}", chance.randint(1, 3), **labels))
        elif action == "delete":
            k8s.delete(chance.choice(jobs))
        elif action == "suspend":
            k8s.patch(chosen := chance.choice(jobs), {"spec": {"suspend": not chosen["spec"].get("suspend")}})
        elif action == "restart":
            k8s.restart()
        else:
            k8s.removes_pods = not k8s.removes_pods
        k8s.advance(1)

    offline.transport.faults, k8s.removes_pods = {}, True
    wanted = {each["metadata"]["name"] for each in k8s.all("RayJob") if not each["spec"].get("suspend")}
    for _ in range(3 * len(wanted) + 3):
        k8s.advance(5)
        for each in k8s.all("RayJob"):
            if (each["status"].get("jobStatus"), each["status"]["jobDeploymentStatus"]) == ("RUNNING", "Running"):
                k8s.finish(job=each["metadata"]["name"])
                break
    left = (each["metadata"]["name"] for each in k8s.all("RayJob"))
    assert {k8s.state(name) for name in left if name in wanted} <= {"Complete"}
    assert k8s.claims() == []
