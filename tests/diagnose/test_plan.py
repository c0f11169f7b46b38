"""`rayop plan` and `rayop plugins`, which need no cluster."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from rayop.cli import build
from rayop.errors import UserError
from support import group, template
from support.manifests import ray_cluster, ray_job

ROOT = Path(__file__).parents[2]
VOLCANO, KUEUE = "--batch-scheduler=volcano", "--admission=kueue"
APP = build()


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*given, env=None):
        objects = [each for each in given if isinstance(each, dict)]
        Path("in.yaml").write_text(yaml.safe_dump_all(map(copy.deepcopy, objects), sort_keys=False))
        flags = [each for each in given if isinstance(each, str)]
        return CliRunner().invoke(APP, ["plan", "-f", "in.yaml", *flags], env=env, catch_exceptions=False)

    return run


def made(result, kind):
    assert result.exit_code == 0, result.output
    return [obj for obj in json.loads(result.stdout)["items"] if obj["kind"] == kind]


def row(result, name):
    return re.split(r"\s{3,}", next(line for line in result.stdout.splitlines() if line.startswith(f"  {name} ")))[1:]


def line_of(text):
    return next(n for n, line in enumerate(Path("in.yaml").read_text().splitlines(), 1) if text in line)


def queue(cpu, memory="64Gi"):
    spec = {"capability": {"cpu": cpu, "memory": memory}}
    return {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "q"}, "spec": spec}


def queued(name="q", **fields):
    return ray_job(labels={"volcano.sh/queue-name": name}, **fields)


def cluster_queue(cpu, version="v1beta2"):
    resources = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "64Gi"}]
    spec = {"resourceGroups": [{"flavors": [{"name": "f", "resources": resources}]}]}
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": "ClusterQueue", "metadata": {"name": "cq"}, "spec": spec}


def test_it_shows_pod_sets_the_total_and_the_schedulers_objects(plan):
    result = plan(ray_job(), VOLCANO)
    assert row(result, "workers") == ["2", "2", "cpu 1, memory 1Gi", "init wait-gcs-ready", "-"]
    # 1 + 2 x 1 + 0.5 CPU, and 2048 + 2 x 1024 + 200 Mi
    assert "Gang total: cpu 3500m, memory 4296Mi, for 3 pods and the submitter" in result.stdout
    assert "PodGroup ray-j-pg" in result.stdout
    assert "minMember: 3" in result.stdout
    assert (result.exit_code, result.stderr) == (0, "")


def test_it_shows_what_the_autoscaler_adds_and_that_the_gang_is_the_minimum(plan):
    result = plan(ray_cluster(enableInTreeAutoscaling=True, groups=[group(replicas=5, minReplicas=2)]), VOLCANO)
    assert row(result, "headgroup")[2:] == ["cpu 1500m, memory 2560Mi", "autoscaler", "cpu 500m, memory 512Mi"]
    assert row(result, "workers")[:2] == ["5", "2"]


def test_a_limit_range_in_the_input_sizes_a_container_that_says_nothing(plan):
    bare = {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}
    result = plan(ray_cluster(groups=[], head={"template": bare}), limit_range)
    assert row(result, "headgroup")[2:] == ["cpu 3", "LimitRange or RuntimeClass amounts", "cpu 3"]


def test_the_list_has_every_object_and_reads_the_same_as_json_and_yaml(plan):
    job = ray_job(groups=[group(replicas=300)])
    result = plan(job, VOLCANO, "-ojson", "-n", "team")
    counts = {kind: len(made(result, kind)) for kind in ("RayJob", "RayCluster", "PodGroup", "Pod", "Job")}
    assert counts == {"RayJob": 0, "RayCluster": 1, "PodGroup": 1, "Pod": 301, "Job": 1}
    assert {pod["metadata"]["namespace"] for pod in made(result, "Pod")} == {"team"}
    assert yaml.safe_load(plan(ray_job(), "-oyaml").stdout) == json.loads(plan(ray_job(), "-ojson").stdout)


def test_no_token_is_printed(plan):
    assert made(plan(ray_cluster(authOptions={"mode": "token"}), "-ojson"), "Secret")[0]["data"] == {
        "auth_token": "<hidden>"
    }
    head = template()
    head["spec"]["containers"][0]["env"] = [{"name": "RAY_AUTH_TOKEN", "value": "hunter2"}]
    result = plan(ray_job(rayClusterSpec=ray_cluster(head={"template": head})["spec"]), "-ojson")
    assert made(result, "Pod")
    assert "hunter2" not in result.output


def head_with(params=None, **container):
    pod = template()
    pod["spec"]["containers"][0] |= container
    return {"head": {"template": pod, "rayStartParams": params or {}}}


def in_a_job(**cluster):
    return ray_job(rayClusterSpec=ray_cluster(**cluster)["spec"])


def as_a_service(config):
    spec = {"rayClusterConfig": ray_cluster()["spec"], "serveConfigV2": config}
    return ray_cluster() | {"kind": "RayService", "spec": spec}


@pytest.mark.parametrize(
    "obj",
    [
        in_a_job(gcsFaultToleranceOptions={"redisAddress": "redis:6379", "redisPassword": {"value": "open sesame"}}),
        in_a_job(gcsFaultToleranceOptions={"redisAddress": "rediss://me:open@sesame@redis:6379"}),
        in_a_job(**head_with({"redis-password": "'open sesame'"})),
        ray_cluster(annotations={"ray.io/ft-enabled": "true"}, **head_with({"redis-password": "open;sesame"})),
        in_a_job(**head_with(args=["ray start --head --redis-password sesame"])),
        in_a_job(**head_with(env=[{"name": "AWS_SECRET_ACCESS_KEY", "value": "sesame"}])),
        ray_job(runtimeEnvYAML="env_vars: {HF_TOKEN: open sesame}"),
        ray_job(runtimeEnvYAML="env_vars: {HF_TOKEN: open sesame}", submissionMode="SidecarMode"),
        ray_job()
        | {
            "kind": "RayCronJob",
            "spec": {
                "schedule": "0 3 * * *",
                "jobTemplate": ray_job(runtimeEnvYAML="env_vars:\n  API_KEY: open sesame")["spec"],
            },
        },
        as_a_service("applications: [{name: a, import_path: 'a:b', runtime_env: {env_vars: {API_KEY: sesame}}}]"),
    ],
)
def test_no_password_is_printed(plan, obj):
    result = plan(obj, "-ojson", KUEUE)
    assert made(result, "Pod")
    assert "sesame" not in result.output


def test_nothing_is_hidden_where_there_is_no_secret(plan):
    redis = {"redisAddress": "redis:6379", "redisPassword": {"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}}
    result = plan(in_a_job(gcsFaultToleranceOptions=redis, authOptions={"secretName": "s"}), "-ojson")
    assert "--redis-password=$REDIS_PASSWORD" in result.stdout
    assert "<hidden>" not in result.stdout


@pytest.mark.parametrize(
    ("kib", "code", "words"),
    [(257, 1, "over the API server's limit"), (253, 1, "too little"), (251, 0, "--server-side")],
)
def test_annotations_must_leave_room_for_the_record(plan, kib, code, words):
    result = plan(ray_cluster(annotations={"note": "é" * 512 * kib}))
    assert result.exit_code == code
    assert words in result.stderr


def test_a_pods_annotations_have_the_same_limit(plan):
    result = plan(ray_cluster(head={"template": template() | {"metadata": {"annotations": {"a": "x" * 300_000}}}}))
    assert result.exit_code == 1
    assert "refuses the pods of headgroup: the annotations take" in result.stderr


@pytest.mark.parametrize("obj", [ray_job(), ray_cluster(), as_a_service("applications: []")])
def test_a_misspelt_annotation_is_named(plan, obj):
    result = plan(obj | {"metadata": {"name": "a", "annotations": {"rayop.io/start-at-min-replica": "true"}}})
    assert result.stderr.count("did you mean rayop.io/start-at-min-replicas?") == 1


@pytest.mark.parametrize(("cpu", "code"), [("3500m", 0), (3.499, 1)])
def test_a_gang_that_can_never_fit_its_queue_is_an_error(plan, cpu, code):
    result = plan(queue(cpu), queued(), VOLCANO)
    assert result.exit_code == code
    assert ("more than the whole quota of Volcano queue q: cpu 3500m of 3499m" in result.stderr) == bool(code)


def test_a_queue_that_the_input_lacks_is_no_error(plan):
    assert plan(queued(), VOLCANO).stderr == ""
    beside_another = plan(queue(8), queued("other"), VOLCANO)
    assert beside_another.exit_code == 0
    assert "going by the input alone, Volcano queue other does not exist" in beside_another.stderr


def test_a_queue_whose_kind_is_misspelt_is_not_skipped_in_silence(plan):
    assert "did you mean Queue of scheduling.volcano.sh" in plan(queue(1) | {"kind": "queue"}, queued(), VOLCANO).stderr


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_under_admission_it_shows_the_pods_and_checks_the_cluster_queue(plan, version):
    job = ray_job(labels={"kueue.x-k8s.io/queue-name": "q"})
    result = plan(cluster_queue(4, version), job, KUEUE, VOLCANO, "-ojson")
    assert [len(made(result, kind)) for kind in ("Workload", "PodGroup", "Pod", "Job")] == [1, 1, 3, 1]
    small = plan(cluster_queue(3, version), job, KUEUE)
    assert small.exit_code == 1
    assert "more than the whole quota of ClusterQueue cq: cpu 3500m of 3" in small.stderr


@pytest.mark.parametrize(
    ("job", "flag", "words"),
    [
        (ray_job(labels={"kueue.x-k8s.io/queue-name": "q"}, shutdownAfterJobFinishes=False), KUEUE, "for ever"),
        (ray_job(labels={"volcano.sh/network-topology-mode": "firm"}), VOLCANO, "must be hard or soft"),
        (ray_job(labels={"ray.io/scheduler-name": "yunikorn"}), VOLCANO, "which is not enabled"),
    ],
)
def test_what_a_plugin_rejects_or_holds_for_good_would_not_run(plan, job, flag, words):
    result = plan(job, flag)
    assert result.exit_code == 1
    assert words in result.stderr


def worker(**container):
    pod = template()
    pod["spec"]["containers"][0] |= container
    return ray_job(groups=[group(template=pod)])


@pytest.mark.parametrize(
    ("obj", "on_line", "words"),
    [
        (worker(mounts=[{"name": "v"}]), "mounts", "no such field"),
        (worker(resources={"limits": {"memory": "512m"}}), "512m", "less than a megabyte"),
        (ray_job(labels={"volcano.sh/queue": "q"}), "volcano.sh", "did you mean volcano.sh/queue-name?"),
        (ray_job(labels={"kueue.x-k8s.io/queue-name": "q"}), "kueue", "for kueue, which is not active"),
    ],
)
def test_a_likely_mistake_is_a_warning_with_its_line(plan, obj, on_line, words):
    result = plan(obj, VOLCANO)
    assert result.exit_code == 0
    assert result.stderr.startswith(f"warning: in.yaml:{line_of(on_line)}: ")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("obj", "on_line", "words"),
    [
        (worker(resources={"limits": {"memory": "1GB"}}), "1GB", "limits.memory: '1GB' is not a quantity: write 1Gi"),
        (queue(4, "7GB"), "7GB", "capability.memory: '7GB' is not a quantity: write 7Gi"),
        (worker(resources={"requests": {"cpu": 7}, "limits": {"cpu": 1}}), "cpu: 7", "more than its limit of 1"),
        (worker(resources={"limits": {"gpu": 1}}), "gpu", "did you mean nvidia.com/gpu?"),
        (worker(resources={"requests": {"nvidia.com/gpu": 1}}), "gpu", "needs an equal limit"),
        (ray_job(labels={"ray.io/gang-scheduling-enabled": True}), "gang", "put it in quotes"),
        (ray_job(backofLimit=2), "backofLimit", "did you mean backoffLimit?"),
        (ray_job(groups=[group(template=template(nodeSelecter={"a": "b"}))]), "nodeSelecter", "mean nodeSelector?"),
        (worker(resources={"limit": {"cpu": 1}}), "limit:", "did you mean limits?"),
        (ray_job() | {"kind": "Rayjob"}, "Rayjob", "did you mean RayJob?"),
        (ray_job() | {"apiVersion": "ray.io/v2"}, "v2", "is in ray.io/v1"),
        (ray_job() | {"metadata": {}}, "metadata", "set it, or generateName"),
        (ray_job() | {"spec": "x"}, "spec", "valid dictionary"),
        (ray_job(groups=[group(minReplicas=7, maxReplicas=3)]), "minReplicas", "between 0 and maxReplicas"),
    ],
)
def test_wrong_input_is_an_error_with_its_line_and_the_fix(plan, obj, on_line, words):
    result = plan(obj, VOLCANO)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: in.yaml:{line_of(on_line)}: ")
    assert words in result.stderr


def test_no_workload_or_one_given_twice_is_an_error(plan):
    assert "has no RayJob" in plan(queue(1)).stderr
    assert "RayJob j is also at in.yaml:1" in plan(ray_job(), ray_job()).stderr


def test_what_kubectl_get_prints_plans_as_the_manifest_does(plan):
    live, its_cluster = ray_job(), ray_cluster("j-abcde")
    live["metadata"] |= {"uid": "u", "resourceVersion": "9", "finalizers": ["ray.io/rayjob-finalizer"], "labels": None}
    live["status"] = {"jobDeploymentStatus": "Complete", "rayClusterName": "j-abcde"}
    live["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"] = {"creationTimestamp": None}
    its_cluster["metadata"]["ownerReferences"] = [{"kind": "RayJob", "name": "j", "controller": True}]
    listed = plan({"apiVersion": "v1", "kind": "List", "items": [live, its_cluster]}, VOLCANO)
    assert (listed.exit_code, listed.output) == (0, plan(ray_job(), VOLCANO).output)


def test_generated_names_suspended_jobs_cron_jobs_and_shared_clusters_are_planned(plan):
    generated = ray_job() | {"metadata": {"generateName": "gen-"}}
    cron = ray_job("cron") | {"kind": "RayCronJob", "spec": {"schedule": "0 3 * * *", "jobTemplate": ray_job()["spec"]}}
    shared = ray_job("guest", clusterSelector={"ray.io/cluster": "c"}, shutdownAfterJobFinishes=None)
    result = plan(generated, generated, ray_job(suspend=True), cron, shared, ray_cluster(), "-ojson")
    assert [len(made(result, kind)) for kind in ("RayJob", "RayCluster", "Pod", "Job")] == [1, 4, 15, 5]


def test_text_from_a_file_is_neither_markup_nor_escape_codes(plan):
    job = ray_job(**{"[bold]x[/bold]\x1b]0;title\x07": 1})
    piped, terminal = plan(job), plan(job, env={"TTY_COMPATIBLE": "1", "TERM": "xterm", "NO_COLOR": None})
    assert "\x1b" not in piped.output
    assert "\x1b[" in terminal.output
    for result in (piped, terminal):
        assert r"[bold]x[/bold]\x1b]0;title\x07" in result.stderr


def imports(*arguments):
    result = subprocess.run([sys.executable, "-X", "importtime", "-m", "rayop", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr[-500:]
    return set(re.findall(r"\| +(\w+)", result.stderr.decode()))


def test_help_imports_no_client_and_no_plugin_and_plan_no_client():
    helping, planning = imports("--help"), imports("plan", "-f", ROOT / "examples/demo/job.yaml", VOLCANO)
    assert "typer" in helping & planning
    assert not {name for name in helping if name.startswith("rayop_")}
    assert not {"kubernetes", "aiohttp"} & (helping | planning)


def test_plugins_lists_what_is_installed_and_active(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("batchScheduler: volcano\nplugins: {volcano: {defaultQueue: small}}")
    result = CliRunner().invoke(APP, ["plugins", "--config", str(config)])
    assert re.search(r"volcano +rayop-volcano +[\d.]+ +placement +default\n", result.stdout)
    assert re.search(r"kueue +rayop-kueue +[\d.]+ +admission +-\n", result.stdout)
    assert 'defaultQueue: "small"' in result.stdout
    assert "on_submission" in result.stdout
    with pytest.raises(UserError, match="did you mean volcano"):
        CliRunner().invoke(APP, ["plugins", "--batch-scheduler=vulcano"], catch_exceptions=False)


def test_kubectl_is_offered_the_plugins_names_as_completions():
    program = [sys.executable, "-c", "from rayop.cli.kubectl_completion import main; main()"]
    result = subprocess.run([*program, "plan", "--batch-scheduler", "vol"], capture_output=True, text=True)
    assert result.stdout.split() == ["volcano", ":0"]
