"""Several plugins on one workload, and what the core does for a plugin that says little."""

import json

import pytest

import rayop_kueue
import rayop_volcano
from rayop import ChildEdit, Decision, Declaration, Ensure, Kind, PodEdit, Verdict, hookimpl
from rayop.config.settings import load_config
from rayop.errors import UserError
from rayop.plugin.plugin import PluginError
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from support.kueue import Kueue


class Named:
    def __init__(self, name, **declared):
        self.declaration = Declaration(name=name, api=1, **declared)

    @hookimpl
    def declare(self):
        return self.declaration


class Tickets(Named):
    """Makes a Ticket of the gang's size, unless a label of the plugin's name gives a verdict."""

    def __init__(self, name, role="admission"):
        super().__init__(name, role=role, owns=[Kind(f"{name}.example/v1", "Ticket", "tickets")])
        self.kind = self.declaration.owns[0]

    @hookimpl
    def on_submission(self, workload):
        verdict = workload.labels.get(self.declaration.name)
        if verdict and workload.attempt == 1:
            return Decision(verdict=Verdict(verdict), reason="no")
        head = {"apiVersion": self.kind.api_version, "kind": "Ticket", "metadata": {"name": workload.name}}
        return Decision(intents=[Ensure({**head, "spec": {"size": workload.members}})])


class Stamp(Named):
    def __init__(self, name):
        super().__init__(name, role="edit")

    @hookimpl
    def add_metadata_to_pod(self, pod_set):
        so_far = pod_set.template["metadata"]["labels"].get("stamps", "")
        return PodEdit(labels={"stamps": so_far + self.declaration.name}, node_selector={"pool": "cheap"})

    @hookimpl
    def add_metadata_to_child(self):
        return ChildEdit(labels={self.declaration.name: "yes"})


def label(k8s, kind, **labels):
    k8s.patch(k8s.one(kind), {"metadata": {"labels": labels}})


def resize(k8s, replicas, **more):
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [group(replicas=replicas, **more)]}})


def test_each_admission_plugin_must_say_proceed_and_a_later_one_holds_nothing_meanwhile():
    first, second, gang = Tickets("first"), Tickets("second"), Tickets("gang", "placement")
    k8s = Harness(gang, first, second)

    def tickets():
        return [len(k8s.all(plugin.kind)) for plugin in (first, second, gang)]

    k8s.add(ray_job(labels={"first": "hold", "second": "hold"}))
    assert (tickets(), k8s.message()) == ([0, 0, 0], "first: no")
    label(k8s, "RayJob", first=None)
    k8s.advance(2)
    assert (tickets(), k8s.message(), k8s.pods()) == ([1, 0, 0], "second: no", [])
    label(k8s, "RayJob", second=None)
    assert (tickets(), k8s.state()) == ([1, 1, 1], "Running")


def test_a_later_plugin_does_not_grow_while_an_earlier_one_holds_but_can_still_evict():
    first, second = Tickets("first"), Tickets("second")
    k8s = Harness(first, second)
    k8s.add(ray_cluster())
    label(k8s, "RayCluster", first="hold")
    resize(k8s, 9)
    assert (len(k8s.pods()), k8s.one(second.kind)["spec"]["size"]) == (3, 3)
    label(k8s, "RayCluster", second="evict")
    assert k8s.events("Evicted") == ["second: no"]


def test_edit_plugins_run_first_and_in_order_so_that_quota_sees_their_edits():
    k8s = Harness(rayop_kueue, Stamp("a"), Stamp("b"))
    k8s.add(ray_job("queued", labels={"kueue.x-k8s.io/queue-name": "q"}), ray_job())
    pod_sets = k8s.one("Workload")["spec"]["podSets"]
    assert [pod_set["template"]["spec"]["nodeSelector"] for pod_set in pod_sets] == [{"pool": "cheap"}] * 3
    assert [pod["metadata"]["labels"]["stamps"] for pod in k8s.pods()] == ["ab"] * 4
    assert {"a", "b"} <= k8s.one("RayCluster")["metadata"]["labels"].keys()


def test_an_edit_plugin_alone_edits_the_new_pods_of_a_cluster_that_stays():
    k8s = Harness(Stamp("a"))
    k8s.add(ray_job(shutdownAfterJobFinishes=False))
    k8s.finish()
    resize(k8s, 4)
    assert [pod["metadata"]["labels"]["stamps"] for pod in k8s.pods("workers")] == ["a"] * 4


def test_the_record_names_every_plugin_and_its_admission_is_still_one_name():
    k8s = Harness(Stamp("a"), Tickets("first"), Tickets("second"), rayop_volcano)
    k8s.add(ray_job())
    expected = {"edit": ["a"], "earlierAdmission": ["first"], "admission": "second", "placement": "volcano"}
    for kind in ("RayJob", "RayCluster"):
        record = json.loads(k8s.one(kind)["metadata"]["annotations"]["rayop.io/attempt"])
        assert expected.items() <= record.items()


@pytest.mark.parametrize(("given", "names"), [("", []), ("a", ["a"]), ("a, b", ["a", "b"]), (["b", "a"], ["b", "a"])])
def test_admission_is_a_name_or_a_list(given, names):
    assert load_config(overrides={"admission": given}).admission == names


def test_the_variables_take_lists():
    config = load_config(environ={"RAYOP_ADMISSION": "a,b", "RAYOP_EDIT": "c,d"})
    assert (config.admission, config.edit) == (["a", "b"], ["c", "d"])


def test_a_plugin_that_would_be_ignored_is_refused():
    with pytest.raises(PluginError, match="only changes pods and children, and it has on_submission, `owns`"):
        Harness(Tickets("busy", "edit"))
    with pytest.raises(PluginError, match="its role is 'admision'"):
        Harness(Named("typo", role="admision"))
    with pytest.raises(UserError, match="two plugins declare the name 'twin'"):
        Harness(Tickets("twin"), Tickets("twin"))


@pytest.mark.parametrize("verdict", ["hold", "reject", "evict"])
def test_a_bare_verdict_keeps_the_gang_while_pods_exist(verdict):
    k8s = Harness(Tickets("gang", "placement"))
    k8s.add(ray_cluster())
    before = k8s.one("Ticket")
    k8s.removes_pods = False
    label(k8s, "RayCluster", gang=verdict)
    assert (len(k8s.pods()), k8s.one("Ticket")) == (3, before)


def test_a_bare_hold_releases_the_gang_of_a_workload_without_pods():
    gang, gate = Tickets("gang"), Tickets("gate")
    k8s = Harness(gang, gate)
    k8s.add(ray_cluster(labels={"gate": "hold"}))
    assert k8s.all(gang.kind)
    label(k8s, "RayCluster", gang="hold")
    assert not k8s.all(gang.kind)


def test_by_default_the_gang_follows_a_cluster_that_stays_and_goes_with_it():
    k8s = Harness(Tickets("gang", "placement"))
    k8s.add(ray_job(shutdownAfterJobFinishes=False))
    k8s.finish()
    resize(k8s, 10)
    assert k8s.one("Ticket")["spec"]["size"] == 11
    k8s.delete(k8s.one("RayCluster"))
    assert not k8s.all("Ticket")


def test_a_limit_keeps_the_gang_at_the_pods_that_run_and_replaces_none():
    k8s = Harness(rayop_kueue, rayop_volcano, scheduler=Kueue())
    k8s.add(ray_cluster(groups=[group(replicas=6)], labels={"kueue.x-k8s.io/queue-name": "q"}))
    resize(k8s, 6, template=template(cpu="2"))  # larger than Kueue admitted, so the group's limit is 0
    assert k8s.one("PodGroup")["spec"]["minMember"] == len(k8s.pods()) == 7
    k8s.delete(k8s.pods("workers")[0])
    assert k8s.one("PodGroup")["spec"]["minMember"] == len(k8s.pods()) == 6
