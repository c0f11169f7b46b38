"""Gangs that start small, grow past a limit and fall back, under a stranger's plugin that only counts pods."""

import pytest

from rayop import REPLICA_INDEX_LABEL, Decision, Declaration, Kind, PodEdit, Wait, dig, hookimpl
from rayop.testing import Harness, group, manifest, ray_cluster, ray_cron_job, ray_job, template

START_SMALL, FALL_BACK = "rayop.io/start-at-min-replicas", "rayop.io/fall-back-after-seconds"
REQUEUE, PRIORITY = "rayop.io/requeue-after-seconds", "ray.io/priority-class-name"
LOW = manifest(Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False), "low", value=1)


class Quota:
    """Allows the group `workers` so many pods, and every other pod set all that it wants."""

    def __init__(self, workers=100):
        self.workers, self.edit, self.refuses = workers, PodEdit(), True

    @hookimpl
    def declare(self):
        return Declaration(name="quota", api=1, role="admission")

    @hookimpl
    def on_submission(self, workload):
        self.workload = workload
        limits = {pod_set.name: pod_set.count for pod_set in workload.pod_sets} | {"workers": self.workers}
        short = any(pod_set.count > limits[pod_set.name] for pod_set in workload.pod_sets)
        return Decision(limits=limits, reason="the quota is used up" if short else "")

    @hookimpl
    def add_metadata_to_pod(self):
        return self.edit

    @hookimpl
    def explain_wait(self):
        return Wait(message="no quota for workers", refused=["workers"]) if self.refuses else None


def let_through(k8s, name="workers"):
    return [pod for pod in k8s.pods(name) if not pod["spec"].get("schedulingGates")]


def gated(k8s):
    return [pod for pod in k8s.pods("workers") if pod["spec"].get("schedulingGates")]


def first_group(k8s):
    return k8s.one("RayCluster")["spec"]["workerGroupSpecs"][0]


def edit_first_group(k8s, **changes):
    cluster = k8s.one("RayCluster")
    first, *others = cluster["spec"]["workerGroupSpecs"]
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [first | changes, *others]}})


def withdraw_gated_pods(k8s):
    """As Ray's autoscaler does."""
    names = [pod["metadata"]["name"] for pod in gated(k8s)]
    edit_first_group(k8s, replicas=len(let_through(k8s)), scaleStrategy={"workersToDelete": names})


@pytest.mark.parametrize("make", [ray_job, ray_cluster])
@pytest.mark.parametrize(
    ("key", "value"), [(START_SMALL, "yes"), (FALL_BACK, "30s"), (REQUEUE, "-1"), (REQUEUE, ""), (REQUEUE, "9" * 5000)]
)
def test_a_bad_value_is_refused_by_the_annotations_name(make, key, value):
    k8s = Harness()
    k8s.add(make(annotations={key: value}))
    assert any(f"{key} must be" in message and repr(value[:60]) in message for message in k8s.events())
    assert not k8s.pods()


def test_a_cron_job_with_a_bad_value_says_so_before_its_first_job():
    k8s = Harness()
    cron_job = ray_cron_job()
    cron_job["metadata"]["annotations"] = {REQUEUE: "soon"}
    k8s.add(cron_job)
    assert any(f"{REQUEUE} must be" in message for message in k8s.events())


def test_a_running_cluster_goes_on_healing_through_a_bad_value():
    k8s = Harness()
    k8s.add(ray_cluster())
    k8s.patch(k8s.one("RayCluster"), {"metadata": {"annotations": {REQUEUE: "soon"}}})
    k8s.delete(k8s.pods("workers")[0])
    assert len(k8s.pods("workers")) == 2


@pytest.mark.parametrize(
    ("annotations", "config", "minimum"),
    [
        ({}, {}, 6),
        ({START_SMALL: "true"}, {}, 2),
        ({}, {"startAtMinReplicas": True}, 2),
        ({START_SMALL: "false"}, {"startAtMinReplicas": True}, 6),
    ],
)
def test_the_annotation_beats_the_configs_default(annotations, config, minimum):
    quota = Quota()
    Harness(quota, config=config).add(ray_job(groups=[group(replicas=6, minReplicas=2)], annotations=annotations))
    assert (quota.workload.pod_sets[1].minimum, quota.workload.elastic) == (minimum, minimum < 6)


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode", "SidecarMode"])
def test_a_job_that_starts_small_is_sent_once_its_minimum_is_ready(mode):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job(mode=mode, groups=[group(replicas=6, minReplicas=2)], annotations={START_SMALL: "true"}))
    assert len(k8s.pods("workers")) == 2, "spare workers could take the room that the gang needs"

    def no_room_for_more(k8s):
        for pod in k8s.pods("workers")[2:]:
            k8s.patch(pod, {"spec": {"schedulingGates": [{"name": "no-room"}]}})

    k8s.scheduler, k8s.starts_pods = no_room_for_more, True
    k8s.settle()
    assert (len(k8s.pods("workers")), len(let_through(k8s))) == (6, 2)
    assert (k8s.state(), k8s.one("RayJob")["status"]["jobStatus"]) == ("Running", "RUNNING")
    assert k8s.one("RayCluster")["status"]["state"] == "ready"


def autoscaled(quota, hosts=1, replicas=4, others=(), annotations=None, config=None):
    k8s = Harness(quota, config=config)
    groups = [group(replicas=1, maxReplicas=8, numOfHosts=hosts), *others]
    k8s.add(ray_cluster(groups=groups, enableInTreeAutoscaling=True, annotations=annotations))
    edit_first_group(k8s, replicas=replicas)
    return k8s


def test_workers_beyond_a_limit_exist_and_are_let_through_a_whole_replica_at_a_time():
    quota = Quota(workers=2)
    k8s = autoscaled(quota, hosts=2)
    before = {pod["metadata"]["uid"] for pod in k8s.pods()}
    assert (len(let_through(k8s)), len(gated(k8s)), quota.workload.pod_sets[1].holding) == (2, 6, 2)
    quota.workers = 5
    k8s.settle()
    assert sorted(pod["metadata"]["labels"][REPLICA_INDEX_LABEL] for pod in let_through(k8s)) == ["0", "0", "1", "1"]
    quota.workers = 8
    k8s.settle()
    assert not gated(k8s)
    assert {pod["metadata"]["uid"] for pod in k8s.pods()} == before


def test_a_replica_wider_than_one_pass_is_let_through_whole():
    quota = Quota(workers=70)
    k8s = autoscaled(quota, hosts=70, replicas=3)
    quota.workers = 209
    k8s.settle()
    assert (len(let_through(k8s)), len(gated(k8s))) == (140, 70)


def test_without_an_autoscaler_workers_beyond_a_limit_are_not_made():
    k8s = Harness(Quota(workers=3))
    k8s.add(ray_cluster(groups=[group(replicas=6, minReplicas=2)], annotations={START_SMALL: "true"}))
    assert (len(k8s.pods("workers")), gated(k8s)) == (3, [])


def test_a_gated_worker_takes_the_place_of_one_that_is_lost():
    k8s = autoscaled(Quota(workers=2))
    k8s.delete(let_through(k8s)[0])
    assert (len(let_through(k8s)), len(gated(k8s))) == (2, 2)


def test_a_gated_worker_says_why_it_waits_in_the_plugins_words():
    quota = Quota(workers=2)
    quota.refuses = False
    k8s = autoscaled(quota)
    k8s.refuse(gated(k8s)[0], "Scheduling is blocked due to non-empty scheduling gates", "SchedulingGated")
    assert k8s.message("cluster") == "the quota is used up"


def test_a_lifted_worker_gets_the_edits_of_that_moment_and_keeps_what_others_gave_it():
    quota = Quota(workers=1)
    k8s = autoscaled(quota, replicas=2)
    [pod] = gated(k8s)
    others = {"tolerations": [{"key": "default"}], "schedulingGates": [*pod["spec"]["schedulingGates"], {"name": "x"}]}
    k8s.patch(pod, {"spec": others})
    quota.workers, quota.edit = 2, PodEdit(node_selector={"flavor": "a"}, tolerations=[{"key": "a"}], labels={"l": "1"})
    k8s.settle()
    lifted = k8s.one("Pod", pod["metadata"]["name"])
    assert lifted["spec"]["schedulingGates"] == [{"name": "x"}]
    assert lifted["spec"]["tolerations"] == [{"key": "default"}, {"key": "a"}]
    assert (lifted["spec"]["nodeSelector"], lifted["metadata"]["labels"]["l"]) == ({"flavor": "a"}, "1")


def test_a_gated_worker_whose_selector_must_change_is_made_anew():
    quota = Quota(workers=1)
    quota.edit = PodEdit(node_selector={"flavor": "a"})
    k8s = autoscaled(quota, replicas=2)
    [old] = gated(k8s)
    quota.workers, quota.edit = 2, PodEdit(node_selector={"flavor": "b"})
    k8s.settle()
    assert [pod["spec"]["nodeSelector"]["flavor"] for pod in let_through(k8s)] == ["a", "b"]
    assert old["metadata"]["uid"] not in [pod["metadata"]["uid"] for pod in k8s.pods()]


def refused(quota=None, annotations=None, config=None):
    """Four replicas are wanted, two are allowed, and another group has room."""
    annotations = {FALL_BACK: "20"} if annotations is None else annotations
    return autoscaled(quota or Quota(workers=2), others=[group("cpu", 0)], annotations=annotations, config=config)


@pytest.mark.parametrize("config", [{}, {"randomPodDelete": True}])
def test_a_refused_group_is_capped_while_its_pods_exist_and_restored_after_a_pause(config):
    k8s = refused(config=config)
    k8s.advance(19)
    assert first_group(k8s)["maxReplicas"] == 8
    k8s.advance(1)
    assert (first_group(k8s)["maxReplicas"], len(gated(k8s))) == (2, 2)
    assert "maxReplicas is 2 and not 8" in k8s.events("FellBack")[0]
    k8s.advance(100)
    withdraw_gated_pods(k8s)
    k8s.advance(29)
    assert first_group(k8s)["maxReplicas"] == 2
    k8s.advance(1)
    assert first_group(k8s)["maxReplicas"] == 8
    assert "fallBacks" not in k8s.one("RayCluster")["metadata"]["annotations"]["rayop.io/attempt"]


@pytest.mark.parametrize(
    ("annotations", "config", "most"),
    [({}, {}, 8), ({}, {"fallBackAfterSeconds": 5}, 2), ({FALL_BACK: "never"}, {"fallBackAfterSeconds": 5}, 8)],
)
def test_falling_back_is_asked_for(annotations, config, most):
    k8s = refused(annotations=annotations, config=config)
    k8s.advance(60)
    assert first_group(k8s)["maxReplicas"] == most


def test_a_wait_that_is_not_for_quota_starts_the_timer_again():
    quota = Quota(workers=2)
    k8s = refused(quota)
    k8s.advance(15)
    quota.refuses = False
    k8s.settle()
    quota.refuses = True
    k8s.settle()
    k8s.advance(15)
    assert first_group(k8s)["maxReplicas"] == 8


def test_a_group_with_no_other_to_turn_to_is_not_capped():
    k8s = autoscaled(Quota(workers=2), annotations={FALL_BACK: "1"})
    k8s.advance(60)
    assert first_group(k8s)["maxReplicas"] == 8


def test_a_value_that_the_user_sets_meanwhile_stands():
    k8s = refused()
    k8s.advance(20)
    withdraw_gated_pods(k8s)
    edit_first_group(k8s, maxReplicas=5)
    k8s.advance(600)
    assert first_group(k8s)["maxReplicas"] == 5


@pytest.mark.parametrize(
    "change",
    [
        lambda k8s: k8s.patch(k8s.one("RayCluster"), {"spec": {"suspend": True}}),
        lambda k8s: k8s.patch(k8s.one("RayCluster"), {"metadata": {"annotations": {FALL_BACK: None}}}),
        lambda k8s: edit_first_group(k8s, minReplicas=3),
        lambda k8s: k8s.advance(300),
    ],
    ids=["suspension", "no annotation", "a minimum above the cap", "an autoscaler that withdraws nothing"],
)
def test_the_users_value_comes_back(change):
    k8s = refused()
    k8s.advance(20)
    change(k8s)
    assert first_group(k8s)["maxReplicas"] == 8


def spot(least=0):
    return group("spot", 2, minReplicas=least, template=template(labels={PRIORITY: "low"}))


def test_a_group_of_its_own_priority_is_outside_the_gang_and_comes_once_that_is_placed():
    quota = Quota()
    k8s = Harness(quota)
    k8s.starts_pods = False
    k8s.add(LOW, ray_job(groups=[group(), spot()]))
    assert (quota.workload.members, len(k8s.pods())) == (3, 3)
    k8s.starts_pods = True
    k8s.settle()
    priorities = [pod["spec"].get("priorityClassName") for pod in (*k8s.pods("workers"), *k8s.pods("spot"))]
    assert priorities == [None, None, "low", "low"]


@pytest.mark.parametrize(("objects", "least", "why"), [([LOW], 1, "Set minReplicas to 0"), ([], 0, "no such Prio")])
def test_a_group_that_cannot_have_its_own_priority_stays_in_the_gang_and_is_told_why(objects, least, why):
    quota = Quota()
    k8s = Harness(quota)
    k8s.add(*objects, ray_job(groups=[spot(least)]))
    assert quota.workload.members == 3
    assert any("group spot does not get the priority low" in said and why in said for said in k8s.events())


@pytest.mark.parametrize(
    ("fields", "warned"),
    [({}, True), ({"rayStartParams": {"num-gpus": "1"}}, False), ({"resources": {"GPU": "1"}}, False)],
)
def test_device_claims_that_ray_cannot_count_get_a_warning(fields, warned):
    k8s = Harness()
    claims = template(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}])
    k8s.add(ray_cluster(groups=[group(template=claims, **fields)]))
    assert any("resourceClaims" in said and "num-gpus" in said for said in k8s.events()) == warned
    assert dig(k8s.one("RayCluster"), "status.state") == "ready"


@pytest.mark.parametrize(("ray", "version", "most"), [("2.47.1", "v2", 8), ("2.47.1", "v1", 2), ("2.48.0", "v2", 2)])
def test_an_autoscaler_that_cannot_withdraw_a_pending_pod_is_not_asked_to(ray, version, most):
    k8s = refused()
    options = {"version": version, "image": f"rayproject/ray:{ray}"}
    k8s.patch(k8s.one("RayCluster"), {"spec": {"autoscalerOptions": options}})
    k8s.advance(20)
    assert (first_group(k8s)["maxReplicas"], len(k8s.events("FallBackIgnored"))) == (most, most == 8)
