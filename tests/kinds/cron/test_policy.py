"""A RayCronJob's concurrency policy, history limits and labels. The expected behaviour is that of a CronJob."""

import pytest

from rayop.testing import Harness, ray_cron_job, ray_job

POLICY = "rayop.io/concurrency-policy"


def hourly(annotations=None, labels=None):
    harness = Harness()
    harness.add(ray_cron_job(mode="HTTPMode", groups=[], annotations=annotations, labels=labels))
    return harness


def jobs(harness):
    return [job["metadata"]["name"] for job in harness.all("RayJob")]


def tick(harness):
    """Returns the name that the new tick's job has, if it is made."""
    harness.advance(3600)
    return f"cron-{int(harness.now // 3600 * 60)}"


@pytest.mark.parametrize("annotations", [None, {POLICY: "Allow"}])
def test_jobs_overlap_by_default(annotations):
    harness = hourly(annotations)
    assert [tick(harness), tick(harness)] == jobs(harness)


def test_forbid_puts_runs_off_and_then_makes_up_only_the_latest():
    harness = hourly({POLICY: "Forbid"})
    first, _, third = tick(harness), tick(harness), tick(harness)
    assert jobs(harness) == [first]
    assert [first in message for message in harness.events("JobAlreadyActive")] == [True, True]
    harness.finish("FAILED", first)
    assert jobs(harness) == [first, third]
    assert len(harness.events("SkippedRuns")) == 1


@pytest.mark.parametrize(
    ("hours", "skipped"),
    [
        (1, None),
        (2, "the run of 2027-01-15T09:00:00Z"),
        (4, "the 3 runs from 2027-01-15T09:00:00Z to 2027-01-15T11:00:00Z"),
        (24 * 365, "over 100 runs, from 2027-01-15T09:00:00Z on"),
    ],
)
@pytest.mark.parametrize("schedule", ["@hourly", "@every 1h"])
def test_the_runs_that_a_suspension_skipped_are_named(schedule, hours, skipped):
    harness = hourly()  # at 08:00
    harness.patch(harness.one("RayCronJob"), {"spec": {"suspend": True, "schedule": schedule, "timeZone": "UTC"}})
    harness.advance(hours * 3600)
    harness.patch(harness.one("RayCronJob"), {"spec": {"suspend": False}})

    assert len(jobs(harness)) == 1
    assert [f"Skipped {skipped}:" in message for message in harness.events("SkippedRuns")] == [True] * bool(skipped)


def test_a_run_whose_name_someone_elses_job_has_is_named():
    harness = hourly()
    name = f"cron-{int(harness.now // 60 + 60)}"
    harness.add(ray_job(name, mode="HTTPMode", groups=[]))

    assert tick(harness) == name and name in harness.events("NameTaken")[0]


def test_replace_deletes_the_active_job_and_spares_a_finished_one():
    harness = hourly({POLICY: "Replace"})
    first = tick(harness)
    harness.finish(job=first)
    second, third = tick(harness), tick(harness)
    assert jobs(harness) == [first, third]
    assert harness.events("DeletedRayJob") == [f"Deleted RayJob {second}, to replace it"]


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
def test_a_job_whose_tick_was_not_stored_is_not_taken_for_an_earlier_one(policy):
    harness = hourly({POLICY: policy})
    tick(harness)
    job, stored = harness.one("RayJob"), harness.one("RayCronJob")["status"]
    harness.patch(harness.one("RayCronJob"), {"status": None})
    assert harness.one("RayJob")["metadata"]["uid"] == job["metadata"]["uid"]
    assert harness.one("RayCronJob")["status"] == stored


def test_each_limit_keeps_the_newest_of_its_own_sort_and_no_active_job_is_deleted():
    harness = hourly({"rayop.io/successful-jobs-history-limit": "2", "rayop.io/failed-jobs-history-limit": "0"})
    made = [tick(harness)]
    for verdict in ("SUCCEEDED", "SUCCEEDED", "FAILED", "SUCCEEDED"):
        made.append(tick(harness))
        harness.finish(verdict, made[-1])
    assert jobs(harness) == [made[0], made[2], made[4]]


@pytest.mark.parametrize(
    ("annotations", "said"),
    [({POLICY: "forbid"}, "did you mean Forbid?"), ({"rayop.io/failed-jobs-history-limit": "-1"}, "whole number")],
)
def test_a_bad_annotation_is_named_and_no_job_is_made(annotations, said):
    harness = hourly(annotations)
    tick(harness)
    (message,) = harness.events("InvalidRayCronJobSpec")
    assert (said in message, next(iter(annotations)) in message, jobs(harness)) == (True, True, [])


def test_its_labels_reach_its_jobs_but_a_deployment_tools_do_not():
    tracking = {"app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app"}
    annotations = {POLICY: "Allow", "rayop.io/suspend-after-idle-seconds": "60", "argocd.argoproj.io/tracking-id": "x"}
    harness = hourly(annotations, {"team": "vision", **tracking})
    tick(harness)
    meta = harness.one("RayJob")["metadata"]
    assert meta["labels"] == {"team": "vision", "ray.io/cronjob-name": "cron"}
    assert meta["annotations"].keys() & annotations.keys() == {"rayop.io/suspend-after-idle-seconds"}


def test_a_stopped_job_counts_as_failed_and_displaces_no_success():
    harness = hourly({"rayop.io/successful-jobs-history-limit": "1", "rayop.io/failed-jobs-history-limit": "1"})
    ran = []
    for result in ("SUCCEEDED", "FAILED", "STOPPED"):
        ran.append(tick(harness))
        harness.finish(result, ran[-1])
    assert jobs(harness) == [ran[0], ran[2]]
