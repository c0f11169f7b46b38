"""What `plan` and `explain` say of gangs that start small, fall back and are preempted."""

from pathlib import Path

import rayop_volcano
from diagnose.offline_snapshot import explained
from rayop import timestamp
from rayop.config.documents import read
from rayop.config.settings import Config
from rayop.diagnose.plan.report import PlanReport
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job

EXAMPLES = Path(__file__).parents[2] / "examples/elastic"


def planned(name):
    report = PlanReport(read([str(EXAMPLES / name)]), Config.model_validate({"batchScheduler": "volcano"}))
    assert not report.findings
    return report.outcomes[0]


def test_plan_sizes_a_small_start_and_says_what_comes_later():
    outcome = planned("start-small.yaml")
    assert (outcome.members, len(outcome.scheduler_objects)) == (3, 2)
    assert outcome.notes == [
        "It starts once its gang of 3 is ready, and gets 3 more workers as room allows.",
        "Group spot has the priority spot, and comes once the gang is placed.",
        "It lets go of its nodes and queues again once its gang has been below its minimum for 1m.",
        "It gets 30 s of notice of a planned stop: its workers drain, and the driver gets SIGTERM within 14 s.",
    ]


def test_plan_says_when_the_autoscaler_falls_back():
    assert "once quota has refused one for 10s" in planned("fall-back.yaml").notes[0]


def test_explain_says_that_a_running_job_was_preempted_and_when_it_queues_again():
    k8s = Harness()
    k8s.add(ray_job(annotations={"rayop.io/requeue-after-seconds": "60"}))
    k8s.starts_pods = False
    k8s.preempt(k8s.pods("workers")[0])
    said = str(explained(k8s))
    assert f"was preempted at {timestamp(k8s.now)}" in said
    assert f"unless it is whole by {timestamp(k8s.now + 60)}" in said


def test_explain_names_who_holds_the_quota_in_any_namespace_and_the_lowered_maximum():
    k8s = Harness(rayop_volcano)
    queue = manifest(rayop_volcano.QUEUE, "default", spec={"capability": {"cpu": "5"}})
    theirs = manifest(
        rayop_volcano.POD_GROUP, "spark", spec={"minResources": {"cpu": "2"}}, status={"phase": "Running"}
    )
    theirs["metadata"]["namespace"] = "etl"
    annotations = {"rayop.io/fall-back-after-seconds": "0"}
    groups = [group(replicas=1), group("other", 0)]
    k8s.add(queue, theirs, ray_cluster(groups=groups, annotations=annotations, enableInTreeAutoscaling=True))
    k8s.patch(k8s.one(rayop_volcano.POD_GROUP, "ray-cluster-pg"), {"status": {"phase": "Running"}})
    k8s.patch(queue, {"status": {"allocated": {"cpu": "4500m"}}})
    k8s.starts_pods = False
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [groups[0] | {"replicas": 2}, groups[1]]}})
    said = str(explained(k8s, "cluster"))
    assert "held by etl/spark: cpu 2" in said
    assert "maxReplicas of workers is 1 and not 100" in said
    assert "spark" not in k8s.message("cluster")
