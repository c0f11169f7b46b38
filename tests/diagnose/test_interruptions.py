"""What `explain`, `doctor` and `plan` say of notice, drains and deaths."""

import json

import pytest
from typer.testing import CliRunner

from diagnose.offline_snapshot import explained, snapshot_of
from rayop.cli import build
from rayop.diagnose.doctor.nodes import check_suspect_nodes
from rayop.testing import Harness, group, ray_job, template


def test_explain_names_a_draining_pod_and_each_attempts_cause():
    k8s = Harness()
    k8s.add(ray_job(mode="HTTPMode", backoffLimit=1))
    k8s.finish("FAILED")
    assert explained(k8s).draining == []
    k8s.removes_pods = False
    worker = k8s.pods("workers")[0]
    k8s.preempt(worker)
    report, until = explained(k8s), k8s.one("Pod", worker["metadata"]["name"])["metadata"]["deletionTimestamp"]
    assert [attempt.cause for attempt in report.attempts] == ["program_failed"]
    name = worker["metadata"]["name"]
    assert report.draining == [f"Pod {name} is draining, until {until} at the latest: it was preempted."]


def crash_head(k8s, job, node):
    cluster = k8s.one("RayJob", job)["status"]["rayClusterName"]
    (head,) = (pod for pod in k8s.pods("headgroup") if pod["metadata"]["labels"]["ray.io/cluster"] == cluster)
    (ray,) = head["status"]["containerStatuses"]
    ended = {"exitCode": 139, "reason": "Error", "finishedAt": head["metadata"]["creationTimestamp"]}
    crashed = {"phase": "Failed", "containerStatuses": [ray | {"ready": False, "state": {"terminated": ended}}]}
    k8s.patch(head, {"spec": {"nodeName": node}, "status": crashed})


def test_doctor_names_a_node_on_which_several_jobs_died_while_it_exists():
    k8s = Harness()
    k8s.add(*({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in ("bad", "unlucky")))
    k8s.add(*(ray_job(name, mode="HTTPMode", backoffLimit=5) for name in "ab"))
    for job, node in [("a", "bad"), ("b", "bad"), ("a", "unlucky"), ("a", "unlucky"), ("a", "gone"), ("b", "gone")]:
        crash_head(k8s, job, node)
    (finding,) = check_suspect_nodes(snapshot_of(k8s))
    assert (finding.level, finding.about) == ("warning", "node bad")
    assert "2 jobs" in finding.text and finding.text.endswith("default/a, default/b")


def plan(job):
    return CliRunner().invoke(build(), ["plan", "-f", "-"], input=json.dumps(job), catch_exceptions=False)


def test_plan_says_what_notice_a_job_gets():
    result = plan(ray_job(groups=[group(template=template(terminationGracePeriodSeconds=600))]))
    assert "600 s of notice of a planned stop: its workers drain, and the driver gets SIGTERM within 299 s" in (
        result.stdout
    )
    assert "A drain of its head's node leaves it 30 s." in result.stdout


@pytest.mark.parametrize(
    ("command", "warns"),
    [(["/bin/sh", "-c", "ray stop"], True), (["/usr/bin/ray", "stop"], True), (["sh", "-c", "xray stop"], False)],
)
def test_plan_warns_of_a_hook_that_stops_ray(command, warns):
    hooked = template()
    hooked["spec"]["containers"][0]["lifecycle"] = {"preStop": {"exec": {"command": command}}}
    result = plan(ray_job(groups=[group(template=hooked)]))
    assert (result.exit_code, "the preStop hook of workers runs `ray stop`" in result.stderr) == (0, warns)
