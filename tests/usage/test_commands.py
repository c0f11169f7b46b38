"""`usage`, `top -l` and `explain` against the real API server, with no scheduler plugin."""

import csv
import json
import time

import pytest

from support import group, template, until

pytestmark = pytest.mark.plane


def test_the_commands_show_a_jobs_account(cluster, ns):
    def rayop(*arguments):
        done = cluster.run("rayop", *arguments, "-n", ns.name)
        assert done.returncode == 0, done.stderr
        return done.stdout

    ns.ray_cluster("other")
    ns.labels = {"team": "vision"}
    ns.job("j", "serve", mode="HTTPMode", groups=[group(template=template(gpus=1))])
    run = ns.in_ray()
    time.sleep(2)  # an account is in whole seconds
    assert [row["name"] for row in json.loads(rayop("top", "-l", "team", "-o", "json"))["workloads"]] == ["j"]
    ns.finish(run)
    ns.reaches("Complete")

    def is_closed():
        return '"holding"' not in ns.read("RayJob", "j")["metadata"]["annotations"]["rayop.io/usage"]

    until("its account is closed", is_closed)
    rows = csv.DictReader(rayop("usage", "--by", "label=team", "-l", "team=vision", "-o", "csv").splitlines())
    succeeded = {(row["label=team"], row["resource"]): float(row["succeeded"]) for row in rows}
    assert succeeded["vision", "nvidia.com/gpu"] == pytest.approx(succeeded["vision", "cpu"] * 2 / 3, rel=0.01)
    assert succeeded["vision", "cpu"] > 0 and len(succeeded) == 3
    assert f"{ns.name}/raycluster/other" in rayop("usage")
    assert "% succeeded" in rayop("explain", "rayjob/j")
