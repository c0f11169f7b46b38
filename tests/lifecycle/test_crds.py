"""Our CRDs on the real API server. $RIG_RAY_CRDS names a folder of KubeRay's, for the tests that compare the two."""

import json

import pytest

from rayop.deploy.crds import crds
from support import ApiError, dig, group, ray_cluster, ray_job, template
from support.plane.cluster import OTHER_RAY_CRDS, needs_our_crds, ray_crds
from support.reading import says, uids

pytestmark = pytest.mark.plane
needs_kuberays_crds = pytest.mark.skipif(not OTHER_RAY_CRDS, reason="$RIG_RAY_CRDS does not name KubeRay's CRDs")
ELSEWHERE = "kueue.x-k8s.io/multikueue"


def apply_ours(cluster, *flags):
    return cluster.kubectl("apply", "-f", "-", *flags, stdin="\n".join(map(json.dumps, crds())))


@needs_our_crds
def test_they_are_small_enough_for_a_plain_apply(cluster):
    assert apply_ours(cluster, "--dry-run=server").count("configured") == 4


@needs_our_crds
def test_kubectl_explains_the_fields_and_shows_the_usual_columns(cluster, ns):
    ns.ray_cluster()
    ns.ready()
    assert "Extra attempts" in cluster.kubectl("explain", "rayjob.spec.backoffLimit")
    header, row = cluster.kubectl("get", "rayclusters", "-n", ns.name).splitlines()
    assert " ".join(header.split()) == "NAME DESIRED WORKERS AVAILABLE WORKERS CPUS MEMORY GPUS STATUS AGE"
    assert row.split()[:-1] == ["c", "2", "2", "3", "4Gi", "0", "ready"]


def test_the_defaults_are_kuberays(ns):
    job = ns.job(groups=[{"groupName": "g", "template": template()}], managedBy=ELSEWHERE)["spec"]
    workers = job["rayClusterSpec"]["workerGroupSpecs"][0]
    assert (job["submissionMode"], job["backoffLimit"], job["ttlSecondsAfterFinished"]) == ("K8sJobMode", 0, 0)
    sizes = [workers[key] for key in ("replicas", "minReplicas", "maxReplicas", "numOfHosts", "priority")]
    assert sizes == [0, 0, 2147483647, 1, 0]


def test_a_go_clients_null_is_dropped_since_rays_autoscaler_cannot_read_it(ns):
    made = ray_cluster(managedBy=ELSEWHERE)
    made["spec"]["headGroupSpec"]["rayStartParams"] = made["spec"]["workerGroupSpecs"][0]["rayStartParams"] = None
    spec = ns.create(made)["spec"]
    assert "rayStartParams" not in spec["headGroupSpec"] | spec["workerGroupSpecs"][0]


def test_a_start_parameter_must_be_text(ns):
    with pytest.raises(ApiError, match=r"422.*rayStartParams\.num-cpus"):
        ns.ray_cluster(groups=[group(rayStartParams={"num-cpus": 0})])


@needs_our_crds
def test_start_parameters_that_are_no_map_are_named(ns):
    ns.ray_cluster(groups=[group(rayStartParams=["--num-cpus=0"])])
    says(ns, "workerGroupSpecs[0].rayStartParams", "c")


def test_the_api_server_refuses_what_it_refuses_under_kuberay(ns):
    half = {"onSuccess": {"policy": "DeleteSelf"}}
    for spec in ({"managedBy": "me"}, {"preRunningDeadlineSeconds": 0}, {"deletionStrategy": half}):
        with pytest.raises(ApiError, match=f"422.*{next(iter(spec))}"):
            ns.job(**spec)
    ns.job(managedBy=ELSEWHERE)
    with pytest.raises(ApiError, match="immutable"):
        ns.edit("RayJob", "j", managedBy="ray.io/kuberay-operator")


def pruned(wide, narrow, path):
    """The fields that `wide` stores and `narrow` would drop or take for another type."""
    is_open = narrow.get("x-kubernetes-preserve-unknown-fields")
    if narrow.get("type") and wide.get("type") != narrow["type"]:
        yield path
    for name, field in wide.get("properties", {}).items():
        if name in narrow.get("properties", {}):
            yield from pruned(field, narrow["properties"][name], f"{path}.{name}")
        elif not is_open:
            yield f"{path}.{name}"
    for key in ("items", "additionalProperties"):
        if key in wide and key in narrow:
            yield from pruned(wide[key], narrow[key], f"{path}[]")
        elif key in wide and not is_open:
            yield f"{path}[]"


@needs_kuberays_crds
def test_ours_keep_every_field_that_kuberays_keep():
    def schemas(found):
        versions = [(crd["spec"]["names"]["kind"], v) for crd in found for v in crd["spec"]["versions"]]
        return {f"{kind}.{v['name']}": v["schema"]["openAPIV3Schema"] for kind, v in versions}

    wide, narrow = schemas(ray_crds()), schemas(crds())
    assert wide.keys() == narrow.keys()
    assert [field for name in wide for field in pruned(wide[name], narrow[name], name)] == []


@needs_kuberays_crds
@pytest.mark.slow
@pytest.mark.plane(private=True)
def test_replacing_kuberays_with_ours_loses_nothing_and_restarts_nothing(cluster, ns):
    pod = template(tolerations=[{"operator": "Exists"}], volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}])
    rich = {"groups": [group(template=pod, labels={"a": "b"})], "managedBy": ELSEWHERE}
    stored = ns.create_all([ray_job("kept", **rich), ray_cluster("kept", tlsOptions={"enabled": True}, **rich)])
    ns.job("j", "serve")
    run, pods = ns.in_ray(), uids(ns.pods())

    apply_ours(cluster)

    assert dig(ns.read("CustomResourceDefinition", "rayjobs.ray.io"), "metadata.generation") == 2
    ns.finish(run)
    ns.reaches("Complete")
    assert uids(ns.pods(ever=True)) == pods
    assert [ns.patch(obj["kind"], "kept", {"metadata": {"labels": {"a": "b"}}})["spec"] for obj in stored] == [
        obj["spec"] for obj in stored
    ]
    ns.job("after")
    ns.reaches("Complete", "after")
