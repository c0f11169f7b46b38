"""`PodEdit.spec` sets any field of a pod, loses nothing of the user's, and counts in the gang."""

from types import SimpleNamespace

import pytest

import rayop_volcano
from rayop import Declaration, PodEdit, hookimpl
from rayop.api.kinds import LIMIT_RANGE
from rayop.testing import Harness, manifest, ray_cluster, ray_job, template

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
AGENT = {"name": "agent", "image": "agent", "resources": {"requests": {"cpu": "250m"}}}


def patching(spec, role="edit", on_submission=lambda: None, **declared):
    hooks = {
        "declare": lambda: Declaration(name=role, api=1, role=role, **declared),
        "add_metadata_to_pod": lambda pod_set: PodEdit(spec=spec(pod_set) if callable(spec) else spec),
    }
    if role != "edit":
        hooks["on_submission"] = on_submission
    return SimpleNamespace(**{name: hookimpl(hook) for name, hook in hooks.items()})


def head_spec(spec, head=None):
    k8s = Harness(patching(spec))
    k8s.add(ray_cluster(head=head or template(), groups=[]))
    return k8s.one("Pod")["spec"]


def test_a_variable_and_a_mount_join_those_of_rays_container():
    def spec(pod_set):
        name = pod_set.template["spec"]["containers"][0]["name"]
        env = [{"name": "NEW", "value": "1"}, {"name": "OLD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]
        ray = {"name": name, "env": env, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
        return {"containers": [AGENT, ray], "volumes": [{"name": "data", "emptyDir": {}}]}

    head = template()
    head["spec"]["containers"][0]["env"] = [{"name": "OLD", "value": "0"}]
    before, after = head_spec({}, head), head_spec(spec, head)
    ray, agent = after["containers"]
    assert (agent, ray["args"]) == (AGENT, before["containers"][0]["args"])
    assert ray["env"] == [
        {"name": "OLD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
        *before["containers"][0]["env"][1:],
        {"name": "NEW", "value": "1"},
    ]
    assert [mount["mountPath"] for mount in ray["volumeMounts"]] == ["/dev/shm", "/data"]
    assert after["volumes"] == [*before["volumes"], {"name": "data", "emptyDir": {}}]


def test_the_users_node_affinity_and_the_plugins_both_hold():
    def affinity(*terms):
        return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}}}

    east, west, healthy = ({"key": key, "operator": "Exists"} for key in ("east", "west", "healthy"))
    spec = head_spec({"affinity": affinity([healthy])}, template(affinity=affinity([east], [west])))
    assert spec["affinity"] == affinity([east, healthy], [west, healthy])


def test_none_removes_a_field_and_tolerations_add_up():
    head = template(hostNetwork=True, tolerations=[{"key": "gpu"}])
    spec = head_spec({"hostNetwork": None, "tolerations": [{"key": "spot"}, {"key": "gpu"}]}, head)
    assert "hostNetwork" not in spec
    assert spec["tolerations"] == [{"key": "gpu"}, {"key": "spot"}]


def test_volcanos_gang_counts_an_added_container_with_its_namespaces_defaults():
    k8s = Harness(patching({"containers": [{"name": "agent", "image": "agent"}]}), rayop_volcano)
    k8s.add(manifest(LIMIT_RANGE, "l", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}))
    k8s.add(ray_job(mode="HTTPMode"))
    assert k8s.one("PodGroup")["spec"]["minResources"]["cpu"] == "6"  # 3 pods, each with 2 containers of 1 CPU


def test_what_a_placement_plugin_adds_is_counted_by_itself_and_by_the_admission_before_it():
    seen = set()

    def note(workload):
        seen.add(str(workload.requests["cpu"]))

    k8s = Harness(
        patching({}, "admission", note), patching({"containers": [AGENT]}, "placement", note, resizes_pods=True)
    )
    k8s.add(ray_cluster())
    assert seen == {"3750m"}
    assert [pod["spec"]["containers"][1:] for pod in k8s.pods()] == [[AGENT]] * 3


def test_no_pod_is_made_larger_than_its_gang_was_told():
    k8s = Harness(patching({"containers": [AGENT]}, "placement"), strict=False)
    k8s.add(ray_job())
    assert k8s.pods() == []
    assert "declare `resizes_pods`" in k8s.message()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"afinity": {"nodeAffinity": {}}}, r"spec\.afinity.*did you mean affinity"),
        ({"containers": [{"name": "rya", "env": []}]}, "adds the container rya with no image"),
        ({"containers": [{"image": "agent"}]}, "an item of containers with no name"),
        ({"containers": {"name": "agent"}}, r"invalid spec\.containers"),
        ({"containers": [{**AGENT, "resources": {"limits": {"cpu": "lots"}}}]}, r"resources\.limits\.cpu"),
        ({"containers": None}, r"may not remove spec\.containers"),
        ({"nodeSelector": {"gpus": 8}}, r"spec\.nodeSelector\.gpus"),
    ],
)
def test_a_wrong_patch_is_named(spec, words):
    with pytest.raises(AssertionError, match=words):
        head_spec(spec)
