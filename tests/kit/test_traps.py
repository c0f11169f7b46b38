"""Mistakes that a plugin's author could make, and things that the core must not leave to that author."""

import dataclasses
import inspect
import types
import typing

import pytest

import rayop
from rayop import Decision, Declaration, Ensure, Kind, Pod, PodEdit, Resources, Verdict, hookimpl
from rayop.api.kinds import PRIORITY_CLASS, RAY_CLUSTER
from rayop.plugin.plugin import PluginError
from rayop.testing import Conformance, Harness, manifest, ray_cluster, template, traps

GANG = Kind("example.com/v1", "Gang", "gangs")


def plugin(hooks=None, **declared):
    every = {"declare": lambda: Declaration(name="p", api=1, **declared), **(hooks or {})}
    return types.SimpleNamespace(**{name: hookimpl(hook) for name, hook in every.items()})


def seen_by(look, *objects, **declared):
    seen = []
    hooks = {"on_submission": lambda workload, view: seen.append(look(workload, view))}
    Harness(plugin(hooks, **declared)).add(*objects)
    return seen[-1]


@pytest.mark.parametrize(("kind", "name"), [(PRIORITY_CLASS, "high"), (RAY_CLUSTER, "cluster")])
def test_a_kind_that_the_core_also_watches_is_found_by_label_and_read_only(kind, name):
    gold = {"tier": "gold"}
    objects = [manifest(PRIORITY_CLASS, "high", labels=gold), manifest(PRIORITY_CLASS, "low"), ray_cluster(labels=gold)]

    def look(_, view):
        return view.labelled(kind, "tier", "gold"), [view.get(kind, name), *view.all(kind)]

    labelled, others = seen_by(look, *objects, reads=[kind])
    assert [obj["metadata"]["name"] for obj in labelled] == [name]
    for obj in (*labelled, *others):
        with pytest.raises(TypeError, match="read-only"):
            obj["metadata"]["name"] = "changed"


def test_a_hook_without_its_decorator_is_pointed_out():
    forgetful = plugin(role="admission")
    forgetful.on_submission = lambda: Decision(verdict=Verdict.HOLD, reason="no")
    with pytest.warns(UserWarning, match="plugin p: on_submission is never called, since it lacks .*@hookimpl"):
        Harness(forgetful)


def test_an_argument_with_a_default_is_passed():
    k8s = Harness(plugin({"add_metadata_to_pod": lambda pod_set=None: PodEdit(labels={"as": pod_set.role})}))
    k8s.add(ray_cluster(groups=[]))
    assert k8s.one("Pod")["metadata"]["labels"]["as"] == "head"


def test_any_mapping_will_do_for_an_object_or_a_toleration():
    mapping = types.MappingProxyType
    spec = mapping({"sizes": (1, 2), "requests": Resources({"cpu": "0.5"})})
    gang = mapping({"apiVersion": GANG.api_version, "kind": "Gang", "metadata": mapping({"name": "g"}), "spec": spec})
    hooks = {
        "on_submission": lambda: Decision(intents=[Ensure(gang)]),
        "add_metadata_to_pod": lambda: PodEdit(tolerations=[mapping({"key": "spot"})]),
    }
    k8s = Harness(plugin(hooks, owns=[GANG]))
    k8s.add(ray_cluster(groups=[]))
    assert k8s.one(GANG)["spec"] == {"sizes": [1, 2], "requests": {"cpu": "500m"}}
    assert k8s.one("Pod")["spec"]["tolerations"] == [{"key": "spot"}]


def test_every_type_that_a_public_one_mentions_is_public():
    def mentioned(hint):
        yield hint
        for argument in typing.get_args(hint):
            yield from mentioned(argument)

    public = [getattr(rayop, name) for name in rayop.__all__]
    hints = []
    for cls in filter(dataclasses.is_dataclass, public):
        hints += [hint for name, hint in typing.get_type_hints(cls).items() if not name.startswith("_")]
        for name, member in vars(cls).items():
            function = getattr(member, "fget", member)
            if inspect.isfunction(function) and not name.startswith("_"):
                hints += typing.get_type_hints(function).values()
    ours = {each for hint in hints for each in mentioned(hint) if inspect.isclass(each) and "rayop" in each.__module__}
    assert {rayop.Exit, rayop.Claim} <= ours
    assert [each for each in ours if each not in public] == []
    assert "evicted" in typing.get_args(rayop.How)


def test_no_repr_shows_a_token():
    head = template(annotations={"a-copy-of-the-spec": "s3cret"})
    head["spec"]["containers"][0]["env"] = [{"name": "RAY_AUTH_TOKEN", "value": "s3cret"}]
    workload, pods = seen_by(lambda workload, view: (workload, list(view.pods())), ray_cluster(head=head))
    assert isinstance(pods[0], Pod)
    assert pods[0].annotations["a-copy-of-the-spec"] == "s3cret"
    assert "s3cret" not in repr((workload, pods))


def test_a_plugin_can_ask_whether_it_made_an_object():
    made = {}

    def on_submission(view):
        made.update({obj["metadata"]["name"]: view.made(obj) for obj in view.all(GANG)})
        return Decision(intents=[Ensure(manifest(GANG, "mine"))])

    Harness(plugin({"on_submission": on_submission}, owns=[GANG])).add(manifest(GANG, "theirs"), ray_cluster())
    assert made == {"mine": True, "theirs": False}


def test_only_an_admission_plugin_that_declares_it_can_share_out():
    with pytest.raises(PluginError, match="only an admission plugin"):
        Harness(plugin(shares_out=True))
    with pytest.raises(PluginError, match="join_line, and did not declare `shares_out`"):
        Harness(plugin({"join_line": lambda: None}, role="admission"))


def ticket(workload):
    return Decision(intents=[Ensure(manifest(GANG, workload.name, spec={"size": workload.members}))])


def two_tickets(workload, view):
    if view.owned(GANG) or len(view.all(GANG)) < 2:
        return ticket(workload)
    return Decision(verdict=Verdict.HOLD, reason="no ticket is left")


def suite_for(subject):
    suite = Conformance()
    suite.plugin = subject
    return suite


def test_the_suite_catches_a_plugin_that_shares_out_without_saying_so():
    hooks, case = {"on_submission": two_tickets}, traps.a_burst_after_a_restart_gets_no_more_than_a_trickle
    with pytest.raises(
        AssertionError, match="starts 2 workloads one at a time, but 8 in a burst: declare `shares_out`"
    ):
        case(suite_for(plugin(hooks, role="admission", owns=[GANG])))
    case(suite_for(plugin(hooks, role="admission", owns=[GANG], shares_out=True)))


def test_the_suite_catches_a_hook_without_its_decorator():
    forgetful = plugin()
    forgetful.explain_wait = lambda: None
    with pytest.raises(AssertionError, match="explain_wait is never called"):
        traps.every_hook_has_its_decorator(suite_for(forgetful))


MISTAKES = {
    traps.it_works_behind_other_plugins: (
        {"add_metadata_to_pod": lambda pod_set: PodEdit(node_selector=dict.fromkeys(traps.STAMP, "no"))},
        "undoes an edit plugin's changes",
    ),
    traps.an_earlier_hold_or_limit_leaves_its_gang_whole: (
        {"on_submission": lambda view: Decision(intents=[Ensure(manifest(GANG, "it", spec={"at": view.now}))])},
        "its pods or objects changed",
    ),
    traps.a_bad_label_leaves_running_pods_their_share: (
        {"on_submission": lambda workload: None if "queue" in workload.labels else ticket(workload)},
        "when queue was changed, it let go of",
    ),
    traps.it_shows_no_token: (
        {"on_submission": lambda workload: Decision(warnings=[str(workload.pod_sets[0].template)])},
        "puts a token",
    ),
}


@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: case.__name__)
def test_the_suite_fails_a_plugin_unless(case):
    hooks, words = MISTAKES[case]
    case(suite_for(plugin({"on_submission": ticket}, owns=[GANG], labels=["queue"])))
    with pytest.raises(AssertionError, match=words):
        case(suite_for(plugin(hooks, owns=[GANG], labels=["queue"])))


def test_the_suite_warns_of_a_gang_that_its_plugin_freezes_while_the_cluster_stays():
    def on_terminal(ending, view):
        return None if ending.over else Decision(intents=[*map(rayop.Keep, view.owned(GANG))])

    frozen = plugin({"on_submission": ticket, "on_terminal": on_terminal}, owns=[GANG])
    with pytest.warns(UserWarning, match="not one that outlives its job"):
        traps.its_gang_follows_a_cluster_that_stays(suite_for(frozen))
