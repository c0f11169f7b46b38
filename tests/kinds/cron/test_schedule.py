"""When a RayCronJob's ticks fall."""

from datetime import datetime

import pytest

from rayop.errors import UserError
from rayop.kinds.cron.schedule import Schedule
from rayop.kube.clock import epoch
from support import ray_job
from support.offline import Offline

PARIS = "Europe/Paris"  # in 2026, 02:00 becomes 03:00 on 29 March, and 03:00 becomes 02:00 on 25 October


def at(text):
    return datetime.fromisoformat(f"2026-{text}Z").timestamp()


@pytest.mark.parametrize(
    ("schedule", "zone", "now", "due", "following"),
    [
        ("*/15 * * * *", "UTC", "06-01T10:20", "06-01T10:15", "06-01T10:30"),
        ("*/15 * * * *", "UTC", "06-01T10:15", "06-01T10:15", "06-01T10:30"),
        ("0 9 ? * MON", "Asia/Kolkata", "06-03T00:00", "06-01T03:30", "06-08T03:30"),
        ("@daily", PARIS, "03-29T12:00", "03-28T23:00", "03-29T22:00"),
        ("30 2 * * *", PARIS, "03-29T00:00", "03-28T01:30", "03-29T01:00"),
        ("@every 1h30m", "UTC", "01-01T04:00", "01-01T03:00", "01-01T04:30"),
        ("@every 1.5h", "UTC", "01-01T04:00", "01-01T03:00", "01-01T04:30"),
        ("@every 1h.5m30000ms", "UTC", "01-01T02:00", "01-01T01:01", "01-01T02:02"),
        ("@every 10s", "UTC", "01-01T04:00:30", "01-01T04:00", "01-01T04:01"),
        ("0 9 * * 1/2", "UTC", "06-06T12:00", "06-05T09:00", "06-08T09:00"),  # from a Saturday: Friday, then Monday
        ("0 9 * * 2,FRI/1", "UTC", "06-06T12:00", "06-06T09:00", "06-09T09:00"),
        ("0 0 13 * FRI", "UTC", "06-12T12:00", "06-12T00:00", "06-13T00:00"),
        ("0 0 */2 * MON", "UTC", "06-08T12:00", "06-08T00:00", "06-09T00:00"),
    ],
)
def test_the_latest_missed_tick_and_the_next(schedule, zone, now, due, following):
    assert Schedule(schedule, zone).around(at("01-01T00:00"), at(now)) == (at(due), at(following))


@pytest.mark.parametrize("day", ["03-28", "10-24"])
@pytest.mark.parametrize(("schedule", "ticks"), [("30 2 * * *", 2), ("0 * * * *", 48)])
def test_no_tick_is_lost_or_doubled_when_the_clocks_change(day, schedule, ticks):
    since = start = at(f"{day}T12:00")
    ran = 0
    for now in range(int(start), int(start) + 48 * 3600 + 1, 600):
        due, following = Schedule(schedule, PARIS).around(since, now)
        assert following > now
        since, ran = due or since, ran + bool(due)
    assert ran == ticks


@pytest.mark.parametrize(
    ("schedule", "zone", "words"),
    [
        ("* * * * * *", "", "five fields"),
        ("61 * * * *", "", "not a schedule"),
        ("TZ=UTC * * * * *", "", "timeZone"),
        ("@every 1d", "", "not a duration"),
        ("@every 1h 30m", "", "not a duration"),
        ("@every 9999999h", "", "not a duration"),
        ("@daily", "Mars/Olympus", "IANA"),
        ("@daily", "../etc", "IANA"),
    ],
)
def test_a_bad_schedule_says_why(schedule, zone, words):
    with pytest.raises(UserError, match=words):
        Schedule(schedule, zone)


def test_after_downtime_one_job_is_made_and_the_next_tick_is_awaited():
    spec = {"schedule": "@hourly", "timeZone": "UTC", "jobTemplate": ray_job()["spec"]}
    metadata = {"name": "n", "labels": {"ray.io/scheduler-name": "default", "app.kubernetes.io/instance": "a-tool"}}
    cron = Offline({"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": metadata, "spec": spec})
    assert not cron.all("RayJob")

    cron.advance(10 * 3600 + 60)

    tick = cron.now // 3600 * 3600
    assert [job["metadata"]["name"] for job in cron.all("RayJob")] == [f"n-{tick // 60}"]
    assert (epoch(cron.obj["status"]["lastScheduleTime"]), cron.plan.wake_at) == (tick, tick + 3600)
    assert cron.all("RayJob")[0]["metadata"]["labels"] == {
        "ray.io/scheduler-name": "default",
        "ray.io/cronjob-name": "n",
    }
