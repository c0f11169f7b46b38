"""A plugin's mistake is named, and a kind that it calls optional may be missing."""

from types import SimpleNamespace

import pytest

from rayop import EACH_REPLICA, ChildEdit, Decision, Declaration, Ensure, Kind, PodEdit, hookimpl
from rayop.plugin.plugin import Plugin, PluginError
from rayop.testing import Harness, manifest, ray_job

GANG = Kind("example.com/v1", "Gang", "gangs")


def plugin(optional=(), **hooks):
    hooks["declare"] = lambda: Declaration(name="p", api=1, owns=[GANG], optional=optional)
    return SimpleNamespace(**{name: hookimpl(hook) for name, hook in hooks.items()})


@pytest.mark.parametrize(
    ("hook", "answer", "words"),
    [
        ("add_metadata_to_pod", PodEdit(labels={"owner": "a@b.example"}), "label owner cannot be 'a@b.example'"),
        ("add_metadata_to_pod", PodEdit(labels={"rack": f"-{EACH_REPLICA}"}), "label rack cannot be"),
        ("add_metadata_to_pod", PodEdit(annotations={"a/b/c": ""}), "no annotation can be named 'a/b/c'"),
        ("add_metadata_to_pod", PodEdit(node_selector={"zone": "x" * 64}), "node selector zone cannot be"),
        ("add_metadata_to_pod", PodEdit(gates=["my gate"]), "no gate can be named 'my gate'"),
        ("add_metadata_to_child", ChildEdit(labels={"my team": "a"}), "no label can be named 'my team'"),
        ("on_submission", Decision(labels={"team": "a b"}), "label team cannot be"),
        ("on_submission", Decision(intents=[Ensure(manifest(GANG, "g", labels={"of": "a/b"}))]), "label of cannot be"),
        ("on_submission", Decision(request={}), "no hook call_scheduler"),
    ],
)
def test_a_wrong_answer_holds_the_job_which_says_why(hook, answer, words):
    k8s = Harness(plugin(**{hook: lambda: answer}), strict=False)
    k8s.add(ray_job())
    assert k8s.pods() == []
    assert words in k8s.message()


def test_a_limit_for_no_pod_set_fails_a_test_and_is_an_event_in_the_operator():
    limiting = plugin(on_submission=lambda: Decision(limits={"headgroup": 1, "worker": 2}))
    with pytest.raises(AssertionError, match=r"name worker, .*did you mean workers"):
        Harness(limiting).add(ray_job())
    k8s = Harness(limiting, strict=False)
    k8s.add(ray_job())
    assert "did you mean workers" in k8s.events("BatchSchedulerWarning")[0]


def test_limits_may_also_name_what_only_other_workloads_have():
    limits = {"headgroup": 1, "workers": 2, "submittergroup": 1, "spot": 4}
    k8s = Harness(plugin(on_submission=lambda: Decision(limits=limits)))
    k8s.add(ray_job(mode="HTTPMode"))
    assert (len(k8s.pods()), k8s.events("BatchSchedulerWarning")) == (3, [])


def test_two_implementations_of_a_hook_are_both_named():
    def budget(): ...
    def hours(): ...

    both, implements = plugin(), hookimpl(specname="on_submission")
    both.budget, both.hours = implements(budget), implements(hours)
    with pytest.raises(PluginError, match="budget and hours each implement on_submission"):
        Plugin(both)


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        ({"on_submision": lambda: None}, r"there is no hook named on_submision; did you mean on_submission\?"),
        ({"on_submission": lambda job: None}, "its hooks cannot be loaded.*job"),
    ],
)
def test_a_wrong_hook_is_not_blamed_on_declare(hooks, words):
    with pytest.raises(PluginError, match=f"(?s)plugin p: {words}"):
        Plugin(plugin(**hooks))


def gang_if_served(workload, view):
    return Decision(intents=[Ensure(manifest(GANG, workload.name))] if view.knows(GANG) else [])


def test_a_job_runs_without_an_optional_kind_and_gets_its_object_when_that_comes():
    k8s = Harness(plugin([GANG], on_submission=gang_if_served))
    k8s.withhold(GANG, "no CRD")
    k8s.add(ray_job())
    assert (k8s.state(), k8s.all(GANG)) == ("Running", [])
    k8s.withhold(GANG, "")
    assert len(k8s.all(GANG)) == 1


def test_an_optional_kind_that_is_there_but_cannot_be_listed_holds_the_job():
    k8s = Harness(plugin([GANG], on_submission=gang_if_served), strict=False)
    k8s._cluster.store.set_unavailable(GANG, "", "the operator may not list gangs")
    k8s.add(ray_job())
    assert k8s.pods() == []
    assert "may not list gangs" in k8s.message()


def test_making_an_object_of_a_kind_that_the_cluster_lacks_is_named():
    k8s = Harness(plugin([GANG], on_submission=lambda: Decision(intents=[Ensure(manifest(GANG, "g"))])))
    k8s.withhold(GANG, "no CRD")
    with pytest.raises(AssertionError, match=r"ask `view\.knows` first"):
        k8s.add(ray_job())
