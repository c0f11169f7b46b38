"""Auth that is asked for is applied to every node, or the workload says that it is not."""

import pytest

from rayop import condition
from rayop.testing import Harness, ray_cluster, ray_job, template

TOKEN_MODE = {"name": "RAY_AUTH_MODE", "value": "token"}
SECRET_VOLUME = {"name": "v", "secret": {"secretName": "mine"}}


def head(version="2.53.0", volumes=None, **container):
    pod = template(volumes=volumes)
    pod["spec"]["containers"][0] |= {"image": f"rayproject/ray:{version}", **container}
    return pod


def running(obj, **config):
    k8s = Harness(config=config)
    k8s.add(obj)
    return k8s


def ray(k8s, group):
    return k8s.pods(group)[-1]["spec"]["containers"][0]


def entries(container, name):
    return [entry for entry in container["env"] if entry["name"] == name]


def from_secret(name, key="auth_token", **more):
    return {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": key, **more}}}


def unapplied(k8s):
    return condition(k8s.one("RayCluster"), "AuthNotApplied").get("message", "")


def everyone_who_calls_the_head(k8s):
    worker = k8s.pods("workers")[0]["spec"]
    return [*worker["containers"], *worker["initContainers"], *k8s.pods("headgroup")[0]["spec"]["containers"][1:]]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (None, {"mode": "token"}, "not given a token"),
        (None, {}, "not given a token"),
        ({"mode": "disabled"}, {"mode": "token"}, "not given a token"),
        ({}, {"secretName": "other"}, "earlier token"),
        ({}, {"mode": "disabled"}, "still wants a token"),
    ],
)
def test_an_edit_of_a_running_clusters_auth_shows_until_its_pods_are_made_again(before, after, words):
    k8s = running(ray_cluster(authOptions=before))
    assert not unapplied(k8s)
    k8s.patch(k8s.one("RayCluster"), {"spec": {"authOptions": after}})
    assert words in unapplied(k8s)
    assert words in k8s.events("AuthNotApplied")[0]
    for suspend in (True, False):
        k8s.patch(k8s.one("RayCluster"), {"spec": {"suspend": suspend}})
    assert not unapplied(k8s)
    assert entries(ray(k8s, "headgroup"), "RAY_AUTH_MODE")[0]["value"] == after.get("mode", "token")


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_a_running_job_says_that_new_auth_options_wait_for_its_next_attempt(mode):
    assert not running(ray_job(mode=mode, head=head("2.61.0"))).events("AuthNotApplied")
    k8s = running(ray_job(mode=mode))
    k8s.patch(k8s.one("RayJob"), {"spec": {"rayClusterSpec": {"authOptions": {"mode": "token"}}}})
    assert "next attempt" in k8s.events("AuthNotApplied")[0]


@pytest.mark.parametrize("options", [{"secretName": "mine"}, {"mode": "token"}])
@pytest.mark.parametrize(
    ("version", "pod", "words"),
    [
        ("2.46.0", head(image="mine"), "2.46"),
        ("2.53.0", head("2.46.0"), "2.46"),
        ("2.53.0", head(env=[{"name": "RAY_AUTH_MODE", "value": "disabled"}]), "RAY_AUTH_MODE"),
    ],
)
def test_a_token_that_ray_would_ignore_starts_no_cluster(options, version, pod, words):
    k8s = running(ray_cluster(head=pod, rayVersion=version, authOptions=options))
    assert not k8s.pods()
    assert words in condition(k8s.one("RayCluster"), "InvalidSpec")["message"]


def test_an_open_cluster_that_already_runs_says_so_and_still_heals():
    k8s = running(ray_cluster(head=head("2.46.0")))
    k8s.patch(k8s.one("RayCluster"), {"spec": {"authOptions": {"secretName": "mine"}}})
    k8s.delete(k8s.pods("workers")[0])
    assert len(k8s.pods()) == 3
    assert "open to all" in unapplied(k8s)


def test_empty_auth_options_run_on_an_old_ray_as_under_kuberay_and_say_that_it_is_open():
    assert "open to all" in unapplied(running(ray_cluster(head=head("2.46.0"), authOptions={})))


@pytest.mark.parametrize("options", [None, {"mode": "token"}])
@pytest.mark.parametrize("version", ["2.9.0", None])
def test_the_images_tag_beats_a_stale_ray_version(version, options):
    k8s = running(ray_cluster("c", head=head("2.61.0-py311"), rayVersion=version, authOptions=options))
    assert [entries(pod["spec"]["containers"][0], "RAY_AUTH_TOKEN") for pod in k8s.pods()] == [[from_secret("c")]] * 3
    assert k8s.one("Secret", "c")


def test_auth_options_beat_the_operators_default_variables():
    disabled = [{"name": "RAY_AUTH_MODE", "value": "disabled"}]
    k8s = running(ray_cluster(authOptions={"mode": "token"}), defaultContainerEnvs=disabled)
    assert [entries(pod["spec"]["containers"][0], "RAY_AUTH_MODE") for pod in k8s.pods()] == [[TOKEN_MODE]] * 3


def path(text):
    return {"name": "RAY_AUTH_TOKEN_PATH", "value": text}


def mount(at, **more):
    return [{"name": "v", "mountPath": at, **more}]


FROM_CONFIG_MAP = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"configMapKeyRef": {"name": "mine", "key": "k"}}}
RENAMING_VOLUME = {"name": "v", "secret": {"secretName": "mine", "items": [{"key": "k", "path": "a/b"}]}}


@pytest.mark.parametrize(
    ("pod", "options", "expected"),
    [
        (head("2.61.0", env=[from_secret("mine")]), None, from_secret("mine")),
        (head(env=[from_secret("mine")]), {"mode": "token"}, from_secret("mine")),
        (head(env=[TOKEN_MODE, FROM_CONFIG_MAP]), None, FROM_CONFIG_MAP),
        (head("2.61.0", [SECRET_VOLUME], env=[path("/t/k")], volumeMounts=mount("/t")), None, from_secret("mine", "k")),
        (
            head("2.53.0", [RENAMING_VOLUME], env=[TOKEN_MODE, path("/t")], volumeMounts=mount("/t", subPath="a/b")),
            None,
            from_secret("mine", "k"),
        ),
        (
            head("2.53.0", [SECRET_VOLUME], env=[TOKEN_MODE], volumeMounts=mount("/home/ray/.ray")),
            None,
            from_secret("mine"),
        ),
        (
            head(env=[TOKEN_MODE], envFrom=[{"prefix": "RAY_", "secretRef": {"name": "mine"}}]),
            None,
            from_secret("mine", "AUTH_TOKEN", optional=True),
        ),
    ],
)
def test_every_node_gets_the_heads_token_however_it_is_given(pod, options, expected):
    k8s = running(ray_cluster(head=pod, authOptions=options, enableInTreeAutoscaling=True))
    callers = everyone_who_calls_the_head(k8s)
    assert [entries(each, "RAY_AUTH_TOKEN") for each in callers] == [[expected]] * 3
    assert [entries(each, "RAY_AUTH_MODE") for each in callers] == [[TOKEN_MODE]] * 3
    assert (k8s.all("Secret"), k8s.events("AuthMayFail"), unapplied(k8s)) == ([], [], "")


def test_workers_take_the_two_auth_keys_of_the_heads_env_from_and_no_other():
    k8s = running(ray_cluster(head=head(envFrom=[{"secretRef": {"name": "mine"}}])))
    worker = ray(k8s, "workers")
    keys = [entry["valueFrom"]["secretKeyRef"] for entry in worker["env"] if "secretKeyRef" in str(entry)]
    assert keys == [{"name": "mine", "key": key, "optional": True} for key in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")]
    assert "envFrom" not in worker


def test_a_token_that_refers_to_another_variable_brings_it_along():
    source, token = from_secret("mine") | {"name": "MINE"}, {"name": "RAY_AUTH_TOKEN", "value": "$(MINE)"}
    env = ray(running(ray_cluster(head=head(env=[source, TOKEN_MODE, token]))), "workers")["env"]
    assert env.index(source) < env.index(token)


def test_workers_mount_a_token_that_a_secret_store_provides():
    csi = {"driver": "secrets-store.csi.k8s.io", "readOnly": True}
    pod = head("2.61.0", [{"name": "v", "csi": csi}], env=[path("/t/k")], volumeMounts=mount("/t"))
    worker = running(ray_cluster(head=pod)).pods("workers")[0]["spec"]
    [volume] = [volume["name"] for volume in worker["volumes"] if volume.get("csi") == csi]
    for container in (*worker["containers"], *worker["initContainers"]):
        assert {"name": volume, "mountPath": "/t", "readOnly": True} in container["volumeMounts"]
        assert path("/t/k") in container["env"]
        assert TOKEN_MODE in container["env"]


def test_an_old_autoscaler_may_patch_only_the_head_that_runs():
    k8s = running(ray_cluster(head=head("2.6.3"), enableInTreeAutoscaling=True))
    k8s.delete(k8s.pods("headgroup")[0])
    [rule] = [rule for rule in k8s.one("Role")["rules"] if rule["resources"] == ["pods"] and "patch" in rule["verbs"]]
    assert rule["resourceNames"] == [k8s.pods("headgroup")[0]["metadata"]["name"]]
