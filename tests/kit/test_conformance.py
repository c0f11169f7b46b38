"""The conformance suite passes a sound plugin, and catches each way of breaking it."""

import itertools
import time
from types import SimpleNamespace

import pytest

from rayop import ChildEdit, Decision, Declaration, Ensure, Keep, Kind, PodEdit, Verdict, Wait, hookimpl
from rayop.testing import Conformance, manifest
from rayop.testing.conformance import CASES

GANG, OTHER = Kind("example.com/v1", "Gang", "gangs"), Kind("example.com/v1", "Other", "others")
COUNTER = itertools.count()


def gang(workload):
    return Decision(intents=[Ensure(manifest(GANG, workload.name, spec={"size": workload.members}))])


def plugin(**hooks):
    sound = {"declare": lambda: Declaration(name="p", api=1, owns=[GANG]), "on_submission": gang}
    return SimpleNamespace(**{name: hookimpl(hook) for name, hook in (sound | hooks).items()})


def run(subject, case, **overrides):
    suite = Conformance()
    vars(suite).update(plugin=subject, **overrides)
    suite.test_it_holds_its_share_while_pods_live_and_nothing_after(*case)


def leaks_when(how):
    return lambda ending, view: Decision(intents=[*map(Keep, view.owned(GANG))]) if ending.how == how else None


def needs_a_submitter(workload):
    return gang(workload) if workload.pod_sets[2] else None


JOB = ("K8sJobMode", "success")
LEAKS = {
    "succeeded": "success",
    "failed": "failure",
    "retrying": "retry",
    "suspended": "suspension",
    "evicted": "eviction",
}
BROKEN = {
    **{
        f"leaks after {ending}": ({"on_terminal": leaks_when(how)}, ("HTTPMode", ending), "still holds .*Gang it")
        for how, ending in LEAKS.items()
    },
    "leaks a suspended cluster": (
        {"on_terminal": leaks_when("suspended")},
        ("RayCluster", "suspension"),
        "still holds",
    ),
    "releases while pods live": ({"on_terminal": lambda: Decision()}, JOB, "let go of its share while 3 pods"),
    "counts its calls": ({"add_metadata_to_pod": lambda: PodEdit(labels={"n": str(next(COUNTER))})}, JOB, "repeatable"),
    "reads the clock": ({"explain_wait": lambda: Wait(message=str(time.perf_counter_ns()))}, JOB, "repeatable"),
    "renames the group": ({"add_metadata_to_pod": lambda: PodEdit(labels={"ray.io/group": "x"})}, JOB, "ray.io/group"),
    "strips Ray's labels": ({"add_metadata_to_child": lambda: ChildEdit(strip="ray.io/")}, JOB, "Ray's label"),
    "makes an undeclared kind": (
        {"on_submission": lambda: Decision(intents=[Ensure(manifest(OTHER, "x"))])},
        JOB,
        "Other, a kind that it did not declare",
    ),
    "reads an undeclared kind only in detail": (
        {"explain_wait": lambda view, detailed: Wait(message=str(view.all(OTHER))) if detailed else None},
        JOB,
        "others.example.com is not among",
    ),
    "changes its input": ({"on_submission": lambda workload: workload.labels.clear()}, JOB, "read-only"),
    "answers with a dict": ({"add_metadata_to_pod": lambda: {"labels": {}}}, JOB, "not a PodEdit"),
    "assumes a submitter": ({"on_submission": needs_a_submitter}, ("HTTPMode", "success"), "IndexError"),
    "never lets go of the gate": ({"add_metadata_to_pod": lambda: PodEdit(gates=["shut"])}, JOB, "does not run"),
    "holds every retry": (
        {
            "on_submission": lambda workload: (
                None if workload.attempt == 1 else Decision(verdict=Verdict.HOLD, reason="no")
            )
        },
        ("HTTPMode", "retry"),
        "next attempt does not run. no",
    ),
    "never comes to rest": (
        {
            "on_submission": lambda view: Decision(
                intents=[
                    Ensure(
                        manifest(
                            GANG,
                            "g",
                            spec={"was": view.get(GANG, "g") and view.get(GANG, "g")["metadata"]["generation"]},
                        )
                    )
                ]
            )
        },
        ("RayCluster", "deletion"),
        "never comes to rest: Gang g",
    ),
}


@pytest.mark.parametrize("case", sorted({case for _, case, _ in BROKEN.values()}), ids="-".join)
def test_the_plugin_passes_until_it_is_broken(case):
    assert case in CASES
    run(plugin(), case)


@pytest.mark.parametrize("fault", BROKEN)
def test_it_catches_a_plugin_that(fault):
    hooks, case, words = BROKEN[fault]
    with pytest.raises(AssertionError, match=words):
        run(plugin(**hooks), case)


def test_it_catches_a_reservation_elsewhere_that_outlives_a_deletion():
    reserved = set()

    async def call_scheduler(request):
        (reserved.add if request["keep"] else reserved.discard)("it")

    forgetful = plugin(
        on_submission=lambda: Decision(request={"keep": True}),
        on_terminal=lambda ending: None if ending.how == "deleted" else Decision(request={"keep": not ending.over}),
        call_scheduler=call_scheduler,
    )
    run(forgetful, JOB, held_elsewhere=lambda: list(reserved))
    with pytest.raises(AssertionError, match=r"still holds \['it'\]"):
        run(forgetful, ("K8sJobMode", "deletion"), held_elsewhere=lambda: list(reserved))


def test_a_plugin_may_keep_an_object_that_holds_nothing():
    emptied = Decision(intents=[Ensure(manifest(GANG, "it", spec={"size": 0}))])
    keeper = plugin(on_terminal=lambda ending: emptied if ending.over else None)
    run(keeper, JOB, holds=lambda obj: obj["spec"]["size"] > 0)
    with pytest.raises(AssertionError, match="still holds"):
        run(keeper, JOB)


def lets_go_when_it_grows(workload):
    return gang(workload) if workload.pod_sets[1].count <= 2 else Decision()


def stops_growing_and_says_nothing(workload):
    return Decision(intents=gang(workload).intents, limits={"headgroup": 1, "workers": 2})


@pytest.mark.parametrize(
    ("hook", "caught"),
    [(lets_go_when_it_grows, "let go of its share"), (stops_growing_and_says_nothing, "neither grows nor says why")],
)
def test_it_catches_a_plugin_that_cannot_grow(hook, caught):
    suite = Conformance()
    suite.plugin = plugin(on_submission=hook)
    with pytest.raises(AssertionError, match=caught):
        suite.test_it_grows_or_says_why_not_and_runs_on_when_it_shrinks("RayCluster", autoscaling=False)
